-- nnembed_verify on valid indexes, and its privileges. test/t/500_corruption.pl tests corrupted indexes.
CREATE SCHEMA verify_test;
SET search_path = verify_test, public;
SET nnembed.auto_retrain = off;
\i test/sql/include/helpers.sql
SELECT setseed(0.25);

CREATE FUNCTION make_vector(id integer) RETURNS real[] LANGUAGE sql RETURN CASE
	WHEN id % 100 = 0 THEN NULL
	WHEN id % 100 = 1 THEN array_fill(0::real, '{20}')
	WHEN id % 500 = 2 THEN scale_vector(random_point(1, 20), 1e30)::real[]
	WHEN id % 10 = 3 THEN array_fill(1::real, '{20}')
	ELSE random_point(id % 20, 20) END;
CREATE VIEW verify_results AS
	SELECT index, state <> 'untrained' AS trained, nnembed_verify(index) FROM nnembed_indexes
	WHERE "table" = to_regclass('items') ORDER BY index::text;

-- Empty, untrained, and then trained with rows added, moved, updated in place and removed.
CREATE TABLE items (id integer, note integer, v real[]) WITH (fillfactor = 70, autovacuum_enabled = off);
CREATE INDEX items_l2 ON items USING nnembed (v);
CREATE INDEX items_cosine ON items USING nnembed (v nnembed_cosine_ops);
CREATE INDEX items_ip ON items USING nnembed (v nnembed_ip_ops);
CREATE INDEX items_part ON items USING nnembed ((v[1:9])) WHERE id % 2 = 0;
TABLE verify_results;
BEGIN;
INSERT INTO items VALUES (0, 0, '{1,2,3}');
ROLLBACK;
INSERT INTO items SELECT id, 0, make_vector(id) FROM generate_series(1, 2400) AS id;
SELECT index, nnembed_verify FROM verify_results;
REINDEX TABLE items;
SELECT nnembed_save('verified', nnembed_fit(v, 6, 'neural', '{"steps": 20}')) FROM items WHERE id % 10 > 3;
CREATE INDEX items_named ON items USING nnembed (v) WITH (model = 'verified');
SELECT nnembed_drop('verified');
INSERT INTO items SELECT id, 0, make_vector(id) FROM generate_series(2401, 3000) AS id;
UPDATE items SET note = 1 WHERE id % 5 = 0;
UPDATE items SET v = make_vector(id + 1) WHERE id % 7 = 0;
DELETE FROM items WHERE id % 3 = 0;
TABLE verify_results;
VACUUM items;
BEGIN;
SET LOCAL maintenance_work_mem = '1MB';
INSERT INTO items SELECT id, 0, make_vector(id) FROM generate_series(3001, 3500) AS id;
TABLE verify_results;
COMMIT;

-- The table no longer matches the index.
CREATE TABLE small AS SELECT id, ARRAY[id, 1]::real[] AS v FROM generate_series(1, 3) AS id;
CREATE FUNCTION get_key(v real[]) RETURNS real[] LANGUAGE sql IMMUTABLE RETURN v;
CREATE INDEX small_key ON small USING nnembed (get_key(v));
CREATE INDEX small_v ON small USING nnembed (v);
CREATE OR REPLACE FUNCTION get_key(v real[]) RETURNS real[] LANGUAGE sql IMMUTABLE RETURN ARRAY[v[2], v[1]];
SELECT nnembed_verify('small_key');
UPDATE pg_index SET indisready = false, indisvalid = false WHERE indexrelid = 'small_v'::regclass;
INSERT INTO small VALUES (4, '{4,1}');
SELECT nnembed_verify('small_v');
UPDATE pg_index SET indisready = true, indisvalid = true WHERE indexrelid = 'small_v'::regclass;
SELECT nnembed_verify('small_v');

-- Partitions, and relations that are not nnembed indexes.
CREATE TABLE parts (LIKE small) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (3);
CREATE TABLE high PARTITION OF parts DEFAULT PARTITION BY HASH (id);
CREATE TABLE highest PARTITION OF high FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE INDEX parts_v ON parts USING nnembed (v);
CREATE INDEX parts_id ON parts (id);
INSERT INTO parts TABLE small;
SELECT nnembed_verify('parts_v') AS "all", nnembed_verify('low_v_idx') AS low, nnembed_verify(0) AS missing;
SELECT nnembed_verify('parts_id');
SELECT nnembed_verify('low');

-- SELECT privilege is not sufficient. The owner's code runs as the owner, and its GUC changes are reverted.
CREATE ROLE regress_verify_owner;
GRANT USAGE ON SCHEMA verify_test TO regress_verify_owner;
GRANT SELECT ON parts TO regress_verify_owner;
CREATE TABLE owned AS SELECT v FROM small LIMIT 1;
CREATE INDEX owned_v ON owned USING nnembed (get_key(v));
ALTER TABLE owned OWNER TO regress_verify_owner;
CREATE OR REPLACE FUNCTION get_key(v real[]) RETURNS real[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
	RAISE NOTICE 'run as %, with work_mem %', current_user, set_config('work_mem', '77kB', false);
	RETURN ARRAY[v[2], v[1]];
END $$;
SELECT nnembed_verify('owned_v');
SELECT check_value(current_setting('work_mem'), '<>', '77kB') AS restored, check_value(current_user, '=', session_user) AS same_user;
SET ROLE regress_verify_owner;
SELECT nnembed_verify('owned_v');
SELECT nnembed_verify('parts_v');
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA verify_test CASCADE;
DROP ROLE regress_verify_owner;
