# What searches report in the cumulative statistics and in EXPLAIN ANALYZE, and the heap pruning that they do.
use strict;
use warnings;
use JSON::PP qw(decode_json);
use SearchTest qw(start_search_node);
use Test::More;

my $node = start_search_node('statistics', "enable_seqscan = on\nrandom_page_cost = 4");

$node->safe_psql('postgres', <<'END');
	SELECT setseed(0.1);
	CREATE TABLE items AS SELECT id, random_point(id % 30, 8) AS v FROM generate_series(1, 3000) AS id;
	CREATE INDEX items_v ON items USING nnembed (v);
	CREATE TABLE probes WITH (fillfactor = 10) AS SELECT * FROM items WHERE id <= 600;
	VACUUM ANALYZE;
END

my $query_vector = q{'{0,0,0,0,0,0,0,0.5}'};
my $join = 'SELECT count(*) FROM probes AS p, LATERAL (SELECT FROM items ORDER BY v <-> p.v LIMIT 10) AS nearest';

# Runs the statements in one transaction, and returns the index's scan, read and fetch counts for it.
sub get_index_counts
{
	my ($statements) = @_;
	my @counts = map { "pg_stat_get_xact_$_('items_v'::regclass)" } qw(numscans tuples_returned tuples_fetched);

	return (split /\n/, $node->safe_psql('postgres', "BEGIN; SET enable_seqscan = off; $statements; SELECT " . join ', ', @counts))[-1];
}

is(get_index_counts("DECLARE c CURSOR FOR SELECT id FROM items ORDER BY v <-> $query_vector; MOVE 100 IN c"),
	'1|100|100', 'an index scan counts each row once');
is(get_index_counts("SELECT id FROM items ORDER BY v <-> $query_vector LIMIT 10"), '1|10|10', 'the custom scan counts each row once');
is(get_index_counts("SELECT id FROM items WHERE id + 0 < 4 ORDER BY v <-> $query_vector LIMIT 10"),
	'1|3000|3000', 'rows that a qual removes count once too');

SKIP:
{
	skip 'pg_stat_io needs PostgreSQL 16', 2 if $node->pg_version < 16;

	my $hit_counts = q{
		SELECT pg_stat_force_next_flush() \gset
		SELECT (SELECT sum(hits) FROM pg_stat_io WHERE backend_type = 'client backend'), heap_blks_hit + idx_blks_hit
		FROM pg_statio_user_tables WHERE relname = 'items';};
	my ($io_before, $table_before, undef, $io_after, $table_after) = split /[|\n]/,
	  $node->safe_psql('postgres', "$hit_counts $join; $hit_counts");

	cmp_ok($table_after - $table_before, '>', 6000, 'the searches hit at least a buffer for each row');
	cmp_ok($io_after - $io_before, '>=', $table_after - $table_before, 'pg_stat_io counts those hits');
}

# Returns the custom scan's node in EXPLAIN ANALYZE, and the number of workers launched.
sub explain_scan
{
	my ($query, $settings) = @_;
	my $plan = decode_json($node->safe_psql('postgres', "$settings; EXPLAIN (ANALYZE, FORMAT JSON) $query"));
	my @nodes = ($plan->[0]{Plan});
	my ($scan, $worker_count) = (undef, 0);

	while (my $plan_node = shift @nodes)
	{
		$scan = $plan_node if $plan_node->{'Node Type'} eq 'Custom Scan';
		$worker_count += $plan_node->{'Workers Launched'} // 0;
		push @nodes, @{ $plan_node->{Plans} // [] };
	}
	return ($scan, $worker_count);
}

my @counters = ('Recall', 'Exact Searches', 'Lists Scanned', 'Codes Scanned', 'Sketches Read', 'Rows Re-ranked');
my $parallel = 'SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 1';

for my $recall (0.9, 1)
{
	my ($serial_scan) = explain_scan($join, "SET nnembed.recall = $recall");

	cmp_ok($serial_scan->{'Rows Re-ranked'}, '>=', 6000, "recall $recall: one process counts every search");
	for my $leader (qw(on off))
	{
		my ($scan, $worker_count) =
		  explain_scan($join, "SET nnembed.recall = $recall; $parallel; SET parallel_leader_participation = $leader");

		is($worker_count, 2, "recall $recall, leader $leader: the join runs in workers");
		is_deeply({ %$scan{@counters} }, { %$serial_scan{@counters} }, "recall $recall, leader $leader: the counters match");
		is($scan->{'Parallel Aware'}, JSON::PP::false, "recall $recall, leader $leader: the scan is not shown as parallel");
	}
}

my ($stopped_scan) = explain_scan(
	'SELECT nearest.id FROM probes AS p, LATERAL (SELECT id FROM items ORDER BY v <-> p.v LIMIT 10) AS nearest LIMIT 5000',
	"SET nnembed.recall = 1; $parallel; SET parallel_tuple_cost = 0; SET parallel_leader_participation = off");

is($stopped_scan->{'Exact Searches'}, $stopped_scan->{'Actual Loops'}, 'workers that a LIMIT stops are counted');

# Pruning frees the deleted rows' space, which an update can then use. TID scans do not prune. The backend has searched often
# enough to pin every page through a buffer hint.
$node->safe_psql('postgres', q{
	CREATE TABLE full_pages AS SELECT id, 0 AS version, random_point(id % 30, 8) AS v FROM generate_series(1, 3000) AS id;
	CREATE INDEX ON full_pages USING nnembed (v)});

my $search_all = "SELECT count(*) FROM (SELECT FROM full_pages ORDER BY v <-> $query_vector LIMIT 3000) AS nearest;";
my $block_count = $node->safe_psql('postgres', 'SELECT (max(ctid)::text::point)[0] + 1 FROM full_pages');
my $hot_update_count = (
	split /\n/,
	$node->safe_psql(
		'postgres', 'SET enable_seqscan = off;' . $search_all x 3 . qq{
		DELETE FROM full_pages WHERE ctid = ANY (ARRAY(SELECT format('(%s,2)', b)::tid FROM generate_series(0, $block_count - 2) AS b));
		SELECT pg_current_xact_id();
		$search_all
		BEGIN;
		UPDATE full_pages SET version = 1
		WHERE ctid = ANY (ARRAY(SELECT format('(%s,1)', b)::tid FROM generate_series(0, $block_count - 2) AS b));
		SELECT pg_stat_get_xact_tuples_hot_updated('full_pages'::regclass)}))[-1];

is($hot_update_count, $block_count - 1, 'after a search, every page has space for a HOT update');

done_testing();
