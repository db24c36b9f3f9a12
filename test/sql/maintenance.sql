-- nnembed_indexes and nnembed_recall. test/t/300_maintenance.pl tests the maintenance worker.
SET nnembed.auto_retrain = off;
SELECT setseed(0.5);
CREATE SCHEMA maintenance_test;
SET search_path = maintenance_test, public;
\i test/sql/include/helpers.sql

CREATE FUNCTION random_point_near(center float8, spread float8 DEFAULT 1) RETURNS real[] LANGUAGE sql VOLATILE
	AS 'SELECT array_agg(center + spread * (random() - 0.5))::real[] FROM generate_series(1, 24)';
CREATE TABLE items (id int, v real[]) WITH (autovacuum_enabled = off);
CREATE INDEX items_v ON items USING nnembed (v);
CREATE VIEW status AS
	SELECT state, reason, round(rows, -2) AS rows, built_rows, round(drift::numeric, 1) AS drift
	FROM nnembed_indexes WHERE index = 'items_v'::regclass;
CREATE PROCEDURE insert_rows(count int, center float8, spread float8 DEFAULT 1) LANGUAGE sql
	AS 'INSERT INTO items SELECT i, random_point_near(center, spread) FROM generate_series(1, count) AS i';

-- Each rebuild reason.
SELECT * FROM status;
SELECT nnembed_recall('items_v');
CALL insert_rows(500, 0);
INSERT INTO items VALUES (0, NULL);
SELECT state, rows FROM nnembed_indexes WHERE index = 'items_v'::regclass;
CALL insert_rows(7500, 0);
SELECT * FROM status;
REINDEX INDEX items_v;
SELECT * FROM status;
CALL insert_rows(2000, 0);
SELECT * FROM status;
CALL insert_rows(1000, 0);
SELECT * FROM status;
REINDEX INDEX items_v;
CALL insert_rows(2500, 1);
SELECT * FROM status;

-- List imbalance: rows that are near their centroid but overfill its list.
DELETE FROM items WHERE v[1] > 0.5;
VACUUM FULL items;
CALL insert_rows(3000, 0, 0.01);
SELECT * FROM status;
DELETE FROM items WHERE abs(v[1]) < 0.01;
VACUUM FULL items;
DELETE FROM items WHERE id % 2 = 0;
VACUUM items;
SELECT state, reason, check_value(rows, '=', (SELECT count(*) FROM items)) AS row_count
FROM nnembed_indexes WHERE index = 'items_v'::regclass;
REINDEX INDEX items_v;

-- An index of equal rows stays untrained, and is not due for another rebuild.
CREATE TABLE same AS SELECT '{1,2,3}'::real[] AS v FROM generate_series(1, 3000);
CREATE INDEX same_v ON same USING nnembed (v);
INSERT INTO same SELECT NULL FROM generate_series(1, 5000);
SELECT state, reason FROM nnembed_indexes WHERE index = 'same_v'::regclass;
SELECT nnembed_recall('same_v') AS ties_are_hits;

-- Recall follows nnembed.recall, and equals the recall computed in SQL.
CREATE TABLE probes AS SELECT random_point_near(0) AS q FROM generate_series(1, 40);
SELECT check_value(nnembed_recall('items_v'), '>=', 0.97) AS by_default;
SET nnembed.recall = 1;
SELECT nnembed_recall('items_v', k => 3, samples => 20);
SET nnembed.recall = 0.5;
SELECT check_range(nnembed_recall('items_v'), 0.4, 0.95) AS low,
	check_value(nnembed_recall('items_v', 1), '<', 1) AS own_row_excluded;
SELECT check_value(nnembed_recall('items_v', queries => (SELECT array_agg(q) FROM probes)), '=', (
	SELECT count(*) / 400::float8
	FROM probes,
		LATERAL (SELECT id, v FROM items ORDER BY v <-> q LIMIT 10) AS found
		JOIN LATERAL (SELECT id, v FROM items ORDER BY (v <-> q) + 0 LIMIT 10) AS ground_truth USING (id, v)
)) AS agrees;
SELECT check_range(nnembed_recall('items_v', queries => (SELECT q FROM probes LIMIT 1)), 0, 1) AS one_query;

-- nnembed_recall measures the given index, with that index's recall option.
RESET nnembed.recall;
ALTER INDEX items_v SET (recall = 1);
CREATE INDEX items_low_recall ON items USING nnembed (v) WITH (recall = 0.5);
SELECT nnembed_recall('items_v'), check_value(nnembed_recall('items_low_recall'), '<', 0.95) AS low_recall;
DROP INDEX items_low_recall;

-- Partial, expression and partitioned indexes, and other types and metrics.
SET nnembed.recall = 0.5;
CREATE INDEX items_partial ON items USING nnembed (v nnembed_cosine_ops) WHERE id % 3 <> 0 AND id > 0;
CREATE INDEX items_slice ON items USING nnembed ((v[1:20]) nnembed_ip_ops);
CREATE DOMAIN embedding AS float8[];
CREATE TABLE "Odd parts" (id int, "a v" embedding) PARTITION BY HASH (id);
CREATE TABLE part0 PARTITION OF "Odd parts" FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE part1 PARTITION OF "Odd parts" FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO "Odd parts" SELECT i, random_point_near(0) FROM generate_series(1, 8000) AS i;
CREATE INDEX parts_v ON "Odd parts" USING nnembed ("a v");
SELECT name, check_range(nnembed_recall(name), 0.4, 0.99) AS approximate
FROM unnest('{items_partial,items_slice,parts_v}'::regclass[]) AS name;

-- Privileges.
CREATE ROLE regress_maintenance;
GRANT USAGE ON SCHEMA maintenance_test TO regress_maintenance;
CREATE VIEW visible_status AS
	SELECT state, rows > 0 AS rows, drift, dimensions, reducer FROM nnembed_indexes WHERE index = 'items_v'::regclass;
GRANT SELECT ON visible_status TO regress_maintenance;
SET ROLE regress_maintenance;
SELECT * FROM visible_status;
SELECT nnembed_recall('items_v');
RESET ROLE;
GRANT SELECT ON items TO regress_maintenance;
SET ROLE regress_maintenance;
SELECT * FROM visible_status;
RESET ROLE;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
SET ROLE regress_maintenance;
SELECT * FROM visible_status;
SELECT nnembed_recall('items_v') AS no_visible_rows;
RESET ROLE;
CREATE FUNCTION get_last_id() RETURNS int LANGUAGE sql STABLE AS 'SELECT 3';
CREATE FUNCTION is_shown(id int) RETURNS boolean LANGUAGE sql STABLE AS 'SELECT id BETWEEN 1 AND get_last_id()';
CREATE POLICY few ON items USING (is_shown(id));
SET ROLE regress_maintenance;
SELECT nnembed_recall('items_v') AS few_visible_rows;
RESET ROLE;

-- A superuser measures another role's expression index as that role.
GRANT CREATE ON SCHEMA maintenance_test TO regress_maintenance;
SET ROLE regress_maintenance;
CREATE TABLE owned (v real[]);
CREATE INDEX owned_slice ON owned USING nnembed ((v[:2]));
SELECT nnembed_recall('owned_slice') IS NULL AS is_null;
RESET ROLE;
SELECT nnembed_recall('owned_slice') IS NULL AS is_null, check_value(current_user, '=', session_user) AS same_user;

-- Invalid input.
CREATE INDEX items_id ON items (id);
SELECT nnembed_recall('items_id');
SELECT nnembed_recall('items');
SELECT nnembed_recall(0);
SELECT nnembed_recall(NULL);
SELECT nnembed_recall('items_v', k => 0);
SELECT nnembed_recall('items_v', samples => 10001);
SELECT nnembed_recall('items_v', queries => '{}');
SELECT nnembed_recall('items_v', queries => '{{1,NULL}}');
\set VERBOSITY terse
SELECT nnembed_recall('items_v', queries => '{1,2}');
SHOW enable_seqscan;

SET client_min_messages = warning;
DROP SCHEMA maintenance_test CASCADE;
DROP ROLE regress_maintenance;
