\set ECHO none
-- Set-up for the search_* tests: an indexed table, and functions that compare a query with a sequential scan.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA search_test;
SET search_path = search_test, public;
\i test/sql/include/helpers.sql
\set ECHO none
SET jit = off;
SET nnembed.auto_retrain = off;
SELECT setseed(0.3) AS seed \gset
CREATE TABLE items (id integer PRIMARY KEY, kind integer, v real[]) WITH (autovacuum_enabled = off);
INSERT INTO items SELECT id, id % 7, random_point(id % 50, 16) FROM generate_series(1, 6000) AS id;
INSERT INTO items VALUES (6001, 0, NULL), (6002, 0, array_fill(0, '{16}'));
CREATE INDEX items_l2 ON items USING nnembed (v);
CREATE INDEX items_cosine ON items USING nnembed (v nnembed_cosine_ops);
CREATE INDEX items_ip ON items USING nnembed (v nnembed_ip_ops);
CREATE TABLE kinds AS SELECT kind, 'kind ' || kind AS name FROM generate_series(0, 6) AS kind;
ALTER TABLE kinds ADD PRIMARY KEY (kind);
CREATE TABLE probes AS SELECT id, random_point(id, 16) AS v FROM generate_series(1, 5) AS id;

-- 300 rows tie as the nearest to the second probe, and are not stored in id order.
INSERT INTO items SELECT 7000 + n * 7 % 300, n % 7, v FROM probes, generate_series(1, 300) AS n WHERE id = 2;
VACUUM ANALYZE items, kinds, probes;

-- Replaces $q with the first probe and $tied with the second.
CREATE FUNCTION expand_query(query text) RETURNS text LANGUAGE sql
	RETURN replace(replace(query, '$q', (SELECT quote_literal(v) FROM probes WHERE id = 1)),
		'$tied', (SELECT quote_literal(v) FROM probes WHERE id = 2));
CREATE FUNCTION check_query(query text, reference text DEFAULT NULL) RETURNS text LANGUAGE sql
	RETURN compare_with_exact(expand_query(query), expand_query(reference));
CREATE FUNCTION check_exact_query(query text) RETURNS text LANGUAGE sql
	RETURN regexp_replace(check_query(query), '^(custom|index) scan', 'indexed')
		|| CASE WHEN get_rows(expand_query(query)) <> get_expected_rows(expand_query(query))
			THEN ', FAILED at this recall: ' || describe_mismatch(get_rows(expand_query(query)), get_expected_rows(expand_query(query))) ELSE '' END;
\set ECHO all
