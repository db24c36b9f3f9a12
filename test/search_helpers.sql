-- Functions shared by the pg_regress and TAP tests of search. They are created in the first schema of the search path.

-- A random point of one of many overlapping clusters. Call setseed first.
CREATE FUNCTION random_point(cluster integer, dims integer) RETURNS real[] LANGUAGE plpgsql VOLATILE AS $$
BEGIN
	RETURN ARRAY(
		SELECT (hashint4(cluster * 20000 + j) / 2147483648.0::float8 + 2 * random() - 1) / (1 + j / 16.0::float8)
		FROM generate_series(1, dims) AS j);
END $$;

CREATE FUNCTION scale_vector(v float8[], factor float8, shift float8 DEFAULT 0) RETURNS float8[]
LANGUAGE sql IMMUTABLE STRICT
	RETURN ARRAY(SELECT x * factor + shift FROM unnest(v) AS x);

CREATE FUNCTION get_error(command text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE command;
	RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ': ' || SQLERRM;
END $$;

-- The scan that a query's plan uses: the custom scan, an index scan of an nnembed index, a B-tree or a sequential scan.
CREATE FUNCTION get_scan_type(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
	RETURN CASE
		WHEN plan @? '$.** ? (@."Custom Plan Provider" == "nnembed")' THEN 'custom scan'
		WHEN plan @? '$.** ? (@."Node Type" == "Index Scan" && exists(@."Order By"))' THEN 'index scan'
		WHEN plan @? '$.** ? (exists(@."Index Cond"))' THEN 'B-tree'
		ELSE 'sequential scan' END;
END $$;

-- One of the custom scan's counters in EXPLAIN ANALYZE.
CREATE FUNCTION get_scan_counter(name text, query text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ' || query INTO plan;
	RETURN jsonb_path_query_first(plan, '$.** ? (@."Custom Plan Provider" == "nnembed")') ->> name;
END $$;

-- The rows of a query, in order.
CREATE FUNCTION get_rows(query text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
	found_row record;
	result text[] := '{}';
BEGIN
	FOR found_row IN EXECUTE query LOOP
		result := array_append(result, found_row::text);
	END LOOP;
	RETURN result;
END $$;

-- The rows of a query, in order, without an nnembed index.
CREATE FUNCTION get_expected_rows(query text) RETURNS text[] LANGUAGE plpgsql
SET enable_indexscan = off SET enable_seqscan = on AS $$
BEGIN
	ASSERT get_scan_type(query) IN ('sequential scan', 'B-tree'), 'the reference query uses the ' || get_scan_type(query);
	RETURN get_rows(query);
END $$;

-- The row counts of two results, and the first position at which they differ.
CREATE FUNCTION describe_mismatch(actual text[], expected text[]) RETURNS text LANGUAGE sql RETURN (
	SELECT format('got %s rows, expected %s; at row %s got %s, expected %s', cardinality(actual), cardinality(expected),
		ordinal, coalesce(actual_row, 'no row'), coalesce(expected_row, 'no row'))
	FROM unnest(actual, expected) WITH ORDINALITY AS pairs (actual_row, expected_row, ordinal)
	WHERE actual_row IS DISTINCT FROM expected_row ORDER BY ordinal LIMIT 1);

-- Compares a query's rows at recall 1 with those of `reference`, by default the same query, run without the index. At
-- the current recall, only the row count must match. Returns the scan type and "N rows match" or the mismatch.
CREATE FUNCTION compare_with_exact(query text, reference text DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	expected text[] := get_expected_rows(coalesce(reference, query));
	approximate text[] := get_rows(query);
	exact text[] := get_exact_rows(query);
BEGIN
	RETURN get_scan_type(query) || ', ' || CASE
		WHEN cardinality(approximate) <> cardinality(expected) THEN 'FAILED: ' || describe_mismatch(approximate, expected)
		WHEN exact <> expected THEN 'FAILED at recall 1: ' || describe_mismatch(exact, expected)
		ELSE cardinality(expected) || ' rows match' END;
END $$;

CREATE FUNCTION get_exact_rows(query text) RETURNS text[] LANGUAGE sql SET nnembed.recall = 1
	RETURN get_rows(query);

-- Recall over the table ground_truth (v, distances), which holds queries and their exact k-NN distances.
-- Ties count as hits. exact_fraction is the fraction of the searches that were exact.
CREATE FUNCTION measure_recall(source text, op text, filter text, k integer,
	OUT mean float8, OUT standard_error float8, OUT exact_fraction float8) LANGUAGE plpgsql AS $$
DECLARE
	query text := format('SELECT avg(recall), stddev(recall) / sqrt(count(*)) FROM ground_truth, LATERAL (
		SELECT count(*) FILTER (WHERE d <= distances[%4$s]) / %4$s::float8 AS recall
		FROM (SELECT v %2$s ground_truth.v AS d FROM %1$s WHERE %3$s ORDER BY 1 LIMIT %4$s) AS hits) AS scores',
		source, op, filter, k);
BEGIN
	EXECUTE query INTO mean, standard_error;
	exact_fraction := get_scan_counter('Exact Searches', query)::float8 / (SELECT count(*) FROM ground_truth);
END $$;
