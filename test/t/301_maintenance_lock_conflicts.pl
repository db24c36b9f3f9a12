# The maintenance worker cancels its rebuild on a lock conflict, and drops orphaned indexes.
use strict;
use warnings;
use ModelTest qw(open_session run_in_session close_session);
use PostgreSQL::Test::Utils;
use MaintenanceTest qw(start_maintenance_node create_table_sql insert_rows_sql wait_until wait_until_idle $IDLE $WAITING);
use Test::More;

my $node = start_maintenance_node('lock_conflicts', '', allows_streaming => 1);

sub run_sql
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', "SET lock_timeout = '60s'; $sql");
}

my $admin = run_sql('SELECT current_user');
my $blocker = open_session($node, $admin);

# Leaves the worker in the middle of a rebuild, waiting for a transaction that `$begin` starts.
sub block_rebuild
{
	my ($table, $begin) = @_;

	run_sql(create_table_sql($table));
	run_in_session($blocker, $begin // 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	run_sql(insert_rows_sql($table, 1, 1500));
	return wait_until($node, $WAITING, "$table: the worker waits for an old transaction");
}

sub finish_rebuild
{
	my ($table, $indexes) = @_;

	run_in_session($blocker, 'COMMIT');
	return wait_until($node,
		"$IDLE AND list_indexes('$table') = '$indexes' AND NOT EXISTS (SELECT FROM nnembed_indexes WHERE state = 'due')",
		"$table: no orphaned index remains");
}

block_rebuild('vacuumed');
is(run_sql(q{SELECT string_agg(index || ' ' || state, ',') FROM nnembed_indexes}), 'vacuumed_v retraining', 'nnembed_indexes shows the rebuild');
is(run_sql(insert_rows_sql('vacuumed', 1501, 1600) . 'SELECT id FROM vacuumed ORDER BY v <-> make_point(1550) LIMIT 1'),
	1550, 'writes and reads continue');
run_sql('VACUUM vacuumed');
finish_rebuild('vacuumed', 'vacuumed_v');
is(run_sql('SELECT state, failures, built_rows FROM nnembed_indexes'), 'trained|0|1600', 'the rebuild is retried and succeeds');

# These commands make the orphaned index valid and give it a new OID. A user's own invalid index is kept.
block_rebuild('rewritten');
run_sql(q{BEGIN; TRUNCATE rewritten; ALTER TABLE rewritten ALTER v TYPE float8[];
	CREATE INDEX rewritten_v_ccnew ON rewritten USING nnembed (v);
	UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'rewritten_v_ccnew'::regclass; COMMIT});
finish_rebuild('rewritten', 'rewritten_v rewritten_v_ccnew');

# The transaction that the worker waits for requests the worker's lock, after the indexes have been swapped.
block_rebuild('conflicting', 'BEGIN; LOCK conflicting IN ACCESS SHARE MODE');
is(run_in_session($blocker, 'ALTER INDEX conflicting_v RENAME TO renamed; ALTER TABLE conflicting ADD extra int'), '', 'no deadlock');
finish_rebuild('conflicting', 'renamed');

block_rebuild('dropped');
run_sql('DROP INDEX dropped_v');
run_in_session($blocker, 'COMMIT');
wait_until($node, "$IDLE AND list_indexes('dropped') IS NULL", 'the orphan of a dropped index is dropped too');

# A crash after the swap, when the index is no longer due.
block_rebuild('crashed', 'BEGIN; LOCK crashed IN ACCESS SHARE MODE');
run_sql('CREATE TABLE flushes_wal ()');
$node->stop('immediate');
$blocker->{process}->kill_kill;
$node->start;
like(run_sql(q{SELECT list_indexes('crashed')}), qr/^crashed_v nnembed_retrain_leftover_\d+$/, 'a crash leaves the old index');
run_sql('SET enable_seqscan = off; SELECT id FROM crashed ORDER BY v <-> make_point(7) LIMIT 1');
wait_until($node, "$IDLE AND list_indexes('crashed') = 'crashed_v'", 'the next search has the old index dropped');
$blocker = open_session($node, $admin);

# pg_cancel_backend counts as a failure.
block_rebuild('canceled');
run_sql(q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE backend_type = 'nnembed upkeep'});
run_in_session($blocker, 'COMMIT');
wait_until_idle($node, 'canceled_v', q{last_sqlstate = '57014' AND list_indexes("table") = 'canceled_v'}, 'a canceled rebuild is cleaned up');
run_sql('DROP TABLE canceled');
close_session($blocker);

# More databases than workers. Each rebuild sleeps in the expression of its index.
run_sql(q{CREATE FUNCTION sleep_in_rebuild(v real[]) RETURNS real[] LANGUAGE sql IMMUTABLE AS $$
		SELECT v FROM pg_sleep(CASE WHEN current_setting('search_path') = 'pg_catalog, pg_temp' THEN 600 ELSE 0 END)$$;
	CREATE TABLE slow_items (id int, v real[]);
	CREATE INDEX ON slow_items USING nnembed (sleep_in_rebuild(v))});
wait_until($node, $IDLE, 'the worker has exited');
$node->safe_psql('template1', "CREATE DATABASE copy$_ TEMPLATE postgres") for 1 .. 3;

my $sleeping_databases = q{(SELECT string_agg(datname, ' ' ORDER BY datname) FROM pg_stat_activity
	WHERE backend_type = 'nnembed upkeep' AND wait_event = 'PgSleep')};

$node->safe_psql("copy$_", insert_rows_sql('slow_items', 1, 1500)) for 1 .. 2;
wait_until($node, "$sleeping_databases = 'copy1 copy2'", 'two databases get a worker each');
$node->safe_psql('copy3', insert_rows_sql('slow_items', 1, 1500));
is(run_sql(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'nnembed upkeep'}), 2, 'a third database waits for a worker');
run_sql('DROP DATABASE copy1');
wait_until($node, "$sleeping_databases = 'copy2 copy3'", 'a worker exits for DROP DATABASE, and its slot is reused');
run_sql('DROP DATABASE copy2; DROP DATABASE copy3');
wait_until($node, $IDLE, 'no worker is left');

unlike(slurp_file($node->logfile), qr/deadlock|WARNING|terminated by signal/, 'the log is clean');

done_testing();
