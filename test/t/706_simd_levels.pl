# An index or a model that was written at one SIMD level is read correctly at every other level.
use strict;
use warnings;
use List::Util qw(uniq);
use SearchTest qw(start_search_node create_indexes_sql compare_searches_sql);
use Test::More;

my $node = start_search_node('levels');

sub run_at_level
{
	my ($level, $sql) = @_;

	return $node->safe_psql('postgres', "LOAD 'nnembed'; SET nnembed.kernels = $level; $sql");
}

my @levels = uniq map { run_at_level($_, 'SHOW nnembed.kernels') } qw(portable neon avx2 avx512);
plan skip_all => 'this CPU has only the portable kernels' if @levels == 1;

$node->safe_psql('postgres', 'SELECT setseed(0.2); CREATE TABLE source AS SELECT id, random_point(id % 30, 37) AS v FROM generate_series(1, 1600) AS id');
for my $writer (@levels)
{
	run_at_level(
		$writer, qq{
		CREATE TABLE $writer AS SELECT * FROM source WHERE id <= 1300;
		SELECT nnembed_save('$writer', nnembed_fit(v, 5, 'neural', '{"steps": 2}')) FROM source WHERE id <= 200;
	} . create_indexes_sql($writer));

	# Every level adds rows to the index.
	run_at_level($levels[$_], "INSERT INTO $writer SELECT * FROM source WHERE id > 1300 AND id % @{[ scalar @levels ]} = $_") for keys @levels;

	my $digest_query = "SELECT md5(string_agg(array_send(reduce('$writer', v)), '' ORDER BY id)) FROM source WHERE id <= 200";
	my $index_query = qq{SELECT min(nnembed_verify(index)), min(nnembed_recall(index, samples => 30))
		FROM nnembed_indexes WHERE "table" = '$writer'::regclass};
	my $expected = run_at_level($writer, $digest_query);

	for my $reader (grep { $_ ne $writer } @levels)
	{
		is(run_at_level($reader, $digest_query), $expected, "$reader returns bitwise identical results from a model of $writer");
		my ($entry_count, $recall) = split /\|/, run_at_level($reader, $index_query);
		is($entry_count, 1600, "$reader verifies the indexes of $writer");
		cmp_ok($recall, '>', 0.95, "$reader reaches the recall on the indexes of $writer");
		is(run_at_level($reader, compare_searches_sql($writer, 37)), 'match', "$reader is exact on the indexes of $writer");
	}
}

done_testing();
