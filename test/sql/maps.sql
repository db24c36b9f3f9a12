-- nnembed_map. Progress notices are suppressed because they depend on timing.
CREATE SCHEMA maps_test;
SET search_path = maps_test, public;
\i test/sql/include/helpers.sql
SET client_min_messages = warning;
SELECT setseed(0.25);

-- Five clusters in eight dimensions.
CREATE TABLE map_rows AS
SELECT id, id % 5 AS kind,
	(SELECT array_agg((random() + CASE WHEN axis = id % 5 THEN 3 ELSE 0 END)::real) FROM generate_series(0, 7) axis) AS v
FROM generate_series(1, 400) id;

CREATE FUNCTION is_finite(xy real[]) RETURNS boolean
	RETURN (SELECT bool_and(abs(x) < 'Infinity') FROM unnest(xy) x);
CREATE FUNCTION transform_vector(v real[], factor float8, shift float8) RETURNS float8[]
	RETURN (SELECT array_agg(x * factor + shift ORDER BY i) FROM unnest(v) WITH ORDINALITY u(x, i));
CREATE VIEW map_methods AS
	SELECT unnest('{auto,ms_jse,ms_sne,ms_tsne,jse,nerv,sne,tsne,pca}'::text[]) AS method;

-- Every method preserves neighborhoods better than PCA, and the default is ms_jse.
CREATE TABLE map_results AS
SELECT method, id, v, nnembed_map(v, 2, method) OVER (PARTITION BY method ORDER BY id) AS xy FROM map_methods, map_rows;
WITH scores AS (SELECT method, (nnembed_quality(v, xy)).auc FROM map_results GROUP BY method)
SELECT method, check_value(auc, CASE method WHEN 'pca' THEN '<=' ELSE '>' END, (SELECT auc + 0.05 FROM scores WHERE method = 'pca')) AS quality
FROM scores ORDER BY method;
SELECT count(DISTINCT xy) AS different_maps FROM map_results WHERE id = 1;
SELECT count(*) AS same FROM (SELECT id, nnembed_map(v) OVER (ORDER BY id) AS xy FROM map_rows) plain
	JOIN map_results USING (id, xy) WHERE method = 'ms_jse';

-- The approximate map's AUC is within 0.03 of the exact map's.
SELECT method, check_value((nnembed_quality(v, xy)).auc, '>',
	(SELECT (nnembed_quality(v, xy)).auc - 0.03 FROM map_results WHERE method = near.method)) AS quality
FROM (SELECT method, v, nnembed_map(v, 2, method, '{"exact_rows": 256}') OVER (PARTITION BY method ORDER BY id) AS xy
	FROM map_methods, map_rows WHERE method LIKE '%tsne') near GROUP BY method ORDER BY method;

-- Named arguments, and options that change the map.
SELECT count(DISTINCT xy) AS different_maps, min(cardinality(xy)) AS dims FROM (
	SELECT id, nnembed_map(v, options => options, method => 'jse', dims => 3) OVER (PARTITION BY options ORDER BY id) AS xy
	FROM map_rows, unnest(ARRAY['{}', '{"seed": 1}', '{"perplexity": 5}', '{"mix": 0.2}', '{"metric": "cosine"}']::jsonb[]) options
	WHERE id <= 80) mapped WHERE id = 1;

-- A partition's map depends only on its own rows, for any window frame. NULL rows are ignored.
SELECT count(*) AS same FROM
	(SELECT id, nnembed_map(v) OVER (PARTITION BY kind ORDER BY id ROWS CURRENT ROW) AS xy FROM map_rows) each_kind
	JOIN (SELECT id, nnembed_map(v) OVER (ORDER BY id) AS xy FROM map_rows WHERE kind = 2) one_kind USING (id, xy);
SELECT kind = 2 AS given, count(*), count(xy) AS mapped FROM
	(SELECT kind, nnembed_map(CASE WHEN kind = 2 THEN v END) OVER () AS xy FROM map_rows) mapped GROUP BY 1 ORDER BY 1;
SELECT nnembed_map(NULL::real[]) OVER () IS NULL AS all_null FROM generate_series(1, 2);

-- PCA preserves the scale, and pads with zeros.
SELECT nnembed_map(v, 3, 'pca') OVER () FROM (VALUES ('{1,7}'::real[]), ('{3,7}'), ('{3,7}'), ('{9,7}')) t(v);

-- Zero to five rows.
SELECT count(*) FROM (SELECT nnembed_map(v) OVER () FROM map_rows WHERE false) mapped;
SELECT n, bool_and(is_finite(xy)) AS finite, check_value(count(DISTINCT (method, xy)) / 9.0, '=', n) AS separated FROM (
	SELECT n, method, nnembed_map(v, 2, method) OVER (PARTITION BY method, n) AS xy
	FROM map_methods, generate_series(1, 5) n, map_rows WHERE id <= n) mapped GROUP BY n ORDER BY n;

-- Edge cases, for every method and for the approximation. Equal rows get equal coordinates.
CREATE TABLE map_edge_cases AS
	SELECT 'all equal' AS name, id, '{1,2,3}'::float8[] AS v FROM map_rows
	UNION ALL SELECT 'four distinct', copy, v FROM map_rows, generate_series(1, 3000) copy WHERE id <= 4
	UNION ALL SELECT 'duplicates', id, v FROM map_rows, generate_series(1, 2) WHERE id <= 260
	UNION ALL SELECT 'constant columns', id, v || '{5,5,5}'::real[] FROM map_rows WHERE id <= 260
	UNION ALL SELECT 'one column', id, ARRAY[id] FROM map_rows WHERE id <= 260
	UNION ALL SELECT 'equidistant', id, ARRAY(SELECT (i = id)::int FROM generate_series(1, 260) i) FROM map_rows WHERE id <= 260
	UNION ALL SELECT 'nested', id, transform_vector(v, 0.1 ^ (id % 13), 0) FROM map_rows WHERE id <= 260;
CREATE VIEW map_variants AS
	SELECT method, '{}'::jsonb AS options FROM map_methods UNION ALL VALUES ('auto', '{"exact_rows": 256}'::jsonb), ('tsne', '{"exact_rows": 256}');
SELECT name, bool_and(finite) AS finite, max(position_count) AS max_positions,
	check_value(min(position_count) FILTER (WHERE method <> 'pca'), '>', 0.9 * max(position_count)) AS separated FROM (
	SELECT name, method, bool_and(is_finite(xy)) AS finite, count(DISTINCT xy) AS position_count FROM (
		SELECT name, method, options, nnembed_map(v, 2, method, options) OVER (PARTITION BY name, method, options ORDER BY id) AS xy
		FROM map_variants, map_edge_cases WHERE name <> 'four distinct' OR id <= 50 OR method = 'sne') mapped
	GROUP BY name, method, options) maps GROUP BY name ORDER BY name;

-- Scale, offset and one outlier do not reduce the quality.
WITH scores AS (
	SELECT name, options, (nnembed_quality(v, xy)).auc FROM (
		SELECT name, options, id, v, nnembed_map(CASE WHEN name = 'with outlier' AND id = 1 THEN transform_vector(v, 1e30, 0) ELSE transform_vector(v, factor, shift) END,
			options => options) OVER (PARTITION BY name, options ORDER BY id) AS xy
		FROM map_rows, unnest(ARRAY['{}', '{"exact_rows": 256}']::jsonb[]) options,
			(VALUES ('plain', 1, 0), ('tiny', 1e-20, 0), ('tinier', 1e-200, 0), ('huge', 1e20, 0), ('shifted', 1, 1e6),
				('far shifted', 1, 1e10), ('with outlier', 1, 0)) changes(name, factor, shift)) mapped
	WHERE id > 1 GROUP BY name, options)
SELECT changed.name, check_all(check_value(changed.auc, '>', plain.auc - 0.03)) AS quality
FROM scores changed JOIN scores plain ON plain.name = 'plain' AND plain.options = changed.options GROUP BY 1 ORDER BY 1;

-- Under cosine the norm is ignored, and a zero vector maps to the origin.
SELECT count(DISTINCT xy) AS position_count, min(xy) FILTER (WHERE factor = 0) AS zero FROM (
	SELECT factor, nnembed_map(transform_vector(v, factor, 0), options => '{"metric": "cosine"}') OVER () AS xy
	FROM map_rows, unnest('{0,1,4}'::float8[]) factor WHERE id <= 50) mapped;

-- The minimum and maximum output dimensions.
SELECT dims, bool_and(is_finite(xy) AND cardinality(xy) = dims) AS finite,
	check_value((nnembed_quality(v, xy)).auc, '>', 0.3) AS quality FROM (
	SELECT dims, options, v, nnembed_map(v, dims, method, options) OVER (PARTITION BY dims, method) AS xy
	FROM map_rows, unnest('{1,32}'::int[]) dims, (VALUES ('ms_jse', '{}'::jsonb), ('ms_tsne', '{"exact_rows": 256}')) m(method, options)
	WHERE id <= 260) mapped GROUP BY dims, options ORDER BY dims, options;

-- Errors.
SELECT nnembed_map(v, 0) OVER () FROM map_rows;
SELECT nnembed_map(v, 33) OVER () FROM map_rows;
SELECT nnembed_map(v, NULL) OVER () FROM map_rows;
SELECT nnembed_map(v, method => NULL) OVER () FROM map_rows;
SELECT nnembed_map(v, method => 'umap') OVER () FROM map_rows;
SELECT nnembed_map(v, options => '{"steps": 1}') OVER () FROM map_rows;
SELECT nnembed_map(v, options => '{"perplexity": 5}') OVER () FROM map_rows;
SELECT nnembed_map(v, 2, 'tsne', '{"perplexity": 0}') OVER () FROM map_rows;
SELECT nnembed_map(id) OVER () FROM map_rows;
SELECT nnembed_map(v[1:2 + id / 300]) OVER () FROM map_rows;
SELECT nnembed_map(v || 'NaN'::real) OVER () FROM map_rows;
SELECT nnembed_map(transform_vector(v, 1e100, 0)) OVER () FROM map_rows;
SELECT nnembed_map(array_fill(x::real, '{9}'), 1, 'pca') OVER () FROM unnest('{-3e38,3e38}'::float8[]) x;
SELECT nnembed_map(ARRAY[id, 1, 2]::real[], 2, 'ms_jse') OVER () FROM generate_series(1, 10001) id;

DROP SCHEMA maps_test CASCADE;
