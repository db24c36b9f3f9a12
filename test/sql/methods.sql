-- The options of each training method, the training history, and edge cases in the data.
CREATE SCHEMA methods_test;
SET search_path = methods_test, public;
\i test/sql/include/helpers.sql
\pset format unaligned
\pset tuples_only on

-- A curved two-dimensional manifold in five dimensions.
CREATE TABLE sheet AS
	SELECT id, ARRAY[x, y, sin(x), 0.2 * x * y, 0.5 * cos(y)]::real[] AS v
	FROM generate_series(1, 200) AS id, LATERAL (VALUES (2 * sin(id * id), 2 * cos(7 * id))) AS point(x, y);

CREATE TABLE methods(method text, short_options jsonb);
INSERT INTO methods VALUES ('auto', '{"steps": 20}'), ('pca', '{}'), ('linear', '{"steps": 20}'),
	('neural', '{"steps": 20}'), ('multiscale', '{"steps": 20}'), ('pairwise', '{"epochs": 5, "hidden": [16, 8]}');

-- The defaults of `pairwise` are those of the thesis.
SELECT check_value(nnembed_fit(v, 2, 'pairwise'), '=', nnembed_fit(v, 2, 'pairwise', '{"hidden": [500, 100, 20], "activation": "none",
	"epochs": 20, "learning_rate": 0.01, "lambda": 1, "epsilon": 0.1, "similarity": "inverse",
	"loss": "reverse_kl_sse", "min_distances": "running"}'))
FROM sheet WHERE id <= 20;

-- Every option changes the model.
SELECT count(*), count(DISTINCT reduced) FROM (
	SELECT reduce(nnembed_fit(v, 2, 'pairwise', '{"epochs": 15, "batch": 16, "hidden": [8]}' || option), '{1,2,3,4,5}')
	FROM sheet, unnest(ARRAY['{}', '{"hidden": []}', '{"hidden": [8, 8]}', '{"activation": "relu"}',
		'{"activation": "tanh"}', '{"activation": "silu"}', '{"epochs": 2}', '{"batch": 1}', '{"sample": 50}',
		'{"learning_rate": 0.1}', '{"lambda": 0.5}', '{"epsilon": 1}', '{"similarity": "exponential"}',
		'{"similarity": "cosine"}', '{"loss": "sse"}', '{"loss": "kl"}', '{"loss": "kl_sse"}', '{"loss": "discounted"}',
		'{"loss": "kl", "min_distances": "running"}', '{"min_distances": "exact"}', '{"min_distances": "none"}',
		'{"seed": 1}', '{"metric": "cosine"}']::jsonb[]) AS option
	GROUP BY option) AS models(reduced);

-- Invalid options, and options that do not apply to the method.
SELECT get_error(format('SELECT nnembed_fit(v, 2, %L, %L) FROM sheet', method, options)) FROM (VALUES
	('pca', '{"steps": 5}'), ('pairwise', '{"steps": 5}'), ('auto', '{"epochs": 5}'), ('multiscale', '{"loss": "kl"}'),
	('pairwise', '{"layers": [5]}'), ('pairwise', '{"hidden": 5}'), ('pairwise', '{"hidden": [5, 0]}'),
	('pairwise', '{"hidden": [[5]]}'), ('pairwise', '{"hidden": [1, 1, 1, 1, 1, 1, 1, 1, 1]}'),
	('pairwise', '{"hidden": [8000, 8000]}'), ('pairwise', '{"lambda": -1}'), ('pairwise', '{"epsilon": 1e400}'),
	('pairwise', '{"learning_rate": "0.1"}'), ('pairwise', '{"epochs": 0}'), ('pairwise', '{"loss": "mse"}'),
	('pairwise', '{"loss": "kl", "lambda": 2}'), ('pairwise', '{"loss": "kl_sse", "epsilon": 1}'),
	('pairwise', '{"similarity": "cosine", "min_distances": "exact"}')) AS calls(method, options);

-- Each epoch records its loss and validation scores, and the saved model is that of one epoch.
SELECT count(nnembed_save('methods_' || method, model)) FROM (
	SELECT method, nnembed_fit(v, 2, method, short_options) AS model FROM sheet, methods WHERE method <> 'auto' GROUP BY method
) AS fitted;
SELECT method, count(epoch), max(epoch), count(loss), count(h.recall), check_value(min(abs(h.recall - m.recall)), '=', 0),
	check_all(check_value(0, '<=', top1)), check_all(check_value(top1, '<=', top5)), check_all(check_value(top5, '<=', top10)),
	check_all(check_value(top10, '<=', top20)), check_all(check_value(top20, '<=', 1)),
	check_value(max(top20), '>', 0.9)
FROM nnembed_models AS m LEFT JOIN jsonb_to_recordset(history)
	AS h(epoch int, loss real, recall real, top1 real, top5 real, top10 real, top20 real) ON true
WHERE name LIKE 'methods\_%' GROUP BY method ORDER BY method;

-- A long run records at max_id 1,000 epochs.
SELECT nnembed_save('methods_long', nnembed_fit(v, 1, 'pairwise', '{"epochs": 2500, "hidden": []}')) FROM sheet WHERE id <= 3;
SELECT jsonb_array_length(history), history -> -1 -> 'epoch', history -> -1 -> 'top1' FROM nnembed_models
WHERE name = 'methods_long';

SELECT count(nnembed_drop(name)) FROM nnembed_models WHERE name LIKE 'methods\_%';

-- Edge cases, for every method and metric.
CREATE TABLE edge_cases AS SELECT case_name, id, case_vector::real[] AS v FROM sheet, LATERAL (VALUES
	('plain', v),
	('duplicates', (SELECT v FROM sheet AS s WHERE s.id = 1 + sheet.id / 4)),
	('four distinct rows', (SELECT v FROM sheet AS s WHERE s.id = 1 + sheet.id % 4)),
	('constant columns', ARRAY[7, v[1], 0, v[2], -3]),
	('all equal', '{1,2,3,4,5}'),
	('all zero', '{0,0,0,0,0}'),
	('some zero', CASE WHEN id % 3 = 0 THEN '{0,0,0,0,0}' ELSE v END),
	('tiny', ARRAY(SELECT x * 1e-20 FROM unnest(v) AS x)::real[]),
	('huge', ARRAY(SELECT x * 1e20 FROM unnest(v) AS x)::real[]),
	('shifted', ARRAY(SELECT x + 1e6 FROM unnest(v) AS x)::real[]),
	('two rows', CASE WHEN id <= 2 THEN v END),
	('three rows', CASE WHEN id <= 3 THEN v END),
	('five rows', CASE WHEN id <= 5 THEN v END)) AS cases(case_name, case_vector)
WHERE case_vector IS NOT NULL;
CREATE TABLE models AS
	SELECT case_name, method, metric,
		nnembed_fit(v, 3, method, short_options || jsonb_build_object('metric', metric) ORDER BY id) AS model
	FROM edge_cases, methods, unnest('{l2,cosine}'::text[]) AS metric GROUP BY case_name, method, metric;
CREATE TABLE reduced AS SELECT case_name, method, metric, id, v, reduce(model, v) AS y FROM models JOIN edge_cases USING (case_name);

-- Results are finite, also far from the training data.
SELECT count(*), count(*) FILTER (WHERE NOT abs(value) < 'Infinity') FROM (
	SELECT y FROM reduced UNION ALL
	SELECT reduce(model, far) FROM models, (VALUES ('{3e38,-3e38,3e38,0,1}'::real[]), ('{0,0,0,0,0}')) AS rows(far)
) AS results, unnest(y) AS value;

-- Under l2, distances keep their scale and correlate with the original distances.
SELECT a.case_name, check_all(check_range(ratio, 0.7, 1.3)), check_all(check_value(correlation, '>', 0.5)) FROM (
	SELECT case_name, method, sqrt(avg(l2_distance(a.y, b.y) ^ 2) / nullif(avg(l2_distance(a.v, b.v) ^ 2), 0)) AS ratio,
		CASE WHEN count(*) > 100 THEN corr(l2_distance(a.y, b.y), l2_distance(a.v, b.v)) END AS correlation
	FROM reduced AS a JOIN reduced AS b USING (case_name, method, metric)
	WHERE metric = 'l2' AND a.id <= 20 AND b.id < a.id GROUP BY case_name, method) AS a
GROUP BY a.case_name ORDER BY a.case_name;

-- The same data and seed produce the same model, and a row's result does not depend on the other rows.
SELECT count(*), check_all(check_value(again, '=', model)) FROM models JOIN (
	SELECT method, nnembed_fit(v, 3, method, short_options ORDER BY id) AS again FROM sheet, methods GROUP BY method
) AS repeated USING (method) WHERE case_name = 'plain' AND metric = 'l2';
SELECT count(*), check_all(check_value(y, '=', reduce(model, v))) FROM reduced JOIN models USING (case_name, method, metric) WHERE id = 2;

-- One outlier in the training rows does not collapse the others.
SELECT method, (SELECT check_value((nnembed_quality(v, reduce(model, v))).recall, '>', 0.6) FROM sheet) FROM (
	SELECT method, nnembed_fit(CASE id WHEN 7 THEN '{1e12,-1e12,1e12,0,1}' ELSE v END, 2, method, short_options) AS model
	FROM sheet, methods WHERE method <> 'pairwise' GROUP BY method) AS fits ORDER BY method;

-- On its training table, a model is evaluated on the 20% holdout. On another table, any row can be a test row.
CREATE VIEW moved AS SELECT v[1:4] || (v[5] + 1::real) AS v FROM sheet;
SELECT source, queries FROM unnest('{sheet,moved}'::regclass[]) AS source,
	nnembed_evaluate((SELECT model FROM models WHERE (case_name, method, metric) = ('plain', 'neural', 'l2')), source, 'v')
WHERE test = 'query' AND reducer = 'model';

-- No rows, one row, and more output than input dimensions.
SELECT count(*), count((SELECT nnembed_fit(v, 2, m.method) FROM sheet WHERE false)) FROM methods AS m;
SELECT get_error(format('SELECT nnembed_fit(v, %s, %L) FROM sheet WHERE id <= %s', dims, method, max_id)), count(*)
FROM methods, (VALUES (2, 1), (6, 200)) AS calls(dims, max_id) GROUP BY 1 ORDER BY 1;

SET client_min_messages = warning;
DROP SCHEMA methods_test CASCADE;
