-- Distances are correct when a TOASTed or compressed argument repeats, changes, and repeats again.
CREATE SCHEMA repeated_arg_test;
SET search_path = repeated_arg_test, public;
\i test/sql/include/helpers.sql

CREATE TABLE repeated (id integer, external real[], compressed real[]);
ALTER TABLE repeated ALTER external SET STORAGE EXTERNAL, ALTER compressed SET STORAGE MAIN;
INSERT INTO repeated SELECT id, v, v
FROM generate_series(1, 12) AS id, LATERAL (SELECT array_fill(id % 4, '{1600}')::real[]) AS row (v);
SELECT DISTINCT check_value(pg_column_size(external), '>', 6400) AS external, pg_column_compression(compressed) IS NOT NULL AS compressed
FROM repeated;

SELECT count(*), check_all(check_value(a.external <-> b.external, '=', distance)) AS external,
	check_all(check_value(a.compressed <-> b.compressed, '=', distance)) AS compressed,
	check_all(check_value(CASE WHEN b.id > 6 THEN a.external ELSE a.compressed END <-> b.external, '=', distance)) AS mixed
FROM repeated AS a, repeated AS b, LATERAL (SELECT 40 * abs(a.id % 4 - b.id % 4)) AS expected (distance);

-- The repeated argument is detoasted twice, not once per row.
BEGIN;
SELECT sum(pg_stat_get_xact_numscans(indexrelid)) AS before
FROM pg_index JOIN pg_class ON indrelid = reltoastrelid WHERE relname = 'repeated' \gset
SELECT sum(compressed <-> (SELECT external FROM repeated WHERE id = 4)) FROM repeated;
SELECT sum(pg_stat_get_xact_numscans(indexrelid)) - :before AS reads
FROM pg_index JOIN pg_class ON indrelid = reltoastrelid WHERE relname = 'repeated';
COMMIT;

SET client_min_messages = warning;
DROP SCHEMA repeated_arg_test CASCADE;
