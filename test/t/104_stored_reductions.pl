# Frozen models in generated columns and indexes return bitwise identical results after retraining, dumps and upgrades.
use strict;
use warnings;
use ModelTest qw(start_node run_sql_as get_error);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('stored');
my $temp_directory = PostgreSQL::Test::Utils::tempdir;
my $install = 'CREATE SCHEMA "Ext s"; GRANT USAGE ON SCHEMA "Ext s" TO PUBLIC; CREATE EXTENSION nnembed SCHEMA "Ext s"';
my $set_search_path = 'SET search_path = public, "Ext s";';

sub run_as_owner
{
	my ($database, $sql, $server) = @_;

	return run_sql_as($server // $node, 'trainer', "$set_search_path $sql", $database);
}

$node->safe_psql('postgres', "CREATE DATABASE $_ OWNER trainer") for qw(source plain parallel plain_by_owner parallel_by_owner);
$node->safe_psql($_, $install) for qw(source plain_by_owner parallel_by_owner);
run_as_owner(
	'source', q{
	CREATE TABLE items AS
		SELECT id, ARRAY(SELECT sin(id * j) FROM generate_series(1, 24) AS j)::real[] AS v FROM generate_series(1, 300) AS id;
	ALTER TABLE items ADD wide float8[];
	UPDATE items SET wide = ARRAY(SELECT e / 3::float8 FROM unnest(v) AS e);
	INSERT INTO items VALUES (0, NULL, NULL);
	SELECT nnembed_save('m', nnembed_fit(v, 3, 'neural', '{"steps": 10}')) FROM items;
	CREATE SCHEMA "z z";
	SELECT nnembed_freeze('m', '"z z"."To 3d"', publish => true);
	SELECT nnembed_freeze(nnembed_model('m'), 'wide_3d', true, 'float8[]');
	ALTER TABLE items ADD small real[] GENERATED ALWAYS AS ("z z"."To 3d"(v)) STORED;
	CREATE INDEX by_value ON items (wide_3d(wide));
	CREATE INDEX by_distance ON items USING nnembed ("z z"."To 3d"(v));
});
my $expected = run_as_owner('source',
	q{SELECT md5(string_agg(array_send(reduce('m', v)) || array_send(reduce('m', wide)), '' ORDER BY id)) FROM items});
my $lookups = q{
	SET enable_seqscan = off;
	SET nnembed.recall = 1;
	SELECT md5(string_agg(array_send(small) || array_send(wide_3d(wide)), '' ORDER BY id)) FROM items;
	SELECT count(*) FROM items AS a
	WHERE id = (SELECT id FROM items WHERE wide_3d(wide) = wide_3d(a.wide))
		AND id = (SELECT id FROM items ORDER BY "z z"."To 3d"(v) <-> a.small LIMIT 1);
	SELECT pg_stat_get_xact_numscans('by_value'::regclass) > 0 AND pg_stat_get_xact_numscans('by_distance'::regclass) > 0;
};

sub check_stored_values
{
	my ($database, $name, $server) = @_;

	return is(run_as_owner($database, "BEGIN; $lookups", $server), "$expected\n300\nt", $name);
}

check_stored_values('source', 'the column equals reduce(), and both indexes find every row');
run_as_owner('source', q{SELECT nnembed_save('m', nnembed_fit(v, 2, 'pca')) FROM items; UPDATE items SET v = v WHERE id < 100});
check_stored_values('source', 'retraining changes nothing');
run_as_owner('source', q{SELECT nnembed_drop('m'); REINDEX TABLE items; VACUUM FULL items});
check_stored_values('source', 'dropping the model and rebuilding change nothing');

$node->command_ok([ 'pg_dump', '-f', "$temp_directory/plain.sql", 'source' ], 'plain dump');
$node->command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', "$temp_directory/plain.sql", 'plain' ], 'plain restore');
$node->command_ok([ 'pg_dump', '-U', 'trainer', '-Fd', '-j2', '-f', "$temp_directory/dump", 'source' ], 'parallel dump by the owner');
$node->command_ok([ 'pg_restore', '-e', '-j3', '-d', 'parallel', "$temp_directory/dump" ], 'parallel restore');

# Only a superuser can install the extension, so the owner restores all but its schema and comment.
my ($contents) = run_command([ 'pg_restore', '-l', "$temp_directory/dump" ]);
append_to_file("$temp_directory/list", join("\n", grep { !/SCHEMA (- )?"?Ext s|COMMENT - EXTENSION/ } split /\n/, $contents));
my @restore = ('pg_restore', '-e', '-U', 'trainer', '-L', "$temp_directory/list");
$node->command_ok([ @restore, '-j3', '-d', 'parallel_by_owner', "$temp_directory/dump" ], 'parallel restore by the owner');
$node->command_ok([ @restore, '-f', "$temp_directory/owner.sql", "$temp_directory/dump" ], 'a script for the owner');
$node->command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-U', 'trainer', '-f', "$temp_directory/owner.sql", 'plain_by_owner' ],
	'plain restore by the owner');
check_stored_values($_, "$_: results are bitwise identical") for qw(plain parallel plain_by_owner parallel_by_owner);

# The publish argument, privileges and invalid input.
$node->safe_psql('postgres', 'GRANT CREATE ON SCHEMA public TO trainer');
run_sql_as($node, 'trainer', q{SELECT nnembed_save('m', nnembed_fit(v, 2, 'pca')) FROM points; SELECT nnembed_freeze('m', 'f', true)});
my $manual_definition = 'CREATE FUNCTION pg_temp.g(%s) RETURNS %s LANGUAGE nnembed_frozen AS $$%s$$; SELECT pg_temp.g(%s)';
my @errors = (
	[ 'trainer', q{SELECT nnembed_freeze('m', 'g')}, qr/^22023: freezing a model publishes it/ ],
	[ 'outsider', q{SELECT nnembed_freeze('m', 'pg_temp.g', true)}, qr/^42501: .* model/ ],
	[ 'trainer', q{SELECT nnembed_freeze('m', 'pg_catalog.g', true)}, qr/^42501: .* schema/ ],
	[ 'trainer', q{SELECT nnembed_freeze('m', 'f', true)}, qr/^42723/ ],
	[ 'trainer', q{SELECT nnembed_freeze('m', 'g(); SELECT 1', true)}, qr/^42602/ ],
	[ 'trainer', q{SELECT nnembed_freeze('m', 'g', true, 'text')}, qr/^42804/ ],
	[ 'trainer', q{BEGIN READ ONLY; SELECT nnembed_freeze('m', 'g', true)}, qr/^25006/ ],
	[ 'outsider', q{SELECT f(v) FROM points}, qr/^ok/ ],
	[ 'outsider', q{SELECT f('{1,2}')}, qr/^2202E/ ],
	[ 'outsider', sprintf($manual_definition, 'real[]', 'real[]', 'AAAA', 'ARRAY[1]'), qr/^22P02/ ],
	[ 'outsider', sprintf($manual_definition, 'integer', 'real[]', '', '1'), qr/^42804/ ],
	[ 'outsider', sprintf($manual_definition, 'real[]', 'text', '', 'ARRAY[1]'), qr/^42P13/ ],
	[ 'outsider', 'SELECT nnembed_frozen_handler()', qr/^42P13/ ],
	[ 'trainer', 'CREATE TEMP TABLE t AS TABLE points; CREATE INDEX ON t (f(v)); DROP FUNCTION f', qr/^2BP01/ ]);
my $log_start = -s $node->logfile;
like(get_error($node, $_->[0], $_->[1]), $_->[2], $_->[1]) for @errors;
unlike(slurp_file($node->logfile, $log_start), qr{[\w+/]{200}}, 'no error writes a model to the log');
is( run_sql_as(
		$node, 'trainer', q{
		BEGIN;
		SELECT cardinality(f(v)) FROM points LIMIT 1;
		SELECT format('CREATE OR REPLACE FUNCTION f(vector real[]) RETURNS real[] LANGUAGE nnembed_frozen AS %L', nnembed_fit(v, 5, 'pca'))
		FROM points \gexec
		SELECT cardinality(f(v)), f(NULL) IS NULL FROM points LIMIT 1;
		ROLLBACK;
		SELECT cardinality(f(v)) FROM points LIMIT 1;
	}),
	"2\n5|t\n2",
	'a backend uses the current body of a function');

# pg_upgrade creates the column and the indexes while every table is empty.
$node->safe_psql('postgres', "DROP DATABASE $_") for qw(plain parallel plain_by_owner parallel_by_owner);
$node->stop;
my $upgraded = PostgreSQL::Test::Cluster->new('upgraded');
my $bin_directory = $node->config_data('--bindir');
$upgraded->init;
chdir $temp_directory or die "$temp_directory: $!\n";
command_ok(
	[ 'pg_upgrade', '--no-sync', '-b', $bin_directory, '-B', $bin_directory, '-d', $node->data_dir, '-D', $upgraded->data_dir,
		'-s', $upgraded->host, '-p', $node->port, '-P', $upgraded->port ],
	'pg_upgrade');
chdir '/' or die "/: $!\n";
$upgraded->start;
check_stored_values('source', 'upgraded: results are bitwise identical', $upgraded);

done_testing();
