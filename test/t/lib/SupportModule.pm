# Builds test/modules/test_support.c, and declares its functions in a running server.
package SupportModule;

use strict;
use warnings;
use Cwd qw(abs_path);
use Exporter qw(import);
use File::Basename qw(dirname);
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(install_support_module run_in_worker);

sub install_support_module
{
	my ($node) = @_;
	my $directory = abs_path($node->basedir);

	# The tests' private installation has no headers, but its psql is a link into the one that has.
	my ($bin_directory) = run_command([qw(pg_config --bindir)]);
	my $real_bin_directory = dirname(abs_path("$bin_directory/psql"));
	my ($configuration) = run_command([ "$real_bin_directory/pg_config", qw(--cc --includedir-server --includedir) ]);
	my ($compiler, @include_directories) = split /\n/, $configuration;

	# conda-forge keeps its compiler beside the server.
	local $ENV{PATH} = "$ENV{PATH}:$real_bin_directory";
	system_or_bail(split(' ', $compiler), qw(-shared -fPIC -D_GNU_SOURCE), (map { "-I$_" } @include_directories),
		'-o', "$directory/test_support.so", 'test/modules/test_support.c', '-ldl');
	$node->append_conf('postgresql.conf', "dynamic_library_path = '\$libdir:$directory'");
	$node->restart;
	$node->safe_psql(
		'postgres', q{
		CREATE FUNCTION start_worker(command text) RETURNS void AS 'test_support' LANGUAGE C STRICT;
		CREATE FUNCTION get_openmp_thread_count() RETURNS integer AS 'test_support' LANGUAGE C;
	});
	return;
}

# Runs a utility command in a background worker. Returns its warnings and its error, one on each line.
sub run_in_worker
{
	my ($node, $command) = @_;
	my $log_offset = -s $node->logfile;

	$node->safe_psql('postgres', "SELECT start_worker(\$\$$command\$\$)");
	$node->wait_for_log(qr/test worker committed|"test worker" \(PID \d+\) exited/, $log_offset);
	return join "\n", slurp_file($node->logfile, $log_offset) =~ /((?:WARNING|ERROR):.*)/g;
}

1;
