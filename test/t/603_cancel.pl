# Long calls check for interrupts at least once per second of CPU time, from start to end.
#
# pg_log_backend_memory_contexts is processed at the same points as a cancel, but does not end the call, so one run
# measures every interval between checks. NNEMBED_LARGE=1 uses sizes near the limits, which takes several minutes.
use strict;
use warnings;
use List::Util qw(max);
use ModelTest qw(start_node open_session run_in_session close_session);
use PostgreSQL::Test::Utils;
use ProcessTest qw(get_cpu_seconds send_to_session);
use Test::More;
use Time::HiRes qw(sleep);

plan skip_all => 'a memory checker slows everything down' if $ENV{NNEMBED_CHECKER};

my $node = start_node('cancel', "nnembed.auto_retrain = off\nnnembed.max_threads = 1\nlog_statement = none\njit = off");
my $admin = $node->safe_psql('postgres', 'SELECT current_user');
my %rows = $ENV{NNEMBED_LARGE} ? (long => 1_000_000, wide => 3000) : (long => 5000, wide => 100);
my %dims = $ENV{NNEMBED_LARGE} ? (long => 16, wide => 16384) : (long => 16, wide => 1024);
my $max_output_dims = $ENV{NNEMBED_LARGE} ? 1024 : 16;
my %map_rows = $ENV{NNEMBED_LARGE} ? (pca => 1_000_000, ms_jse => 1500, ms_tsne => 20_000) : (pca => 5000, ms_jse => 200, ms_tsne => 200);

# Each row is a slice of one long random array.
$node->safe_psql(
	'postgres', qq{
	SELECT setseed(0.1);
	CREATE UNLOGGED TABLE $_ (v real[]);
	ALTER TABLE $_ ALTER v SET STORAGE EXTERNAL;
	WITH noise AS MATERIALIZED (SELECT array_agg(random())::real[] AS a FROM generate_series(1, $rows{$_} + $dims{$_}))
	INSERT INTO $_ SELECT a[i : i + $dims{$_} - 1] FROM noise, generate_series(1, $rows{$_}) AS i;
}) for qw(long wide);

sub wait_for_interrupt_check
{
	my ($prober, $pid) = @_;

	truncate $node->logfile, 0;
	run_in_session($prober, "SELECT pg_log_backend_memory_contexts($pid)");
	for (my $deadline = time + 600; time < $deadline; sleep 0.005)
	{
		return if slurp_file($node->logfile) =~ /Grand total/;
	}
	die 'the backend did not log its memory contexts within 600 seconds';
}

sub measure_max_interval
{
	my ($sql) = @_;
	my ($worker, $prober) = map { open_session($node, $admin) } 1, 2;
	my $pid = run_in_session($worker, 'SET enable_seqscan = off; SELECT pg_backend_pid()');
	my $max_interval = 0;

	send_to_session($worker, "$sql \\g /dev/null\n\\echo FINISHED\n");
	while ($worker->{out} !~ /FINISHED/)
	{
		my $start_seconds = get_cpu_seconds($pid);

		wait_for_interrupt_check($prober, $pid);
		$max_interval = max($max_interval, get_cpu_seconds($pid) - $start_seconds);
		sleep 0.05;
		$worker->{process}->pump_nb;
	}
	unlike($worker->{out}, qr/ERROR/, 'the call succeeds');
	close_session($_) for $worker, $prober;
	return $max_interval;
}

sub list_calls
{
	my ($table) = @_;
	my $query = "array_fill(0.5, '{$dims{$table}}')::real[]";
	my $network = $ENV{NNEMBED_LARGE} && $table eq 'long' ? ', "hidden": [2000, 2000], "batch": 256, "sample": 2000' : '';
	my $dims = $table eq 'wide' ? $max_output_dims : 4;

	return (
		"SELECT nnembed_save('$table', nnembed_fit(v, $dims, 'pca')) FROM $table",
		(map { qq{SELECT nnembed_fit(v, 4, '$_', '{"steps": 10}') IS NULL FROM $table} } qw(auto multiscale)),
		qq{SELECT nnembed_fit(v, 4, 'pairwise', '{"epochs": 1$network}') IS NULL FROM $table},
		"SELECT nnembed_model('$table')::text::reducer IS NULL",
		qq{SELECT nnembed_evaluate('$table', '$table', 'v', '{"sample": 50}')},
		qq{SELECT nnembed_quality(v, v[:2], '{"sample": 100}') FROM $table},
		"SELECT nnembed_plot(v[:2]) FROM (TABLE $table LIMIT 100000) AS part",
		qq{SELECT nnembed_map(v) OVER () FROM (TABLE $table LIMIT $rows{$table} / 5) AS part},
		qq{SELECT nnembed_map(v, options => '{"exact_rows": 256}') OVER () FROM $table},
		(map { "SELECT nnembed_map(v, 2, '$_') OVER () FROM (TABLE $table LIMIT $map_rows{$_}) AS part" } sort keys %map_rows),
		"CREATE INDEX ${table}_v ON $table USING nnembed (v)",
		"SELECT nnembed_verify('${table}_v')",
		"SELECT nnembed_recall('${table}_v', 1000, 5)",
		"SELECT count(*) FROM (SELECT FROM $table ORDER BY v <-> $query LIMIT 500000) AS near",
		"SELECT count(*) FROM $table WHERE v <-> $query < 1000",
		"DELETE FROM $table WHERE v[1] < 0.5; VACUUM $table");
}

for my $call (list_calls('long'), list_calls('wide'))
{
	next if $ENV{NNEMBED_ONLY} && $call !~ $ENV{NNEMBED_ONLY};

	my $seconds = measure_max_interval($call);

	cmp_ok($seconds, '<', 1, $call);
	diag sprintf '%.2f s  %s', $seconds, $call if $ENV{NNEMBED_LARGE};
}

done_testing();
