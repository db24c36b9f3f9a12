# Every method of dump and restore preserves a database's models, stored reductions and indexes.
use strict;
use warnings;
use BackupTest qw(fill_database $MODELS $INDEXES check_indexes);
use ModelTest qw(run_sql_as);
use PostgreSQL::Test::Utils;
use SearchTest qw(start_search_node);
use Test::More;

my $node = start_search_node('restores');
my $temp_directory = PostgreSQL::Test::Utils::tempdir;

fill_database($node);
my $models = run_sql_as($node, 'trainer', $MODELS, 'source');
my $indexes = run_sql_as($node, 'trainer', $INDEXES, 'source');
like($models, qr/^Network\|trainer\|.*\|f\|f\|(\w+)\nmatrix\|trainer\|.*\|t\|f\|\w+\n\1\|t$/,
	'two models, one granted and the other frozen');
like($indexes, qr/^low_v_idx\|l2\|trained\|Network\|f\|/m, 'an index uses one of the models');

sub create_database
{
	my ($name, $statements) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE $name OWNER trainer");
	return $node->safe_psql($name, $statements // '');
}

sub dump_source
{
	my ($file, @options) = @_;

	return $node->command_ok([ 'pg_dump', '--no-sync', '-f', "$temp_directory/$file", @options, 'source' ], "pg_dump @options");
}

sub check_restored
{
	my ($database) = @_;

	is(run_sql_as($node, 'trainer', $MODELS, $database), $models, "$database: owners, grants and results are identical");
	is(run_sql_as($node, 'trainer', $INDEXES, $database), $indexes, "$database: the same indexes");
	return check_indexes($node, $database, $database);
}

create_database('plain');
dump_source('plain', '-Fp');
$node->command_ok([ qw(psql -Xq -1 -v ON_ERROR_STOP=1 -f), "$temp_directory/plain", 'plain' ], 'restored in one transaction');
check_restored('plain');

# With several jobs, an index can be built before its model is restored. It uses its own reducer until it is rebuilt.
create_database('parallel');
dump_source('parallel', '-Fd', '-j2');
$node->command_ok([ qw(pg_restore -e -j3 -d parallel), "$temp_directory/parallel" ], 'restored by three jobs');
run_sql_as($node, 'trainer', q{SELECT format('REINDEX INDEX %s', index) FROM nnembed_indexes WHERE model_missing \gexec}, 'parallel');
check_restored('parallel');

# A superuser creates the extension and grants on its schema. The owner cannot grant on it, and gets only a warning.
create_database('owner', 'CREATE EXTENSION nnembed; REVOKE CREATE ON SCHEMA nnembed_store FROM PUBLIC; GRANT CREATE ON SCHEMA nnembed_store TO trainer');
dump_source('owner', '-Fc', '-U', 'trainer');
$node->command_ok([ qw(pg_restore -e --no-comments -U trainer -d owner), "$temp_directory/owner" ], 'restored by the owner');
check_restored('owner');

# A role that is not a superuser restores the models of another role that it is a member of.
$node->safe_psql('postgres', 'CREATE ROLE restorer LOGIN IN ROLE trainer');
create_database('member', 'CREATE EXTENSION nnembed; REVOKE CREATE ON SCHEMA nnembed_store FROM PUBLIC; GRANT CREATE ON SCHEMA nnembed_store TO trainer');
$node->command_ok([ qw(pg_restore -e --no-comments -j2 -U restorer -d member), "$temp_directory/owner" ], 'restored by a member, in parallel');
run_sql_as($node, 'trainer', q{SELECT format('REINDEX INDEX %s', index) FROM nnembed_indexes WHERE model_missing \gexec}, 'member');
check_restored('member');

# After a schema-only restore, a model's table is empty and keeps its owner.
create_database('staged');
dump_source('schema', '--schema-only');
$node->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1 -f), "$temp_directory/schema", 'staged' ], 'the schema is restored');
is(run_sql_as($node, 'trainer', 'SELECT count(*) FROM nnembed_models', 'staged'), 0, 'there are no models yet');
check_indexes($node, 'staged', 'schema only');
dump_source('data', '--data-only');
run_sql_as($node, 'trainer', 'TRUNCATE items', 'staged');
$node->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1 -f), "$temp_directory/data", 'staged' ], 'the data is restored');
run_sql_as($node, 'trainer', 'REINDEX SCHEMA public', 'staged');
check_restored('staged');

create_database('one_table', 'CREATE EXTENSION nnembed; SET ROLE trainer;' . slurp_file('test/search_helpers.sql'));
dump_source('table', '--table=items');
$node->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1 -U trainer -f), "$temp_directory/table", 'one_table' ], 'one table is restored');
check_indexes($node, 'one_table', 'one table');

done_testing();
