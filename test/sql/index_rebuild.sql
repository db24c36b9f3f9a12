-- Rebuilding and vacuuming an index.
\i test/sql/include/index_setup.sql

CREATE TABLE items (LIKE points) WITH (autovacuum_enabled = off);
CREATE INDEX items_v ON items USING nnembed (v);
INSERT INTO items SELECT * FROM points WHERE id <= 500;

-- Commands that rebuild the index.
INSERT INTO items SELECT * FROM points WHERE id > 500;
REINDEX INDEX items_v;
SELECT *, check_search(make_query('items')) FROM index_states;
BEGIN;
TRUNCATE items;
INSERT INTO items VALUES (1, '{1,2,3}');
SELECT id, v <-> '{1,2,4}' FROM items ORDER BY 2 LIMIT 5;
ROLLBACK;
SELECT *, check_search(make_query('items')) FROM index_states;
DELETE FROM items WHERE id > 2500;
REINDEX INDEX CONCURRENTLY items_v;
SELECT *, check_search(make_query('items')) FROM index_states;
DROP INDEX CONCURRENTLY items_v;
CREATE INDEX CONCURRENTLY items_v ON items USING nnembed (v);
SELECT *, check_search(make_query('items', NULL)) FROM index_states;
VACUUM FULL items;
ALTER TABLE items ALTER v TYPE float8[];
SELECT *, check_search(make_query('items')) FROM index_states;
BEGIN;
DROP INDEX items_v;
CREATE INDEX no_hot_updates ON items (v);
UPDATE items SET v = v[:3];
DROP INDEX no_hot_updates;
CREATE INDEX items_v ON items USING nnembed (v);
COMMIT;
SELECT dimensions, check_search($$SELECT id FROM items ORDER BY v <-> '{1,0,1}' LIMIT NULL$$) FROM index_states;
TRUNCATE items;
SELECT *, check_search(make_query('items')) FROM index_states;

-- VACUUM frees space for later rows.
INSERT INTO items TABLE points;
REINDEX INDEX items_v;
SELECT pg_relation_size('items_v') AS fresh_size \gset
SELECT format('DELETE FROM items WHERE id %% 2 = %s', round % 2), 'VACUUM items',
	format('INSERT INTO items SELECT id, random_point(id %% 40, 16) FROM points WHERE id %% 2 = %s', round % 2)
FROM generate_series(1, 4) AS round \gexec
SELECT check_value(pg_relation_size('items_v'), '<', 1.2 * :fresh_size), check_search(make_query('items', NULL));
DELETE FROM items;
VACUUM items;
SELECT rows, check_search(make_query('items')) FROM nnembed_indexes;
INSERT INTO items SELECT * FROM points WHERE id <= 3;
SELECT check_search(make_query('items'));
DROP TABLE items;

SET client_min_messages = warning;
DROP SCHEMA index_test CASCADE;
