-- The reducer type, nnembed_fit and reduce() on values.
CREATE SCHEMA reducer_test;
SET search_path = reducer_test, public;
\i test/sql/include/helpers.sql

-- These rows lie in a plane, so two principal components preserve every distance.
CREATE TABLE plane AS
	SELECT id, ARRAY[x + y, x - y, 2 * x, 5, y, 3 * y - x]::real[] AS v
	FROM generate_series(1, 300) AS id, LATERAL (VALUES (id % 17, id * 7 % 23)) AS point(x, y);
CREATE TABLE fitted AS SELECT nnembed_fit(v, 2, 'pca') AS model FROM plane;
SELECT check_value(max(abs(l2_distance(reduce(model, a.v), reduce(model, b.v)) - l2_distance(a.v, b.v))), '<', 1e-3) AS distance_error
FROM fitted, plane AS a JOIN plane AS b ON b.id = a.id + 1;
\pset format unaligned
\pset tuples_only on

-- Every form of the aggregate, and every method.
SELECT cardinality(reduce(nnembed_fit(v, 2), '{1,2,3,4,5,6}')) FROM plane WHERE id <= 8;
CREATE TABLE methods(method text, short_options jsonb);
INSERT INTO methods VALUES ('auto', '{"steps": 5}'), ('pca', '{}'), ('linear', '{"steps": 20}'),
	('neural', '{"steps": 20}'), ('multiscale', '{"steps": 5}'), ('pairwise', '{"epochs": 1}');
SELECT method, cardinality(reduce(nnembed_fit(v, 3, method, short_options || '{"metric": "cosine"}'), '{1,2,3,4,5,6}'))
FROM plane, methods GROUP BY method ORDER BY method;

-- Either column type, a domain, NULL vectors and NULL options all produce the same model.
CREATE DOMAIN embedding AS real[];
SELECT check_value(nnembed_fit(v::float8[], 2, 'pca'), '=', (TABLE fitted)),
	check_value(nnembed_fit(v::embedding, 2, 'pca'), '=', (TABLE fitted)),
	check_value(nnembed_fit(v, 2, 'pca', NULL), '=', (TABLE fitted))
FROM (SELECT v FROM plane UNION ALL SELECT NULL) AS with_null;
SELECT nnembed_fit(v, 2) IS NULL FROM plane WHERE false;
SELECT nnembed_fit(NULL::real[], 2) IS NULL FROM plane;

-- The seed determines the sample.
SELECT check_value(nnembed_fit(v, 2, 'pca', '{"sample": 20, "seed": 1}'), '=', nnembed_fit(v, 2, 'pca', '{"seed": 1.0, "sample": 20}')),
	nnembed_fit(v, 2, 'pca', '{"sample": 20, "seed": 1}') = nnembed_fit(v, 2, 'pca', '{"sample": 20, "seed": 2}') AS other_seed_is_equal
FROM plane;

-- The sample is uniform. A model maps the sample's mean to zero, so this is its distance from the table's mean.
SELECT check_value(abs((reduce(nnembed_fit(ARRAY[i]::real[], 1, 'pca', '{"sample": 2000}'), '{25000}'))[1]), '<', 1000)
FROM generate_series(1, 50000) AS i;

-- Any numeric array is a vector, and real[] is read without a cast.
SELECT count(DISTINCT reduced), count(reduced) FROM fitted, LATERAL (VALUES
	(reduce(model, '{1,2,3,4,5,6}')), (reduce(model, ARRAY[1,2,3,4,5,6])), (reduce(model, ARRAY[1.0,2,3,4,5,6])),
	(reduce(model, '{1,2,3,4,5,6}'::real[])), (reduce(model, '[0:5]={1,2,3,4,5,6}'::embedding))) AS calls(reduced);
EXPLAIN (VERBOSE, COSTS OFF) SELECT reduce('any', v), reduce(nnembed_model('any'), v::embedding) FROM plane;
SELECT reduce(model, NULL) IS NULL, reduce(NULL::reducer, '{1}') IS NULL FROM fitted;

-- Results are bitwise identical at every SIMD level.
CREATE TABLE wide AS
	SELECT id, ARRAY(SELECT sin(id * j + j * j) FROM generate_series(1, 37) AS j)::real[] AS v
	FROM generate_series(1, 300) AS id;
CREATE TABLE trained AS
	SELECT method, metric, nnembed_fit(v, 5, method, short_options || jsonb_build_object('metric', metric)) AS model
	FROM wide, methods, unnest('{l2,cosine}'::text[]) AS metric
	WHERE method IN ('pca', 'linear', 'neural')
	GROUP BY method, metric;
CREATE FUNCTION get_digest(level text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	PERFORM set_config('nnembed.kernels', level, true);
	RETURN (SELECT md5(string_agg(array_send(reduce(model, v)) || array_send(reduce(model, v::text::float8[])), ''
		ORDER BY method, metric, id)) FROM trained, wide);
END $$;
SELECT count(*), count(DISTINCT get_digest(level)) FROM pg_settings, unnest(enumvals) AS level
WHERE name = 'nnembed.kernels';

-- The model can change from row to row, or in a variable.
CREATE TABLE separately AS SELECT method, metric, id, reduce(model::text::reducer, v) AS reduced
	FROM trained, wide WHERE id = 1;
SELECT count(DISTINCT reduced), check_all(check_value(reduced, '=', reduce(model, v)))
FROM separately JOIN trained USING (method, metric) JOIN wide USING (id);
DO $$
DECLARE
	current reducer;
	expected real[];
	first real[] := (SELECT v FROM wide WHERE id = 1);
BEGIN
	FOR current, expected IN SELECT model, reduced FROM trained JOIN separately USING (method, metric) LOOP
		ASSERT reduce(current, first) = expected, format('got %s, expected %s', reduce(current, first), expected);
	END LOOP;
END $$;

-- Memory stays bounded with more models, and more stored copies of one model, than a backend caches.
CREATE TABLE large AS
	SELECT n, nnembed_fit(array_fill(n + i, '{16384}')::real[], 1, 'pca') AS model
	FROM generate_series(1, 80) AS n, generate_series(0, 1) AS i GROUP BY n;
SELECT count(*) FROM generate_series(1, 2) AS pass, LATERAL (SELECT *, pass FROM large OFFSET 0) AS again
WHERE abs(abs((reduce(model, array_fill(0, '{16384}')))[1]) / (128 * (n + 0.5)) - 1) < 0.001;
SELECT check_range(sum(total_bytes), 32e6, 68e6) FROM pg_backend_memory_contexts WHERE name = 'nnembed model';
CREATE TABLE copies AS SELECT model FROM generate_series(1, 4200),
	(SELECT nnembed_fit(array_fill(i, '{300}')::real[], 1, 'pca') AS model FROM generate_series(1, 3) AS i) AS one;
SELECT count(DISTINCT reduce(model, array_fill(0, '{300}'))) FROM copies;

-- The text format round-trips, and corrupted input is rejected.
SELECT check_all(check_value(model::text::reducer, '=', model)),
	check_all(check_value(decode(model::text, 'base64'), '=', nnembed_reducer_send(model)))
FROM trained;
SELECT get_error($$SELECT ''::reducer$$), get_error($$SELECT 'my_model!'::reducer$$), get_error($$SELECT 'AAAA'::reducer$$);
SELECT DISTINCT get_error(format('SELECT %L::reducer', encode(corrupted, 'base64')))
FROM fitted, nnembed_reducer_send(model) AS bytes, generate_series(0, length(bytes) - 1) AS i,
	LATERAL (VALUES (set_byte(bytes, i, get_byte(bytes, i) # 1)), (substr(bytes, 1, i))) AS edits(corrupted);

-- Invalid vectors, in training and in reduce().
CREATE TABLE invalid_vectors(v float8[]);
INSERT INTO invalid_vectors VALUES ('{1,2,3,4,5,NULL}'), ('{1,2,3,4,5,NaN}'), ('{1,2,3,4,5,-Infinity}'), ('{1,2,3,4,5,1e300}'),
	('{}'), ('{{1,2,3},{4,5,6}}'), ('{1,2,3}'), (array_fill(1, '{16385}'));
SELECT get_error(format($$SELECT nnembed_fit(v, 2, 'pca', '{"sample": 2}')
	FROM (SELECT v FROM plane UNION ALL SELECT %L::float8[]) AS mixed$$, v)) FROM invalid_vectors;
SELECT get_error(format('SELECT reduce(model, %L) FROM fitted', v)) FROM invalid_vectors;
SELECT get_error(format('SELECT reduce(model, %L::real[]) FROM fitted', v))
FROM unnest(ARRAY['{NaN,2,3,4,5,6}', '{1,2,3,Infinity,5,6}', '{1,2,3,4,5,-Infinity}', '{3.4e38,-3.4e38,0,0,0,1e-45}']) AS v;

-- Invalid arguments.
SELECT get_error(format('SELECT nnembed_fit(%s) FROM plane', arguments)) FROM (VALUES
	($$v, 0$$), ($$v, 7$$), ($$v, 100000$$), ($$v, NULL$$), ($$v, 1 + id % 2$$), ($$v, 2, 'umap'$$), ($$v, 2, NULL$$),
	($$ARRAY[id, id], 1$$), ($$ARRAY['a'], 1$$), ($$CASE id WHEN 1 THEN v END, 1$$)) AS calls(arguments);
SELECT get_error(format($$SELECT nnembed_fit(v, 2, 'linear', %L) FROM plane$$, options)) FROM (VALUES
	('[]'), ('7'), ('{"sead": 1}'), ('{"seed": 1.5}'), ('{"seed": "1"}'), ('{"seed": 1e30}'), ('{"metric": "ip"}'),
	('{"metric": {}}'), ('{"steps": 0}'), ('{"sample": 1}'), ('{"sample": 2000000000}')) AS calls(options);

SET client_min_messages = warning;
DROP SCHEMA reducer_test CASCADE;
