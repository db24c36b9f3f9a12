# When the maintenance worker rebuilds an index, and as which role.
use strict;
use warnings;
use ModelTest qw(open_session run_in_session close_session);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use MaintenanceTest qw(start_maintenance_node create_table_sql insert_rows_sql wait_until wait_until_idle $IDLE);
use Test::More;

my $node = start_maintenance_node('retraining', '', allows_streaming => 1);

sub run_sql
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

sub get_rebuild_reasons
{
	my ($index) = @_;
	return join ' ', slurp_file($node->logfile) =~ /retrained index public\.$index \((\w+)\)/g;
}

# Reads pg_class, because a query of nnembed_indexes would itself start a worker.
sub wait_for_rebuild
{
	my ($index, $rows, $name) = @_;
	return wait_until($node, "$IDLE AND reltuples = $rows FROM pg_class WHERE relname = '$index'", $name);
}

# Every kind of index, built empty and then loaded in the transaction that creates it.
run_sql(q{CREATE ROLE table_owner NOLOGIN; SELECT nnembed_save('small', nnembed_fit(v, 8, 'pca')) FROM points});
run_sql('BEGIN;' . create_table_sql('items') . create_table_sql('unlogged_items', 'UNLOGGED') . create_table_sql('same') . create_table_sql('named') . q{
	CREATE INDEX items_part ON items USING nnembed ((v[1:16]) nnembed_cosine_ops) WHERE id % 2 = 0;
	COMMENT ON INDEX items_v IS 'kept';
	ALTER TABLE items OWNER TO table_owner;
	CREATE INDEX named_small ON named USING nnembed (v) WITH (model = 'small');
	CREATE TABLE parts (id int, v real[]) PARTITION BY HASH (id);
	CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE part1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	CREATE INDEX parts_v ON parts USING nnembed (v);
	INSERT INTO same SELECT i, CASE WHEN i <= 2000 THEN '{1,2}'::real[] END FROM generate_series(1, 4000) AS i;
} . join('', map { insert_rows_sql($_, 1, 4000) } qw(items named)) . insert_rows_sql('parts', 1, 8000) . insert_rows_sql('unlogged_items', 1, 1000) . 'COMMIT');
wait_for_rebuild('items_v', 4000, 'a load starts the worker');
is(run_sql(q{SELECT string_agg(index::text, ' ') FROM nnembed_indexes WHERE state <> 'trained'}), 'same_v', 'every trainable index is trained');
is(get_rebuild_reasons('same_v'), 'untrained', 'an index that cannot train is tried once');
is(run_sql(q{SELECT list_indexes('items'), obj_description('items_v'::regclass), relowner::regrole FROM pg_class WHERE relname = 'items_v'}),
	'items_part items_v|kept|table_owner', 'names, comments and owners are preserved');
is(run_sql(q{SELECT count(*) FROM pg_inherits WHERE inhparent = 'parts_v'::regclass}), 2, 'partitions stay attached');

# The other rebuild reasons, on different tables concurrently.
run_sql(q{SELECT nnembed_drop('small');}
	  . insert_rows_sql('named', 4001, 6000)
	  . insert_rows_sql('items', 4001, 5000, 2)
	  . 'DELETE FROM parts WHERE id > 2400; VACUUM parts');
wait_for_rebuild('items_v', 5000, 'the worker runs again');
is(join(', ', map { get_rebuild_reasons($_) } qw(items_v named_small part0_v_idx)),
	'untrained drift, untrained growth, untrained bloat', 'the reasons are drift, growth and bloat');
my ($model_state, $recall) = split /\n/, run_sql(q{
	SELECT model, reduced_dimensions, built_rows FROM nnembed_indexes WHERE index = 'named_small'::regclass;
	SELECT nnembed_recall('named_small')});
is($model_state, 'small|8|6000', 'a rebuild keeps a user-supplied model that has been dropped');
cmp_ok($recall, '>', 0.95, 'the rebuilt index reaches its recall');

# The change counters accumulate inserts that each come from a new connection.
run_sql(create_table_sql('incremental') . insert_rows_sql('incremental', 1, 880));
$node->pgbench('--no-vacuum --connect --transactions=120', 0, [], [], 'short connections',
	{ incremental => 'INSERT INTO incremental SELECT count(*), make_point(count(*)::int + 1) FROM incremental' });
wait_until($node, "$IDLE AND reltuples > 880 FROM pg_class WHERE relname = 'incremental_v'", 'single-row inserts start the worker');

# The owner's code runs as the owner. Its failure is logged, cleaned up and retried after a backoff.
run_sql(create_table_sql('guarded') . q{
	CREATE FUNCTION require_trainer(v real[]) RETURNS real[] LANGUAGE plpgsql IMMUTABLE AS $$
	BEGIN
		IF session_user <> 'trainer' THEN
			RAISE 'run as %', current_user USING ERRCODE = '22023';
		END IF;
		RETURN v;
	END $$;
	DROP INDEX guarded_v;
	CREATE INDEX guarded_v ON guarded USING nnembed (require_trainer(v));
	ALTER TABLE guarded OWNER TO table_owner;
	GRANT INSERT ON guarded TO trainer;
	SET SESSION AUTHORIZATION trainer;
} . insert_rows_sql('guarded', 1, 2000));
wait_until_idle($node, 'guarded_v', q{state = 'due' AND failures >= 1 AND last_sqlstate = '22023' AND retry_at > now()},
	'a failure backs off');
like(slurp_file($node->logfile), qr/ERROR:  run as table_owner/, 'the rebuild ran as the owner');
is(run_sql(q{SELECT list_indexes('guarded'); DROP TABLE guarded}), 'guarded_v', 'the failed rebuild left no orphaned index');

# An owner needs no USAGE on the schema.
run_sql(q{CREATE SCHEMA closed; SET search_path = closed, public;} . create_table_sql('enclosed')
	  . 'ALTER TABLE enclosed OWNER TO table_owner;' . insert_rows_sql('enclosed', 1, 2000));
wait_for_rebuild('enclosed_v', 2000, 'an index is retrained in a schema that its owner cannot use');

# No worker starts with auto_retrain off, for a temporary table or on a standby. The index is still due after a restart.
my $session = open_session($node, run_sql('SELECT current_user'));

is( run_in_session($session,
		create_table_sql('private', 'TEMPORARY') . insert_rows_sql('private', 1, 2000) . 'SET nnembed.auto_retrain = off;'
		  . create_table_sql('paused') . insert_rows_sql('paused', 1, 2000)
		  . "SELECT pg_sleep(0.2); SELECT $IDLE, count(*) FROM nnembed_indexes WHERE state = 'due'") =~ s/^\s+//r,
	't|2', 'no worker for a temporary table, or with auto_retrain off');
close_session($session);
$node->backup('base');

my $standby = PostgreSQL::Test::Cluster->new('standby');
my $search = 'SET enable_seqscan = off; SELECT id FROM paused ORDER BY v <-> make_point(7) LIMIT 1;';

$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
is($standby->safe_psql('postgres', "$search SELECT $IDLE, state FROM nnembed_indexes WHERE index = 'paused_v'::regclass"),
	"7\nt|due", 'no worker on a standby');

$node->append_conf('postgresql.conf', "max_worker_processes = 0\nmax_logical_replication_workers = 0");
$node->restart;
is(run_sql($search), 7, 'a search succeeds when no worker slot is free');
$node->append_conf('postgresql.conf', 'max_worker_processes = 1');
$node->restart;
run_sql($search);
wait_for_rebuild('paused_v', 2000, 'a search starts the worker, which needs one slot');
wait_until_idle($standby, 'paused_v', q{state = 'trained'}, 'the standby gets the new index');

done_testing();
