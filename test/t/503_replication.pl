# Commands that rewrite a table, on the primary, a standby and a logical subscriber.
use strict;
use warnings;
use ModelTest qw(open_session run_in_session close_session);
use PostgreSQL::Test::Cluster;
use SearchTest qw(start_search_node compare_searches_sql);
use Test::More;
use Workload qw(create_items_sql);

my $primary = start_search_node('primary', 'max_standby_streaming_delay = -1', allows_streaming => 'logical');
my $admin = $primary->safe_psql('postgres', 'SELECT current_user');

sub run_sql
{
	my ($sql) = @_;
	return $primary->safe_psql('postgres', $sql);
}

sub insert_rows_sql
{
	my ($table, $count) = @_;
	return "INSERT INTO $table (v) SELECT random_vector() FROM generate_series(1, $count);";
}

# Queries that count the table's indexes that hold all of its rows, and compare searches with a sequential scan.
sub check_indexes_sql
{
	my ($table) = @_;

	return qq{SELECT count(*) FROM nnembed_indexes
		WHERE "table" = '$table'::regclass AND nnembed_verify(index) = (SELECT count(*) FROM $table);} . compare_searches_sql($table, 12);
}

run_sql(create_items_sql(1100) . 'ALTER TABLE items ADD PRIMARY KEY (id)');
$primary->backup('base');

my ($standby, $subscriber) = map { PostgreSQL::Test::Cluster->new($_) } qw(standby subscriber);

$standby->init_from_backup($primary, 'base', has_streaming => 1);
$subscriber->init_from_backup($primary, 'base');
$subscriber->append_conf('postgresql.conf', 'nnembed.auto_retrain = on');
$_->start for $standby, $subscriber;

sub wait_for_replay
{
	my ($replica) = @_;
	return $primary->wait_for_catchup($replica, 'replay', $primary->lsn('flush'));
}

# The subscriber's indexes start empty and are trained in the background. Without a key, it compares whole rows.
run_sql('CREATE PUBLICATION feed FOR TABLE items');
$subscriber->safe_psql('postgres',
	"TRUNCATE items; CREATE SUBSCRIPTION subscriber CONNECTION \$\$${\ $primary->connstr('postgres')}\$\$ PUBLICATION feed");
ok($subscriber->poll_query_until('postgres', q{SELECT count(*) FROM pg_class WHERE relname ~ '^items_(l2|cosine|ip)$' AND reltuples = 1100}, 3),
	"the initial copy trains the subscriber's indexes");

my $changes = 'UPDATE items SET v = random_vector() WHERE id % 19 = 0; DELETE FROM items WHERE id % 23 = 0;';
my $digest = q{SELECT md5(string_agg(items::text, '' ORDER BY id)) FROM items;};

for my $keyless (0, 1)
{
	run_sql('ALTER TABLE items REPLICA IDENTITY FULL') if $keyless;
	$subscriber->safe_psql('postgres', 'ALTER TABLE items DROP CONSTRAINT items_pkey') if $keyless;
	run_sql($keyless ? insert_rows_sql('items', 50) . $changes : 'TRUNCATE items;' . insert_rows_sql('items', 300) . $changes);
	wait_for_replay('subscriber');
	is($subscriber->safe_psql('postgres', $digest . check_indexes_sql('items')), run_sql($digest) . "\n3\nmatch",
		'the subscriber applies the changes ' . ($keyless ? 'without a key' : 'by the key'));
}
$subscriber->safe_psql('postgres', 'DROP SUBSCRIPTION subscriber');
$subscriber->stop;
run_sql('DROP PUBLICATION feed');

# These sessions keep their cached codebooks from step to step.
my $writer = open_session($primary, $admin);
my $reader = open_session($standby, $admin);
my @rewrites = (
	'TRUNCATE items;' . insert_rows_sql('items', 1100),
	'VACUUM FULL items',
	'BEGIN; TRUNCATE items; INSERT INTO items (v) VALUES (ARRAY[1]); ROLLBACK',
	'CLUSTER items USING items_pkey',
	'ALTER TABLE items ALTER v TYPE float8[] USING scale_vector(v, -3, 1)',
	'ALTER TABLE items ALTER v TYPE real[]',
	'ALTER TABLE items SET UNLOGGED;' . insert_rows_sql('items', 50) . 'ALTER TABLE items SET LOGGED');

for my $kind ('', 'UNLOGGED', 'TEMPORARY')
{
	my $table = $kind ? lc "${kind}_items" : 'items';

	run_in_session($writer, "CREATE $kind TABLE $table (LIKE items INCLUDING ALL)") if $kind;
	for my $rewrite (@rewrites[ $kind ? (0, 1, 2, 4) : keys @rewrites ])
	{
		my $name = $rewrite =~ s/;.*//r;

		is(run_in_session($writer, ("$rewrite;" . insert_rows_sql('items', 30) . $changes) =~ s/\bitems\b/$table/gr . check_indexes_sql($table)),
			"3\nmatch", "$table: $name");
		next if $kind;
		wait_for_replay($standby);
		is(run_in_session($reader, check_indexes_sql($table)), "3\nmatch", "$table: $name, on the standby");
	}
}
wait_for_replay($standby);
like(run_in_session($reader, q{SELECT nnembed_verify('unlogged_items_v_idx') IS NULL}), qr/is unlogged.*\nt$/, 'a standby skips an unlogged index');

# The primary's rebuild does not wait for a standby's snapshots, so the new index lacks rows that those still see.
my $search = q{SELECT id FROM items ORDER BY v <-> array_fill(1, '{12}'), id LIMIT 500};

$standby->append_conf('postgresql.conf', 'hot_standby_feedback = on');
$standby->reload;

my $old_snapshot_session = open_session($standby, $admin);

run_in_session($_, 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1') for $reader, $old_snapshot_session;
ok($primary->poll_query_until('postgres', 'SELECT backend_xmin IS NOT NULL FROM pg_stat_replication'), 'the standby holds a snapshot');

my $expected_ids = run_sql("SET nnembed.recall = 1; $search");

run_sql('DELETE FROM items WHERE id % 2 = 0; REINDEX INDEX CONCURRENTLY items_l2');
wait_for_replay($standby);
is(run_in_session($reader, "SET nnembed.recall = 1; PREPARE search AS $search; EXECUTE search"), $expected_ids,
	"an older snapshot on the standby loses no row to a rebuild");
is(run_in_session($reader, q{COMMIT; SELECT get_scan_type('EXECUTE search')}), 'custom scan', 'a newer snapshot uses the new index');

# The replay delay that docs/operations.md describes.
run_in_session($reader, "BEGIN; $search");
run_sql('REINDEX INDEX CONCURRENTLY items_l2');
ok($standby->poll_query_until('postgres', 'SELECT count(*) FROM pg_locks WHERE NOT granted', 1),
	'replay of a rebuild waits for a transaction that has read the table');
run_in_session($reader, 'COMMIT');

# Promotion ends recovery, but not the snapshots that were taken during it.
wait_for_replay($standby);
$standby->promote;
is(run_in_session($old_snapshot_session, "SET nnembed.recall = 1; SELECT pg_is_in_recovery(); $search"), "f\n$expected_ids",
	'a snapshot from before the rebuild loses no row after promotion');
is(run_in_session($old_snapshot_session, "COMMIT; SELECT get_scan_type(\$\$$search\$\$)"), 'custom scan', 'the next snapshot uses the new index');

close_session($_) for $writer, $reader, $old_snapshot_session;
done_testing();
