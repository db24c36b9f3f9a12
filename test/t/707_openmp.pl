# nnembed.max_threads holds with an OpenMP build of OpenBLAS, and other modules keep their OpenMP thread count.
use strict;
use warnings;
use ModelTest qw(start_node open_session run_in_session close_session);
use PostgreSQL::Test::Utils;
use SupportModule qw(install_support_module);
use Test::More;

my $directory = $ENV{OPENMP_BLAS_DIRECTORY} or plan skip_all => 'OPENMP_BLAS_DIRECTORY is not set';
my $team_size = 5;

local $ENV{LD_LIBRARY_PATH} = join ':', $directory, $ENV{LD_LIBRARY_PATH} // ();
local $ENV{OMP_NUM_THREADS} = $team_size;
local $ENV{OMP_WAIT_POLICY} = 'passive';

my $node = start_node('openmp', 'nnembed.auto_retrain = off');

# In the statement that computes, since a pool thread and its team exit when idle.
my $thread_count = q{substring(pg_read_file('/proc/self/status') FROM 'Threads:\s*(\d+)')};
my %workloads = (
	training => "SELECT $thread_count FROM (SELECT nnembed_fit(v, 100, 'pca') FROM wide) AS fitted (model) WHERE model IS NOT NULL",
	'an index build' => "CREATE INDEX wide_v ON wide USING nnembed (v); SELECT $thread_count; DROP INDEX wide_v");

install_support_module($node);
$node->safe_psql('postgres',
	'CREATE TABLE wide AS SELECT ARRAY(SELECT sin(id * j + j * j) FROM generate_series(1, 300) AS j)::real[] AS v FROM generate_series(1, 1500) AS id');

# A library path that is compiled into the extension, as conda-forge's is, takes precedence.
plan skip_all => 'this build of the extension does not load the OpenBLAS in LD_LIBRARY_PATH'
  if $node->safe_psql('postgres', "$workloads{training}; SELECT pg_read_file('/proc/self/maps')") !~ /\Q$directory\E/;

for my $order ('before', 'after')
{
	for my $max_threads (1, 2)
	{
		my $session = open_session($node, scalar getpwuid $<);
		my $case = "libgomp used $order, max_threads = $max_threads";

		run_in_session($session, "SET nnembed.max_threads = $max_threads");
		is(run_in_session($session, 'SELECT get_openmp_thread_count()'), $team_size, "$case: initial team size") if $order eq 'before';
		for my $name (sort keys %workloads)
		{
			like(run_in_session($session, $workloads{$name}), qr/^[1-$max_threads]$/, "$case: thread count after $name");
		}
		is(run_in_session($session, 'SELECT get_openmp_thread_count()'), $team_size, "$case: final team size");
		close_session($session);
	}
}

done_testing();
