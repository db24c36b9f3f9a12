# The custom scan under joins, and the parallel plans of joins that search for each row.
use strict;
use warnings;
use SearchTest qw(start_search_node check_recall);
use Test::More;

my $node = start_search_node('joins', "enable_seqscan = on\nrandom_page_cost = 4");

$node->safe_psql('postgres', <<'END');
	SELECT setseed(0.2);
	CREATE TABLE items AS SELECT id, id % 1000 AS maker, random_point(id % 97, 24) AS v, id % 2 AS half
		FROM generate_series(1, 12000) AS id;
	INSERT INTO items VALUES (0, 0, NULL), (-1, 0, array_fill(0, '{24}'));
	ALTER TABLE items ADD PRIMARY KEY (id);
	CREATE INDEX ON items USING nnembed (v);
	CREATE INDEX ON items USING nnembed (v nnembed_cosine_ops);
	CREATE TABLE makers AS SELECT maker, hashint4(maker) & 1023 AS bucket FROM generate_series(0, 999) AS maker;
	ALTER TABLE makers ADD PRIMARY KEY (maker);
	CREATE TABLE probes AS SELECT id, random_point(id, 24) AS v, id % 2 AS half FROM generate_series(1, 60) AS id;
	CREATE TABLE one AS SELECT * FROM probes WHERE id = 1;
	ANALYZE;
END

my $query_vector = "'" . $node->safe_psql('postgres', 'SELECT v FROM one') . "'";

sub compare_with_exact
{
	my ($query, $settings) = @_;

	return $node->safe_psql('postgres', ($settings // '') . ";SELECT compare_with_exact(\$sql\$$query\$sql\$)");
}

sub get_plan
{
	my ($query, $settings) = @_;

	return $node->safe_psql('postgres', ($settings // '') . ";EXPLAIN (COSTS OFF) $query");
}

my $joined = 'FROM items JOIN makers USING (maker)';

for (
	[ 'a join', "SELECT id, bucket $joined ORDER BY v <-> $query_vector LIMIT 10", 10 ],
	[ 'an OFFSET', "SELECT id $joined ORDER BY v <-> $query_vector LIMIT 10 OFFSET 30", 10 ],
	[ 'a similarity', "SELECT id, 1 - (v <=> $query_vector) AS s $joined ORDER BY s DESC LIMIT 10", 10 ],
	[ 'a semi-join', "SELECT id FROM items WHERE maker IN (SELECT bucket FROM makers) ORDER BY v <-> $query_vector LIMIT 10", 10 ],
	[ 'an outer join', "SELECT id, bucket FROM items LEFT JOIN makers ON bucket = id ORDER BY v <-> $query_vector LIMIT 1", 1 ],
	[ 'a vector from a table of one row', 'SELECT items.id FROM items, one ORDER BY items.v <-> one.v LIMIT 10', 10 ],
	[ 'a vector from the same table',
		'SELECT b.id, a.v <=> b.v FROM items a JOIN items b ON a.id <> b.id WHERE a.id = 5 ORDER BY 2 LIMIT 10', 10 ],
	[ 'a vector from a CTE',
		"WITH q AS MATERIALIZED (SELECT ${query_vector}::real[] AS v) SELECT id FROM items, q ORDER BY items.v <-> q.v LIMIT 3", 3 ],
	[ 'the nearest pairs',
		'SELECT p.id, i.id FROM probes p, items i WHERE i.maker > p.id ORDER BY i.v <-> p.v, i.id LIMIT 30 OFFSET 5', 30 ],
	[ 'outer rows that differ only in their vectors',
		'SELECT p.id, i.id FROM probes p JOIN items i ON i.half = p.half ORDER BY i.v <-> p.v LIMIT 20', 20 ],
	[ 'no vector', 'SELECT i.id FROM probes p, items i WHERE p.id + 0 = 0 ORDER BY i.v <-> p.v LIMIT 3', 0 ])
{
	is(compare_with_exact($_->[1]), "custom scan, $_->[2] rows match", $_->[0]);
}

# Each of these joins would lose rows if the scan stopped at the LIMIT.
like(compare_with_exact($_), qr/ rows match$/, $_)
  for (
	"SELECT i.id FROM one LEFT JOIN items i ON i.maker = 7 ORDER BY i.v <-> one.v LIMIT 20",
	"SELECT i.id FROM one, items i WHERE EXISTS (SELECT FROM makers WHERE maker = i.maker AND bucket < 9)
		ORDER BY i.v <-> one.v LIMIT 20",
	"SELECT i.id FROM one, items i JOIN makers USING (maker) WHERE bucket < 9 ORDER BY i.v <-> one.v LIMIT 20",
	"SELECT a.id FROM items a JOIN items b ON a.v <-> $query_vector = b.v <-> $query_vector ORDER BY a.v <-> $query_vector LIMIT 20",
	"SELECT id $joined ORDER BY v <-> $query_vector FETCH FIRST 20 ROWS WITH TIES");

# A merge join requires exact order, which an iterative scan does not provide.
$node->safe_psql('postgres', "CREATE TABLE known_distances AS SELECT v <-> $query_vector AS d FROM items WHERE id % 2 = 0; ANALYZE known_distances");
unlike(
	get_plan("SELECT id, d FROM items LEFT JOIN known_distances ON d = v <-> $query_vector ORDER BY v <-> $query_vector LIMIT 20",
		'SET enable_hashjoin = off; SET enable_nestloop = off'),
	qr/Custom Scan/, 'an outer join on the distance');

# Memoize would assume that the document matters only through its key, and return the first row's neighbors for every
# row. Both keys are expressions, which the planner expects to match few rows.
$node->safe_psql(
	'postgres', q{
	CREATE TABLE documents AS SELECT 1 AS half, ARRAY[1::real] || v AS doc FROM probes, generate_series(1, 10) WHERE id <= 10;
	ANALYZE documents});

my $nested_loops_only = 'SET enable_hashjoin = off; SET enable_mergejoin = off';
my $keyed = 'SELECT i.v <-> doc[2:] FROM documents JOIN items i ON i.half = %s ORDER BY 1 LIMIT 30';

like(get_plan(sprintf($keyed, 'abs(documents.half)'), $nested_loops_only), qr/Memoize.*Custom Scan/s, 'the planner memoizes such searches');
like(compare_with_exact(sprintf($keyed, $_), $nested_loops_only), qr/ 30 rows match$/, "a search for each row, with the key $_")
  for 'abs(documents.half)', 'doc[1]::integer';

# The planner expects a third of the makers to pass, so the iterative scan continues up to the NULL and zero vectors.
my $generic = "SET plan_cache_mode = force_generic_plan; SET nnembed.recall = 0.5; SET enable_seqscan = off;
	PREPARE page (integer, bigint, bigint) AS
		SELECT v <=> $query_vector $joined WHERE maker + 0 * bucket < \$1 ORDER BY 1 LIMIT \$2 OFFSET \$3";

for ([ 100, 10, 0 ], [ 1, 100, 'NULL' ], [ 0, 10, 0 ], [ 2, 'NULL', 3 ], [ 2, '9223372036854775807', 3 ], [ 5, 0, 0 ])
{
	my ($makers, $limit, $offset) = @$_;

	like(
		$node->safe_psql(
			'postgres', qq{$generic; SELECT compare_with_exact('EXECUTE page($makers, $limit, $offset)',
				\$\$SELECT v <=> $query_vector FROM items WHERE maker < $makers ORDER BY 1 LIMIT $limit OFFSET $offset\$\$)}),
		qr/^custom scan, \d+ rows match$/,
		"a generic plan with $makers makers, LIMIT $limit OFFSET $offset");
}

for my $bucket_count (1024, 300, 100)
{
	my $search = "SELECT v <-> p.v AS d $joined WHERE bucket < $bucket_count ORDER BY 1 LIMIT 10";

	like(get_plan("SELECT ARRAY($search) FROM probes p"), qr/Custom Scan/, "$bucket_count of 1,024 buckets use the custom scan");
	check_recall($node, "$bucket_count buckets", $search);
}
is($node->safe_psql('postgres', "SELECT get_scan_counter('Exact Searches', \$\$SELECT id $joined ORDER BY v <-> $query_vector LIMIT 10\$\$)"),
	0, 'a join is searched approximately');

for my $join ('JOIN', 'LEFT JOIN')
{
	like(
		compare_with_exact(
			"SELECT p.id, i.id FROM probes p $join items i ON i.v <-> p.v < 1.6 + p.id / 200.0 AND i.id <> p.id ORDER BY 1, 2",
			'SET nnembed.recall = 0.1'),
		qr/^custom scan, \d{3,} rows match$/,
		"a $join by a radius is exact");
}

my $workers = 'SET max_parallel_workers_per_gather = 2; SET nnembed.recall = 0.5';
my $nearest = 'SELECT id, v <-> a.v AS d FROM items WHERE id <> a.id ORDER BY d LIMIT 5';
my $for_each_item = 'FROM items a, LATERAL';
my $outer_filter = 'WHERE a.id % 8 = 0 OR a.id < 1000';

for (
	[ 'neighbors', "SELECT a.id, n.id $for_each_item ($nearest) n $outer_filter" ],
	[ 'an outer join', "SELECT a.id, n.d FROM items a LEFT JOIN LATERAL ($nearest) n ON true $outer_filter" ],
	[ 'a vote', "SELECT a.id, n.* $for_each_item (SELECT mode() WITHIN GROUP (ORDER BY id % 97) FROM ($nearest) s) n $outer_filter" ],
	[ 'a radius', 'SELECT a.id, b.id FROM items a JOIN items b ON a.v <-> b.v < 1.5 WHERE a.id < 500' ])
{
	my ($name, $query) = @$_;
	my $digest = "SELECT count(*), sum(hashtext(r::text)) FROM ($query) AS r";

	like(get_plan($digest, $workers), qr/Gather.*Parallel Seq Scan on items a.*Custom Scan/s, "$name: in parallel");

	# Workers that searched at another recall would find other rows.
	is( $node->safe_psql('postgres', "$workers; SET parallel_leader_participation = off; $digest"),
		$node->safe_psql('postgres', "SET nnembed.recall = 0.5; $digest"),
		"$name: workers find the same rows");
}

# Workers are the first to search this index, which is due for training.
$node->safe_psql('postgres',
	'CREATE TABLE untrained (LIKE items); CREATE INDEX untrained_v ON untrained USING nnembed (v);
	INSERT INTO untrained SELECT * FROM items WHERE id BETWEEN 1 AND 3000; ANALYZE untrained');
is( $node->safe_psql(
		'postgres', "$workers; SET nnembed.auto_retrain = on; SET parallel_leader_participation = off;
		SELECT count(*) FROM untrained a, LATERAL (SELECT FROM untrained ORDER BY v <-> a.v LIMIT 2) n"),
	6000, 'workers search an untrained index');

my $setup = "$workers; CREATE TEMP TABLE own AS TABLE items; CREATE INDEX ON own USING nnembed (v); ANALYZE own";

$node->safe_psql('postgres',
	'CREATE FUNCTION run_in_leader(x integer) RETURNS integer LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
		AS $$ BEGIN RETURN x; END $$');
for (
	[ 'a few outer rows', "SELECT n.id $for_each_item ($nearest) n WHERE a.id < 20" ],
	[ 'a temporary table', "SELECT n.id $for_each_item (SELECT id FROM own ORDER BY v <-> a.v LIMIT 5) n" ],
	[ 'a restricted function', "SELECT n.* $for_each_item (SELECT run_in_leader(id) FROM items ORDER BY v <-> a.v LIMIT 5) n" ],
	[ 'a restricted condition',
		"SELECT n.* $for_each_item (SELECT id, count(*) FROM ($nearest) s GROUP BY id) n WHERE run_in_leader(n.id) > 0" ],
	[ 'a column of an enclosing query',
		"SELECT (SELECT sum(n.id) $for_each_item (SELECT id FROM items WHERE id > one.id ORDER BY v <-> a.v LIMIT 5) n) FROM one" ])
{
	my $plan = get_plan($_->[1], $setup);

	like($plan, qr/\A(?!.*Gather).*Custom Scan/s, "no workers for $_->[0]");
}

done_testing();
