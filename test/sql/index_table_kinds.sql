-- Partial and expression indexes, and indexes on partitioned, unlogged and temporary tables.
\i test/sql/include/index_setup.sql

-- Partial and expression indexes.
CREATE TABLE items AS TABLE points;
CREATE INDEX ON items USING nnembed (v) WHERE id % 2 = 0;
CREATE INDEX ON items USING nnembed ((v[:3]));
CREATE INDEX ON items USING nnembed (scale_vector(v, -2) nnembed_cosine_ops);
INSERT INTO items VALUES (0, :q), (-1, :q), (-2, NULL);
SELECT check_search(make_query('items WHERE id % 2 = 0')), check_search(make_query('items WHERE id % 2 = 0 AND id > 99', NULL)),
	check_search(make_query('items'));
SELECT check_search($$SELECT id FROM items ORDER BY v[:3] <-> '{1,0,1}' LIMIT 10$$),
	check_search($$SELECT id FROM items ORDER BY v[:3] <-> '{1,0,1}' LIMIT 10 FOR UPDATE$$),
	check_search(format('SELECT id FROM items ORDER BY scale_vector(v, -2) <=> %L LIMIT 10', :q));
DROP TABLE items;

-- Partitions: one has a different column order, one is small and one is empty.
CREATE TABLE items (LIKE points) PARTITION BY RANGE (id);
CREATE TABLE items_1 PARTITION OF items FOR VALUES FROM (1) TO (1500);
CREATE TABLE items_2 (dropped integer, v real[], id integer);
ALTER TABLE items_2 DROP dropped;
ALTER TABLE items ATTACH PARTITION items_2 FOR VALUES FROM (1500) TO (2900);
CREATE TABLE items_3 PARTITION OF items FOR VALUES FROM (2900) TO (9000) PARTITION BY RANGE (id);
CREATE TABLE items_3a PARTITION OF items_3 FOR VALUES FROM (2900) TO (5000);
INSERT INTO items TABLE points;
CREATE INDEX ON items USING nnembed (v);
CREATE TABLE items_3b PARTITION OF items_3 FOR VALUES FROM (5000) TO (9000);
ANALYZE items;
TABLE index_states;
SELECT check_search(make_query('items', 200)), check_search(make_query('items WHERE id >= 1500')),
	check_search(make_query('items WHERE id BETWEEN 1500 AND 2800'));
SELECT check_search(format('SELECT items, tableoid::regclass FROM items ORDER BY v <-> %L LIMIT 200 OFFSET 5', :q)),
	check_search(format('SELECT id FROM items WHERE v <-> %L < 2 ORDER BY id', :q));
DROP TABLE items;

-- Unlogged and temporary tables.
CREATE UNLOGGED TABLE unlogged AS TABLE points;
CREATE TEMPORARY TABLE temporary AS TABLE points;
CREATE INDEX ON unlogged USING nnembed (v);
CREATE INDEX ON temporary USING nnembed (v);
UPDATE unlogged SET v = :q WHERE id % 500 = 0;
UPDATE temporary SET v = :q WHERE id % 500 = 0;
VACUUM unlogged, temporary;
TABLE index_states;
SELECT check_search(make_query('unlogged')), check_search(make_query('temporary'));
ALTER TABLE unlogged SET LOGGED;
SELECT check_search(make_query('unlogged'));
DROP TABLE unlogged, temporary;
CREATE TEMPORARY TABLE emptied (LIKE points) ON COMMIT DELETE ROWS;
CREATE INDEX ON emptied USING nnembed (v);
INSERT INTO emptied VALUES (1, '{1,2,3}');
BEGIN;
INSERT INTO emptied SELECT * FROM points WHERE id <= 50;
SELECT check_search(make_query('emptied'));
COMMIT;
DROP TABLE emptied;

SET client_min_messages = warning;
DROP SCHEMA index_test CASCADE;
