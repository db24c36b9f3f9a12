# Helpers for the tests of the index.
package SearchTest;

use strict;
use warnings;
use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(start_search_node create_indexes_sql compare_searches_sql check_recall @OPERATORS);

our @OPERATORS = ('<->', '<=>', '<#>');

# Starts a server with the extension and the functions of search_helpers.sql. Background maintenance is off, and the
# planner prefers indexes.
sub start_search_node
{
	my ($name, $settings, %init) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init(%init);
	$node->append_conf(
		'postgresql.conf', q{
		nnembed.auto_retrain = off
		autovacuum = off
		enable_seqscan = off
		random_page_cost = 0
		jit = off
		max_parallel_workers_per_gather = 0
		shared_buffers = 64MB
		log_statement = none
	} . ($settings // ''));
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION nnembed;' . slurp_file('test/search_helpers.sql'));
	return $node;
}

# Statements that index a table's column v for each metric.
sub create_indexes_sql
{
	my ($table) = @_;

	return join '', map { "CREATE INDEX ${table}_$_ ON $table USING nnembed (v nnembed_${_}_ops);" } qw(l2 cosine ip);
}

# A query that compares searches of a table of this many dimensions with a sequential scan, for each metric.
# It returns 'match' or the mismatches.
sub compare_searches_sql
{
	my ($table, $dims) = @_;

	return qq{
		SELECT string_agg(DISTINCT regexp_replace(comparison, '^(custom|index) scan, \\d+ rows match\$', 'match'), '; ')
		FROM unnest('{<->,<=>,<#>}'::text[]) AS op, unnest('{10,1000,NULL}'::integer[]) AS k,
			compare_with_exact(format('SELECT id, v %s %L FROM $table ORDER BY 2, 1 LIMIT %L', op, random_point(1, $dims), k)) AS comparison
	};
}

# Tests a search at several recalls. `$search` returns distances to p.v, as a column d, for a row p of the table probes.
# It must return as many rows as a sequential scan, in order, and reach the target recall.
sub check_recall
{
	my ($node, $name, $search) = @_;

	for my $recall (0.9, 0.99, 1)
	{
		my ($mismatch_count, $mean, $standard_error) = split /\|/, $node->safe_psql(
			'postgres', qq{
			SET nnembed.recall = $recall;
			CREATE TEMP TABLE found AS SELECT p.id, ARRAY(SELECT d FROM ($search) AS hits) AS found FROM probes AS p;
			SET enable_indexscan = off;
			SET enable_seqscan = on;
			CREATE TABLE IF NOT EXISTS exact_distances AS
				SELECT p.id, ARRAY(SELECT d FROM ($search) AS hits) AS best FROM probes AS p;
			SELECT count(*) FILTER (WHERE cardinality(found) <> cardinality(best)
					OR found <> ARRAY(SELECT unnest(found) ORDER BY 1) OR $recall = 1 AND found <> best),
				avg(recall), stddev(recall) / sqrt(count(*))
			FROM found JOIN exact_distances USING (id),
				LATERAL (SELECT avg((d <= best[cardinality(best)])::integer) AS recall FROM unnest(found) AS d) AS recalls});

		is($mismatch_count, 0, "$name at $recall: the full LIMIT, in order");
		cmp_ok($mean, '>=', $recall - 0.005 - 2 * $standard_error, sprintf "$name at $recall: recall %.4f", $mean);
	}
	$node->safe_psql('postgres', 'DROP TABLE exact_distances');
	return;
}

1;
