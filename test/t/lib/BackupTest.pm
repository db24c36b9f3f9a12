# A database with every kind of object that nnembed stores, for the dump, restore and upgrade tests.
package BackupTest;

use strict;
use warnings;
use Exporter qw(import);
use ModelTest qw(run_sql_as);
use PostgreSQL::Test::Utils;
use SearchTest qw(create_indexes_sql compare_searches_sql);
use Test::More;

our @EXPORT_OK = qw(fill_database $MODELS $INDEXES check_indexes);

# The models with their owners and grants, and digests of their results and of a stored reduction.
our $MODELS = q{
	SELECT name, owner, saved_at, history, has_table_privilege('outsider', format('nnembed_store.%I', name), 'SELECT'),
		has_schema_privilege('outsider', 'nnembed_store', 'CREATE'),
		md5(string_agg(array_send(reduce(name, v)), '' ORDER BY id))
	FROM nnembed_models, items WHERE id <= 300 GROUP BY 1, 2, 3, 4 ORDER BY 1;
	SELECT md5(string_agg(array_send(small), '' ORDER BY id)), bool_and(small = frozen(v)) FROM stored};

our $INDEXES = q{
	SELECT index, metric, state, model, model_missing, reloptions
	FROM nnembed_indexes JOIN pg_class ON oid = index ORDER BY index::text};

# Creates the roles trainer and outsider, and the database `source`, which the first owns. `wide` has TOASTed vectors.
# `$install_sql` replaces the plain CREATE EXTENSION.
sub fill_database
{
	my ($node, $install_sql) = @_;

	$node->safe_psql('postgres', 'CREATE ROLE trainer LOGIN; CREATE ROLE outsider LOGIN; CREATE DATABASE source OWNER trainer');
	$node->safe_psql('source', $install_sql // 'CREATE EXTENSION nnembed');
	$node->safe_psql(
		'source', q{
		REVOKE CREATE ON SCHEMA nnembed_store FROM PUBLIC;
		GRANT CREATE ON SCHEMA nnembed_store TO trainer;
	});
	run_sql_as(
		$node, 'trainer', slurp_file('test/search_helpers.sql') . q{
		SELECT setseed(0.3);
		CREATE TABLE items AS SELECT id, random_point(id % 30, 12) AS v FROM generate_series(1, 1200) AS id;
		SELECT nnembed_save('matrix', nnembed_fit(v, 3, 'pca', '{"metric": "cosine"}')) FROM items;
		SELECT nnembed_train('Network', 'items', 'v', 4, 'neural', '{"steps": 3}');
		SELECT nnembed_wait('Network');
		GRANT SELECT ON nnembed_store.matrix TO outsider;

		SELECT nnembed_freeze('Network', 'frozen', publish => true);
		CREATE TABLE stored (id integer, v real[], small real[] GENERATED ALWAYS AS (frozen(v)) STORED);
		INSERT INTO stored SELECT * FROM items WHERE id <= 300;
		CREATE INDEX ON stored USING nnembed (frozen(v));

		CREATE TABLE wide AS SELECT id, random_point(id % 30, 12) || noise AS v
			FROM generate_series(1, 1100) AS id, random_point(0, 600) AS noise;
		CREATE INDEX ON wide USING nnembed (v);
		CREATE TABLE parts (LIKE items) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (1100);
		CREATE UNLOGGED TABLE high PARTITION OF parts DEFAULT;
		INSERT INTO parts TABLE items;
		CREATE INDEX ON parts USING nnembed (v) WITH (model = 'Network', recall = 0.9);
	} . create_indexes_sql('items') . 'INSERT INTO items VALUES (1201, random_point(1, 12)), (1202, NULL)', 'source');
	return;
}

# Tests that, after more inserts into `items`, every index verifies and searches of `items` match a sequential scan.
sub check_indexes
{
	my ($node, $database, $name) = @_;
	my $verify_all = 'SELECT count(*) FILTER (WHERE nnembed_verify(index) IS NULL), count(*) > 2 FROM nnembed_indexes;';

	return is(
		run_sql_as(
			$node, 'trainer',
			'INSERT INTO items SELECT -id, random_point(id, 12) FROM generate_series(1, 50) AS id;' . $verify_all . compare_searches_sql('items', 12),
			$database),
		"0|t\nmatch",
		"$name: the indexes verify and return correct results");
}

1;
