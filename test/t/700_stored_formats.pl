# Indexes and models of every released format open, and those of an unknown format are rejected.
use strict;
use warnings;
use IO::Uncompress::Gunzip qw(gunzip);
use List::Util qw(min);
use MIME::Base64 qw(decode_base64 encode_base64);
use PageTest qw(start_page_node install_relation_files $PAYLOAD_OFFSET);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'the stored indexes are little-endian' if pack('L', 1) ne pack('V', 1);

my $node = start_page_node('fixtures');
my @indexes = glob 'test/fixtures/index-*.gz';
my @models = glob 'test/fixtures/model-*.txt';
my $search = 'SELECT id, v <=> fixture_vector(5000) FROM fixture ORDER BY 2, 1';
my $pages;

sub run_sql
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

cmp_ok(min(scalar @indexes, scalar @models), '>', 0, 'there are index and model fixtures');
run_sql("\\set build ''\n" . slurp_file('test/fixtures/table.sql') . q{
	CREATE INDEX stored ON fixture USING nnembed (v nnembed_cosine_ops);
	CREATE TABLE ground_truth AS
		SELECT q AS v, ARRAY(SELECT fixture.v <=> q FROM fixture ORDER BY 1 + (fixture.v <=> q) * 2 LIMIT 10) AS distances
		FROM generate_series(3, 52) AS id, scale_vector(fixture_vector(id), 1, 2) AS q});

for my $file (@models)
{
	my ($model, $expected_results) = split /\n/, slurp_file($file);
	my $unknown_version = decode_base64($model);

	is(run_sql("SELECT string_agg(reduce('$model'::reducer, v)::text, ' ' ORDER BY id) FROM fixture WHERE id BETWEEN 2 AND 4"),
		$expected_results, "$file returns bitwise identical results");
	substr $unknown_version, 4, 4, pack('V', 999);
	is(run_sql('SELECT get_error($$SELECT \'' . encode_base64($unknown_version, '') . '\'::reducer$$)'),
		'0A000: model has an unknown format version', "$file is rejected with an unknown version");
}

for my $file (@indexes)
{
	gunzip($file, \$pages) or die "could not unpack $file";
	install_relation_files($node, stored => $pages);
	is(run_sql('SELECT state, built_rows, nnembed_verify(index) FROM nnembed_indexes'), 'trained|1050|1140', "$file verifies");
	is(run_sql("SELECT compare_with_exact('$search LIMIT 10'), compare_with_exact('$search LIMIT 2000')"),
		'custom scan, 10 rows match|custom scan, 1140 rows match', "$file: exact search");
	my ($recall, $exact_fraction) = split /\|/, run_sql(q{SELECT mean, exact_fraction FROM measure_recall('fixture', '<=>', 'true', 10)});
	cmp_ok($recall, '>', 0.9, "$file: recall");
	is($exact_fraction, 0, "$file: the searches are approximate");
	is( run_sql(q{BEGIN; INSERT INTO fixture SELECT id, fixture_vector(id) FROM generate_series(1201, 1500) AS id;
			SELECT nnembed_verify('stored'); ROLLBACK; VACUUM fixture; SELECT nnembed_verify('stored')}),
		"1440\n1140", "$file: inserts and VACUUM");
}

substr $pages, $PAYLOAD_OFFSET + 4, 4, pack('V', 999);
install_relation_files($node, stored => $pages);
is(run_sql("SELECT get_error(\$\$$_\$\$)"), '0A000: index "stored" has format version 999, which this release of nnembed cannot read',
	"an unknown version is rejected: $_")
  for "$search LIMIT 10", q{SELECT nnembed_verify('stored')}, 'INSERT INTO fixture VALUES (0, fixture_vector(3))',
  'INSERT INTO fixture SELECT 0, NULL';
is(run_sql(q{SELECT count(*) FROM fixture; REINDEX INDEX stored; SELECT nnembed_verify('stored')}),
	"1140\n1140", 'the table can still be read, and REINDEX repairs the index');

done_testing();
