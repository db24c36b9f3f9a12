-- Double precision vectors whose squares underflow, in indexes, models and quality measures.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA tiny_test;
SET search_path = tiny_test, public;
\i test/sql/include/helpers.sql
SET nnembed.auto_retrain = off;

-- The elements are integers, so scaling by a power of 2 is exact, also among the subnormals.
CREATE TABLE points AS
	SELECT id, ARRAY(SELECT hashint4(id * 8 + j) % (1000 / j) FROM generate_series(1, 8) AS j)::float8[] AS v
	FROM generate_series(1, 1500) AS id;
CREATE TABLE scales AS SELECT exponent, 2::float8 ^ exponent AS scale FROM unnest('{0,-140,-480,-545,-700,-1074}'::integer[]) AS exponent;
CREATE TABLE scaled_points AS SELECT exponent, id, scale_vector(v, scale) AS v FROM scales, points ORDER BY exponent, id;

-- An index agrees with the operator, for rows that were built or inserted and for queries of any scale.
CREATE TABLE mixed AS SELECT id, v FROM scaled_points WHERE id % 6 = (SELECT count(*) FROM scales WHERE scales.exponent < scaled_points.exponent);
CREATE TABLE all_tiny AS SELECT id, v FROM scaled_points WHERE exponent = -700;
CREATE TABLE searches AS
	SELECT * FROM unnest('{mixed,all_tiny}'::text[]) AS source,
		(VALUES ('<->', 'nnembed_l2_ops'), ('<=>', 'nnembed_cosine_ops'), ('<#>', 'nnembed_ip_ops')) AS m (op, class);
SELECT DISTINCT get_error(format('CREATE INDEX %1$s_%2$s ON %1$s USING nnembed (v %2$s)', source, class)) FROM searches;
INSERT INTO mixed SELECT 2000 + id - exponent * 10, scale_vector(v, -1) FROM scaled_points WHERE id <= 9;
INSERT INTO mixed VALUES (0, array_fill(0, '{8}')), (-1, NULL);
SELECT index::text COLLATE "C", state, nnembed_verify(index) FROM nnembed_indexes ORDER BY 1;
SET enable_seqscan = off;
SELECT source, op, k, string_agg(DISTINCT split_part(compare_with_exact(
	format('SELECT id, v %s %L FROM %I ORDER BY 2, 1 LIMIT %s', op, v, source, k), NULL), ', ', 2), '; ')
FROM searches, scaled_points, unnest('{10,2000}'::integer[]) AS k WHERE id = 7
GROUP BY source, op, k ORDER BY source, op COLLATE "C", k;

-- Rows that differ only in elements below the rounding error of the others can be indexed, without IVF lists.
CREATE TABLE flat AS SELECT id, '{0.3,0.7}'::float8[] || scale_vector(v[:2], 1e-30) AS v FROM points;
SELECT op, get_error(format('CREATE INDEX flat_%1$s ON flat USING nnembed (v %1$s)', class))
FROM searches WHERE source = 'mixed';
SELECT index::text COLLATE "C", state, nnembed_verify(index) FROM nnembed_indexes WHERE "table" = 'flat'::regclass ORDER BY 1;
SELECT op, compare_with_exact(format($$SELECT id FROM flat ORDER BY v %s '{0.3,0.7,0,0}', id LIMIT 10$$, op))
FROM searches WHERE source = 'mixed';

-- Under cosine, a tiny query costs no more than any other.
SELECT exponent, get_scan_counter('Exact Searches', search), check_value(get_scan_counter('Rows Re-ranked', search), '<', 100), (get_rows(search))[1]
FROM scaled_points, format('SELECT id, v <=> %L FROM all_tiny ORDER BY 2 LIMIT 10', v) AS search
WHERE id = 7 ORDER BY exponent DESC;
RESET enable_seqscan;

-- A cosine model returns the same result at every scale.
CREATE TABLE models AS SELECT nnembed_fit(v, 3, 'pca', '{"metric": "cosine"}') AS model FROM points;
SELECT exponent, max(reduce(model, s.v) <-> reduce(model, points.v)) AS difference
FROM models, scaled_points AS s JOIN points USING (id) GROUP BY exponent ORDER BY exponent DESC;

-- Training under cosine learns the same directions at every scale.
SELECT exponent, round(max(reduce(fitted.model, v) <-> reduce(models.model, v))::numeric, 4) AS difference
FROM models, points, (
	SELECT exponent, nnembed_fit(v, 3, 'pca', '{"metric": "cosine"}' ORDER BY id) AS model
	FROM scaled_points GROUP BY exponent) AS fitted
GROUP BY exponent ORDER BY exponent DESC;

-- Quality does not depend on the scale of either space.
SELECT metric, exponent, (q).rows, round((q).auc::numeric, 6), round((q).recall::numeric, 6)
FROM (
	SELECT metric, exponent, nnembed_quality(v, v[:3], jsonb_build_object('metric', metric) ORDER BY id) AS q
	FROM scaled_points, unnest('{l2,cosine}'::text[]) AS metric WHERE id <= 200 GROUP BY metric, exponent) AS measured
ORDER BY metric, exponent DESC;

-- Evaluation does not depend on the scale, and does not mistake a tiny test row for a duplicate.
CREATE TABLE evaluations AS SELECT 0 AS exponent, * FROM nnembed_evaluate(NULL::reducer, NULL, NULL) LIMIT 0;
DO $$
DECLARE
	current_exponent integer;
BEGIN
	FOR current_exponent IN SELECT exponent FROM scales LOOP
		CREATE TABLE base AS SELECT v FROM scaled_points WHERE exponent = current_exponent AND id <= 200 ORDER BY id;
		CREATE TABLE queries AS SELECT v FROM scaled_points WHERE exponent = current_exponent AND id > 1450 ORDER BY id;
		INSERT INTO evaluations
			SELECT current_exponent, e.* FROM models, nnembed_evaluate(model, 'base', 'v', test_table => 'queries') AS e;
		DROP TABLE base, queries;
	END LOOP;
END $$;
SELECT exponent, count(*), sum(tiny.rows), round(max(abs(tiny.auc - ordinary.auc))::numeric, 3) AS difference
FROM evaluations AS tiny JOIN (SELECT test, reducer, auc FROM evaluations WHERE exponent = 0) AS ordinary USING (test, reducer)
GROUP BY exponent ORDER BY exponent DESC;

-- A cosine map does not depend on the scale.
SELECT exponent, round(max(distance)::numeric, 6)
FROM (
	SELECT exponent, xy <-> first_value(xy) OVER (PARTITION BY id ORDER BY exponent DESC) AS distance
	FROM (
		SELECT exponent, id, nnembed_map(v, 2, 'pca', '{"metric": "cosine"}') OVER (PARTITION BY exponent ORDER BY id) AS xy
		FROM scaled_points WHERE id <= 200) AS mapped) AS compared
GROUP BY exponent ORDER BY exponent DESC;

SET client_min_messages = warning;
DROP SCHEMA tiny_test CASCADE;
