# Random searches of edge-case tables, compared with a sequential scan. At any recall, a search must return the same
# number of rows, in order, with exact distances. At recall 1 they must be the nearest rows.
use strict;
use warnings;
use SearchTest qw(start_search_node create_indexes_sql @OPERATORS);
use PostgreSQL::Test::Utils;
use Test::More;

my $row_count = 10_000;
my $dims = 12;
my $node = start_search_node('random');

srand($ENV{SEED} // 1);
$node->safe_psql(
	'postgres', 'SELECT setseed(' . rand() . ');' . qq{
	CREATE TABLE points AS
		SELECT id, floor(random() * $row_count)::integer AS bucket, random_point(id % 100, $dims) AS v
		FROM generate_series(1, $row_count) AS id;
	CREATE TABLE probes AS SELECT id, random_point(id, $dims) AS v FROM generate_series(0, 99) AS id;

	-- `far` ranks the rows from the farthest to the nearest to probe 0, which half of the searches use.
	CREATE TABLE ranked AS
		SELECT *, row_number() OVER (ORDER BY v <-> (SELECT v FROM probes WHERE id = 0) DESC) - 1 AS far
		FROM points ORDER BY id;

	-- A join to this table drops most rows and duplicates some.
	CREATE TABLE tags AS SELECT bucket, tag FROM generate_series(0, $row_count, 10) AS bucket, generate_series(0, bucket % 4) AS tag;
	CREATE INDEX ON tags (bucket);
	ANALYZE tags;
	} . <<'END');
	CREATE FUNCTION fetch_hits(query text, OUT keys text[], OUT distances float8[]) LANGUAGE plpgsql AS $$
	DECLARE
		key text;
		distance float8;
	BEGIN
		keys := '{}';
		distances := '{}';
		FOR key, distance IN EXECUTE query LOOP
			keys := array_append(keys, key);
			distances := array_append(distances, distance);
		END LOOP;
	END $$;

	-- `query` returns a key and a distance for each row, unordered. Returns the failure, or else the scan type.
	CREATE FUNCTION check_search(query text, k integer, offset_rows integer, recall float8) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE
		search text := format('%s ORDER BY 2 LIMIT %L OFFSET %s', query, k, offset_rows);
		expected float8[];
		hits record;
		unexpected_count bigint;
	BEGIN
		PERFORM set_config('nnembed.recall', recall::text, true);
		hits := fetch_hits(search);

		SET LOCAL enable_indexscan = off;
		SET LOCAL enable_seqscan = on;
		ASSERT get_scan_type(search) IN ('sequential scan', 'B-tree');
		expected := (fetch_hits(search)).distances;
		EXECUTE format('SELECT count(*) FROM (SELECT * FROM unnest($1, $2) EXCEPT ALL
			SELECT key::text, distance FROM (%s) AS every (key, distance) WHERE key = ANY ($1::integer[])) AS unexpected', query)
		INTO unexpected_count USING hits.keys, hits.distances;
		RESET enable_indexscan;
		RESET enable_seqscan;

		RETURN CASE
			WHEN cardinality(hits.distances) <> cardinality(expected)
				THEN format('got %s rows, expected %s', cardinality(hits.distances), cardinality(expected))
			WHEN hits.distances <> ARRAY(SELECT unnest(hits.distances) ORDER BY 1) THEN 'out of order: ' || hits.distances::text
			WHEN unexpected_count > 0 THEN unexpected_count || ' rows are duplicates, fail the filter or have a wrong distance'
			WHEN recall = 1 AND hits.distances <> expected THEN describe_mismatch(hits.distances::text[], expected::text[])
			ELSE get_scan_type(search) END;
	END $$;
END

sub pick_random
{
	my @choices = @_;

	return $choices[ rand @choices ];
}

my @sources = (
	('items') x 4,
	(map { ("items WHERE bucket < $_ * $row_count", "items WHERE far < $_ * $row_count") } 0.5, 0.1, 0.01, 0.0001),
	'items JOIN tags USING (bucket)',
	"items LEFT JOIN tags USING (bucket) WHERE far < 0.1 * $row_count",
	'items WHERE bucket IN (SELECT bucket FROM tags WHERE tag = 2)',
	'items WHERE NOT EXISTS (SELECT FROM tags WHERE tags.bucket = items.bucket)');

# Each table: its name, the expressions for a row's and a query's vector, and statements to run after the build.
my $with_outliers = 'CASE WHEN id % 1000 = 0 THEN scale_vector(v, 1e30) WHEN id % 1000 = 1 THEN scale_vector(v, 1e-30)
	WHEN id % 1000 = 2 THEN scale_vector(v, 0) WHEN id % 1000 <> 3 THEN v END';
my @tables = (
	[ 'plain rows', 'v', 'v' ],
	[ '2,000 dead rows near the query', 'v', 'v', "DELETE FROM items WHERE far >= $row_count - 2000" ],
	[ 'updated rows', 'v', 'v', 'UPDATE items SET v = scale_vector(v, -1) WHERE id % 5 = 0; VACUUM items;
		UPDATE items SET bucket = bucket WHERE id % 7 = 0' ],
	[ '50% duplicates of one vector', 'CASE WHEN id % 2 = 0 THEN (SELECT v FROM probes WHERE id = 0) ELSE v END', 'v' ],
	[ 'scaled by 1e-20', 'scale_vector(v, 1e-20)', 'scale_vector(v, 1e-20)' ],
	[ 'scaled by 1e20', 'scale_vector(v, 1e20)', 'scale_vector(v, 1e20)' ],
	[ 'shifted by 1e6', 'scale_vector(v, 1, 1e6)', 'scale_vector(v, 1, 1e6)' ],
	[ 'a few outliers', $with_outliers, 'v' ],
	[ 'queries far from the rows', 'v', 'scale_vector(v, 10 ^ (id % 9 * 5 - 20), id % 2)' ],
	[ 'later rows from another distribution', 'v', 'scale_vector(v, 1, id % 2 * 50)',
		'UPDATE items SET v = scale_vector(v, 1, 50) WHERE id % 5 = 0' ]);

for my $table (@tables)
{
	my ($name, $row, $probe, $after_build) = @$table;

	for my $type ('real[]', 'float8[]')
	{
		my @searches = map {
			sprintf q{check_search(format('SELECT id, v %s %%L::%s FROM %s', (SELECT %s FROM probes WHERE id = %d)), %s, %d, %s)},
				pick_random(@OPERATORS), pick_random('real[]', 'float8[]'), $_, $probe, pick_random(0, rand 100),
				pick_random(1, 3, 10, 10, 10, 100, 100, 1000, 'NULL'), pick_random(0, 0, 0, 25), pick_random(0.5, 0.99, 1)
		} (@sources) x ($ENV{ROUNDS} // 2);

		$node->safe_psql(
			'postgres', qq{
			DROP TABLE IF EXISTS items;
			CREATE TABLE items AS SELECT id, bucket, far, ($row)::$type AS v FROM ranked;
			ANALYZE items;
		} . create_indexes_sql('items') . ($after_build // ''));

		my @results = split /\n/, $node->safe_psql('postgres', join '', map { "SELECT $_;\n" } @searches);
		my @failures = grep { $results[$_] !~ /^(custom|index|sequential) scan$|^B-tree$/ } 0 .. $#searches;

		is(join("\n", map { "$results[$_]: $searches[$_]" } @failures), '', "$name, $type: all searches are correct");
		cmp_ok(scalar(grep { $_ eq 'custom scan' } @results), '>=', @searches / 3, "$name, $type: by the custom scan");
	}
}

done_testing();
