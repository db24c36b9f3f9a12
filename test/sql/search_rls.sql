-- Searches under row-level security.
\i test/sql/include/search_setup.sql

-- A policy applies before the LIMIT and before any of the user's quals.
CREATE ROLE regress_reader;
GRANT USAGE ON SCHEMA search_test TO regress_reader;
GRANT SELECT ON items, probes TO regress_reader;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_kind ON items USING (kind = 3);
CREATE FUNCTION is_allowed(kind integer) RETURNS boolean LANGUAGE plpgsql COST 0.001 AS $$
BEGIN
	ASSERT kind = 3, format('the qual received a hidden row of kind %s', kind);
	RETURN true;
END $$;
SET random_page_cost = 0;
SET ROLE regress_reader;
SELECT check_query('SELECT id, kind FROM items ORDER BY v <-> $q LIMIT 10');
SELECT check_query('SELECT id FROM items WHERE is_allowed(kind) ORDER BY v <-> $q LIMIT 10');
SELECT check_exact_query('SELECT id FROM items WHERE is_allowed(kind) AND v <-> $q < 2 ORDER BY v <-> $q LIMIT 5');

-- A hidden row must not raise an error.
RESET ROLE;
CREATE TABLE secrets AS SELECT id, kind, v::float8[] FROM items WHERE id <= 2000;
INSERT INTO secrets VALUES (0, 0, array_fill(1e140, '{16}'));
CREATE INDEX ON secrets USING nnembed (v);
INSERT INTO secrets VALUES (0, 0, array_fill(1e200, '{16}'));
ANALYZE secrets;
GRANT SELECT ON secrets TO regress_reader;
ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_kind ON secrets USING (kind = 3);
SET ROLE regress_reader;
SELECT check_query('SELECT id FROM secrets ORDER BY v <-> $q LIMIT 10');
RESET ROLE;

-- Neither an error nor EXPLAIN reveals a hidden row.
SET enable_seqscan = off;
RESET random_page_cost;
CREATE TABLE protected_points AS SELECT id, ARRAY[id, id]::real[] AS v FROM generate_series(1, 50) AS id;
CREATE INDEX ON protected_points USING nnembed (v nnembed_ip_ops);
GRANT SELECT ON protected_points TO regress_reader;
ALTER TABLE protected_points ENABLE ROW LEVEL SECURITY;
CREATE POLICY first_only ON protected_points USING (id = 1);
CREATE FUNCTION count_instrumentation_lines(query text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	line text;
	line_count bigint := 0;
BEGIN
	FOR line IN EXECUTE 'EXPLAIN ANALYZE ' || query LOOP
		line_count := line_count + (line ~ 'Re-ranked|Removed')::integer;
	END LOOP;
	RETURN line_count;
END $$;
SELECT count_instrumentation_lines($$SELECT FROM protected_points ORDER BY v <#> '{1,1}' LIMIT 1$$);
SET ROLE regress_reader;
SELECT count_instrumentation_lines($$SELECT FROM protected_points ORDER BY v <#> '{1,1}' LIMIT 1$$);
SELECT id FROM protected_points WHERE v <#> '{1e307,0}'::float8[] < 0;
SELECT id FROM protected_points ORDER BY v <#> '{1e200,0}'::float8[] LIMIT 1;
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA search_test CASCADE;
DROP ROLE regress_reader;
