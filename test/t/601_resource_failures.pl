# An operation that loses its table, its database or its memory raises an error, and leaves existing models intact.
use strict;
use warnings;
use ModelTest qw(start_node run_sql_as get_error open_session run_in_session close_session);
use PostgreSQL::Test::Utils;
use ProcessTest qw(get_process_status send_to_session);
use Test::More;
use MaintenanceTest qw(wait_until);

my $node = start_node('resources', "nnembed.auto_retrain = off\njit = off");
my $admin = $node->safe_psql('postgres', 'SELECT current_user');
my $digest = q{SELECT md5(nnembed_model('m')::text)};
my $model = run_sql_as($node, 'trainer', "SELECT nnembed_save('m', nnembed_fit(v, 2, 'pca')) FROM points \\g /dev/null\n$digest");

sub wait_for_job
{
	my ($condition, $database) = @_;

	$database //= 'postgres';
	return ok($node->poll_query_until($database, "SELECT $condition FROM nnembed_jobs"), $condition)
	  || diag($node->safe_psql($database, 'SELECT to_json(nnembed_jobs) FROM nnembed_jobs'));
}

sub check_job_failure
{
	my ($expected, $name) = @_;

	like(get_error($node, 'trainer', q{SELECT nnembed_wait('m')}), $expected, $name);
	return is(run_sql_as($node, 'trainer', $digest), $model, 'the old model is intact');
}

my $long_job = q{SELECT nnembed_train('m', 'source', 'v', 5, 'neural', '{"steps": 1000000}')};
my $source = 'CREATE TABLE source AS TABLE points; GRANT SELECT ON source TO PUBLIC';
my $admin_session = open_session($node, $admin);

# The table is dropped while the job waits to read it, and then while the job trains.
$node->safe_psql('postgres', $source);
my $submitter = open_session($node, 'trainer');
run_in_session($submitter, "BEGIN; $long_job");
send_to_session($admin_session, 'DROP TABLE source');
wait_until($node, q{count(*) > 0 FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND NOT granted}, 'DROP TABLE waits');
run_in_session($submitter, 'COMMIT');
check_job_failure(qr/^42P01: the table to read does not exist/, 'a job whose table is dropped fails');

$node->safe_psql('postgres', $source);
run_sql_as($node, 'trainer', $long_job);
wait_for_job('loss IS NOT NULL');
is(run_in_session($admin_session, 'DROP TABLE source; SELECT state FROM nnembed_jobs'), 'running', 'once sampled, the table is not needed');
$node->safe_psql('postgres', 'SELECT pg_cancel_backend(pid) FROM nnembed_jobs');
check_job_failure(qr/^57014: training was cancelled/, 'pg_cancel_backend cancels a job');

# A worker is stopped while it waits for the submitting transaction to commit.
$node->safe_psql('postgres', $source);
for my $signal (qw(cancel terminate))
{
	my $workers = q{FROM pg_stat_activity WHERE backend_type = 'nnembed training'};

	wait_until($node, "count(*) = 0 $workers", 'no worker');
	run_in_session($submitter, "BEGIN; $long_job");
	wait_until($node, "wait_event = 'transactionid' $workers", 'the worker waits');
	$node->safe_psql('postgres', "SELECT pg_${signal}_backend(pid) $workers");
	wait_until($node, "count(*) = 0 $workers", 'no worker');
	run_in_session($submitter, 'COMMIT');
	check_job_failure(qr/^57P01: the worker stopped/, "pg_${signal}_backend before the commit");
}
close_session($submitter);

# The database is dropped. Its job must release its worker slot.
run_in_session($admin_session, 'CREATE DATABASE dropped');
$node->safe_psql('dropped',
	q{CREATE EXTENSION nnembed; CREATE TABLE source AS SELECT ARRAY[sin(i), cos(i), sin(2 * i), i % 7, i % 3] AS v
	FROM generate_series(1, 200) AS i;} . $long_job);
wait_for_job('loss IS NOT NULL', 'dropped');
is(run_in_session($admin_session, 'DROP DATABASE dropped WITH (FORCE)'), '', 'a database is dropped while its job runs');
wait_until($node, q{count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'nnembed training'}, 'its worker exits');

# The extension is dropped.
run_in_session($admin_session, 'CREATE DATABASE uninstalled');
$node->safe_psql('uninstalled', 'CREATE EXTENSION nnembed; CREATE TABLE source AS SELECT ARRAY[i, i % 7]::real[] AS v FROM generate_series(1, 9) AS i');
$node->safe_psql('uninstalled', q{BEGIN; SELECT nnembed_train('m', 'source', 'v', 1); DROP EXTENSION nnembed; COMMIT});
wait_until($node, q{count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'nnembed training'}, 'a job ends if the extension is dropped');

my @too_large = (
	q{nnembed_fit(array_fill(1::real, '{16385}'), 2)},
	q{nnembed_fit(array_fill(1::real, '{16384}'), 1025)},
	q{nnembed_fit(array_fill(1::real, '{16384}'), 2, 'pca', '{"sample": 16385}')},
	q{nnembed_fit(v, 2, 'neural', '{"steps": 1000001}') FROM points},
	q{nnembed_fit(v, 2, 'pairwise', '{"hidden": [16384, 16384]}') FROM points},
	q{nnembed_train('m', 'points', 'v', 2, options => '{"sample": 2000000000}')},
	q{nnembed_quality(v, v, '{"sample": 2000000000}') FROM points},
	q{nnembed_evaluate('m', 'points', 'v', '{"sample": 2000000000}')},
	q{nnembed_map(v, 33) OVER () FROM points},
	q{nnembed_map(ARRAY[i]::real[], 2, 'ms_jse') OVER () FROM generate_series(1, 10001) AS i},
	q{nnembed_recall(0, 2000000000)},
	q{nnembed_parse('[' || repeat('1,', 1000000) || '1]')});

# Little address space is left, as under strict overcommit. OpenBLAS allocates 128 MB per thread.
SKIP:
{
	skip 'the memory checkers need their own address space', 1 if $ENV{NNEMBED_CHECKER};

	my $session = open_session($node, 'trainer');
	my $pid = run_in_session($session, 'SELECT pg_backend_pid() FROM nnembed_models');
	my $fit = q{SELECT md5(nnembed_fit(v, 2, 'neural', '{"steps": 5}')::text) FROM points};
	my $limit_address_space = sub { system_or_bail('prlimit', "--pid=$pid", '--as=' . (get_process_status($pid, 'VmSize') + 1024 * $_[0]) * 1024 . ':') };

	my ($free_megabytes, $output) = (0);

	do { $limit_address_space->($free_megabytes += 25); $output = run_in_session($session, $fit) } while $output =~ /out of memory/ && $free_megabytes < 1000;
	cmp_ok($free_megabytes, '>', 128, 'training fails without address space for an OpenBLAS buffer');
	is($output, run_sql_as($node, 'trainer', $fit), "with $free_megabytes MB, enough for one buffer, the threads share it");
	$limit_address_space->(20);
	like(run_in_session($session, q{SELECT nnembed_fit(array_fill(i, '{1000}')::real[], 2) FROM generate_series(1, 50000) AS i}),
		qr/out of memory/, 'a sample that does not fit is an error');
	like(run_in_session($session, "\\set VERBOSITY sqlstate\nSELECT $_"), qr/ERROR:\s+(54000|22023)$/, "rejected before any allocation: $_") for @too_large;
	is(run_in_session($session, $digest), $model, 'the session remains usable');
	close_session($session);
}
close_session($admin_session);
unlike(slurp_file($node->logfile), qr/terminated by signal|PANIC/, 'the server never restarted');

done_testing();
