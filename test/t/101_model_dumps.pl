# Models through dump and restore, binary COPY, replication and reinstallation, in any schema.
use strict;
use warnings;
use ModelTest qw(start_node run_sql_as get_error);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('dumps', 'wal_level = logical', allows_streaming => 1);
my $temp_directory = PostgreSQL::Test::Utils::tempdir;
my $install = 'CREATE SCHEMA "Ext s"; GRANT USAGE ON SCHEMA "Ext s" TO PUBLIC; CREATE EXTENSION nnembed SCHEMA "Ext s"';
my $summary = q{
	SET search_path = "Ext s", public;
	SELECT name, owner, saved_at, has_table_privilege('outsider', format('nnembed_store.%I', name), 'SELECT'),
		md5(string_agg(array_send(reduce(name, v)), '' ORDER BY id))
	FROM nnembed_models, points GROUP BY 1, 2, 3 ORDER BY 1;
};

$node->safe_psql('postgres', "CREATE DATABASE $_ OWNER trainer") for qw(source by_admin by_owner in_parallel);
$node->safe_psql('source', $install);
run_sql_as(
	$node, 'trainer', q{
	CREATE TABLE points AS
		SELECT id, ARRAY(SELECT sin(id * j) FROM generate_series(1, 24) AS j)::real[] AS v FROM generate_series(1, 300) AS id;
	SELECT "Ext s".nnembed_save('Private', "Ext s".nnembed_fit(v, 2, 'pca')) FROM points;
	SELECT "Ext s".nnembed_train('shared', 'points', 'v', 3, 'neural', '{"steps": 10}');
	SELECT "Ext s".nnembed_wait('shared');
	GRANT SELECT ON nnembed_store.shared TO outsider;
}, 'source');
my $expected = run_sql_as($node, 'trainer', $summary, 'source');
like($expected, qr/^Private\|trainer\|.*\|f\|\w+\nshared\|trainer\|.*\|t\|\w+$/, 'two models, one granted');
is($node->safe_psql('source', q{SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace IN ('public'::regnamespace, '"Ext s"'::regnamespace)}),
	'points', 'the extension creates no table in a schema that an ORM inspects');

$node->command_ok([ 'pg_dump', '-f', "$temp_directory/plain.sql", 'source' ], 'plain dump');
$node->command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', "$temp_directory/plain.sql", 'by_admin' ], 'plain restore');
$node->command_ok([ 'pg_dump', '-U', 'trainer', '-Fc', '-f', "$temp_directory/owner.dump", 'source' ], 'dump by the owner');
$node->command_ok([ 'pg_restore', '-e', '-j2', '-d', 'in_parallel', "$temp_directory/owner.dump" ], 'parallel restore');

# Only a superuser can install the extension, so the owner restores all but its schema and comment.
$node->safe_psql('by_owner', $install);
my ($contents) = run_command([ 'pg_restore', '-l', "$temp_directory/owner.dump" ]);
append_to_file("$temp_directory/list", join("\n", grep { !/ SCHEMA |COMMENT - EXTENSION/ } split /\n/, $contents));
$node->command_ok([ 'pg_restore', '-e', '-U', 'trainer', '-L', "$temp_directory/list", '-d', 'by_owner', "$temp_directory/owner.dump" ],
	'restore by the owner');
for my $database (qw(by_admin by_owner in_parallel))
{
	is(run_sql_as($node, 'trainer', $summary, $database), $expected, "$database: owners, grants and results are identical");
	is($node->safe_psql($database, 'SELECT count(*) FROM "Ext s".nnembed_jobs'), 0, "$database: no jobs");
}

# Binary input and output.
is( $node->safe_psql(
		'postgres', qq{
		CREATE TABLE sent AS SELECT nnembed_fit(v, 2, 'pca') AS model FROM points;
		CREATE TABLE received (LIKE sent);
		COPY sent TO '$temp_directory/good' (FORMAT binary);
		COPY (SELECT substr(nnembed_reducer_send(model), 1, 100) FROM sent) TO '$temp_directory/cut' (FORMAT binary);
		COPY received FROM '$temp_directory/good' (FORMAT binary);
		SELECT count(*) FROM sent JOIN received USING (model);
	}),
	1,
	'binary COPY keeps a model');
my $admin = $node->safe_psql('postgres', 'SELECT current_user');
like(get_error($node, $admin, "COPY received FROM '$temp_directory/cut' (FORMAT binary)"), qr/^22P03/, 'binary COPY rejects a truncated model');

# A standby uses models, and rejects training jobs.
$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
is(run_sql_as($standby, 'trainer', $summary, 'source'), $expected, "a standby's results are bitwise identical");
like(get_error($standby, 'trainer', q{SELECT nnembed_train('m', 'points', 'v', 2)}), qr/^25006/, 'a standby rejects jobs');

# A logical subscriber, here the promoted standby, receives a replaced model.
$node->safe_psql('postgres', q{SELECT nnembed_save('m', model) FROM sent; CREATE PUBLICATION everything FOR ALL TABLES});
$node->wait_for_catchup($standby);
$standby->promote;
$standby->safe_psql('postgres',
	"CREATE SUBSCRIPTION everything CONNECTION '" . $node->connstr =~ s/'//gr . " dbname=postgres' PUBLICATION everything WITH (copy_data = false)");
$node->safe_psql('postgres', q{SELECT nnembed_train('m', 'points', 'v', 5, 'pca'); SELECT nnembed_wait('m')});
ok($standby->poll_query_until('postgres', 'SELECT count(*), min(dims) FROM nnembed_models, nnembed_store.m', '1|5'),
	'a subscriber receives the retrained model');
$standby->stop;

# Models block a plain DROP EXTENSION, and CASCADE removes them.
like(get_error($node, $admin, 'DROP EXTENSION nnembed'), qr/^2BP01/, 'a plain DROP EXTENSION is rejected');
is( $node->safe_psql(
		'postgres', q{
		SELECT count(reduce('m', v)) FROM points;
		DROP EXTENSION nnembed CASCADE;
		BEGIN;
		CREATE EXTENSION nnembed;
		SELECT count(*) FROM nnembed_models;
		SELECT nnembed_train('m', 'points', 'v', 3, 'pca');
		COMMIT;
		SELECT nnembed_wait('m');
		SELECT cardinality(reduce('m', v)) FROM points LIMIT 1;
	}) =~ s/\s+/ /gr,
	'400 0 3',
	'dropped and created again in one connection');

done_testing();
