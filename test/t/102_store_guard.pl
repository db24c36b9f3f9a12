# nnembed_store accepts only model tables. Each statement runs in a new backend, which has not loaded the library.
use strict;
use warnings;
use ModelTest qw(start_node run_sql_as get_error);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('store_guard', 'max_prepared_transactions = 1');
my $superuser = $node->safe_psql('postgres', 'SELECT current_user');
my $columns = '(model reducer, saved_at timestamptz)';

$node->safe_psql(
	'postgres', q{
	CREATE SCHEMA trainer AUTHORIZATION trainer;
	GRANT CREATE ON DATABASE postgres TO trainer;
	GRANT outsider TO trainer;
	GRANT SET ON PARAMETER session_replication_role TO trainer;
	CREATE ROLE reader LOGIN IN ROLE pg_read_all_data;
	CREATE FOREIGN DATA WRAPPER dummy;
	CREATE SERVER dummy FOREIGN DATA WRAPPER dummy;
	GRANT USAGE ON FOREIGN SERVER dummy TO trainer;
	CREATE ACCESS METHOD other_heap TYPE TABLE HANDLER heap_tableam_handler;
	CREATE OPERATOR CLASS trainer.x FOR TYPE integer USING hash AS OPERATOR 1 =;
	ALTER OPERATOR CLASS trainer.x USING hash OWNER TO trainer;
	ALTER OPERATOR FAMILY trainer.x USING hash OWNER TO trainer;
});
run_sql_as(
	$node, 'trainer', q{
	CREATE TABLE source (a integer, b integer);
	SELECT nnembed_save('m', nnembed_fit(v, 2, 'pca')) FROM points;
});

sub check_rejected
{
	my ($sql, $object, $role) = @_;

	return like(get_error($node, $role // 'trainer', $sql), qr/^42501: permission denied to define $object/, "rejected: $sql");
}

sub check_accepted
{
	my ($sql, $role) = @_;

	return is(get_error($node, $role // 'trainer', "BEGIN; $sql; ROLLBACK"), 'ok', "accepted: $sql");
}

# Each kind of schema member: the kind, its name and the rest of its definition.
my @definitions = (
	[ 'TABLE', 'x', '(a integer)' ],
	[ 'TABLE', 'x', '()' ],
	[ 'TABLE', 'x', '(model bytea, saved_at timestamptz)' ],
	[ 'TABLE', 'x', '(model reducer, saved_at timestamptz, extra text)' ],
	[ 'TABLE', 'x', '(model reducer, saved_at timestamptz GENERATED ALWAYS AS (to_timestamp(0)) STORED)' ],
	[ 'TABLE', 'x', "$columns USING other_heap" ],
	[ 'TABLE', 'x', "$columns PARTITION BY RANGE (saved_at)" ],
	[ 'TABLE', 'x', 'AS SELECT 1 AS a' ],
	[ 'FOREIGN TABLE', 'x', "$columns SERVER dummy" ],
	[ 'VIEW', 'x', 'AS TABLE nnembed_store.m' ],
	[ 'MATERIALIZED VIEW', 'x', 'AS TABLE nnembed_store.m' ],
	[ 'SEQUENCE', 'x', '' ],
	[ 'TYPE', 'x', "AS $columns" ],
	[ 'TYPE', 'x', q{AS ENUM ('a')} ],
	[ 'TYPE', 'x', 'AS RANGE (subtype = integer)' ],
	[ 'DOMAIN', 'x', 'AS integer CHECK (VALUE > 0)' ],
	[ 'DOMAIN', 'x', 'AS integer[]' ],
	[ 'DOMAIN', 'x', 'AS source' ],
	[ 'FUNCTION', 'x()', 'RETURNS integer RETURN 1' ],
	[ 'PROCEDURE', 'x()', q{LANGUAGE sql AS ''} ],
	[ 'AGGREGATE', 'x(integer)', '(SFUNC = int4pl, STYPE = integer)' ],
	[ 'COLLATION', 'x', 'FROM "C"' ],
	[ 'CONVERSION', 'x', q{FOR 'LATIN1' TO 'UTF8' FROM iso8859_1_to_utf8} ],
	[ 'STATISTICS', 'x', 'ON a, b FROM source' ],
	[ 'TEXT SEARCH CONFIGURATION', 'x', '(COPY = simple)' ],
	[ 'TEXT SEARCH DICTIONARY', 'x', '(TEMPLATE = simple)' ]);
for my $definition (@definitions)
{
	my ($kind, $name, $body) = @{$definition};

	check_rejected("CREATE $kind nnembed_store.$name $body", '.*\bnnembed_store\.');
	check_rejected("BEGIN; CREATE $kind $name $body; ALTER $kind $name SET SCHEMA nnembed_store", '.*\bnnembed_store\.');
}

my $operands = 'LEFTARG = integer, RIGHTARG = integer, FUNCTION = int4eq';
my @rejected = (
	[ "CREATE OPERATOR nnembed_store.=== ($operands)" => 'operator nnembed_store.===' ],
	[ "BEGIN; CREATE OPERATOR === ($operands); ALTER OPERATOR === (integer, integer) SET SCHEMA nnembed_store" => 'operator' ],
	[ 'ALTER OPERATOR CLASS x USING hash SET SCHEMA nnembed_store' => 'operator class nnembed_store.x' ],
	[ 'ALTER OPERATOR FAMILY x USING hash SET SCHEMA nnembed_store' => 'operator family nnembed_store.x' ],
	[ 'SELECT 1 AS a INTO nnembed_store.x' => 'relation nnembed_store.x' ],
	[ q{SELECT nnembed_freeze('m', 'nnembed_store.x', publish => true)} => 'function nnembed_store.x' ],

	# Objects that a command creates implicitly.
	[ "CREATE OPERATOR === ($operands, NEGATOR = OPERATOR(nnembed_store.!==))" => 'operator nnembed_store.!==' ],
	[ 'CREATE TYPE x AS RANGE (subtype = integer, multirange_type_name = nnembed_store.x)' => 'type nnembed_store.x' ],
	[ 'CREATE TABLE x (a integer GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME nnembed_store.x))' => 'relation nnembed_store.x' ],
	[ "BEGIN; CREATE TABLE x $columns; CREATE SEQUENCE s OWNED BY x.model; ALTER TABLE x SET SCHEMA nnembed_store" =>
		  'relation nnembed_store.s' ],

	# Changes that turn a model table into something else.
	map({ [ "ALTER TABLE nnembed_store.m $_" => 'relation nnembed_store.m' ] } 'ADD extra text',
		'DROP saved_at', 'ALTER model TYPE text', 'ALTER saved_at TYPE timestamp', 'SET ACCESS METHOD other_heap'),
	[ "BEGIN; CREATE TYPE t AS $columns; CREATE TABLE nnembed_store.x OF t; ALTER TYPE t ADD ATTRIBUTE a text CASCADE" =>
		  'relation nnembed_store.x' ],

	# Inheritance and partitions, in both directions.
	map({ [ "BEGIN; CREATE TABLE plain (LIKE nnembed_store.m); CREATE TABLE parted $columns PARTITION BY LIST (saved_at); $_" =>
				  'relation nnembed_store.[mx]' ] }
		'CREATE TABLE nnembed_store.x () INHERITS (plain)',
		'CREATE TABLE x (extra text) INHERITS (nnembed_store.m)',
		'ALTER TABLE nnembed_store.m INHERIT plain',
		'ALTER TABLE plain INHERIT nnembed_store.m',
		'CREATE TABLE nnembed_store.x PARTITION OF parted DEFAULT',
		'ALTER TABLE parted ATTACH PARTITION nnembed_store.m DEFAULT',
		'CREATE TABLE x () INHERITS (plain); ALTER TABLE x SET SCHEMA nnembed_store',
		"CREATE TABLE x $columns; ALTER TABLE plain INHERIT x; ALTER TABLE x SET SCHEMA nnembed_store"),

	# Other ways to run a command.
	[ 'SET search_path = nnembed_store; CREATE FUNCTION x() RETURNS integer RETURN 1' => 'function x' ],
	map({ [ $_ => 'function nnembed_store.x' ] }
		'SET session_replication_role = replica; CREATE FUNCTION nnembed_store.x() RETURNS integer RETURN 1',
		'SET check_function_bodies = off; CREATE FUNCTION nnembed_store.x() RETURNS integer RETURN 1',
		'DO $$ BEGIN CREATE FUNCTION nnembed_store.x() RETURNS integer RETURN 1; END $$'));
check_rejected(@{$_}) for @rejected;
check_rejected('CREATE FUNCTION nnembed_store.x() RETURNS integer RETURN 1', 'function', 'reader');
check_rejected('SET ROLE trainer; CREATE TABLE nnembed_store.x ()', 'relation', $superuser);

# The division by zero would be the error if the query ran.
check_rejected('CREATE TABLE nnembed_store.x AS SELECT 1 / (id - id) FROM points', 'relation');

# PostgreSQL 16 removed this conversion of a table to a view.
like(
	get_error($node, 'trainer', qq{BEGIN; CREATE TABLE nnembed_store.x $columns;
		CREATE RULE "_RETURN" AS ON SELECT TO nnembed_store.x DO INSTEAD TABLE nnembed_store.m}),
	$node->pg_version < 16 ? qr/^42501: permission denied to define relation/ : qr/^42809/,
	'a rule cannot turn a model table into a view');

# The script of a trusted extension runs as a superuser.
SKIP:
{
	skip 'citext is not installed', 2
	  unless $node->safe_psql('postgres', q{SELECT 1 FROM pg_available_extensions WHERE name = 'citext'});
	check_rejected('CREATE EXTENSION citext SCHEMA nnembed_store', 'extension citext');
	check_accepted('CREATE EXTENSION citext SCHEMA trainer');
}

# A nested command whose error is caught does not cancel the check of the command that encloses it.
run_sql_as(
	$node, 'trainer', q{
	CREATE FUNCTION run_nested_ddl() RETURNS integer LANGUAGE plpgsql AS $$
	BEGIN
		CREATE TABLE nested ();
		RETURN 1;
	EXCEPTION WHEN insufficient_privilege THEN
		RETURN 0;
	END $$});
check_rejected('ALTER TABLE nnembed_store.m ADD extra integer DEFAULT run_nested_ddl()', 'relation nnembed_store.m');

# EXPLAIN fires no event trigger, so the library must be loaded in another way.
my @explained = map { "EXPLAIN ANALYZE $_" } 'CREATE TABLE nnembed_store.x AS SELECT 1',
  'SELECT 1 INTO nnembed_store.x', 'CREATE MATERIALIZED VIEW nnembed_store.x AS SELECT 1';
$node->safe_psql('postgres', q{ALTER ROLE reader SET session_preload_libraries = 'nnembed'});
check_rejected($_, 'relation nnembed_store.x', 'reader') for @explained;
check_rejected("TABLE nnembed_models; $_", 'relation nnembed_store.x') for @explained;

my (undef, undef, $messages) = $node->psql('postgres', 'CREATE TABLE nnembed_store.x ()', extra_params => [ '-U', 'trainer' ]);
like($messages, qr/DETAIL: .*accepts only model tables.*\nHINT: +Use another schema/, 'the error has a detail and a hint');
like(get_error($node, 'trainer', 'SELECT nnembed_store_guard()'), qr/^39P03/, 'the trigger function cannot be called directly');

my ($audit_query) = slurp_file('docs/security.md') =~ /^(SELECT object\.type, object\.identity\b.*?;)$/ms;
is($node->safe_psql('postgres', $audit_query), '', 'no rejected command left an object');

is( $node->safe_psql(
		'postgres', q{
		SELECT string_agg(fktable::text, ' ' ORDER BY fktable::text COLLATE "C") FROM pg_get_catalog_foreign_keys()
		WHERE pktable = 'pg_namespace'::regclass}),
	'pg_class pg_collation pg_constraint pg_conversion pg_default_acl pg_extension pg_opclass pg_operator pg_opfamily '
	  . 'pg_proc pg_publication_namespace pg_statistic_ext pg_ts_config pg_ts_dict pg_ts_parser pg_ts_template pg_type',
	'this PostgreSQL version has no kind of schema member that these tests do not know');

# What owners can do with model tables, and commands that only refer to the schema.
check_accepted($_)
  for (
	map({ "ALTER TABLE nnembed_store.m $_" } 'RENAME TO renamed', 'OWNER TO outsider', 'SET SCHEMA trainer', 'SET UNLOGGED',
		'ADD PRIMARY KEY (saved_at)', q{ADD CHECK (saved_at > '2000-01-01')}, 'ALTER saved_at SET DEFAULT now()',
		'ALTER saved_at TYPE timestamptz(3)', 'ENABLE ROW LEVEL SECURITY', 'SET (autovacuum_enabled = off)'),
	'ALTER TABLE nnembed_store.m SET SCHEMA trainer; ALTER TABLE m SET SCHEMA nnembed_store',
	'CREATE TABLE nnembed_store.x (LIKE nnembed_store.m INCLUDING ALL)',
	'CREATE TABLE nnembed_store.x AS TABLE nnembed_store.m',
	'CREATE RULE r AS ON UPDATE TO nnembed_store.m DO INSTEAD NOTHING',
	'CREATE POLICY p ON nnembed_store.m USING (true)',
	'CREATE PUBLICATION p FOR TABLE nnembed_store.m',
	q{COMMENT ON TABLE nnembed_store.m IS 'text'},
	'GRANT SELECT ON ALL TABLES IN SCHEMA nnembed_store TO outsider',
	'ALTER DEFAULT PRIVILEGES IN SCHEMA nnembed_store GRANT SELECT ON TABLES TO outsider',
	q{CREATE VIEW x AS SELECT *, 'nnembed_store'::regnamespace AS schema FROM nnembed_store.m},
	'TRUNCATE nnembed_store.m',
	'DROP TABLE nnembed_store.m',
	'REASSIGN OWNED BY trainer TO outsider');
is(get_error($node, 'trainer', 'VACUUM FULL nnembed_store.m'), 'ok', 'VACUUM FULL rewrites a model table');
is( get_error($node, 'trainer', q{BEGIN; SELECT nnembed_save('prepared', nnembed_model('m')); PREPARE TRANSACTION 'p';
		COMMIT PREPARED 'p'; SELECT nnembed_drop('prepared')}),
	'ok', 'a prepared transaction saves a model');
is( run_sql_as(
		$node, 'trainer', q{
		DO $$
		BEGIN
			BEGIN
				ALTER TABLE nnembed_store.m ADD extra text;
			EXCEPTION WHEN insufficient_privilege THEN
				CREATE TABLE after_error AS SELECT 1;
			END;
		END $$;
		TABLE after_error}),
	1,
	'a transaction commits after it catches a rejection');

# A superuser can disable the guard. The objects created meanwhile are like those of a 0.1.0 database.
$node->safe_psql('postgres', 'ALTER EVENT TRIGGER nnembed_store_guard_start DISABLE');
run_sql_as(
	$node, 'trainer', q{
	CREATE DOMAIN label AS text;
	CREATE TABLE nnembed_store.legacy (id serial PRIMARY KEY, tag label);
	CREATE TABLE parent ();
	ALTER TABLE nnembed_store.legacy INHERIT parent;
	CREATE MATERIALIZED VIEW nnembed_store.legacy_view AS SELECT 1 AS a;
	CREATE FUNCTION nnembed_store.legacy() RETURNS integer RETURN 1;
});
$node->safe_psql('postgres', 'ALTER EVENT TRIGGER nnembed_store_guard_start ENABLE ALWAYS');
is( $node->safe_psql('postgres', $audit_query),
	join("\n", 'function|nnembed_store.legacy()', 'materialized view|nnembed_store.legacy_view',
		'sequence|nnembed_store.legacy_id_seq', 'table|nnembed_store.legacy'),
	'the documented query lists the objects that are not models');
check_accepted($_)
  for (
	'INSERT INTO nnembed_store.legacy (tag) SELECT nnembed_store.legacy()',
	'REFRESH MATERIALIZED VIEW nnembed_store.legacy_view',
	'DROP DOMAIN label CASCADE',
	'REASSIGN OWNED BY trainer TO outsider',
	map({ "ALTER TABLE nnembed_store.legacy $_" } 'NO INHERIT parent', 'RENAME TO renamed', 'SET SCHEMA trainer'),
	map({ "ALTER FUNCTION nnembed_store.legacy $_" } 'OWNER TO outsider', 'SET SCHEMA trainer'),
	'DROP TABLE nnembed_store.legacy; DROP FUNCTION nnembed_store.legacy');
is(get_error($node, 'trainer', 'VACUUM FULL nnembed_store.legacy; REINDEX TABLE CONCURRENTLY nnembed_store.legacy'),
	'ok', 'an existing table can be rewritten and reindexed');
check_rejected('ALTER TABLE nnembed_store.legacy ADD extra text', 'relation');
check_rejected('CREATE OR REPLACE FUNCTION nnembed_store.legacy() RETURNS integer RETURN 2', 'function');
check_accepted('CREATE FUNCTION nnembed_store.x() RETURNS integer RETURN 1', $superuser);

# The extension's owner can drop it without being a superuser. A schema of the same name is then unrestricted.
$node->safe_psql('postgres', 'CREATE ROLE installer LOGIN SUPERUSER; CREATE DATABASE dropped OWNER installer');
is( run_sql_as(
		$node, 'installer', qq{
		CREATE EXTENSION nnembed;
		CREATE TABLE nnembed_store.m $columns;
		ALTER ROLE installer NOSUPERUSER;
		DROP EXTENSION nnembed CASCADE;
		CREATE SCHEMA nnembed_store CREATE TABLE x (a integer);
		SELECT count(*) FROM pg_event_trigger}, 'dropped'),
	0,
	'DROP EXTENSION removes the guard');

done_testing();
