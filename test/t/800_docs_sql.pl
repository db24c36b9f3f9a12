# Runs the ```sql blocks of the manual through psql, each document from its start in a new database.
# PAGES='docs/a.md docs/b.md' selects documents.
use strict;
use warnings;
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('docs');
$node->init(extra => [ '--encoding=UTF8', '--no-locale' ]);
$node->start;

my $has_pgvector = $node->safe_psql('postgres', "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'");

# Returns the document with all lines but its SQL blanked, so that psql's line numbers are the document's.
sub extract_sql
{
	my ($document) = @_;
	my ($script, $in_sql) = ('', 0);

	for my $line (split /\n/, slurp_file($document))
	{
		my $is_fence = $line =~ /^\s*```/;

		$script .= $line if $in_sql && !$is_fence;
		$script .= "\n";
		$in_sql = $line =~ /^\s*```sql\s*$/ if $is_fence;
	}
	return $script;
}

# Examples can write files, so psql runs in a temporary directory.
sub run_document
{
	my ($document, $script) = @_;
	my $temp_directory = PostgreSQL::Test::Utils::tempdir();
	my ($output, $messages);

	$node->safe_psql('postgres', 'CREATE DATABASE manual');
	$node->safe_psql('manual', 'CREATE EXTENSION nnembed') if $script !~ /CREATE EXTENSION nnembed\b/;
	my $passed = IPC::Run::run(
		[ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-d', $node->connstr('manual'), '-f', '-' ],
		'<', \$script, '>', \$output, '2>', \$messages, init => sub { chdir $temp_directory or die "$temp_directory: $!\n" });
	ok($passed && $messages !~ /WARNING:/, "the SQL of $document runs") or diag($messages =~ s/<stdin>/$document/gr);

	# Roles outlive a database, and two documents can use the same role name.
	$node->safe_psql(
		'postgres', q{
		DROP DATABASE manual WITH (FORCE);
		SELECT format('DROP OWNED BY %I', rolname), format('DROP ROLE %I', rolname)
		FROM pg_roles WHERE rolname !~ '^pg_' AND rolname <> current_user \gexec
	});
	return;
}

for my $document ($ENV{PAGES} ? split(' ', $ENV{PAGES}) : ('README.md', glob 'docs/*.md'))
{
	my $script = extract_sql($document);

	next if $script !~ /\S/;
  SKIP:
	{
		skip("$document needs pgvector", 1)
		  if !$has_pgvector && $script =~ /CREATE EXTENSION (IF NOT EXISTS )?(nnembed_)?vector\b/;
		run_document($document, $script);
	}
}

done_testing();
