# Inspects the test server's processes through Linux's /proc.
package ProcessTest;

use strict;
use warnings;
use Exporter qw(import);
use POSIX qw(sysconf _SC_CLK_TCK);
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(get_process_status has_blas get_cpu_seconds send_to_session);

# A number from the process's status, such as Threads, or VmSize in kB.
sub get_process_status
{
	my ($pid, $field) = @_;

	return slurp_file("/proc/$pid/status") =~ /^$field:\s*(\d+)/m ? $1 : die "no $field";
}

sub has_blas
{
	my ($pid) = @_;

	return slurp_file("/proc/$pid/maps") =~ /openblas/ ? 1 : 0;
}

# The CPU time of the main thread, in seconds. It does not depend on the machine's load.
sub get_cpu_seconds
{
	my ($pid) = @_;
	my @fields = split ' ', slurp_file("/proc/$pid/task/$pid/stat") =~ s/.*\)//sr;

	return ($fields[11] + $fields[12]) / sysconf(_SC_CLK_TCK);
}

# Starts statements in a session of ModelTest, without waiting for them.
sub send_to_session
{
	my ($session, $sql) = @_;

	$session->{out} = '';
	$session->{in} .= "$sql;\n";
	$session->{process}->pump_nb while length $session->{in};
	return;
}

1;
