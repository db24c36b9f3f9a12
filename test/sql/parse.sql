-- nnembed_parse: accepted formats, rounding and invalid input.
CREATE SCHEMA parse_test;
SET search_path = parse_test, public;
\i test/sql/include/helpers.sql

SELECT nnembed_parse('[1, 2]') AS untyped, nnembed_parse('[1,2]'::varchar) AS varchar,
	nnembed_parse('[1, 2]'::json) AS json, nnembed_parse('[1, 2]'::jsonb) AS jsonb;
SELECT nnembed_parse(text) FROM unnest(ARRAY[
	'[7]', E' [\r\n\t0.5 ,\n-1.25E+2 ] \n', '[-0.0, 1e-3, 1e-50, 3.4028235e38]', ' {1, 2}', '{"1","2"}', 'null', NULL
]) AS text;
SELECT nnembed_parse('{"data": [{"embedding": [0.25, -3]}]}'::jsonb -> 'data' -> 0 -> 'embedding') AS picked,
	nnembed_parse('{"embedding": null}'::jsonb -> 'embedding') IS NULL AS is_null;

-- Each format rounds as PostgreSQL's real[] input function does, up to the maximum dimensions.
WITH sample AS (
	SELECT array_agg(sin(i) * 10 ^ (i % 60 - 30)) AS v FROM generate_series(1, 16384) AS i
)
SELECT check_value(nnembed_parse(to_json(v)::text), '=', v::text::real[]) AS text,
	check_value(nnembed_parse(to_json(v)), '=', v::text::real[]) AS json,
	check_value(nnembed_parse(to_jsonb(v)), '=', v::text::real[]) AS jsonb
FROM sample;

SELECT nnembed_parse(to_json(array_fill(1, '{16385}')));
SELECT nnembed_parse('[]');
SELECT nnembed_parse('{}');
SELECT nnembed_parse('');
SELECT nnembed_parse('1, 2');
SELECT nnembed_parse('[1, 2');
SELECT nnembed_parse('[1, 2] 3');
SELECT nnembed_parse('[0.1 0.2]');
SELECT nnembed_parse('[0.1, 0.2, ..., 0.9]');
SELECT nnembed_parse('[1, NaN]');
SELECT nnembed_parse('{1, NaN}');
SELECT nnembed_parse('[1, 1e39]');
SELECT nnembed_parse('[1, null]'::jsonb);
SELECT nnembed_parse('[1, "2"]');
SELECT nnembed_parse('[true]');
SELECT nnembed_parse('[[1, 2]]');
SELECT nnembed_parse('{"embedding": [1, 2]}');
SELECT nnembed_parse('[{"embedding": [1, 2]}]'::jsonb);
SELECT nnembed_parse('"[1, 2]"'::jsonb);

SET client_min_messages = warning;
DROP SCHEMA parse_test CASCADE;
