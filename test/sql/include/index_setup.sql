\set ECHO none
-- Set-up for the index_* tests: a table of source rows, and settings that make the planner prefer an index.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA index_test;
SET search_path = index_test, public;
\i test/sql/include/helpers.sql
\set ECHO none
SET enable_seqscan = off;
SET random_page_cost = 0;
SET jit = off;
SET nnembed.auto_retrain = off;
SELECT setseed(0.2) AS seed \gset
CREATE TABLE points AS SELECT id, random_point(id % 40, 16) AS v FROM generate_series(1, 3000) AS id;
SELECT quote_literal(random_point(1, 16)) AS q \gset
CREATE FUNCTION make_query(source text, k integer DEFAULT 10, op text DEFAULT '<->') RETURNS text LANGUAGE sql
	RETURN format('SELECT id, v %s %L FROM %s ORDER BY 2, id LIMIT %L', op, :q::text, source, k);
CREATE FUNCTION check_search(query text) RETURNS text LANGUAGE sql
	RETURN regexp_replace(compare_with_exact(query), '^(custom|index) scan', 'indexed');
CREATE VIEW index_states AS
	SELECT index::text COLLATE "C", state, dimensions, built_rows FROM nnembed_indexes ORDER BY 1;
\set ECHO all
