# Helpers for the tests of background maintenance.
package MaintenanceTest;

use strict;
use warnings;
use Exporter qw(import);
use ModelTest qw(start_node);
use Test::More;

our @EXPORT_OK = qw(start_maintenance_node create_table_sql insert_rows_sql wait_until wait_until_idle $IDLE $WAITING);

our $IDLE = q{NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'nnembed upkeep')};
our $WAITING = q{EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'nnembed upkeep' AND wait_event_type = 'Lock')};

sub start_maintenance_node
{
	my ($name, $settings, %init) = @_;
	my $node = start_node($name, "autovacuum = off\nlog_statement = none\n" . ($settings // ''), %init);

	$node->safe_psql(
		'postgres', q{
		CREATE FUNCTION make_point(id int, center float8 DEFAULT 0) RETURNS real[] LANGUAGE sql IMMUTABLE
			AS 'SELECT array_agg(center + hashint4(id * 24 + j) / 4e9)::real[] FROM generate_series(1, 24) AS j';
		CREATE FUNCTION list_indexes(regclass) RETURNS text LANGUAGE sql
			AS 'SELECT string_agg(indexrelid::regclass::text, $$ $$ ORDER BY indexrelid::regclass::text)
				FROM pg_index WHERE indrelid = $1';
	});
	return $node;
}

# Statements that create an empty table NAME with an index NAME_v.
sub create_table_sql
{
	my ($name, $kind) = @_;

	$kind //= '';
	return "CREATE $kind TABLE $name (id int, v real[]); CREATE INDEX ${name}_v ON $name USING nnembed (v);";
}

sub insert_rows_sql
{
	my ($name, $first, $last, $center) = @_;

	$center //= 0;
	return "INSERT INTO $name SELECT i, make_point(i, $center) FROM generate_series($first, $last) AS i;";
}

# Tests that `SELECT $condition` becomes true. On a timeout, shows the workers, indexes and jobs.
sub wait_until
{
	my ($node, $condition, $name) = @_;

	return ok($node->poll_query_until('postgres', "SELECT $condition"), $name) || diag(
		$node->safe_psql(
			'postgres', q{
			SELECT to_json(a) FROM pg_stat_activity AS a WHERE backend_type ~ '^nnembed';
			SELECT to_json(i) FROM nnembed_indexes AS i;
			SELECT to_json(j) FROM nnembed_jobs AS j}));
}

# Waits until the index's row of nnembed_indexes meets the condition, and the worker has exited.
sub wait_until_idle
{
	my ($node, $index, $condition, $name) = @_;

	return wait_until($node, "$IDLE AND ($condition) FROM nnembed_indexes WHERE index = '$index'::regclass", $name);
}

1;
