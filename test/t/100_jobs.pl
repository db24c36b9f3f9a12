# Training jobs, from several sessions.
use strict;
use warnings;
use ModelTest qw(start_node run_sql_as get_error open_session run_in_session close_session);
use Test::More;

my $node = start_node('jobs', "max_worker_processes = 4\nmax_logical_replication_workers = 0\nmax_prepared_transactions = 1");

# A job on the view `blocking_view` stays in its sampling phase while a session holds advisory lock 1.
$node->safe_psql(
	'postgres', q{
	CREATE VIEW blocking_view AS SELECT v FROM points WHERE pg_advisory_xact_lock_shared(1) IS NOT NULL;
	GRANT SELECT ON blocking_view TO PUBLIC;
});
my $blocker = open_session($node, 'outsider');
my $admin = $node->safe_psql('postgres', 'SELECT current_user');

sub get_job
{
	my ($name, $columns) = @_;
	return $node->safe_psql('postgres', "SELECT $columns FROM nnembed_jobs WHERE name = '$name'");
}

sub wait_for_job
{
	my ($name, $condition) = @_;
	return ok($node->poll_query_until('postgres', "SELECT $condition FROM nnembed_jobs WHERE name = '$name'"),
		"$name: $condition") || diag(get_job($name, 'to_json(nnembed_jobs)'));
}

sub start_blocked_job
{
	my ($role, $name) = @_;
	return get_error($node, $role, "SELECT nnembed_train('$name', 'blocking_view', 'v', 2, 'pca')");
}

sub start_long_job
{
	my ($name) = @_;
	run_sql_as($node, 'trainer', qq{SELECT nnembed_train('$name', 'points', 'v', 5, 'neural', '{"steps": 1000000}')});
	return wait_for_job($name, 'loss IS NOT NULL');
}

sub get_dims
{
	my ($name) = @_;
	return $node->safe_psql('postgres', "SELECT dims FROM nnembed_models WHERE name = '$name'");
}

# A job outlives the session that submits it, and is hidden from other roles.
run_in_session($blocker, 'SELECT pg_advisory_lock(1)');
is(start_blocked_job('trainer', 'm'), 'ok', 'the job is submitted');
wait_for_job('m', q{state = 'running' AND phase = 'sampling'});
is(run_sql_as($node, 'outsider', 'SELECT count(*) FROM nnembed_jobs'), 0, 'another role does not see it');
like(get_error($node, 'outsider', q{SELECT nnembed_cancel('m')}), qr/^42704/, 'another role cannot cancel the job');
like(start_blocked_job('outsider', 'm'), qr/^55006/, 'another role cannot reuse its name');

# One role can use half of the four worker slots.
is(start_blocked_job('trainer', 'second'), 'ok', 'a second job is accepted');
like(start_blocked_job('trainer', 'third'), qr/^53400: this role has reached its limit of 2/, 'a third job is rejected');
$node->safe_psql('postgres', 'CREATE ROLE alias; GRANT alias TO trainer');
like(get_error($node, 'trainer', q{SET ROLE alias; SELECT nnembed_train('third', 'blocking_view', 'v', 2)}),
	qr/^53400/, 'SET ROLE does not bypass the limit');
is(start_blocked_job('outsider', 'outsiders') . start_blocked_job($admin, 'admins'), 'okok', 'other roles get slots');
like(start_blocked_job($admin, 'fifth'), qr/^53400: no background worker slot is free/, 'a job is rejected when no slot is free');
is(run_sql_as($node, 'trainer', q{SELECT nnembed_cancel('second')}), 't', 'nnembed_cancel returns true');
is(get_job('second', 'state, sqlstate'), 'cancelled|57014', 'nnembed_jobs shows the cancellation');
is(start_blocked_job('trainer', 'third'), 'ok', 'the cancellation frees a slot');

# nnembed_wait reports progress, can be canceled, and detects a lock held by its own transaction.
like(get_error($node, 'trainer', q{SET statement_timeout = 50; SELECT nnembed_wait('m')}), qr/^57014/, 'wait times out');
like(run_in_session($blocker, q{SELECT nnembed_wait('outsiders')}), qr/needs a lock that this transaction holds/, 'no deadlock');
my $waiter = open_session($node, 'trainer');
is(run_in_session($waiter, 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM nnembed_models'), 0, 'no model yet');
$waiter->{in} .= "SELECT nnembed_wait('m');\n";
$waiter->{process}->pump until $waiter->{out} =~ /NOTICE.*\n/;
like($waiter->{out}, qr/m: sampling, 0%/, 'progress is reported in notices');
run_in_session($blocker, 'SELECT pg_advisory_unlock(1)');
like(run_in_session($waiter, q{SELECT cardinality(reduce('m', v)) FROM points LIMIT 1}), qr/m: done\s+2$/,
	'a wait ends under REPEATABLE READ, and the model can be used');
wait_for_job($_, q{state = 'done'}) for qw(third outsiders admins);

# Retraining does not change the model that a snapshot sees, and a backend's cache is invalidated afterward.
run_in_session($waiter, q{COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1});
run_sql_as($node, 'trainer', q{SELECT nnembed_train('m', 'points', 'v', 3, 'pca'); SELECT nnembed_wait('m')});
my $reduce_query = q{SELECT cardinality(reduce('m', v)) FROM points LIMIT 1};
is(run_in_session($waiter, $reduce_query), 2, 'the snapshot keeps its model');
is(run_in_session($waiter, "COMMIT; BEGIN; $reduce_query"), 3, 'the next transaction has the new one');
run_sql_as($node, 'trainer', q{SELECT nnembed_save('m', nnembed_fit(v, 4, 'pca')) FROM points; GRANT SELECT ON nnembed_store.m TO outsider});
is(run_in_session($waiter, "$reduce_query; COMMIT"), 4, 'under READ COMMITTED, the next statement has the new model');
is(run_in_session($blocker, "BEGIN; $reduce_query"), 4, 'a grantee uses it');
run_sql_as($node, 'trainer', 'REVOKE SELECT ON nnembed_store.m FROM outsider');
like(run_in_session($blocker, "$reduce_query; ROLLBACK"), qr/permission denied/, 'REVOKE takes effect within a transaction');

# The caller's GUCs do not break the worker, and a prepared transaction starts its job when it commits.
run_sql_as(
	$node, 'trainer', q{
	SET client_encoding = 'LATIN1';
	SET default_transaction_read_only = on;
	SET default_transaction_isolation = serializable;
	SET search_path = '';
	BEGIN READ WRITE;
	SELECT public.nnembed_train('prepared', 'public.points', 'v', 2, 'pca');
	PREPARE TRANSACTION 'job';
});
is(get_job('prepared', 'state') . get_dims('prepared'), '', 'nothing happens before commit');
run_sql_as($node, 'trainer', q{COMMIT PREPARED 'job'; SELECT nnembed_wait('prepared')});
is(get_dims('prepared'), 2, 'trained after COMMIT PREPARED');

# Training reports progress and holds no snapshot or lock. However it is stopped, the old model remains.
start_long_job('m');
my $pid = get_job('m', 'pid');
wait_for_job('m', 'progress > ' . get_job('m', 'progress::float8'));
is($node->safe_psql('postgres', "SELECT backend_xmin, backend_xid, backend_type FROM pg_stat_activity WHERE pid = $pid"),
	'||nnembed training', 'no snapshot is held');
is($node->safe_psql('postgres', "SELECT count(*) FROM pg_locks WHERE pid = $pid"), 0, 'no lock is held');
is(run_sql_as($node, 'trainer', q{SELECT nnembed_cancel('m')}), 't', 'a job can be canceled while it trains');

start_long_job('m');
$node->safe_psql('postgres', 'SELECT pg_terminate_backend(' . get_job('m', 'pid') . ')');
like(get_error($node, 'trainer', q{SELECT nnembed_wait('m')}), qr/^57P01: the worker stopped/, 'a terminated worker fails its job');
close_session($_) for $blocker, $waiter;

start_long_job('m');
$node->stop('immediate');
$node->start;
is(get_job('m', 'state, sqlstate, pid'), 'failed|57P01|', 'not running after a crash');
is(get_dims('m'), 4, 'the old model is intact');
run_sql_as($node, 'trainer', q{SELECT nnembed_train('m', 'points', 'v', 1, 'pca'); SELECT nnembed_wait('m')});
is(get_dims('m'), 1, 'the model can be retrained');

done_testing();
