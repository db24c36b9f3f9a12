-- The pagination methods in docs/orms.md use the index, repeat no row and return full pages.

SET nnembed.auto_retrain = off;
SET nnembed.recall = 0.5;
DO $$ BEGIN PERFORM setseed(0.5); END $$;
CREATE TABLE paged AS
	SELECT id, ARRAY(SELECT round(random() * 2) FROM generate_series(1, 24) WHERE id > 0)::real[] AS v
	FROM generate_series(1, 5000) AS id;
CREATE INDEX paged_nearest ON paged USING nnembed (v);
ANALYZE paged;

CREATE FUNCTION read_pages(page text, OUT indexed boolean, OUT rows integer, OUT distinct_rows integer, OUT sorted boolean)
LANGUAGE plpgsql AS $$
DECLARE
	query real[] := array_fill(1, '{24}');
	seen_ids integer[] := '{}';
	last_distance float8 := -1;
	last_id integer := 0;
	plan text;
	item record;
BEGIN
	indexed := true;
	sorted := true;
	FOR i IN 1..20 LOOP
		EXECUTE 'EXPLAIN (FORMAT json) ' || page INTO plan USING query, seen_ids, last_distance, last_id;
		indexed := indexed AND plan ~ 'paged_nearest';
		FOR item IN EXECUTE page USING query, seen_ids, last_distance, last_id LOOP
			sorted := sorted AND item.distance >= last_distance;
			seen_ids := seen_ids || item.id;
			last_distance := item.distance;
			last_id := item.id;
		END LOOP;
	END LOOP;
	SELECT count(*), count(DISTINCT id) INTO rows, distinct_rows FROM unnest(seen_ids) AS id;
END $$;

SELECT indexed, rows, distinct_rows FROM read_pages(
	'SELECT id, v <-> $1 AS distance FROM paged WHERE id <> ALL ($2) ORDER BY distance LIMIT 10');
SELECT * FROM read_pages(
	'SELECT id, v <-> $1 AS distance FROM paged WHERE (v <-> $1, id) > ($3, $4) ORDER BY distance, id LIMIT 10');
SET nnembed.recall = 1;
SELECT * FROM read_pages(
	'SELECT id, v <-> $1 AS distance FROM paged ORDER BY distance, id LIMIT 10 OFFSET cardinality($2)');

DROP TABLE paged;
DROP FUNCTION read_pages;
