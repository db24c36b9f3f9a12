# 0.1.0 indexed a tiny vector under cosine as a zero vector, or with an inexact norm. Such an index still works.
use strict;
use warnings;
use IO::Uncompress::Gunzip qw(gunzip);
use PageTest qw(start_page_node install_relation_files);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'the stored index is little-endian' if pack('L', 1) ne pack('V', 1);

my $node = start_page_node('tiny_vectors');
my $query = q{(SELECT v FROM tiny_vectors WHERE id = 104)};
my $nearest = "SELECT id, v <=> $query FROM tiny_vectors ORDER BY 2 LIMIT 3";

sub run_sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub check_searches
{
	my ($stage, $row_count) = @_;
	my %searches = (
		'the nearest rows' => [ $nearest, 3 ],
		'all rows' => [ "SELECT id, v <=> $query FROM tiny_vectors ORDER BY 2, 1 LIMIT 2000", $row_count ],
		'a zero query' => [ q{SELECT id, v <=> '{0,0,0,0}' FROM tiny_vectors ORDER BY 2, 1 LIMIT 2000}, $row_count ],
		'NaN first' => [ "SELECT id FROM tiny_vectors ORDER BY 1 - (v <=> $query) DESC, id LIMIT 30", 30 ],
		'a filter' => [ "SELECT id FROM tiny_vectors WHERE id % 100 IN (4, 5) ORDER BY v <=> $query LIMIT 9", 9 ]);

	is(run_sql(q{SELECT nnembed_verify('stored')}), $row_count, "$stage: the index verifies");
	for my $name (sort keys %searches)
	{
		my ($sql, $expected_count) = @{ $searches{$name} };

		is(run_sql("SELECT compare_with_exact(\$\$$sql\$\$)"), "custom scan, $expected_count rows match", "$stage: $name");
	}
	is(run_sql("SELECT (get_rows(\$\$$nearest\$\$))[1]"), '(104,0)', "$stage: a tiny row is found at the default recall");
	return;
}

# The fixture's script is frozen, and calls scale_vector by this name.
run_sql('CREATE FUNCTION scaled(v float8[], factor float8) RETURNS float8[] RETURN scale_vector(v, factor)');
run_sql(slurp_file('test/fixtures/tiny_vectors.sql') . 'CREATE INDEX stored ON tiny_vectors USING nnembed (v nnembed_cosine_ops)');
gunzip('test/fixtures/tiny_vectors-0.1.0.gz', \my $pages) or die 'could not unpack the stored index';
install_relation_files($node, stored => $pages);
check_searches('as built by 0.1.0', 1100);

run_sql('INSERT INTO tiny_vectors SELECT -id, scale_vector(v, -1) FROM tiny_vectors WHERE id <= 100');
check_searches('after inserts', 1200);

# A search that cannot see the tiny rows must not hide them from the backend's later searches.
my $count_exact = "SELECT get_scan_counter('Exact Searches', \$\$SELECT id FROM tiny_vectors ORDER BY v <=> '{1,2,3,4}' LIMIT 3\$\$)";
is( run_sql("BEGIN; DELETE FROM tiny_vectors WHERE id % 100 IN (3, 4, 5); $count_exact; ROLLBACK; $count_exact"),
	"0\n1", 'searches are exact only while a row that was indexed as zero is visible');

run_sql('REINDEX INDEX stored');
check_searches('after REINDEX', 1200);
is(run_sql($count_exact), 0, 'REINDEX makes searches approximate again');

done_testing();
