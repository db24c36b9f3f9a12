-- Radius searches.
\i test/sql/include/search_setup.sql

-- A large radius uses a sequential scan.
SELECT regexp_replace(check_query('SELECT id FROM items WHERE v <-> $q < 2 ORDER BY -id'), '\d+ rows match', 'match'),
	check_query('SELECT id FROM items WHERE v <-> $q < 20 ORDER BY -id');

-- A radius search is exact at any recall.
SET nnembed.recall = 0.1;
SET enable_seqscan = off;
SELECT check_exact_query('SELECT id FROM items WHERE v <-> $q < 2 ORDER BY -id');
SELECT check_exact_query('SELECT count(*), sum(id) FROM items WHERE 0.3 >= $q <=> v AND kind > 1');
SELECT check_exact_query('SELECT id, v <#> $q FROM items WHERE v <#> $q < -3 ORDER BY 2, 1');
SELECT check_exact_query('SELECT id FROM items WHERE v <-> $q < 2 ORDER BY v <-> $q LIMIT 10');
SELECT check_exact_query('SELECT id FROM items WHERE v <-> $q < 1.5 ORDER BY v <-> $q LIMIT 1000');
SELECT check_exact_query('SELECT id FROM items WHERE v <-> $q < 2 ORDER BY v <-> $tied, id LIMIT 10');
SELECT check_exact_query('SELECT id FROM items WHERE v <-> $q > 2 ORDER BY v <-> $q LIMIT 10');
SELECT check_exact_query('SELECT id FROM items WHERE v <-> $q BETWEEN 1.8 AND 2 ORDER BY -id');
SELECT check_exact_query('SELECT id FROM items WHERE v <-> $tied <= 0 ORDER BY -id');
SELECT check_exact_query('SELECT id FROM items WHERE v <-> $tied < 0');
SELECT check_exact_query('SELECT id FROM items WHERE v <=> $q <= ''NaN'' ORDER BY -id');
SELECT check_exact_query('SELECT id FROM items WHERE v <=> $q < ''Infinity'' ORDER BY -id');
SELECT check_exact_query('SELECT id FROM items WHERE v <-> $q < (SELECT NULL::float8)');
SELECT check_exact_query('SELECT name, count(id) FROM kinds LEFT JOIN items ON items.kind = kinds.kind AND v <-> $q < 1.6
	GROUP BY name ORDER BY name');
SELECT check_exact_query('SELECT id, v <-> $q, coalesce(v <-> $q, -1) FROM kinds
	LEFT JOIN items ON items.kind = kinds.kind AND v <-> $q < 1.5 ORDER BY kinds.kind, -id');
SELECT check_exact_query('SELECT id, (SELECT count(*) FROM items WHERE v <-> p.v < 1.5 + p.id / 10.0) FROM probes AS p');
CREATE TABLE query_vectors (vector text);
INSERT INTO query_vectors VALUES ('$q'), ('$tied'), ('array_fill(0, ARRAY[16])'), ('(SELECT NULL::real[])');
SELECT condition, string_agg(DISTINCT regexp_replace(
	check_exact_query(format('SELECT id FROM items WHERE %s ORDER BY -id', format(condition, vector))), '\d+ rows match', 'match'), '; ')
FROM query_vectors, unnest(ARRAY['1 - (v <=> %s) > 0.8', '1 - (v <=> %s) >= 1', '1 - (v <=> %s) >= ''NaN''',
	'1 - (v <=> %s) > ''Infinity''', '-(v <#> %s) >= 0', '1000 - (v <-> %s) >= 1000']) WITH ORDINALITY AS conditions (condition, ordinal)
GROUP BY ordinal, condition ORDER BY ordinal;

-- A row exactly on the boundary is returned, however the subtraction rounds.
SELECT DISTINCT regexp_replace(check_exact_query(format('SELECT id FROM items WHERE %s - (v %s $q) >= %L ORDER BY -id', similarity_offset, op, similarity)),
	'\d+ rows match', 'match')
FROM unnest('{1,1000}'::float8[]) AS similarity_offset, unnest('{<->,<=>,<#>}'::text[]) AS op,
	unnest(get_rows(expand_query(format('SELECT %s - (v %s $q) FROM items WHERE id <= 4', similarity_offset, op)))) AS hit, btrim(hit, '()') AS similarity;
RESET enable_seqscan;

SET client_min_messages = warning;
DROP SCHEMA search_test CASCADE;
