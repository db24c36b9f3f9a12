# Helpers for the tests of models and jobs.
package ModelTest;

use strict;
use warnings;
use Exporter qw(import);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(start_node run_sql_as get_error open_session run_in_session close_session);

# Starts a server with the extension, the roles trainer and outsider, and a table `points` that both may read.
sub start_node
{
	my ($name, $settings, %init) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init(%init);
	$node->append_conf('postgresql.conf', $settings // '');
	$node->start;
	$node->safe_psql(
		'postgres', q{
		CREATE EXTENSION nnembed;
		CREATE ROLE trainer LOGIN;
		CREATE ROLE outsider LOGIN;
		CREATE TABLE points AS
			SELECT id, ARRAY(SELECT sin(id * j + j * j) FROM generate_series(1, 24) AS j)::real[] AS v
			FROM generate_series(1, 400) AS id;
		GRANT SELECT ON points TO PUBLIC;
	});
	return $node;
}

sub run_sql_as
{
	my ($node, $role, $sql, $database) = @_;

	return $node->safe_psql($database // 'postgres', $sql, extra_params => [ '-U', $role ]);
}

# Returns the first error, as "SQLSTATE: message", or 'ok'.
sub get_error
{
	my ($node, $role, $sql) = @_;
	my (undef, undef, $errors) = $node->psql('postgres', $sql, extra_params => [ '-U', $role, '-v', 'VERBOSITY=verbose' ]);

	return $errors =~ /ERROR:\s+(.*)/ ? $1 : 'ok';
}

# Opens a persistent psql session. The API of PostgreSQL's background_psql differs between versions.
sub open_session
{
	my ($node, $role) = @_;
	my $session = { in => '', out => '' };

	$session->{process} = IPC::Run::start(
		[ 'psql', '-XAtq', '-d', $node->connstr('postgres'), '-U', $role, '-f', '-' ],
		'<', \$session->{in}, '>', \$session->{out}, '2>&1',
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	return $session;
}

# Returns the output and the messages of the statements.
sub run_in_session
{
	my ($session, $sql) = @_;

	$session->{out} = '';
	$session->{in} .= "$sql;\n\\echo FINISHED\n";
	$session->{process}->pump until $session->{out} =~ /FINISHED\n/;
	return $session->{out} =~ s/\s*FINISHED\n//r;
}

sub close_session
{
	my ($session) = @_;

	$session->{in} .= "\\q\n";
	return $session->{process}->finish;
}

1;
