\set ECHO none
-- Creates the helper functions of the pg_regress tests in the first schema of the search path.
\i test/search_helpers.sql

-- Returns 'ok' if `actual op expected` is true, NULL if either is NULL, and otherwise both values.
CREATE FUNCTION check_value(actual anyelement, op text, expected anycompatible) RETURNS text LANGUAGE plpgsql STRICT AS $$
DECLARE
	passed boolean;
BEGIN
	EXECUTE format('SELECT $1 %s $2', op) INTO passed USING actual, expected;
	RETURN CASE WHEN passed THEN 'ok'
		ELSE format('FAILED: got %s, expected %s %s', left(actual::text, 400), op, left(expected::text, 400)) END;
END $$;

-- The same for `actual BETWEEN low AND high`.
CREATE FUNCTION check_range(actual float8, low float8, high float8) RETURNS text LANGUAGE sql STRICT
	RETURN CASE WHEN actual BETWEEN low AND high THEN 'ok' ELSE format('FAILED: got %s, expected %s to %s', actual, low, high) END;

-- Aggregates the results of checks: 'ok' or one of the failures, which sort before it. NULLs are ignored.
CREATE AGGREGATE check_all(text) (SFUNC = text_smaller, STYPE = text);

-- The Euclidean distance, computed without the extension.
CREATE FUNCTION l2_distance(a real[], b real[]) RETURNS float8 LANGUAGE sql
	RETURN (SELECT sqrt(sum((x::float8 - y) ^ 2)) FROM unnest(a, b) AS pair(x, y));
\set ECHO all
