# Mean recall reaches the target within 0.005 plus two standard errors. The tolerance is 0.02 for filtered searches
# and out-of-distribution queries.
use strict;
use warnings;
use SearchTest qw(start_search_node create_indexes_sql @OPERATORS);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_search_node('recall');

# Norms vary by a factor of 3, so that each metric has different neighbors.
$node->safe_psql('postgres', 'SELECT setseed(' . ($ENV{SEED} // 1) / 1000 . ');' . <<'END');
	CREATE FUNCTION random_vector(first_cluster integer) RETURNS real[] LANGUAGE sql
		RETURN scale_vector(random_point(first_cluster + floor(random() * 150)::integer, 24), 0.5 + random());
	CREATE TABLE fresh AS SELECT id, random() AS bucket, random_vector(0) AS v FROM generate_series(1, 20000) AS id;
	CREATE TABLE grown AS SELECT * FROM fresh WHERE id <= 2000;
	CREATE TABLE probes AS
		SELECT id, id > 200 AS is_out_of_distribution, random_vector(CASE WHEN id > 200 THEN 1000 ELSE 0 END) AS v
		FROM generate_series(1, 300) AS id;

	-- The 100 smallest distances for each selected probe, among the rows that pass the filter.
	CREATE PROCEDURE compute_ground_truth(op text, probe_filter text, filter text) LANGUAGE plpgsql
	SET enable_seqscan = on SET enable_indexscan = off SET client_min_messages = warning AS $$
	BEGIN
		DROP TABLE IF EXISTS ground_truth;
		EXECUTE format('CREATE TABLE ground_truth AS
			SELECT p.v, ARRAY(SELECT v %s p.v FROM fresh WHERE %s ORDER BY 1 LIMIT 100) AS distances
			FROM probes AS p WHERE %s', op, filter, probe_filter);
	END $$;
END
$node->safe_psql('postgres',
	create_indexes_sql('fresh') . create_indexes_sql('grown') . 'INSERT INTO grown SELECT * FROM fresh WHERE id > 2000; ANALYZE');

sub check_recall
{
	my ($name, $table, $op, $filter, $limits, $tolerance) = @_;

	for my $recall (0.9, 0.95, 0.99)
	{
		my $results = $node->safe_psql(
			'postgres', qq{
			SET nnembed.recall = $recall;
			SELECT * FROM unnest(ARRAY[$limits]) AS k, measure_recall('$table', '$op', '$filter', k)});

		for my $result (split /\n/, $results)
		{
			my ($k, $mean, $standard_error, $exact_fraction) = split /\|/, $result;
			my $label = sprintf '%s, %s, LIMIT %d at %s: %.4f', $name, $op, $k, $recall, $mean;

			cmp_ok($mean, '>=', $recall - $tolerance - 2 * $standard_error, $label);

			# Exact searches would pass without testing anything.
			like($exact_fraction, qr/^0$/, "$label, by approximate search") if $filter eq 'true';
		}
	}
	return;
}

for my $op (@OPERATORS)
{
	$node->safe_psql('postgres', "CALL compute_ground_truth('$op', 'NOT is_out_of_distribution', 'true')");
	check_recall('a fresh index', 'fresh', $op, 'true', '1, 10, 100', 0.005);
	check_recall('after tenfold growth', 'grown', $op, 'true', '1, 10, 100', 0.005);

	$node->safe_psql('postgres', "CALL compute_ground_truth('$op', 'is_out_of_distribution', 'true')");
	check_recall('queries from other clusters', 'fresh', $op, 'true', '10', 0.02);

	# The last two filters pass only rows in one region of the space, which is far from most queries.
	for my $filter ('bucket < 0.1', 'bucket < 0.01', 'v[1] > 0.9', 'v[1] > 0.9 AND v[2] > 0.9')
	{
		$node->safe_psql('postgres', "CALL compute_ground_truth('$op', 'id <= 60', '$filter')");
		check_recall($filter, 'fresh', $op, $filter, '10', 0.02);
	}
}

done_testing();
