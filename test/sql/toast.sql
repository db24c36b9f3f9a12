-- Searches read TOASTed vectors for any chunk placement and compression.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA toast_test;
SET search_path = toast_test, public;
\i test/sql/include/helpers.sql
SET nnembed.auto_retrain = off;
SET enable_seqscan = off;
SET jit = off;
SELECT setseed(0.5);

-- Integer values compress to inline size, or to one or more chunks. The notes' chunks are interleaved with the vectors'.
CREATE FUNCTION make_vector(i integer) RETURNS real[] LANGUAGE sql RETURN ARRAY(
	SELECT CASE WHEN i % 4 = 0 THEN x ELSE round(x * (i % 4) ^ 3) END FROM unnest(random_point(i % 7, 1100)) AS x);
CREATE TABLE items (id integer, v real[], note text) WITH (autovacuum_enabled = off);
ALTER TABLE items ALTER note SET STORAGE EXTERNAL;
INSERT INTO items SELECT i, make_vector(i), repeat('x', i % 3 * 1500) FROM generate_series(1, 1200) AS i;

-- New chunks fill scattered free space.
DELETE FROM items WHERE id % 5 = 0;
VACUUM items;
INSERT INTO items SELECT i, make_vector(i) FROM generate_series(1201, 1500) AS i;
SELECT count(DISTINCT pg_column_compression(v) IS NULL) FROM items;

CREATE INDEX ON items USING nnembed (v);
SELECT format('SELECT id, v <-> %L FROM items ORDER BY 2 LIMIT ', make_vector(8)) AS nearest \gset
SELECT compare_with_exact(:'nearest' || 10), compare_with_exact(:'nearest' || 2000);

-- Most rows are read without the TOAST table's B-tree.
SELECT reltoastrelid::regclass AS chunks FROM pg_class WHERE oid = 'items'::regclass \gset
BEGIN;
SELECT pg_stat_get_xact_numscans(indexrelid) AS before FROM pg_index WHERE indrelid = :'chunks'::regclass \gset
SELECT cardinality(get_exact_rows(:'nearest' || 2000));
SELECT check_value(pg_stat_get_xact_numscans(indexrelid) - :before, '<', 400)
FROM pg_index WHERE indrelid = :'chunks'::regclass;
COMMIT;

-- Rows change, their line pointers are reused, and the TOAST table is truncated.
UPDATE items SET note = 'changed' WHERE id % 2 = 0;
UPDATE items SET v = make_vector(id) WHERE id % 9 = 0 AND id < 300;
DELETE FROM items WHERE id > 600;
VACUUM items;
INSERT INTO items SELECT i, make_vector(i) FROM generate_series(2001, 2100) AS i;
SELECT compare_with_exact(:'nearest' || 10), compare_with_exact(:'nearest' || 2000);
SELECT nnembed_verify('items_v_idx');

SET client_min_messages = warning;
DROP SCHEMA toast_test CASCADE;
