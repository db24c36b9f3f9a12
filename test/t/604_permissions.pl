# nnembed gives an unprivileged role no access that it does not have without the extension.
use strict;
use warnings;
use ModelTest qw(run_sql_as get_error open_session run_in_session close_session);
use PostgreSQL::Test::Utils;
use Test::More;
use MaintenanceTest qw(start_maintenance_node create_table_sql insert_rows_sql wait_until wait_until_idle);

my $node = start_maintenance_node('permissions');
my $admin = $node->safe_psql('postgres', 'SELECT current_user');
my $denied = qr/^42501/;

$node->safe_psql('postgres', 'GRANT CREATE ON SCHEMA public TO PUBLIC');
run_sql_as(
	$node, 'trainer',
	create_table_sql('secrets') . insert_rows_sql('secrets', 1, 1500) . q{
	REINDEX TABLE secrets;
	SELECT nnembed_train('private', 'secrets', 'v', 3, 'pca');
	SELECT nnembed_wait('private');
});
run_sql_as($node, 'outsider', q{CREATE TABLE own AS TABLE points; SELECT nnembed_save('own', nnembed_fit(v, 2, 'pca')) FROM own});

# Every way to name another role's model, table, index or job.
my %denied_statements = (
	reduce => [ q{SELECT reduce('private', v) FROM own}, q{SELECT reduce(nnembed_model('private'), v) FROM own} ],
	nnembed_model => [q{SELECT nnembed_model('private')}],
	nnembed_save => [q{SELECT nnembed_save('private', nnembed_model('own'))}],
	nnembed_drop => [q{SELECT nnembed_drop('private')}],
	nnembed_train => [ q{SELECT nnembed_train('private', 'own', 'v', 2)}, q{SELECT nnembed_train('new', 'secrets', 'v', 2)} ],
	nnembed_evaluate => [
		q{SELECT nnembed_evaluate('private', 'own', 'v')},
		q{SELECT nnembed_evaluate('own', 'secrets', 'v')},
		q{SELECT nnembed_evaluate(nnembed_model('own'), 'own', 'v', test_table => 'secrets')} ],
	nnembed_freeze => [q{SELECT nnembed_freeze('private', 'copied', publish => true)}],
	nnembed_recall => [q{SELECT nnembed_recall('secrets_v')}],
	nnembed_verify => [q{SELECT nnembed_verify('secrets_v')}],
	index => [
		'CREATE INDEX ON secrets USING nnembed (v)',
		'REINDEX INDEX secrets_v',
		q{CREATE INDEX ON own USING nnembed (v) WITH (model = 'private')} ],
	table => [ 'TABLE nnembed_store.private', 'TABLE nnembed_internal.jobs', 'DELETE FROM nnembed_internal.jobs' ]);
my %filtered_sources = (
	nnembed_describe => q{nnembed_describe('nnembed_store.private'::regclass)},
	nnembed_models => q{nnembed_models WHERE name = 'private'},
	nnembed_jobs => 'nnembed_jobs',
	nnembed_index_info => q{nnembed_index_info('secrets_v') WHERE num_nonnulls(dimensions, drift, reducer, lists) > 0},
	nnembed_indexes => q{nnembed_indexes WHERE num_nonnulls(dimensions, drift, reducer, lists) > 0});
my @job_functions = qw(nnembed_wait nnembed_cancel);

like(get_error($node, 'outsider', $_), $denied, $_) for map { @{ $denied_statements{$_} } } sort keys %denied_statements;
is(run_sql_as($node, 'outsider', "SELECT count(*) FROM $filtered_sources{$_}"), 0, "$_ reveals nothing to another role") for sort keys %filtered_sources;
isnt(run_sql_as($node, 'trainer', "SELECT count(*) FROM $filtered_sources{$_}"), 0, "$_ returns rows to the owner") for sort keys %filtered_sources;
like(get_error($node, 'outsider', "SELECT $_('private')"), qr/^42704/, "$_ finds no job") for @job_functions;

my $members = q{JOIN pg_depend ON objid = oid AND deptype = 'e'
	AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'nnembed')};
my @by_name = split /\n/, $node->safe_psql(
	'postgres', qq{
	SELECT proname FROM pg_proc $members WHERE proargtypes::oid[] && '{regclass,oid}'::regtype[]::oid[]
		OR (proargtypes[0] = 'text'::regtype AND proargnames[1] IN ('name', 'model'))
	UNION SELECT relname FROM pg_class $members WHERE relkind = 'v'});
is(join(' ', grep { my $name = $_; !grep { $_ eq $name } keys %denied_statements, keys %filtered_sources, @job_functions } @by_name),
	'', 'no function or view that reaches an object by name is missing above');
is($node->safe_psql('postgres', "SELECT count(*) FROM pg_proc $members WHERE prosecdef OR proleakproof"),
	0, 'none is SECURITY DEFINER or LEAKPROOF');

# Any role can imitate a restore. That turns the error into a warning, and the index trains its own reducer.
my $restoring = 'SET check_function_bodies = off;';
like(get_error($node, 'outsider', "$restoring $_"), $denied, "restoring: $_")
  for map { @{ $denied_statements{$_} } } grep { $_ ne 'index' } sort keys %denied_statements;
run_sql_as($node, 'outsider', insert_rows_sql('own', 401, 1500) . "$restoring CREATE INDEX own_v ON own USING nnembed (v) WITH (model = 'private')");
my $model_state = q{SELECT model, model_missing, reduced_dimensions = 3 FROM nnembed_indexes WHERE index = 'own_v'::regclass};
is(run_sql_as($node, 'outsider', $model_state), '|t|f', 'restoring: the index does not use the model');
is(run_sql_as($node, $admin, "REINDEX INDEX own_v; $model_state"), '|t|f', 'a rebuild by a superuser does not use the model');
run_sql_as($node, 'trainer', 'GRANT SELECT ON nnembed_store.private TO outsider');
is(run_sql_as($node, 'outsider', "REINDEX INDEX own_v; $model_state"), 'private|f|t', 'the index uses the model after a GRANT');
run_sql_as($node, 'trainer', 'REVOKE SELECT ON nnembed_store.private FROM outsider');

# After a REVOKE, new indexes fail, and commands that rebuild an existing index succeed.
my $model_denied = qr/42501: permission denied for model "private" to the table's owner, role "outsider"/;
for my $rebuild (
	'VACUUM FULL own',
	'REINDEX INDEX CONCURRENTLY own_v',
	'ALTER TABLE own ALTER id TYPE bigint',
	'BEGIN; ALTER TABLE own ALTER v TYPE float8[]; ROLLBACK',
	'BEGIN; TRUNCATE own; TRUNCATE own; ROLLBACK')
{
	my (undef, $state, $messages) =
	  $node->psql('postgres', "$rebuild; $model_state", extra_params => [ '-U', 'outsider', '-v', 'VERBOSITY=verbose' ]);

	like("$messages\n$state", qr/WARNING:\s+$model_denied.*\n\|t\|f\z/s, "$rebuild warns, and the index trains its own reducer");
}
for my $concurrently ('', 'CONCURRENTLY')
{
	like(get_error($node, $admin, "CREATE INDEX $concurrently later ON own USING nnembed (v) WITH (model = 'private')"),
		$model_denied, "CREATE INDEX $concurrently names the role");
}
run_sql_as($node, 'outsider', 'DROP INDEX own_v, later; CREATE INDEX own_v ON own USING nnembed (v)');
is(run_sql_as($node, 'outsider', "ALTER INDEX own_v SET (model = 'private'); REINDEX INDEX own_v; $model_state"),
	'|t|f', 'ALTER INDEX does not give access to the model');
run_sql_as($node, 'outsider', 'DROP INDEX own_v');

# A plan and a cache that were filled under one role are not reused for the next, as behind a connection pooler.
my $pooled = open_session($node, $admin);
run_in_session(
	$pooled, q{SET plan_cache_mode = force_generic_plan; SET ROLE trainer;
	PREPARE apply AS SELECT cardinality(reduce(nnembed_model('private'), make_point(1)));
	PREPARE search AS SELECT id FROM secrets ORDER BY v <-> make_point(7) LIMIT 1});
is(run_in_session($pooled, 'EXECUTE apply; EXECUTE search'), "3\n7", 'prepared by the owner');
like(run_in_session($pooled, "SET ROLE outsider; EXECUTE $_"), qr/permission denied/, "$_ is denied to the next role") for qw(apply search);

# nnembed_freeze is the only way to publish a model, and requires the privilege to create the function.
like(get_error($node, 'trainer', q{SELECT nnembed_freeze('private', 'frozen')}), qr/^22023: freezing a model publishes it/, 'freezing requires publish => true');
like(get_error($node, 'trainer', q{SELECT nnembed_freeze('private', 'nnembed_internal.frozen', true)}), $denied, 'freezing requires CREATE on the schema');
run_sql_as($node, 'outsider', q{SELECT nnembed_freeze('own', 'frozen', true); REVOKE EXECUTE ON FUNCTION frozen FROM PUBLIC});
like(get_error($node, 'trainer', q{SELECT nnembed_freeze('private', 'frozen', true)}), qr/^42723/, "freezing cannot replace another role's function");
like(get_error($node, 'trainer', 'SELECT frozen(make_point(1))'), $denied, 'a frozen function requires EXECUTE');

# Row-level security.
run_sql_as(
	$node, 'trainer', q{
	GRANT SELECT ON secrets TO outsider;
	ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
	CREATE POLICY tenth ON secrets USING (id % 10 = 0);
});
is(run_in_session($pooled, 'EXECUTE search') % 10, 0, 'a prepared search follows a new policy');
is( run_in_session(
		$pooled, q{SET enable_seqscan = off; SELECT count(*), max(id % 10) FROM (
			(SELECT id FROM secrets ORDER BY v <-> make_point(7) LIMIT 1000) UNION ALL
			SELECT id FROM secrets WHERE v <-> make_point(7) < 100) AS found}),
	'300|0',
	'searches return every visible row and no other');
is(run_in_session($pooled, q{SELECT max(rows + queries) FROM nnembed_evaluate('own', 'secrets', 'v')}), 150, 'an evaluation reads only visible rows');
is( run_sql_as(
		$node, 'outsider', q{SELECT nnembed_train('seen', 'secrets', 'v', 2, 'pca') \g /dev/null
		SELECT nnembed_wait('seen') \g /dev/null
		SELECT sample_rows, nnembed_model('seen') = (SELECT nnembed_fit(v, 2, 'pca') FROM secrets) FROM nnembed_models WHERE name = 'seen'}),
	'150|t',
	'a job reads only visible rows');
like(get_error($node, 'outsider', q{SET row_security = off; SELECT nnembed_train('seen', 'secrets', 'v', 2)}), $denied,
	'row_security = off does not bypass a policy');
is(run_sql_as($node, 'outsider', "SELECT count(*) FROM $filtered_sources{nnembed_indexes}"), 0, 'the view hides statistics that are derived from all rows');

SKIP:
{
	skip 'pgvector is not installed', 3 unless $node->safe_psql('postgres', q{SELECT 1 FROM pg_available_extensions WHERE name = 'vector'});
	$node->safe_psql('postgres', 'CREATE EXTENSION nnembed_vector CASCADE');
	run_sql_as(
		$node, 'trainer', q{
		CREATE TABLE typed AS SELECT id, v::vector(24) FROM secrets;
		CREATE INDEX typed_v ON typed USING nnembed (v);
		GRANT SELECT ON typed TO outsider;
		ALTER TABLE typed ENABLE ROW LEVEL SECURITY;
		CREATE POLICY tenth ON typed USING (id % 10 = 0);
	});

	my $search = 'SELECT id FROM typed ORDER BY v <-> make_point(7)::vector LIMIT 20';
	my $plan = run_in_session($pooled, "EXPLAIN ANALYZE $search");

	like($plan, qr/\A(?!.*(?:Re-ranked|Removed)).*typed_v/s, "on pgvector's type, the plan hides its instrumentation");
	is(run_in_session($pooled, "SELECT count(*), max(id % 10) FROM ($search) AS found"), '20|0', "on pgvector's type, policies apply");
	like(get_error($node, 'outsider', q{SELECT nnembed_verify('typed_v')}), $denied, "on pgvector's type, verification requires ownership");
}

# Privileges are checked when the job reads the table, and identifiers are quoted.
my $outsider = open_session($node, 'outsider');
run_in_session($outsider, q{BEGIN; SELECT nnembed_train('late', 'secrets', 'v', 2, 'pca')});
run_sql_as($node, 'trainer', 'REVOKE SELECT ON secrets FROM outsider');
like(run_in_session($outsider, q{COMMIT; SELECT nnembed_wait('late')}), qr/permission denied for table secrets/, 'a REVOKE applies to a queued job');

my $quoted_name = q{x" FROM secrets; --'};
is( run_sql_as(
		$node, 'outsider', "\\set name '" . $quoted_name =~ s/'/''/gr . "'\n" . q{
		CREATE TABLE :"name" AS SELECT v AS :"name" FROM points;
		CREATE DOMAIN public.timestamptz AS integer;
		SET search_path = public, pg_catalog;
		SELECT nnembed_train(:'name', quote_ident(:'name'), :'name', 2, 'pca') \g /dev/null
		SELECT nnembed_wait(:'name') \g /dev/null
		SELECT owner, sample_rows, (SELECT count(*) FROM nnembed_evaluate(:'name', quote_ident(:'name'), :'name'))
		FROM nnembed_models WHERE name = :'name'}),
	'outsider|400|4',
	'SQL in the names of a model, a table and a column is not run');

# A new name that is being trained. The view blocks the job while the advisory lock is held.
run_sql_as($node, 'trainer', 'CREATE VIEW blocking_view AS SELECT v FROM points WHERE pg_advisory_xact_lock_shared(1) IS NOT NULL');
run_in_session($outsider, 'SELECT pg_advisory_lock(1)');
run_sql_as($node, 'trainer', q{SELECT nnembed_train('fresh', 'blocking_view', 'v', 5, 'pca')});
my $pid = run_sql_as($node, 'trainer', q{SELECT pid FROM nnembed_jobs WHERE name = 'fresh'});
like(get_error($node, 'outsider', "SELECT pg_${_}_backend($pid)"), $denied, "another role cannot $_ the worker") for qw(cancel terminate);
like(get_error($node, 'outsider', q{SELECT nnembed_save('fresh', nnembed_model('own'))}), qr/^55006/, 'another role cannot save a model under its name');
run_in_session($outsider, 'CREATE TABLE nnembed_store.fresh (LIKE nnembed_store.own); GRANT ALL ON nnembed_store.fresh TO PUBLIC; SELECT pg_advisory_unlock(1)');
my (undef, undef, $error) = $node->psql('postgres', q{SELECT nnembed_wait('fresh')}, extra_params => [ '-U', 'trainer' ]);
my ($fallback_name) = $error =~ /must be owner.*saved as "(\w+)"/s;
is(run_sql_as($node, 'trainer', "SELECT owner, dims FROM nnembed_models WHERE name = '$fallback_name'"),
	'trainer|5', "the model is saved under a fallback name if another role's table has its name");
is(run_in_session($outsider, 'SELECT count(*) FROM nnembed_store.fresh'), 0, "the other role's table stays empty");

# A role that is dropped while its job waits.
$node->safe_psql('postgres', 'CREATE ROLE dropped_role; GRANT dropped_role TO trainer; GRANT SELECT ON blocking_view TO PUBLIC');
run_in_session($outsider, 'SELECT pg_advisory_lock(1)');
run_sql_as($node, 'trainer', q{SET ROLE dropped_role; SELECT nnembed_train('orphan', 'blocking_view', 'v', 2, 'pca')});
wait_until($node, q{phase = 'sampling' FROM nnembed_jobs WHERE name = 'orphan'}, 'sampling');
$node->safe_psql('postgres', 'DROP ROLE dropped_role');
run_in_session($outsider, 'SELECT pg_advisory_unlock(1)');
wait_until($node, q{state = 'failed' AND to_regclass('nnembed_store.orphan') IS NULL FROM nnembed_jobs WHERE name = 'orphan'},
	'a dropped role gets no model');

# pg_monitor sees status, and nothing that is derived from rows.
$node->safe_psql('postgres', 'CREATE ROLE monitor LOGIN IN ROLE pg_monitor');
my $index_status = q{SELECT state, failures, num_nonnulls(reason, drift, dimensions, reducer, lists) FROM nnembed_indexes
	WHERE index = 'secrets_v'::regclass};
is(run_sql_as($node, 'monitor', $index_status), 'trained|0|0', "a monitor sees an index's failures");
is(run_sql_as($node, 'outsider', $index_status), 'trained||0', 'other roles do not see the failures');
is(run_sql_as($node, 'monitor', q{SELECT state, sqlstate, owner, error IS NULL FROM nnembed_jobs WHERE name = 'late'}),
	'failed|42501|outsider|t', 'a monitor sees a failed job, without its error message');
run_sql_as($node, 'trainer', q{SELECT nnembed_train('long', 'points', 'v', 2, 'neural', '{"steps": 1000000}')});
wait_until($node, q{loss IS NOT NULL FROM nnembed_jobs WHERE name = 'long'}, 'training');
is(run_sql_as($node, 'monitor', q{SELECT state, progress IS NULL, loss IS NULL FROM nnembed_jobs WHERE name = 'long'}),
	'running|f|t', 'a monitor sees progress, without the loss');
like(get_error($node, 'monitor', "SELECT $_('long')"), qr/^42704/, "a monitor cannot call $_") for @job_functions;
run_sql_as($node, 'trainer', q{SELECT nnembed_cancel('long')});

# The owner's function logs the role that runs it, after trying to switch to the superuser who logged in. With a
# constant argument, it also runs wherever the index expression is constant-folded.
run_sql_as(
	$node, 'outsider', qq{
	CREATE FUNCTION log_user(id integer) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS \$\$
	BEGIN
		IF id = 1 AND session_user <> 'outsider' THEN
			BEGIN
				PERFORM pg_catalog.set_config('role', '$admin', true);
			EXCEPTION WHEN insufficient_privilege THEN
			END;
			RAISE LOG 'probed as %', current_user;
		END IF;
		RETURN true;
	END \$\$;
	CREATE TABLE probed (id integer, v real[]);
	CREATE VIEW probing AS SELECT v FROM points WHERE log_user(id) AND log_user(1);
	CREATE INDEX probed_v ON probed USING nnembed ((CASE WHEN log_user(1) AND log_user(id) THEN v END)) WHERE log_user(1) AND log_user(id);
});

sub check_runs_as_owner
{
	my ($name, $action) = @_;
	my $offset = -s $node->logfile;

	$action->();
	my %roles = map { $_ => 1 } slurp_file($node->logfile, $offset) =~ /LOG:\s+probed as (\w+)/g;
	return is(join(' ', sort keys %roles), 'outsider', "$name runs the owner's code as the owner");
}

check_runs_as_owner(
	'retraining',
	sub {
		run_sql_as($node, 'outsider', insert_rows_sql('probed', 1, 3000));
		wait_until_idle($node, 'probed_v', q{state = 'trained'}, 'retrained');
	});
check_runs_as_owner('nnembed_verify', sub { $node->safe_psql('postgres', q{SELECT nnembed_verify('probed_v'); TABLE nnembed_indexes}) });
check_runs_as_owner(
	"a job from a superuser's connection",
	sub {
		run_in_session($pooled, q{SELECT nnembed_train('probing', 'probing', 'v', 2, 'pca'); SELECT nnembed_wait('probing')});
	});
check_runs_as_owner('nnembed_recall',
	sub { cmp_ok($node->safe_psql('postgres', q{SELECT nnembed_recall('probed_v', samples => 5)}), '>', 0.5, 'a superuser measures the recall') });
run_sql_as($node, 'outsider', 'GRANT SELECT ON probed TO trainer');
my $log_size = -s $node->logfile;
(undef, undef, $error) = $node->psql('postgres', q{SELECT nnembed_recall('probed_v')}, extra_params => [ '-U', 'trainer' ]);
like($error, qr/only the owner can measure.*Call it as role "outsider"/s, 'the hint names the owner to a role with only SELECT');
unlike(slurp_file($node->logfile, $log_size), qr/probed as trainer/, "none of the owner's code runs as that role");
close_session($_) for $pooled, $outsider;

done_testing();
