# Recall on tables that are hard to calibrate. It must reach the target within 0.02 plus two standard errors.
use strict;
use warnings;
use SearchTest qw(start_search_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_search_node('edge_cases');
my %classes = ('<->' => 'nnembed_l2_ops', '<=>' => 'nnembed_cosine_ops', '<#>' => 'nnembed_ip_ops');

$node->safe_psql('postgres', 'SELECT setseed(' . ($ENV{SEED} // 1) / 1000 . ');' . <<'END');
	CREATE TABLE points AS
		SELECT id, scale_vector(random_point(floor(random() * 150)::integer, 24), 0.5 + random())::real[] AS v
		FROM generate_series(-100, 12000) AS id;
	SELECT nnembed_save('small', nnembed_fit(v, 6, 'neural', '{"steps": 20}')) FROM points WHERE id BETWEEN 1 AND 500;
END

my $wide = 'ARRAY(SELECT v[j % 24 + 1] * sin(j * j) + v[j % 23 + 1] FROM generate_series(1, 768) AS j)';

# `row` and `probe` change the vectors. The index is built on the first `built` rows, and `then` is run afterwards.
my @cases = (
	{ name => 'a large shift', op => '<=>', row => 'scale_vector(v, 1, 1e4)', probe => 'scale_vector(v, 1, 1e4)' },
	{ name => '90% dead rows', op => '<->', then => 'DELETE FROM items WHERE id % 10 > 0' },
	{ name => 'a neural model', op => '<=>', with => 'WITH (model = small)', limits => '10' },
	{   name => 'later rows from another distribution', op => '<->', built => 3000,
		row => 'CASE WHEN id > 3000 THEN scale_vector(v, -1, 3) ELSE v END', probe => 'scale_vector(v, -1, 3)' },
	{   name => 'a few rows with large norms', op => '<#>',
		row => 'CASE id % 600 WHEN 0 THEN scale_vector(v, 1e30) WHEN 1 THEN scale_vector(v, 300) ELSE v END' },
	{   name => 'norms of many magnitudes', op => '<#>', limits => '10,1000',
		row => 'scale_vector(v, exp(4 * sin(id)))', probe => 'scale_vector(v, exp(4 * sin(id)))' },
	{   name => 'later rows in a tight cluster', op => '<->', built => 3000,
		row => 'CASE WHEN id > 3000 THEN scale_vector(v, 0.01) ELSE v END', probe => 'scale_vector(v, 0.01)' },
	{   name => '50% duplicates of one vector', op => '<->',
		row => 'CASE WHEN id % 2 = 0 THEN (SELECT v FROM points WHERE id = 0) ELSE v END' },
	{   name => 'a filter that passes only far rows', op => '<->', filter => 'id > 1500', limits => '10', probes => 40,
		row => 'CASE WHEN id > 1500 THEN scale_vector(v, 1, 20) ELSE v END' },
	{   name => 'a filter that passes only rows far from their centroids', op => '<#>', filter => 'id > 1500', limits => '10',
		row => 'CASE WHEN id <= 1500 THEN 20::real || v[2:] WHEN id % 1000 = 0 THEN v[:23] || 3::real ELSE v END',
		probe => '20::real || v[2:23] || 20::real', probes => 40 },
	{   name => 'vectors wide enough for the int8 projection', op => '<->', rows => 3000, built => 2500,
		row => $wide, probe => $wide, then => "SELECT nnembed_verify('items_v_idx')" },
	{   name => 'tenfold growth under a model', op => '<->', built => 1200, with => 'WITH (model = small)',
		limits => '1000', probes => 20 });

for my $case (@cases)
{
	my %case = (row => 'v', probe => 'v', rows => 12000, built => 12000, with => '', then => '', filter => 'true',
		limits => '10,100', probes => 100, %$case);
	my $rows = "SELECT id, ($case{row})::real[] AS v FROM points WHERE id BETWEEN 1 AND $case{rows}";

	$node->safe_psql(
		'postgres', qq{
		DROP TABLE IF EXISTS items, ground_truth;
		CREATE TABLE items AS $rows AND id <= $case{built};
		CREATE INDEX ON items USING nnembed (v $classes{$case{op}}) $case{with};
		INSERT INTO items $rows AND id > $case{built};
		$case{then};
		ANALYZE items;
		SET enable_indexscan = off;
		CREATE TABLE ground_truth AS
			SELECT p.v, ARRAY(SELECT v $case{op} p.v FROM items WHERE $case{filter} ORDER BY 1 LIMIT greatest($case{limits})) AS distances
			FROM (SELECT ($case{probe})::real[] AS v FROM points WHERE id < 0 LIMIT $case{probes}) AS p;
	});
	for my $recall (0.9, 0.99)
	{
		my $results = $node->safe_psql('postgres',
			"SET nnembed.recall = $recall; SELECT * FROM unnest('{$case{limits}}'::integer[]) AS k, measure_recall('items', '$case{op}', '$case{filter}', k)");

		for my $result (split /\n/, $results)
		{
			my ($k, $mean, $standard_error) = split /\|/, $result;

			cmp_ok($mean, '>=', $recall - 0.02 - 2 * $standard_error, sprintf '%s, LIMIT %d at %s: %.4f', $case{name}, $k, $recall, $mean);
		}
	}
}

done_testing();
