-- Index definitions and options, and the columns of nnembed_indexes.
\i test/sql/include/index_setup.sql

-- Invalid options and index definitions.
CREATE TABLE items AS TABLE points;
SELECT get_error('CREATE INDEX ON items USING nnembed ' || definition)
FROM unnest(ARRAY['(v) WITH (trees = 10)', '(v) WITH (recall = 1.1)', '(v) WITH (recall = -1)',
	'(v) WITH (recall = high)', '(v) WITH (dimensions = 0)', '(v) WITH (dimensions = 16385)',
	'(v) WITH (dimensions = 15)', '(v, v)', '(v) INCLUDE (id)', '(v DESC)', '(id)', '((ARRAY[id]))',
	'((v::numeric[]))', '((v[1:1 + id % 2]))']) AS definition;
SELECT get_error('CREATE UNIQUE INDEX ON items USING nnembed (v)');
SELECT get_error('SET nnembed.recall = 1.5');

CREATE INDEX items_v ON items USING nnembed (v);
SELECT index, "table", metric, state, reducer, model IS NULL, model_missing, dimensions,
	check_range(reduced_dimensions, 1, 16), check_range(code_bits, 1, 8), check_value(lists, '>', 1), built_rows, rows,
	check_value(size, '=', pg_relation_size('items_v'))
FROM nnembed_indexes;
SELECT check_search(make_query('items'));
SELECT get_error('CLUSTER items USING items_v');

-- The recall option applies until nnembed.recall is set, even to its default value.
CREATE VIEW exact_search_count AS SELECT get_scan_counter('Exact Searches', make_query('items'));
TABLE exact_search_count;
ALTER INDEX items_v SET (recall = 1);
TABLE exact_search_count;
SET nnembed.recall = 0.99;
TABLE exact_search_count;
RESET nnembed.recall;
TABLE exact_search_count;
BEGIN;
SET LOCAL nnembed.recall = 0.5;
TABLE exact_search_count;
COMMIT;
TABLE exact_search_count;
ALTER INDEX items_v RESET (recall);
TABLE exact_search_count;
SELECT get_scan_counter('Codes Scanned', make_query('items')) AS default_code_count \gset
SET nnembed.recall = 0;
SELECT check_value(get_scan_counter('Codes Scanned', make_query('items')), '<', :default_code_count), check_search(make_query('items'));
SET nnembed.recall = 1;
TABLE exact_search_count;
RESET nnembed.recall;

SET client_min_messages = warning;
DROP SCHEMA index_test CASCADE;
