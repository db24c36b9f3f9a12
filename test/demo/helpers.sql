-- Helpers that the tour uses to measure and to render images. They are not part of the extension.

CREATE TABLE search_results (method text, query integer, ids integer[], seconds double precision);

-- Runs the tour's search for the first few queries, one at a time, and records the results and their latencies.
CREATE PROCEDURE run_searches(method text, query_count integer) LANGUAGE plpgsql AS $$
DECLARE
	query record;
	start_time timestamptz;
	ids integer[];
BEGIN
	-- The slice detoasts the stored array, so that the search receives it as it would from a client.
	FOR query IN SELECT id, embedding[:] FROM queries ORDER BY id LIMIT query_count LOOP
		start_time := clock_timestamp();
		ids := ARRAY(SELECT id FROM items ORDER BY embedding <-> query.embedding LIMIT 10);
		INSERT INTO search_results VALUES (method, query.id, ids, extract(epoch FROM clock_timestamp() - start_time));
	END LOOP;
END $$;

CREATE FUNCTION compute_recall(actual integer[], expected integer[]) RETURNS numeric
RETURN (SELECT count(*) FROM unnest(actual) id WHERE id = ANY (expected)) / cardinality(expected)::numeric;

CREATE VIEW ground_truth AS SELECT query, ids AS expected_ids FROM search_results WHERE method = 'exact scan';

-- The recall@10 of an exact search on each model's reduced vectors.
CREATE FUNCTION compute_reduced_recall(OUT learned numeric, OUT pca numeric) LANGUAGE plpgsql AS $$
BEGIN
	WITH reduced_queries AS MATERIALIZED (
		SELECT expected_ids, reduce('learned', embedding) AS learned, reduce('pca', embedding) AS pca
		FROM ground_truth JOIN queries ON id = query)
	SELECT round(avg(compute_recall(ARRAY(SELECT id FROM reduced r ORDER BY r.learned <-> q.learned LIMIT 10), expected_ids)), 2),
		round(avg(compute_recall(ARRAY(SELECT id FROM reduced r ORDER BY r.pca <-> q.pca LIMIT 10), expected_ids)), 2)
	INTO learned, pca
	FROM reduced_queries q;
END $$;

CREATE VIEW results AS
WITH methods AS (
	SELECT method, avg(compute_recall(ids, expected_ids)) AS recall, percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) AS seconds
	FROM search_results LEFT JOIN ground_truth USING (query)
	GROUP BY method)
SELECT method, round(recall, 3) AS "recall@10", round(1000 * seconds::numeric, 2) AS "ms per query",
	round((SELECT seconds FROM methods WHERE method = 'exact scan') / seconds) || 'x' AS "speed-up"
FROM methods
ORDER BY recall DESC, seconds DESC;

-- One of 14 lines of a 28 x 28 image. Each character represents two pixels of a column. The margins are cropped.
CREATE FUNCTION render_image_line(pixels real[], line integer) RETURNS text
RETURN (
	SELECT string_agg(substr(' .:-=+*#%@', 1 + floor((pixels[top] + pixels[top + 28]) / 51.2)::integer, 1),
		'' ORDER BY top)
	FROM generate_series(56 * line + 3, 56 * line + 26) top);

-- A query beside its two nearest items.
CREATE FUNCTION render_neighbors(query integer) RETURNS SETOF text
BEGIN ATOMIC
	WITH images AS (
		SELECT 0 AS distance, 'query: ' || kind AS title, embedding FROM queries WHERE id = query
		UNION ALL (
			SELECT embedding <-> (SELECT embedding FROM queries WHERE id = query), 'found: ' || kind, embedding
			FROM items ORDER BY 1 LIMIT 2))
	SELECT string_agg(CASE line WHEN -1 THEN rpad(title, 24) ELSE render_image_line(embedding, line) END, ' | '
		ORDER BY distance)
	FROM images, generate_series(-1, 13) line
	GROUP BY line
	ORDER BY line;
END;
