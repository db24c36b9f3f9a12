-- Searches with tied distances, and with rows at the mean.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA edge_cases_test;
SET search_path = edge_cases_test, public;
\i test/sql/include/helpers.sql
SET nnembed.auto_retrain = off;
SET enable_seqscan = off;
SET jit = off;
SELECT setseed(0.5);

-- The subtraction rounds these distances to one value, and the second sort key breaks the tie.
CREATE TABLE close_rows AS SELECT id, ARRAY[(10 - id) * 1e-18]::real[] AS v FROM generate_series(1, 9) AS id;
CREATE INDEX ON close_rows USING nnembed (v);
SELECT id FROM close_rows ORDER BY 1 - (v <-> '{0}') DESC, id LIMIT 2;

-- Rows inserted at the mean of widely spread rows are near to most queries.
CREATE TABLE spread AS
	SELECT id, ARRAY(SELECT random() - 0.5 + 0.6 * sin(id % 400 * i) FROM generate_series(1, 48) AS i)::real[] AS v
	FROM generate_series(1, 3000) AS id;
CREATE INDEX spread_l2 ON spread USING nnembed (v);
INSERT INTO spread SELECT -id, array_fill(0, '{48}') FROM generate_series(1, 10) AS id;
SET nnembed.recall = 0.9;
SELECT check_value(nnembed_recall('spread_l2', samples => 300), '>', 0.89);
RESET nnembed.recall;

-- With a zero query all rows tie, so no distance bound prunes any.
CREATE INDEX ON spread USING nnembed (v nnembed_ip_ops);
INSERT INTO spread SELECT id + 3000, v FROM spread WHERE id > 0;
SELECT id FROM spread ORDER BY v <#> array_fill(0::real, '{48}'), id LIMIT 2;
SELECT v <#> array_fill(0::real, '{48}') FROM spread ORDER BY 1 LIMIT 2;

SET client_min_messages = warning;
DROP SCHEMA edge_cases_test CASCADE;
