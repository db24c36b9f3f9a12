-- Queries that read more rows than their LIMIT, or have none, are exact at any recall.
\i test/sql/include/search_setup.sql

SET nnembed.recall = 0.1;

-- The plan of some of these queries depends on the PostgreSQL version, so this function omits the scan type.
CREATE FUNCTION check_any_plan(query text) RETURNS text LANGUAGE sql RETURN regexp_replace(check_exact_query(query), '^.*?, ', '');
SELECT check_exact_query('SELECT min(v <-> $q) FROM items');
SELECT check_any_plan('SELECT min(v <=> $q), max(v <=> $q) FROM items WHERE kind = 2');
SELECT check_any_plan('SELECT count(*) FROM items');
SELECT check_exact_query('SELECT DISTINCT v <-> $tied FROM items ORDER BY 1 LIMIT 10');
SELECT check_any_plan('SELECT DISTINCT ON (v <-> $tied) id FROM items ORDER BY v <-> $tied, id LIMIT 10');
SELECT check_exact_query('SELECT v <-> $tied, count(*) FROM items GROUP BY 1 ORDER BY 1 LIMIT 10');
SELECT check_any_plan('SELECT id, count(*) OVER () FROM items ORDER BY v <-> $q LIMIT 10');
SELECT check_exact_query('SELECT id, generate_series(1, kind / 6) FROM items ORDER BY v <-> $q LIMIT 10');
SELECT check_exact_query('SELECT id FROM (SELECT * FROM items ORDER BY v <-> $q OFFSET 0) AS near WHERE kind = 1 LIMIT 10');
SET enable_seqscan = off;
SELECT check_exact_query('SELECT v <-> $q FROM items ORDER BY 1 LIMIT NULL');
RESET enable_seqscan;
SELECT check_any_plan('SELECT id FROM items ORDER BY v <-> $q DESC LIMIT 10');
SELECT check_any_plan('SELECT id FROM items ORDER BY kind, v <-> $q LIMIT 10');
SELECT check_any_plan('SELECT id FROM items WHERE v <-> $tied = 0 ORDER BY v <-> $tied, id LIMIT 10');
SELECT check_any_plan('SELECT id FROM items TABLESAMPLE BERNOULLI (50) REPEATABLE (1) ORDER BY v <-> $q LIMIT 10');
SELECT check_exact_query('SELECT id FROM items ORDER BY v <-> $q LIMIT 10 FOR UPDATE SKIP LOCKED');

-- WITH TIES returns every tied row at any recall.
SELECT check_exact_query('SELECT v <-> $tied FROM items ORDER BY 1 FETCH FIRST 5 ROWS WITH TIES');
SELECT check_exact_query('SELECT kind FROM items ORDER BY v <-> $tied, kind FETCH FIRST 5 ROWS WITH TIES');
SELECT check_exact_query('SELECT id FROM items ORDER BY v <-> $q FETCH FIRST 5 ROWS WITH TIES');
RESET nnembed.recall;

-- Even with sequential scans disabled, the index is not used for queries that it cannot answer.
SET enable_seqscan = off;
CREATE TABLE vectors_only AS SELECT v FROM items WHERE id <= 100;
CREATE INDEX ON vectors_only USING nnembed (v);
VACUUM vectors_only;
SELECT check_query('SELECT count(*) FROM vectors_only'), check_query('SELECT v FROM vectors_only ORDER BY v <-> $q, v <-> $tied');
SELECT check_query('SELECT v <-> v FROM vectors_only ORDER BY 1 LIMIT 3');
RESET enable_seqscan;

SET client_min_messages = warning;
DROP SCHEMA search_test CASCADE;
