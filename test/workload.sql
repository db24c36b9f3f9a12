-- The table `items` of the concurrency and crash tests, and their assertions. Requires search_helpers.sql.

-- The padding column moves a row's vector to the TOAST table.
CREATE TABLE items (
	id serial, note integer DEFAULT 0, v real[], padding text DEFAULT CASE WHEN random() < 0.1 THEN repeat('x', 2000) END
) WITH (fillfactor = 80);
ALTER TABLE items ALTER padding SET STORAGE PLAIN;

-- The rows drift as the ids increase, so that the indexes repeatedly become due for a rebuild.
CREATE FUNCTION random_vector() RETURNS real[] LANGUAGE sql RETURN CASE
	WHEN random() < 0.98 THEN scale_vector(random_point((random() * 20)::integer, 12), 1,
		3 * sin(coalesce(pg_sequence_last_value('items_id_seq'), 0) / 5000.0))::real[]
	WHEN random() < 0.5 THEN array_fill(0::real, '{12}') END;

CREATE FUNCTION random_search() RETURNS text LANGUAGE sql
	RETURN format('SELECT id, v %s %L AS distance FROM items ORDER BY 2',
		('{<->,<=>,<#>}'::text[])[1 + floor(random() * 3)], random_point(1, 12));

-- A standby does not use an index that is newer than the snapshot.
CREATE FUNCTION is_indexed(query text) RETURNS boolean LANGUAGE sql
	RETURN get_scan_type(query) IN ('custom scan', 'index scan') OR pg_is_in_recovery();

-- Call the next two in a transaction with one snapshot.
CREATE FUNCTION assert_search() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	query text := random_search() || ', 1 LIMIT ' || (10 ^ (random() * 3.5))::integer;
	comparison text := compare_with_exact(query);
	hits text[] := get_rows(query);
BEGIN
	ASSERT is_indexed(query) AND comparison ~ '\d+ rows match$', comparison;
	ASSERT cardinality(hits) = (SELECT count(DISTINCT hit) FROM unnest(hits) AS hit), 'duplicate rows in ' || hits::text;
END $$;

CREATE FUNCTION assert_cursor(sleep_seconds float8) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	query text := random_search() || CASE WHEN random() < 0.5 THEN ' LIMIT 1000000' ELSE '' END;
	hits text[] := '{}';
	reader refcursor;
	hit record;
	expected text[];
	previous float8 := '-Infinity';
BEGIN
	ASSERT is_indexed(query), 'the cursor uses a ' || get_scan_type(query);
	OPEN reader NO SCROLL FOR EXECUTE query;
	LOOP
		FETCH reader INTO hit;
		EXIT WHEN NOT FOUND;
		ASSERT hit.distance IS NULL OR hit.distance >= previous,
			format('the cursor returned distance %s after %s', hit.distance, previous);
		previous := hit.distance;
		hits := array_append(hits, hit::text);
		IF cardinality(hits) IN (5, 500) THEN
			PERFORM pg_sleep(sleep_seconds / 2);
		END IF;
	END LOOP;
	hits := ARRAY(SELECT unnest(hits) ORDER BY 1);
	expected := ARRAY(SELECT unnest(get_expected_rows(query)) ORDER BY 1);
	ASSERT hits = expected, 'the cursor lost or repeated a row: ' || describe_mismatch(hits, expected);
END $$;

-- Returns the number of indexes verified. nnembed_verify returns NULL for an index that was replaced concurrently.
CREATE FUNCTION verify_indexes() RETURNS bigint LANGUAGE sql SET client_min_messages = error
	RETURN (SELECT count(nnembed_verify(indexrelid)) FROM pg_index WHERE indrelid = 'items'::regclass AND indisvalid);
