# The search guarantees hold for the merged rows of partitions, whose scans share a bound on the k-th distance.
use strict;
use warnings;
use SearchTest qw(start_search_node check_recall);
use PostgreSQL::Test::Cluster;
use Test::More;

my $node = start_search_node('partitions', '', allows_streaming => 1);
my $partition_count = 8;

# In `spread` any partition can hold a neighbor. In `grouped` one holds them all, and the last is too small to train.
$node->safe_psql(
	'postgres', qq{
	SELECT setseed(0.4);
	CREATE TABLE all_rows AS SELECT id, id % 80 AS kind, random_point(id % 80, 24) AS v FROM generate_series(1, 16000) AS id;
	INSERT INTO all_rows SELECT -n, 80, CASE WHEN n % 2 = 0 THEN array_fill(0, '{24}') END FROM generate_series(1, 6) AS n;
	CREATE TABLE probes AS SELECT id, random_point(id, 24) AS v FROM generate_series(0, 79) AS id;
	INSERT INTO all_rows SELECT 20000 + n * 7 % 40, n * 2, v FROM probes, generate_series(1, 40) AS n WHERE id = 0;

	CREATE TABLE spread (LIKE all_rows) PARTITION BY HASH (id);
	CREATE TABLE grouped (LIKE all_rows) PARTITION BY RANGE (kind);
	CREATE TABLE grouped_rest PARTITION OF grouped DEFAULT;
	SELECT format('CREATE TABLE spread_%s PARTITION OF spread FOR VALUES WITH (MODULUS $partition_count, REMAINDER %1\$s)', n),
		format('CREATE TABLE grouped_%s PARTITION OF grouped FOR VALUES FROM (%s) TO (%s)', n, n * 10, n * 10 + 10)
	FROM generate_series(0, $partition_count - 1) AS n \\gexec
	INSERT INTO spread TABLE all_rows;
	INSERT INTO grouped TABLE all_rows;
	SELECT format('CREATE INDEX ON %s USING nnembed (v %s)', t, class)
	FROM unnest('{spread,grouped}'::text[]) AS t, unnest('{nnembed_l2_ops,nnembed_cosine_ops}'::text[]) AS class \\gexec
	ANALYZE});

my ($tied, $query_vector) = split /\n/, $node->safe_psql('postgres', 'SELECT quote_literal(v) FROM probes WHERE id < 2 ORDER BY id');

for my $table ('spread', 'grouped')
{
	check_recall($node, "$table, LIMIT $_", "SELECT v <-> p.v AS d FROM $table ORDER BY 1 LIMIT $_") for 1, 10, 100;
	check_recall($node, "$table, filtered", "SELECT v <=> p.v AS d FROM $table WHERE id % 9 = 0 ORDER BY 1 LIMIT 10");

	like($node->safe_psql('postgres', "SELECT compare_with_exact(\$\$SELECT id FROM $table $_\$\$)"),
		qr/^custom scan, \d+ rows match$/, substr("$table $_", 0, 60))
	  for (
		"ORDER BY v <=> $query_vector LIMIT 10 OFFSET 30",
		"ORDER BY 1 - (v <=> $query_vector) DESC, id LIMIT 10",
		"ORDER BY v <=> $query_vector NULLS FIRST, id LIMIT 5",
		"WHERE id < 3 ORDER BY v <=> $query_vector, id LIMIT 10",
		"WHERE v <-> $query_vector < 2 ORDER BY id",
		"JOIN (VALUES (1), (2), (3)) AS k (kind) USING (kind) ORDER BY v <-> $query_vector LIMIT 10",
		"CROSS JOIN (SELECT v AS q FROM probes WHERE id IN (1, 2)) AS p ORDER BY v <-> q LIMIT 10");
	is( $node->safe_psql('postgres', "SELECT id FROM $table ORDER BY v <-> $tied, id LIMIT 3"),
		"20000\n20001\n20002", "$table: a second key chooses among ties in all partitions");
}

# Returns the number of partitions that a query searched, and the sum of their Rows Re-ranked.
sub get_rerank_counts
{
	my ($query, $setup_sql) = @_;
	my $plan = $node->safe_psql('postgres', ($setup_sql // '') . ";EXPLAIN (ANALYZE) $query");
	my @counts = $plan =~ /Rows Re-ranked: (\d+)/g;
	my $sum = 0;

	$sum += $_ for @counts;
	return (scalar @counts, $sum);
}

my ($searched_count, $reranked_count) = get_rerank_counts("SELECT id FROM spread ORDER BY v <-> $query_vector LIMIT 20");

is($searched_count, $partition_count, 'every partition is searched');
cmp_ok($reranked_count, '<', 20 * $partition_count / 2, 'most partitions re-rank few rows');

# The second partition has about 100 rows within the first one's bound, but only half of them can be in the result.
my (undef, $reranked_in_halves) = get_rerank_counts("SELECT id FROM halves ORDER BY v <-> $query_vector LIMIT 100", <<'END');
	CREATE TABLE halves (LIKE spread) PARTITION BY HASH (id);
	CREATE TABLE halves0 PARTITION OF halves FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE halves1 PARTITION OF halves FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	INSERT INTO halves SELECT * FROM spread;
	CREATE INDEX ON halves USING nnembed (v);
	ANALYZE halves
END

cmp_ok($reranked_in_halves, '<', 175, "a partition's own rows tighten its bound: $reranked_in_halves re-ranked");
cmp_ok($reranked_in_halves, '>=', 100, 'the search uses the index');
is((get_rerank_counts("SELECT id FROM grouped WHERE kind < 20 AND kind > 0 ORDER BY v <-> $query_vector LIMIT 10"))[0], 2, 'pruned by the planner');
is( (   get_rerank_counts(
			'EXECUTE near(1, 21)', "SET plan_cache_mode = force_generic_plan;
			PREPARE near AS SELECT id FROM grouped WHERE kind IN (\$1, \$2) ORDER BY v <-> $query_vector LIMIT 10"))[0],
	2, 'pruned at executor startup');
is((get_rerank_counts("SELECT id FROM grouped WHERE kind = (SELECT 1) ORDER BY v <-> $query_vector LIMIT 10"))[0], 1, 'pruned at run time');

# Each probe searches later partitions than the previous probe, and ones that are farther from its vector.
check_recall($node, 'pruned for each outer row',
	'SELECT v <-> p.v AS d FROM grouped WHERE kind BETWEEN p.id * 2 % 76 AND p.id * 2 % 76 + 4 ORDER BY 1 LIMIT 10');

my $search = "SET nnembed.recall = 0.5;
	SELECT p.id, n.id FROM probes AS p, LATERAL (SELECT id FROM spread ORDER BY v <-> p.v LIMIT 10) AS n ORDER BY 1, 2";
my $workers = 'SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0';

like($node->safe_psql('postgres', "$workers; " . $search =~ s/SELECT/EXPLAIN SELECT/r), qr/Gather/, 'workers share the probes');
is($node->safe_psql('postgres', "$workers; $search"), $node->safe_psql('postgres', $search), 'workers find the same rows');

$node->backup('base');
my $replica = PostgreSQL::Test::Cluster->new('replica');
$replica->init_from_backup($node, 'base', has_streaming => 1);
$replica->start;
$node->safe_psql('postgres', 'INSERT INTO spread SELECT 30000 + id, id, v FROM probes');
$node->wait_for_catchup($replica, 'replay', $node->lsn('flush'));
is($replica->safe_psql('postgres', "$workers; $search"), $node->safe_psql('postgres', $search), 'a read replica finds the same rows');
my ($replica_recall, $reduced_dims) = split /\|/, $replica->safe_psql(
	'postgres', q{SELECT nnembed_recall('spread_v_idx', samples => 30),
		cardinality(reduce(nnembed_fit(v, 2, 'pca'), (SELECT v FROM probes LIMIT 1)))
	FROM probes});
cmp_ok($replica_recall, '>', 0.9, 'a read replica measures recall');
is($reduced_dims, 2, 'a read replica trains in a query');

# The filter rejects the query's own cluster and others. RaBitQ codes cannot rank the rows of the nearest remaining one.
my $far_recall = $node->safe_psql('postgres', <<'END');
	SELECT FROM setseed(0);
	CREATE TABLE source_rows AS
		SELECT id, ARRAY(SELECT sin(j * j * (id % 30 + 1)) + 0.003 * random() FROM generate_series(1, 720) AS j)::real[] AS v
		FROM generate_series(1, 10200) AS id;
	CREATE TABLE tight (LIKE source_rows) PARTITION BY HASH (id);
	ALTER TABLE tight ALTER v SET STORAGE EXTERNAL;
	SELECT format('CREATE TABLE tight%s PARTITION OF tight FOR VALUES WITH (MODULUS 8, REMAINDER %1$s)', i)
	FROM generate_series(0, 7) AS i \gexec
	INSERT INTO tight SELECT * FROM source_rows WHERE id > 200;
	CREATE TABLE ground_truth AS
		SELECT p.v, ARRAY(SELECT v <=> p.v FROM tight WHERE id % 30 > 20 ORDER BY 1 LIMIT 1) AS distances
		FROM source_rows AS p WHERE id <= 200;
	CREATE INDEX ON tight USING nnembed (v nnembed_cosine_ops);
	ANALYZE tight (id);
	SELECT mean FROM measure_recall('tight', '<=>', 'id % 30 > 20', 1);
END

cmp_ok($far_recall, '>=', 0.98, 'the shared bound loses no recall under a filter that passes only far rows');

done_testing();
