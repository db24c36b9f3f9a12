-- Domains, other array bounds, other element types and parsed JSON give the same results as a plain real[].
CREATE SCHEMA vector_forms_test;
SET search_path = vector_forms_test, public;
\i test/sql/include/helpers.sql

SET nnembed.auto_retrain = off;
SET enable_seqscan = off;
SET jit = off;
\set SHOW_CONTEXT never
CREATE DOMAIN form_real AS real[] CHECK (cardinality(VALUE) = 4);
CREATE DOMAIN form_nested AS form_real;
CREATE DOMAIN form_double AS double precision[];

CREATE TABLE forms (id integer, plain real[], double double precision[], shifted real[], domain form_real,
	nested form_nested, double_domain form_double, reply jsonb, parsed real[] GENERATED ALWAYS AS (nnembed_parse(reply)) STORED);
INSERT INTO forms
SELECT id, v, v, (format('[%s:%s]=', id % 5 - 2, id % 5 + 1) || v::text)::real[], v, v, v, to_jsonb(v)
FROM generate_series(1, 1200) AS id, LATERAL (SELECT ARRAY[id % 7, id % 11, id % 13, id / 64.0]::real[]) AS row (v);

CREATE TABLE form_columns AS
	SELECT unnest('{plain,double,shifted,domain,nested,double_domain,parsed}'::text[]) AS name;
CREATE TABLE form_queries AS SELECT unnest(ARRAY[
	$$'{1,2,3,4}'$$, $$' { 1.0 , +2, "3", 4e0 } '$$, $$'[0:3]={1,2,3,4}'$$, 'ARRAY[1,2,3,4]', 'ARRAY[1.0,2,3,4]',
	'ARRAY[1,2,3,4]::smallint[]', 'ARRAY[1,2,3,4]::bigint[]', 'ARRAY[1,2,3,4]::double precision[]',
	$$'{1,2,3,4}'::form_nested$$, $$'{1,2,3,4}'::form_double$$, '(ARRAY[0,1,2,3,4,5])[2:5]',
	$$nnembed_parse('[1, 2, 3, 4]')$$, $$(SELECT nnembed_parse('[1, 2, 3, 4]'::jsonb))$$
]) AS query;

CREATE FUNCTION get_result(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE query INTO result;
	RETURN result;
END $$;

\set ECHO none
SELECT format('CREATE INDEX ON forms USING nnembed (%I nnembed_%s_ops)', name, metric)
FROM form_columns, unnest('{l2,cosine,ip}'::text[]) AS metric \gexec
\set ECHO all

-- All columns and queries return one result per metric, always through the index.
SET nnembed.recall = 1;
SELECT op, count(*), count(DISTINCT get_result(search)) AS distinct_results,
	check_all(check_value(get_result('EXPLAIN (FORMAT json) ' || search), '~', 'forms_\w+_idx')) AS indexed
FROM form_columns, form_queries, unnest('{<->,<=>,<#>}'::text[]) AS op,
	format('SELECT ARRAY(SELECT %I %s %s FROM forms ORDER BY 1 LIMIT 5)', name, op, query) AS search
GROUP BY op ORDER BY op COLLATE "C";

-- Training, in the query and in the background.
SELECT count(*), count(DISTINCT get_result(format(
	$$SELECT reduce(nnembed_fit(%I, 2, 'pca'), '{1,2,3,4}') FROM forms$$, name))) AS distinct_results
FROM form_columns;
SET client_min_messages = warning;
SELECT nnembed_train('form_nested', 'forms', 'nested', 2, 'pca'), nnembed_train('form_shifted', 'forms', 'shifted', 2, 'pca');
SELECT nnembed_wait('form_nested'), nnembed_wait('form_shifted');
SELECT check_value(reduce('form_nested', '{1,2,3,4}'), '=', reduce(model, '{1,2,3,4}')) AS nested,
	check_value(reduce('form_shifted', '{1,2,3,4}'), '=', reduce(model, '{1,2,3,4}')) AS shifted
FROM (SELECT nnembed_fit(plain, 2, 'pca') AS model FROM forms) AS fitted;

-- reduce()
SELECT count(*), count(DISTINCT get_result(format($$SELECT reduce('form_nested', %s)$$, query))) AS distinct_results
FROM form_queries;
SELECT count(*), count(DISTINCT get_result(format(
	$$SELECT array_agg(reduce('form_nested', %I) ORDER BY id) FROM forms$$, name))) AS distinct_results
FROM form_columns;

-- An index can parse a JSON column, with no second copy of it in the table.
CREATE INDEX forms_json ON forms USING nnembed (nnembed_parse(reply));
EXPLAIN (COSTS off) SELECT id FROM forms ORDER BY nnembed_parse(reply) <-> '{1,2,3,4}' LIMIT 1;

-- Columns of other numeric types are rejected, with a hint.
CREATE TABLE form_integers AS SELECT ARRAY[1, 2] AS v;
CREATE INDEX ON form_integers USING nnembed (v);
SELECT nnembed_fit(v, 1) FROM form_integers;
SELECT nnembed_train('form_integers', 'form_integers', 'v', 1);

-- A CSV file of arrays loads directly. One of JSON is staged as text, and can mix both formats.
CREATE TABLE form_loaded (id integer, embedding real[]);
CREATE TABLE form_staged (id integer, embedding text);
\copy form_loaded FROM stdin (FORMAT csv, HEADER)
id,embedding
1,"{0.5,-2}"
2,"{ 1e-3, 4 }"
3,
\.
\copy form_staged FROM stdin (FORMAT csv, HEADER)
id,embedding
1,"[0.5, -2.0]"
2,"{0.001,4}"
3,
\.
SELECT id, loaded.embedding, loaded.embedding IS NOT DISTINCT FROM nnembed_parse(staged.embedding) AS same
FROM form_loaded AS loaded JOIN form_staged AS staged USING (id) ORDER BY id;

SELECT nnembed_drop('form_nested'), nnembed_drop('form_shifted');
DROP SCHEMA vector_forms_test CASCADE;
