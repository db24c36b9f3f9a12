-- Nearest-neighbor queries: which ones use the index, and that each returns the rows of a sequential scan.
\i test/sql/include/search_setup.sql

SELECT name, check_range(get_scan_counter(name, expand_query('SELECT id FROM items ORDER BY v <-> $q LIMIT 10')), min_count, max_count)
FROM (VALUES ('Exact Searches', 0, 0), ('Lists Scanned', 1, 50), ('Codes Scanned', 10, 5000),
	('Sketches Read', 10, 1000), ('Rows Re-ranked', 10, 50)) AS counters (name, min_count, max_count);

-- The planner prefers a B-tree for a very selective filter.
SELECT check_query('SELECT id FROM items WHERE id BETWEEN 100 AND 110 ORDER BY v <-> $q LIMIT 10');
SELECT check_query('SELECT id FROM items WHERE id > 100 ORDER BY v <-> $q LIMIT 10');

-- Nearest rows.
SELECT check_query('SELECT id FROM items ORDER BY v <-> $q LIMIT 10');
SELECT check_query('SELECT id, v <-> $q, v <=> $q, round(v <-> $q) + id FROM items ORDER BY v <-> $q LIMIT 10');
SELECT check_query('SELECT id, v <=> $q AS distance FROM items ORDER BY distance LIMIT 10');
SELECT check_query('SELECT id, v <#> $q FROM items ORDER BY $q <#> v LIMIT 10');
SELECT check_query('SELECT FROM items ORDER BY v <-> $q LIMIT 10');
SELECT check_query('SELECT id FROM items ORDER BY v <-> $tied, id LIMIT 10');
SELECT check_query('SELECT id FROM items ORDER BY v <=> $tied, kind DESC, id LIMIT 10 OFFSET 295');
SELECT check_query('SELECT id FROM items ORDER BY v <-> $q, v <=> $q LIMIT 10');
SELECT check_query('SELECT id FROM items ORDER BY v <-> $q LIMIT 10 OFFSET 100');
SELECT check_query('SELECT id FROM items ORDER BY v <-> $q LIMIT 0');
SELECT check_query('SELECT id FROM items ORDER BY v <-> $q NULLS FIRST LIMIT 10');
SELECT check_query('SELECT id, 1 - (v <=> $q) AS similarity FROM items ORDER BY similarity DESC LIMIT 10');
SELECT check_query('SELECT id FROM items ORDER BY 1 - (v <=> $q) DESC NULLS LAST, id LIMIT 10');
SELECT check_query('SELECT id FROM items ORDER BY (v <#> $q) * -1 DESC LIMIT 1');
SELECT check_query('SELECT id FROM items WHERE 1 - (v <=> $q) > 0.9 ORDER BY v <=> $q LIMIT 1000');
SELECT check_query('SELECT id FROM items ORDER BY v <-> $q LIMIT (SELECT 7) OFFSET NULL');
SELECT check_query('SELECT id FROM items WHERE kind = 3 ORDER BY v <-> $q LIMIT 10');
SELECT check_query('SELECT id FROM items WHERE v[1] > 0 AND (SELECT true) ORDER BY v <-> $q LIMIT 10');
SELECT check_query('SELECT id FROM items WHERE id <> 5 ORDER BY v <-> (SELECT v FROM items WHERE id = 5) LIMIT 10');
SELECT check_query('SELECT id FROM items ORDER BY v <-> (SELECT v FROM items WHERE id = -1), id LIMIT 10');
SELECT check_query('SELECT items, ctid, xmin, tableoid FROM items WHERE xmin <> ''0'' ORDER BY v <-> $q LIMIT 10');
SELECT check_query('SELECT id FROM items WHERE items::text LIKE ''%1,%'' ORDER BY v <-> $q LIMIT 10');
SELECT check_query('SELECT * FROM (SELECT id, v <-> $q AS d FROM items) AS measured ORDER BY d LIMIT 10');
SELECT check_query('WITH near AS (SELECT * FROM items ORDER BY v <-> $q LIMIT 20) SELECT id FROM near ORDER BY id LIMIT 3');
SELECT check_query('SELECT id, (SELECT name FROM kinds WHERE kind = i.kind) FROM items AS i ORDER BY v <-> $q LIMIT 10');
SELECT check_query('SELECT id, v <-> $q FROM (TABLE items UNION ALL TABLE items) AS twice ORDER BY 2 LIMIT 9');

-- Every form of the sort key, with rows and queries whose distance is NULL or NaN. NaN sorts above every number.
CREATE TABLE query_vectors (vector text);
INSERT INTO query_vectors VALUES ('$q'), ('$tied'), ('array_fill(0, ARRAY[16])'), ('(SELECT NULL::real[])');
SELECT key, string_agg(DISTINCT regexp_replace(
	check_query(format('SELECT id FROM items ORDER BY %s NULLS %s, id LIMIT %s', format(key, vector), nulls, k)), '\d+ rows match', 'match'), '; ')
FROM unnest(ARRAY['v <=> %s', '1 - (v <=> %s) DESC', '-(v <#> %s) DESC', '(v <-> %s) * -1 DESC']) WITH ORDINALITY AS keys (key, ordinal),
	query_vectors, unnest('{FIRST,LAST}'::text[]) AS nulls, unnest('{1,2,10}'::integer[]) AS k
GROUP BY ordinal, key ORDER BY ordinal;

-- Joins under a LIMIT.
SELECT regexp_replace(check_query(query), '^(custom|index) scan', 'indexed') FROM unnest(ARRAY[
	'SELECT id, name FROM items JOIN kinds USING (kind) ORDER BY v <-> $q LIMIT 10',
	'SELECT id FROM items JOIN kinds USING (kind) WHERE name > ''kind 3'' ORDER BY v <=> $q LIMIT 10',
	'SELECT items.id FROM items LEFT JOIN probes AS p ON p.id < kind ORDER BY items.v <-> $q LIMIT 10',
	'SELECT id FROM items WHERE kind NOT IN (SELECT id FROM probes) ORDER BY v <-> $q LIMIT 10']) AS query;

-- A search for each row of another table.
SELECT check_query('SELECT p.id, n.* FROM probes AS p,
	LATERAL (SELECT id, v <-> p.v AS d FROM items ORDER BY d, id LIMIT 4) AS n ORDER BY 1, 3, 2');
SELECT check_query('SELECT p.id, n.* FROM probes AS p LEFT JOIN
	LATERAL (SELECT v <=> p.v FROM items WHERE kind <> p.id ORDER BY 1 LIMIT p.id - 1) AS n ON true ORDER BY 1, 2');
SELECT check_query('SELECT ARRAY(SELECT v <#> p.v FROM items ORDER BY 1 LIMIT 3) FROM probes AS p ORDER BY id');
SELECT check_query('WITH RECURSIVE walk (step, id, v) AS (SELECT 0, 0, $q::real[] UNION ALL
	SELECT step + 1, n.id, n.v FROM walk, LATERAL (SELECT * FROM items WHERE id <> walk.id
		ORDER BY v <-> walk.v, id LIMIT 1) AS n WHERE step < 4) SELECT id FROM walk');

-- One generic plan serves any vector, LIMIT and OFFSET.
SET plan_cache_mode = force_generic_plan;
PREPARE page (real[], bigint, bigint) AS SELECT v <=> $1 FROM items ORDER BY 1 LIMIT $2 OFFSET $3;
SELECT arguments, check_query('EXECUTE page(' || concat_ws(', ', VARIADIC arguments) || ')',
	format('SELECT v <=> %s::real[] FROM items ORDER BY 1 LIMIT %s OFFSET %s', VARIADIC arguments))
FROM (VALUES ('{$q,10,0}'::text[]), ('{$q,1,500}'), ('{$q,0,0}'), ('{$q,"NULL",6290}'), ('{$q,10,6298}'),
	('{$q,6301,"NULL"}'), ('{$q,20000,0}'), ('{$q,9223372036854775807,6000}'), ('{"NULL",3,0}')) AS cases (arguments);
SELECT get_error(expand_query('EXECUTE page($q, -1, 0)')), get_error(expand_query('EXECUTE page($q, 1, -1)'));
RESET plan_cache_mode;

SET client_min_messages = warning;
DROP SCHEMA search_test CASCADE;
