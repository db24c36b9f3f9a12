-- Indexes that use a named model.
\i test/sql/include/index_setup.sql

-- The rows vary in their first four elements. A model trained on rows that vary only in the other elements cannot
-- distinguish them, so an index that ranks by that model must read far more SQ codes.
CREATE TABLE items AS SELECT id, v[:4] || scale_vector(v[5:], 0.001)::real[] AS v FROM points;
-- The constant saturates a network whose weights for those four elements stay random.
CREATE TABLE unrelated AS SELECT id, array_fill(30::real, '{4}') || v[5:] AS v FROM points;
CREATE FUNCTION build_with_model(method text, source text, OUT description text, OUT sq_code_count numeric)
LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format($q$SELECT nnembed_save('m', nnembed_fit(v, 4, %L, %L)) FROM %I WHERE id <= 500$q$,
		method, CASE method WHEN 'pca' THEN '{}' WHEN 'pairwise' THEN '{"hidden": [16], "activation": "tanh"}'
		ELSE '{"steps": 20}' END, source);
	CREATE INDEX items_v ON items USING nnembed (v) WITH (model = 'm');
	SELECT concat_ws(' ', reducer, model, model_missing, reduced_dimensions, check_search(make_query('items')))
	INTO description FROM nnembed_indexes;
	SELECT avg(get_scan_counter('Sketches Read', format('SELECT id FROM items ORDER BY v <-> %L LIMIT 10', v)))
	INTO sq_code_count FROM items WHERE id <= 20;
	DROP INDEX items_v;
END $$;
SELECT matched.description, mismatched.description, check_value(mismatched.sq_code_count, '>', 5 * matched.sq_code_count)
FROM unnest('{pca,linear,neural,multiscale,pairwise}'::text[]) AS method, build_with_model(method, 'items') AS matched,
	build_with_model(method, 'unrelated') AS mismatched;

-- An index keeps its own copy of the model, and can be rebuilt after the model is dropped.
SELECT nnembed_save('m', nnembed_fit(v, 5, 'pca')) FROM items;
CREATE INDEX items_l2 ON items USING nnembed (v) WITH (model = 'm');
CREATE INDEX items_cosine ON items USING nnembed (v nnembed_cosine_ops) WITH (model = 'm');
CREATE INDEX items_ip ON items USING nnembed (v nnembed_ip_ops) WITH (model = 'm');
SELECT get_error($$CREATE INDEX ON items USING nnembed ((v[:8])) WITH (model = 'm')$$);
SELECT get_error($$CREATE INDEX ON items USING nnembed (v) WITH (model = 'm', dimensions = 8) WHERE id < 0$$);
SELECT nnembed_drop('m');
INSERT INTO items VALUES (0, :q);
SELECT check_search(make_query('items', 10, op)) FROM unnest('{<->,<=>,<#>}'::text[]) AS op;
DROP INDEX items_cosine, items_ip;
SELECT model, model_missing, reduced_dimensions FROM nnembed_indexes;
REINDEX INDEX items_l2;
SELECT state, model IS NULL, model_missing, check_search(make_query('items')) FROM nnembed_indexes;
SELECT nnembed_save('m', nnembed_fit(v, 3, 'pca')) FROM items;
REINDEX INDEX items_l2;
SELECT model, model_missing, reduced_dimensions FROM nnembed_indexes;
SELECT nnembed_drop('m');
DROP TABLE items, unrelated;

-- REINDEX succeeds after the model is replaced by one with other input dimensions.
SELECT nnembed_save('replaced', nnembed_fit(v, 4, 'pca')) FROM points;
CREATE INDEX points_named ON points USING nnembed (v) WITH (model = 'replaced');
SELECT nnembed_save('replaced', nnembed_fit(v[:8], 4, 'pca')) FROM points;
REINDEX INDEX points_named;
SELECT model_missing, state FROM nnembed_indexes WHERE index = 'points_named'::regclass;
SELECT nnembed_drop('replaced');

SET client_min_messages = warning;
DROP SCHEMA index_test CASCADE;
