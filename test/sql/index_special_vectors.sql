-- Invalid, NULL and zero vectors in an index.
\i test/sql/include/index_setup.sql

-- Inserts and builds reject invalid vectors, and the index remains usable.
CREATE TABLE items AS TABLE points;
CREATE INDEX items_v ON items USING nnembed (v);
CREATE TABLE invalid_rows (LIKE points);
INSERT INTO invalid_rows VALUES (1, '{}'), (2, '{{1,2},{3,4}}'), (3, :q::real[] || 1::real),
	(4, (:q::real[])[2:] || NULL::real), (5, (:q::real[])[2:] || 'NaN'::real), (6, (:q::real[])[2:] || 'inf'::real);
SELECT get_error('INSERT INTO items SELECT * FROM invalid_rows WHERE id = ' || id) FROM invalid_rows;
SELECT get_error(format('CREATE TABLE mixed AS TABLE points UNION ALL SELECT * FROM invalid_rows WHERE id = %s;
	CREATE INDEX ON mixed USING nnembed (v)', id)) FROM invalid_rows;
SELECT check_search(make_query('items', NULL));
DROP TABLE items;

-- A migration can delete the invalid rows and build the index in one transaction.
BEGIN;
INSERT INTO invalid_rows TABLE points;
DELETE FROM invalid_rows WHERE id <= 6;
CREATE INDEX ON invalid_rows USING nnembed (v);
SELECT check_search(make_query('invalid_rows', NULL));
COMMIT;
DROP TABLE invalid_rows;

-- Searches return NULL and zero vectors, whether built or inserted. NaN sorts before NULL.
CREATE TABLE items AS TABLE points;
CREATE TABLE special_rows AS
	SELECT -id AS id, CASE WHEN id % 2 = 0 THEN array_fill(0::real, '{16}') END AS v FROM generate_series(1, 3000) AS id;
INSERT INTO items TABLE special_rows;
CREATE INDEX ON items USING nnembed (v);
CREATE INDEX ON items USING nnembed (v nnembed_cosine_ops);
CREATE INDEX ON items USING nnembed (v nnembed_ip_ops);
INSERT INTO items SELECT id - 3000, v FROM special_rows;
CREATE VIEW special_searches AS
	SELECT op, check_search(make_query('items', 10, op)) AS few, check_search(make_query('items', 4000, op)) AS many,
		check_search(make_query('items', NULL, op)) AS every,
		check_search(format('SELECT id FROM items ORDER BY v %s array_fill(0, ARRAY[16]), id LIMIT 10', op)) AS zero_query,
		check_search(format('SELECT id FROM items ORDER BY v %s (SELECT NULL::real[]), id LIMIT 10', op)) AS null_query
	FROM unnest('{<->,<=>,<#>}'::text[]) AS op;
TABLE special_searches;
DELETE FROM items WHERE id % 3 = 0;
VACUUM items;
INSERT INTO items SELECT id - 6000, v FROM special_rows WHERE id >= -100;
TABLE special_searches;
DELETE FROM items WHERE id > 0;
VACUUM FULL items;
TABLE special_searches;
DROP TABLE items;

SET client_min_messages = warning;
DROP SCHEMA index_test CASCADE;
