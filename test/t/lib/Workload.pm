# Clients that write and search the table of workload.sql.
package Workload;

use strict;
use warnings;
use Exporter qw(import);
use IPC::Run;
use PostgreSQL::Test::Utils;
use SearchTest qw(create_indexes_sql);

our @EXPORT_OK = qw(create_items_sql start_clients %WRITES %READS);

# Statements that create the table with this many rows, and its three indexes.
sub create_items_sql
{
	my ($rows) = @_;

	return slurp_file('test/workload.sql')
	  . "SELECT setseed(0.1); INSERT INTO items (v) SELECT random_vector() FROM generate_series(1, $rows);"
	  . create_indexes_sql('items');
}

# pgbench scripts with their weights. Writers skip each other's rows, so they cannot deadlock by themselves.
my $insert = 'INSERT INTO items (v) SELECT random_vector() FROM generate_series(1, 10);';
my $some_rows = 'ctid = ANY (ARRAY(SELECT ctid FROM items WHERE id % 100 = :part LIMIT 20 FOR UPDATE SKIP LOCKED))';
my $part = "\\set part random(0, 99)\n";

our %WRITES = (
	'insert@6' => $insert,
	'rollback@1' => "BEGIN; $insert ROLLBACK;",
	'update@2' => "${part}UPDATE items SET v = random_vector() WHERE $some_rows;",
	'hot@2' => "${part}UPDATE items SET note = note + 1 WHERE $some_rows;",
	'delete@4' => "${part}DELETE FROM items WHERE $some_rows AND (SELECT count(*) > 1500 FROM items);");

our %READS = (
	'search@6' => "BEGIN ISOLATION LEVEL REPEATABLE READ;\nSELECT assert_search();\nCOMMIT;",
	'cursor@1' => "BEGIN ISOLATION LEVEL REPEATABLE READ;\nSELECT assert_cursor(random() / 2);\nCOMMIT;");

# Starts pgbench in the background. Its output goes to a file, so the caller does not have to drain a pipe.
sub start_clients
{
	my ($node, $scripts, @options) = @_;
	my $temp_directory = PostgreSQL::Test::Utils::tempdir();

	append_to_file("$temp_directory/" . s/@.*//r, $scripts->{$_}) for keys %$scripts;
	return {
		output => "$temp_directory/output",
		process => IPC::Run::start(
			[ 'pgbench', '--no-vacuum', '--random-seed=' . int(rand 1e9), @options,
				(map { "--file=$temp_directory/$_" } sort keys %$scripts), $node->connstr('postgres') . ' application_name=pgbench' ],
			'>', "$temp_directory/output", '2>&1') };
}

1;
