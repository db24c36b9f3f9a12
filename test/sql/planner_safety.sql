-- Queries at the edge of each condition in src/planner/safety.h.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA planner_safety_test;
SET search_path = planner_safety_test, public;
\i test/sql/include/helpers.sql
SET jit = off;
SET nnembed.auto_retrain = off;
SELECT setseed(0.4);
CREATE TABLE items WITH (autovacuum_enabled = off) AS
	SELECT id, id % 5 AS maker, random_point(id % 50, 8) AS v FROM generate_series(1, 4000) AS id;
INSERT INTO items SELECT 5000 + n, 0, array_fill(9, '{8}') FROM generate_series(1, 30) AS n;
CREATE INDEX items_v ON items USING nnembed (v);
CREATE TABLE makers (maker integer PRIMARY KEY);
CREATE TABLE probes AS SELECT id, v FROM items WHERE id <= 20;
CREATE TABLE allowed AS SELECT id FROM items WHERE id % 40 = 0 UNION ALL SELECT -id FROM items;
CREATE UNIQUE INDEX ON allowed (id);
VACUUM ANALYZE items, makers, probes, allowed;
CREATE FUNCTION get_origin() RETURNS real[] LANGUAGE sql IMMUTABLE RETURN '{0,0,0,0,0,0,0,0}'::real[];
CREATE FUNCTION get_tied_vector() RETURNS real[] LANGUAGE sql IMMUTABLE RETURN '{9,9,9,9,9,9,9,9}'::real[];

SELECT property, pg_index_column_has_property('items_v'::regclass, 1, property)
FROM unnest('{distance_orderable,orderable,returnable}'::text[]) AS property;

-- The scan's target can keep a column of a join that was removed.
SELECT compare_with_exact('SELECT count(*) FROM items LEFT JOIN makers USING (maker) WHERE v <-> get_tied_vector() < 1');

-- A volatile qual that reads no column is applied above the scan. This one passes one call in 20.
CREATE SEQUENCE call_counter;
SELECT count(*) FROM (SELECT FROM items AS i, probes AS p WHERE p.id = 7 AND nextval('call_counter') % 20 = 0
	ORDER BY i.v <-> p.v LIMIT 10) AS nearest;
SELECT count(*) FROM (SELECT FROM items AS i, probes AS p JOIN probes AS q ON nextval('call_counter') % 20 = 0
	WHERE p.id = 7 AND q.id < 21 ORDER BY i.v <-> p.v LIMIT 10) AS nearest;

-- No qual runs twice on a row: neither in an iterative scan, nor when a tie or too few hits make a search exact.
CREATE TABLE calls (id integer);
CREATE FUNCTION record_call(id integer, modulus integer) RETURNS boolean LANGUAGE plpgsql VOLATILE COST 1 AS $$
BEGIN
	INSERT INTO calls VALUES (id);
	RETURN id % modulus = 0;
END $$;
CREATE FUNCTION count_calls(query text, OUT scan text, OUT row_count integer, OUT max_calls_per_row bigint)
LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE calls;
	scan := get_scan_type(query);
	row_count := cardinality(get_rows(query));
	max_calls_per_row := max(call_count) FROM (SELECT count(*) AS call_count FROM calls GROUP BY id) AS counts;
END $$;
SET enable_seqscan = off;
SELECT * FROM count_calls('SELECT id FROM items WHERE record_call(id, 2) AND id IN (SELECT id FROM allowed)
	ORDER BY v <-> get_origin() LIMIT 10');
SELECT * FROM count_calls('SELECT id FROM items WHERE record_call(id, 2) ORDER BY v <-> get_tied_vector(), id LIMIT 5');
SELECT * FROM count_calls('SELECT id FROM items WHERE record_call(id, 1000) ORDER BY v <-> get_origin() LIMIT 10');

-- A qual that comes before the distance guards it, as in a sequential scan.
SELECT compare_with_exact('SELECT count(i.id) FROM (VALUES (get_tied_vector()), (''{1,2}'')) AS p (v)
	LEFT JOIN items AS i ON i.id > 5000 + 100 * (8 - cardinality(p.v)) AND i.v <-> p.v < 1');
SELECT guard, compare_with_exact('SELECT p.id, count(i.id) FROM (VALUES (1, get_tied_vector(), 1), (2, ''{}'', 0), (3, ''{NaN}'', 0)) AS p (id, v, weight)
	LEFT JOIN items AS i ON ' || guard || ' AND i.v <-> p.v < 1 / p.weight GROUP BY 1 ORDER BY 1')
FROM unnest('{p.weight <> 0,cardinality(p.v) = 8}'::text[]) AS guard;

-- A sort key that an outer join can null has no translation for a branch that computes it.
SELECT u.id FROM (SELECT id + 1 AS id, v FROM items UNION ALL SELECT id, v FROM probes) AS u
	FULL JOIN makers ON maker = u.id
ORDER BY u.id LIMIT 1;

-- Two distances, with pruning to one partition.
CREATE TABLE parts (LIKE items) PARTITION BY LIST ((id % 2));
CREATE TABLE parts_0 PARTITION OF parts FOR VALUES IN (0);
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES IN (1);
INSERT INTO parts TABLE items;
CREATE INDEX ON parts USING nnembed (v);
ANALYZE parts;
SELECT regexp_replace(compare_with_exact('SELECT id FROM parts WHERE id % 2 = 1 ORDER BY v <-> get_origin(), v <-> get_tied_vector(), id ' || tail),
	'^\w+ scan, ', '')
FROM unnest('{LIMIT 3,LIMIT 3 FOR UPDATE,OFFSET 0}'::text[]) AS tail;

-- A partition has no translation of an equality with two tables on one side.
CREATE TABLE one_row AS SELECT 1 AS x, 400 AS y, get_origin() AS v;
ANALYZE one_row;
SET enable_seqscan = on;
SELECT regexp_replace(compare_with_exact('SELECT id FROM one_row AS o JOIN parts AS p ON p.id % 500 + o.x = o.y
	ORDER BY p.v <-> o.v LIMIT 5'), '^\w+ scan, ', '');

-- Memoize takes its key from the clause of a UNION ALL, although each branch compares with a constant.
CREATE TABLE repeated AS SELECT k % 7 * 2 + 1 AS k FROM generate_series(1, 140) AS k;
CREATE STATISTICS repeated_parity ON (k % 2) FROM repeated;
ANALYZE repeated;
SET seq_page_cost = 100;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_material = off;
SELECT regexp_replace(compare_with_exact('SELECT u.v <-> ARRAY[(13 - k) / 6.0, 0, 0, 0, 0, 0, 0, 0]::real[] FROM repeated
	JOIN (SELECT v, 1 AS tag FROM parts_0 UNION ALL SELECT v, 1 FROM parts_1) AS u ON tag = k % 2
	ORDER BY 1 LIMIT 1'), '^\w+ scan, ', '');
RESET enable_hashjoin;
RESET enable_mergejoin;
RESET enable_material;

-- An index scan without ORDER BY returns every row. Before PostgreSQL 18 it is the cheapest plan here.
SET seq_page_cost = 1e12;
CREATE TABLE padded AS SELECT v, repeat('x', 1500)::char(1500) AS padding FROM items WHERE id <= 100;
ALTER TABLE padded ALTER padding SET STORAGE PLAIN;
INSERT INTO padded SELECT NULL, repeat('x', 1500) FROM generate_series(1, 400);
CREATE INDEX ON padded USING nnembed (v);
VACUUM ANALYZE padded;
SELECT count(*) FROM padded;
RESET seq_page_cost;

-- Workers get no column of an enclosing query.
SET enable_seqscan = off;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET parallel_leader_participation = off;
SELECT (SELECT sum(id) FROM (SELECT id FROM parts WHERE id % 100 = 0 ORDER BY v <-> p.v) AS sorted) FROM probes AS p
WHERE p.id <= 2;
RESET enable_seqscan;

-- The filters of two partitions share one subplan, which the executor then visits twice.
SET min_parallel_table_scan_size = 0;
SELECT count(*) FROM parts WHERE id < ALL (SELECT id FROM items WHERE v <-> '{9,9,9,9,9,9,9,9}' < 0.05);
RESET min_parallel_table_scan_size;

-- A LATERAL subquery's parallel safety is checked after its SQL functions are inlined.
CREATE TABLE outer_rows WITH (fillfactor = 10) AS SELECT v FROM items WHERE id <= 300;
ANALYZE outer_rows;
CREATE FUNCTION is_leader(id integer) RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL RESTRICTED COST 1
	AS $$ BEGIN RETURN pg_backend_pid() = current_setting('test.leader_pid')::integer; END $$;
SELECT set_config('test.leader_pid', pg_backend_pid()::text, false) <> '';
CREATE FUNCTION search_inlined(qual text, OUT is_parallel boolean, OUT row_count bigint) LANGUAGE plpgsql AS $$
DECLARE
	query text := 'SELECT sum(n) FROM outer_rows AS o, LATERAL (SELECT count(*) AS n FROM find_nearest(o.v)) AS counts';
	plan jsonb;
BEGIN
	EXECUTE format('CREATE OR REPLACE FUNCTION find_nearest(q real[]) RETURNS SETOF integer LANGUAGE sql STABLE
		PARALLEL SAFE AS %L', 'SELECT id FROM items AS i WHERE ' || qual || ' ORDER BY v <-> q LIMIT 3');
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
	is_parallel := plan @? '$.** ? (@."Node Type" == "Gather")';
	EXECUTE query INTO row_count;
END $$;
SELECT qual, result.* FROM unnest(ARRAY[
	'maker < 4',
	'maker <= (SELECT id FROM probes ORDER BY id DESC LIMIT 1)',
	'(SELECT count(*) FROM probes AS p WHERE p.id = i.maker) > 0',
	'is_leader(id)']) AS qual, search_inlined(qual) AS result;

SET client_min_messages = warning;
DROP SCHEMA planner_safety_test CASCADE;
