# An index build reports progress, can be canceled, works in little memory, and is repeated by a restore.
use strict;
use warnings;
use ModelTest qw(open_session run_in_session close_session);
use SearchTest qw(start_search_node compare_searches_sql create_indexes_sql);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_search_node('build');
my $admin = $node->safe_psql('postgres', 'SELECT current_user');

# The index expression runs once per row in each pass over the table. At row 3,000, it waits for the advisory lock
# whose key is the pass number.
$node->safe_psql('postgres', <<'END');
	SELECT setseed(0.1);
	CREATE TABLE items AS SELECT id, random_point(id % 50, 16) AS v FROM generate_series(1, 5000) AS id;
	CREATE SEQUENCE passes;
	CREATE FUNCTION wait_at_row(id integer, v real[]) RETURNS real[] LANGUAGE plpgsql IMMUTABLE AS $$
	BEGIN
		IF id = 3000 THEN
			PERFORM pg_advisory_xact_lock(nextval('public.passes'));
		END IF;
		RETURN v;
	END $$;
END

my $blocker = open_session($node, $admin);
my $builder = open_session($node, $admin);
my $pid = run_in_session($builder, 'SELECT pg_backend_pid()');
my $create = 'CREATE INDEX ON items USING nnembed (wait_at_row(id, v))';

for my $case ([ 1, 'sampling rows', 'blocks_done BETWEEN 1 AND blocks_total - 1' ],
	[ 2, 'reducing rows', 'tuples_total = 5000 AND tuples_done BETWEEN 1 AND 3000' ])
{
	my ($pass, $phase, $progress_condition) = @$case;

	run_in_session($blocker, "ALTER SEQUENCE passes RESTART; SELECT pg_advisory_unlock_all(), pg_advisory_lock($pass)");
	$builder->{in} .= "$create;\n";
	$builder->{process}->pump_nb while length $builder->{in};
	$node->poll_query_until('postgres', "SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
	  or die 'the build did not wait';
	is($node->safe_psql('postgres', "SELECT phase, $progress_condition FROM pg_stat_progress_create_index WHERE pid = $pid"),
		"building index: $phase|t", "progress while $phase")
	  or diag($node->safe_psql('postgres', 'SELECT to_json(p) FROM pg_stat_progress_create_index AS p'));
	$node->safe_psql('postgres', "SELECT pg_cancel_backend($pid)");
	like(run_in_session($builder, 'SELECT'), qr/canceling statement due to user request/, "the build can be canceled while $phase");
}
close_session($blocker);

my @phases = run_in_session($builder, "SET client_min_messages = debug1; $create; RESET client_min_messages") =~ /nnembed build: (.*)/g;
is( join(', ', @phases),
	'sampling rows, training the reducer, reducing rows, learning lists, assigning rows to lists, writing lists, '
	  . 'calibrating recall',
	'the phases of a complete build');

# Increasing timeouts interrupt every phase of a build. After each, the session must be able to start another.
run_in_session($builder, 'DROP INDEX items_wait_at_row_idx');
my $output;
my $cancel_count = 0;
for (my $timeout = 1;; $timeout = int($timeout * 1.2) + 1)
{
	run_in_session($builder, "BEGIN; SET LOCAL statement_timeout = $timeout");
	$output = run_in_session($builder, 'CREATE INDEX ON items USING nnembed (v)');
	run_in_session($builder, 'ROLLBACK');
	last if $output !~ /^[^\n]*statement timeout/;
	$cancel_count++;
}
is($output, '', "a build succeeds after $cancel_count cancellations");
is(run_in_session($builder, 'SELECT (SELECT count(*) FROM nnembed_indexes), (SELECT count(*) FROM pg_ls_tmpdir())'),
	'0|0', 'canceled builds leave no index and no temporary file');
close_session($builder);

is($node->safe_psql('postgres', q{SET maintenance_work_mem = '1MB';} . create_indexes_sql('items') . compare_searches_sql('items', 16)),
	'match', 'a build works in 1 MB');

# Searches free their memory.
my $reader = open_session($node, $admin);
my $memory = 'SELECT sum(total_bytes) FROM pg_backend_memory_contexts';
my $searches = q{SELECT count(*) FROM items AS p, LATERAL (
	SELECT FROM items WHERE id % 50 = 7 ORDER BY v <-> p.v LIMIT p.id % 200) AS near WHERE p.id <= };

run_in_session($reader, "$searches 200");
my $before = run_in_session($reader, $memory);
cmp_ok(run_in_session($reader, "SELECT ($memory WHERE found > 0) FROM ($searches 1000) AS searches (found)"),
	'<', $before + 2e6, '1,000 searches in one query do not accumulate memory');
run_in_session($reader, 'SET nnembed.recall = 1');
cmp_ok(run_in_session($reader, "SELECT ($memory WHERE found > 0) FROM ($searches 1000) AS searches (found)"),
	'<', $before + 2e6, '1,000 exact searches do not accumulate memory');
close_session($reader);

# Dumps, of an index with options and a named model.
my $temp_directory = PostgreSQL::Test::Utils::tempdir;
my $summary = q{
	SELECT index, metric, state, reducer, model, model_missing, reduced_dimensions, reloptions
	FROM nnembed_indexes JOIN pg_class ON oid = index ORDER BY index::text};

$node->safe_psql(
	'postgres', q{
	SELECT nnembed_save('It''s', nnembed_fit(v, 5, 'neural', '{"steps": 10}')) FROM items WHERE id <= 500;
	DROP INDEX items_l2;
	CREATE INDEX named ON items USING nnembed (v) WITH (model = 'It''s', recall = 0.9, dimensions = 16);
	CREATE VIEW near AS SELECT id FROM items ORDER BY v <-> array_fill(0.1::float8, '{16}') LIMIT 5;
});
my $expected = $node->safe_psql('postgres', $summary);
like($expected, qr/^named\|l2\|trained\|neural\|It's\|f\|5\|/m, 'the index has its model');

$node->safe_psql('postgres', "CREATE DATABASE $_") for qw(full_restore table_only);
$node->command_ok([ 'pg_dump', '-Fc', '-f', "$temp_directory/dump", 'postgres' ], 'dump');
$node->command_ok([ 'pg_restore', '-e', '-d', 'full_restore', "$temp_directory/dump" ], 'restore');
is($node->safe_psql('full_restore', $summary), $expected, 'the restored indexes are the same');
is($node->safe_psql('full_restore', compare_searches_sql('items', 16)), 'match', 'the restored indexes are exact');
is($node->safe_psql('full_restore', q{SELECT compare_with_exact('TABLE near')}), 'custom scan, 5 rows match', 'a restored view uses the index');

$node->safe_psql('table_only', 'CREATE EXTENSION nnembed');
$node->command_ok([ 'pg_dump', '-t', 'items', '-f', "$temp_directory/table.sql", 'postgres' ], 'dump of the table alone');
$node->command_checks_all([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', "$temp_directory/table.sql", 'table_only' ],
	0, [], [qr/WARNING:  model "It's" does not exist/], 'the restore warns of the missing model');
is($node->safe_psql('table_only', q{SELECT state, reducer, model_missing FROM nnembed_indexes WHERE index = 'named'::regclass}),
	'trained|pca|t', 'the index trains its own reducer, and reports the missing model');

done_testing();
