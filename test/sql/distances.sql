-- The distance operators: their values, argument types and invalid input.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA distances_test;
SET search_path = distances_test, public;
\i test/sql/include/helpers.sql
SET nnembed.auto_retrain = off;

SELECT a, b, a <-> b, a <=> b, a <#> b
FROM (VALUES ('{3,0}'::real[], '{0,4}'::real[]), ('{1,2,2}', '{1,2,2}'), ('{1,2,2}', '{-2,-4,-4}'), ('{5}', '{7}'),
	('{0,0}', '{3,4}'), ('{0,0}', '{0,0}'), ('[5:6]={3,4}', '{6,8}'), (NULL, '{1}'), ('{1}', NULL)) AS pairs (a, b);

-- Sums are in double precision, so no real value overflows or underflows.
SELECT check_value((a <-> b)::numeric(50, 0), '>', 5.99e38), a <=> b, check_value(a <#> b, '>', 8.99e76)
FROM (VALUES ('{3e38}'::real[], '{-3e38}'::real[])) AS pairs (a, b);
SELECT check_value(a <-> b, '>', 0), a <=> b FROM (VALUES ('{1e-44,0}'::real[], '{0,1e-44}'::real[])) AS pairs (a, b);
SELECT '{1e150,0}'::float8[] <=> '{1e150,0}', '{1e-150,0}'::float8[] <=> '{-1e-150,0}';
SELECT check_value('{1}'::float8[] <-> '{1.0000000001}', '>', 0);

-- Double precision values are rescaled where a sum would underflow or overflow.
SET extra_float_digits = -2;
SELECT scale, ARRAY[scale, 0] <=> ARRAY[scale, scale], ARRAY[scale, 0] <=> '{1,1}'::real[],
	ARRAY[scale, 0] <=> '{1e300,1e300}', ARRAY[scale, scale] <-> '{0,0}'::real[], ARRAY[scale, 0] <=> '{0,0}'
FROM unnest('{1,1e-150,1e-160,1e-161,1e-162,1e-200,1e-310,5e-324,1e155,1e200,1e308}'::float8[]) AS scale;
SELECT '{1,3e-200,0}'::float8[] <-> '{1,0,4e-200}', '{1e300,3e-200,0}'::float8[] <-> '{1e300,0,4e-200}';
SELECT array_fill(1e-162::float8, '{1000}') <#> array_fill(1e-162::float8, '{1000}'),
	'{1e-200}'::float8[] <#> '{1e-200}', '{1e-300,1e300}'::float8[] <#> '{1e-10,0}';
SELECT '{1e308,1e308,1e308}'::float8[] <#> '{1,1,-1}'::real[], '{1e200,1e200,3}'::float8[] <#> '{1e200,-1e200,2}';
RESET extra_float_digits;

-- A sum that rounds to 0 is not treated as an underflow, so both types return the same value.
SELECT v::real[] <#> ones::real[], v <#> ones
FROM (VALUES (ARRAY[1e30, -1e30, 1] || array_fill(0::float8, '{13}'), array_fill(1::float8, '{16}'))) AS pair (v, ones);

-- Each distance equals its formula, and is bitwise identical for either type, either argument order and every SIMD level.
SELECT setseed(0.1);
CREATE TABLE pairs AS SELECT random_point(1, dims) AS a, random_point(2, dims) AS b
	FROM (SELECT generate_series(1, 70) UNION ALL VALUES (1000), (16384)) AS lengths (dims);
CREATE VIEW distances AS SELECT a, b, a <-> b AS l2, a <=> b AS cosine, a <#> b AS ip FROM pairs;
CREATE TABLE saved_distances AS TABLE distances;
SELECT count(*), check_all(check_value(abs(l2 - sums.l2_formula), '<', 1e-12)),
	check_all(check_value(abs(cosine - sums.cosine_formula), '<', 1e-12)),
	check_all(check_value(abs(ip - sums.ip_formula), '<', 1e-12))
FROM distances, LATERAL (
	SELECT sqrt(sum((x - y) ^ 2)), 1 - sum(x * y) / sqrt(sum(x * x) * sum(y * y)), -sum(x * y)
	FROM unnest(a::float8[], b::float8[]) AS elements (x, y)) AS sums (l2_formula, cosine_formula, ip_formula);
SELECT check_all(check_value(ARRAY[l2, cosine, ip], '=', ARRAY[b <-> a, b <=> a, b <#> a])),
	check_all(check_value(ARRAY[l2, cosine, ip], '=', ARRAY[a <-> b::float8[], a::float8[] <=> b, a::float8[] <#> b::float8[]])),
	check_all(check_value(ARRAY[a <-> a, a <=> a], '=', '{0,0}'::float8[]))
FROM distances;
SET nnembed.kernels = portable;
SELECT count(*) FROM (TABLE distances EXCEPT TABLE saved_distances) AS differing;
RESET nnembed.kernels;

-- Every column type accepts every query type without a cast, and uses its index.
CREATE DOMAIN embedding AS real[];
CREATE TABLE items AS
	SELECT id, v AS narrow, scale_vector(v, 1.1) AS wide, v::embedding AS named
	FROM (SELECT id, random_point(id % 20, 4) AS v FROM generate_series(1, 2000) AS id) AS points;
CREATE TABLE searches AS
	SELECT * FROM unnest('{narrow,wide,named}'::text[]) AS col,
		(VALUES ('<->', 'nnembed_l2_ops'), ('<=>', 'nnembed_cosine_ops'), ('<#>', 'nnembed_ip_ops')) AS m (op, class);
SELECT DISTINCT get_error(format('CREATE INDEX ON items USING nnembed (%s %s)', col, class)) FROM searches;
ANALYZE items;
SELECT vector, string_agg(DISTINCT compare_with_exact(format('SELECT id, %1$s FROM items ORDER BY 2 LIMIT 3', distance)), '; ')
FROM searches,
	unnest(ARRAY[$$'{1,0.1,-1,0}'$$, $$'{1,0.1,-1,0}'::real[]$$, $$'{1,0.1,-1,0}'::float8[]$$, 'ARRAY[1,0.1,-1,0]',
		'ARRAY[1,2,-1,0]', $$'{1,2,-1,0}'::smallint[]$$, $$'{1,2,-1,0}'::bigint[]$$, $$'{1,0.1,-1,0}'::embedding$$])
		WITH ORDINALITY AS vectors (vector, ordinal),
	LATERAL (VALUES (concat_ws(' ', col, op, vector)), (concat_ws(' ', vector, op, col))) AS sides (distance)
GROUP BY ordinal, vector ORDER BY ordinal;

-- The same holds for a parameter, in custom and generic plans.
CREATE FUNCTION compare_prepared(col text, op text, type text, mode text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	query text := format('SELECT id FROM items ORDER BY %s %s $1 LIMIT 3', col, op);
	result text;
BEGIN
	PERFORM set_config('plan_cache_mode', mode, true);
	EXECUTE format('PREPARE search (%s) AS %s', type, query);
	result := compare_with_exact($q$EXECUTE search('{1,2,-1,0}')$q$, replace(query, '$1', 'ARRAY[1,2,-1,0]'));
	DEALLOCATE search;
	RETURN result;
END $$;
SELECT type, mode, string_agg(DISTINCT compare_prepared(col, op, type, mode), '; ')
FROM searches, unnest('{unknown,real[],float8[],numeric[],integer[]}'::text[]) AS type,
	unnest('{force_custom_plan,force_generic_plan}'::text[]) AS mode
GROUP BY type, mode ORDER BY type COLLATE "C", mode;

-- Invalid input raises the same error for every operator, side and type, with and without the index.
CREATE TABLE invalid_vectors (ordinal serial, vector text);
INSERT INTO invalid_vectors (vector) VALUES ($$'{}'$$), ($$'{{1,2},{3,4}}'$$), ($$'{1,NULL,3,4}'$$), ($$'{1,2,NaN,4}'$$),
	($$'{1,2,3,-Infinity}'$$), ('array_fill(1, ARRAY[16385])');
SELECT vector, string_agg(DISTINCT get_error(format(query, col, op, vector)), '; ')
FROM invalid_vectors, searches, unnest(ARRAY['SELECT %s %s %s FROM items', 'SELECT %3$s %2$s %1$s FROM items',
	'SELECT id FROM items ORDER BY %s %s %s LIMIT 1', 'SELECT id FROM items ORDER BY %s %s %s LIMIT 1 FOR UPDATE',
	'SELECT id FROM items WHERE %s %s %s < 0.1']) AS query
GROUP BY ordinal, vector ORDER BY ordinal;
SELECT DISTINCT left(get_error(format(query, col, op, vector)), 31)
FROM unnest(ARRAY['ARRAY[1,2,3]', 'ARRAY[1,2,3,4,5]', 'ARRAY[0,0,0]']) AS vector, searches,
	unnest(ARRAY['SELECT %s %s %s FROM items', 'SELECT id FROM items ORDER BY %s %s %s LIMIT 1',
		'SELECT id FROM items WHERE %s %s %s < 0.1']) AS query;
SELECT get_error($$SELECT '{1,2}'::real[] <-> '{1,2,3}'$$);
SELECT get_error($$SELECT '{0,0}'::real[] <=> '{1,NaN}'$$), get_error($$SELECT '{0,0}'::real[] <#> '{1,Infinity}'$$);
SELECT op, get_error(format($$SELECT '{1e308}'::float8[] %s '{-1e308}'$$, op))
FROM unnest('{<->,<=>,<#>}'::text[]) AS op;
SELECT op, get_error(format($$SELECT '{1e-200,0}'::float8[] %s '{1e-200,NaN}'$$, op))
FROM unnest('{<->,<=>,<#>}'::text[]) AS op;
SELECT left(get_error($$SELECT narrow <-> ARRAY['a'] FROM items$$), 5);

SELECT opcname, opcdefault, amvalidate(c.oid) FROM pg_opclass AS c JOIN pg_am AS am ON am.oid = opcmethod
WHERE amname = 'nnembed' ORDER BY opcname;

SET client_min_messages = warning;
DROP SCHEMA distances_test CASCADE;
