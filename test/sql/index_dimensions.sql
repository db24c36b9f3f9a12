-- How an index determines and enforces its vectors' dimensions.
\i test/sql/include/index_setup.sql

-- An index on an empty table takes its dimensions from the first row that is not rolled back.
CREATE TABLE items (LIKE points) WITH (autovacuum_enabled = off);
CREATE INDEX items_v ON items USING nnembed (v);
TABLE index_states;
SELECT check_search(make_query('items'));
BEGIN;
INSERT INTO items VALUES (1, '{1,2,3}');
SELECT get_error($$INSERT INTO items VALUES (2, '{1,2}')$$);
ROLLBACK;
INSERT INTO items SELECT * FROM points WHERE id = 1;
TABLE index_states;
SELECT check_search(make_query('items'));
SELECT get_error($$INSERT INTO items VALUES (2, '{1,2,3}')$$);
INSERT INTO items SELECT * FROM points WHERE id BETWEEN 2 AND 500;
SELECT check_search(make_query('items')), check_search(make_query('items', NULL));
VACUUM items;
SELECT check_search(make_query('items', NULL));
DROP TABLE items;

-- The dimensions option applies from the first row.
CREATE TABLE sized (LIKE points);
CREATE INDEX ON sized USING nnembed (v) WITH (dimensions = 16);
SELECT get_error($$INSERT INTO sized VALUES (1, '{1,2,3}')$$);
DROP TABLE sized;

-- The minimum and maximum dimensions, and those at which the SQ code format changes. For speed, the rows are slices of
-- one long vector.
CREATE FUNCTION check_dimensions(dims integer, built_rows integer) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	elements real[] := ARRAY(SELECT sin(j / 20.0::float8) + random() FROM generate_series(1, dims + built_rows + 100) AS j);
	query text := format('SELECT id FROM items ORDER BY v <-> %L LIMIT 5', elements[built_rows + 50:built_rows + 49 + dims]);
	result text;
BEGIN
	CREATE TABLE items (LIKE points);
	ALTER TABLE items ALTER v SET STORAGE EXTERNAL;
	INSERT INTO items SELECT id, elements[id:id + dims - 1] FROM generate_series(1, built_rows) AS id;
	CREATE INDEX ON items USING nnembed (v);
	INSERT INTO items SELECT id, elements[id:id + dims - 1] FROM generate_series(built_rows + 1, built_rows + 60) AS id;
	SELECT concat_ws(' ', dimensions, state, check_search(query)) INTO result FROM index_states;
	DROP TABLE items;
	RETURN result;
END $$;
SELECT check_dimensions(dims, built_rows)
FROM (VALUES (1, 0), (1, 1000), (1025, 1000), (8001, 20), (16384, 0), (16384, 1000)) AS cases (dims, built_rows);

-- Neither a rolled-back update nor a zero vector admits vectors of other dimensions.
CREATE TABLE lengths (v real[]);
CREATE INDEX ON lengths USING nnembed (v nnembed_cosine_ops);
INSERT INTO lengths VALUES ('{0,0,0}');
INSERT INTO lengths VALUES ('{1,2}');
UPDATE lengths SET v = '{1,2,3}';
BEGIN;
UPDATE lengths SET v = '{1,2}';
ROLLBACK;
INSERT INTO lengths VALUES ('{4,5}');
DELETE FROM lengths;
INSERT INTO lengths VALUES ('{4,5}') RETURNING v;

-- These errors have hints.
\set VERBOSITY default
INSERT INTO lengths VALUES ('{1,2,3}');
CREATE TABLE fixed_dimensions (v real[], n numeric[]);
CREATE INDEX ON fixed_dimensions USING nnembed (v) WITH (dimensions = 2);
INSERT INTO fixed_dimensions VALUES ('{1,2,3}');
CREATE INDEX ON fixed_dimensions USING nnembed (n);
\set VERBOSITY terse

SET client_min_messages = warning;
DROP SCHEMA index_test CASCADE;
