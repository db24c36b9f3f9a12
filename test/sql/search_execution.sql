-- Searches in cursors, in data-modifying statements and in parallel workers.
\i test/sql/include/search_setup.sql

-- Cursors scroll in both directions, and keep their snapshot.
SET nnembed.recall = 1;
BEGIN;
DECLARE limited SCROLL CURSOR FOR SELECT id FROM items ORDER BY v <-> (SELECT v FROM probes WHERE id = 1) LIMIT 50;
DECLARE unlimited SCROLL CURSOR FOR SELECT id FROM items ORDER BY v <-> (SELECT v FROM probes WHERE id = 1);
SELECT get_expected_rows(expand_query('SELECT id FROM items ORDER BY v <-> $q LIMIT 50')) AS expected \gset
SELECT get_rows('FETCH 20 FROM limited') AS first_limited, get_rows('FETCH 20 FROM unlimited') AS first_unlimited \gset
DELETE FROM items WHERE id % 2 = 0;
INSERT INTO items SELECT 0, 0, v FROM probes WHERE id = 1;
SELECT check_value(:'first_limited' || get_rows('FETCH ALL FROM limited'), '=', :'expected'::text[]),
	check_value(:'first_unlimited' || get_rows('FETCH 30 FROM unlimited'), '=', :'expected'::text[]);
SELECT check_value(get_rows('FETCH BACKWARD 1 FROM ' || name), '=', (:'expected'::text[])[ordinal:ordinal]),
	check_value(get_rows('FETCH ABSOLUTE 3 FROM ' || name), '=', (:'expected'::text[])[3:3])
FROM (VALUES ('limited', 50), ('unlimited', 49)) AS cursors (name, ordinal);
ROLLBACK;
RESET nnembed.recall;

-- Updating and deleting the rows that a search returns.
BEGIN;
DECLARE closest NO SCROLL CURSOR FOR SELECT check_value(kind, '<', 7) FROM items ORDER BY v <-> (SELECT v FROM probes WHERE id = 1) LIMIT 1;
FETCH closest;
UPDATE items SET kind = 100 WHERE CURRENT OF closest;
SELECT kind FROM items ORDER BY v <-> (SELECT v FROM probes WHERE id = 1) LIMIT 1;
WITH moved AS (
	UPDATE items SET v = scale_vector(v, 2)
	WHERE id IN (SELECT id FROM items ORDER BY v <-> (SELECT v FROM probes WHERE id = 1) LIMIT 30) RETURNING id)
SELECT count(*) FROM moved;
WITH deleted AS (DELETE FROM items WHERE v <-> (SELECT v FROM probes WHERE id = 2) <= 0 RETURNING id)
SELECT count(*) FROM deleted;
SELECT check_query('SELECT id FROM items ORDER BY v <-> $q LIMIT 10'), check_query('SELECT id FROM items ORDER BY v <-> $tied LIMIT 10');
ROLLBACK;

-- In a parallel worker.
SELECT set_config(name, 'on', false) FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
SET nnembed.recall = 1;
SELECT expand_query('CREATE TABLE from_worker AS SELECT id FROM items ORDER BY v <-> $q LIMIT 10') AS command \gset
:command;
RESET nnembed.recall;
SELECT set_config(name, 'off', false) FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
SELECT check_value(get_rows('TABLE from_worker'), '=', get_expected_rows(expand_query('SELECT id FROM items ORDER BY v <-> $q LIMIT 10')));

SET client_min_messages = warning;
DROP SCHEMA search_test CASCADE;
