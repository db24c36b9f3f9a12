# nnembed_vector: indexes and models on pgvector's columns.
use strict;
use warnings;
use SearchTest qw(start_search_node check_recall @OPERATORS);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_search_node('pgvector');

plan skip_all => 'pgvector is not installed'
  if !$node->safe_psql('postgres', "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'");

$node->safe_psql('postgres', <<'END');
	CREATE EXTENSION nnembed_vector CASCADE;
	SELECT setseed(0.7);
	CREATE TABLE points AS SELECT id, random_point(id % 60, 24) AS v FROM generate_series(1, 4000) AS id;
	CREATE TABLE probes AS SELECT id, random_point(id, 24) AS v FROM generate_series(1, 60) AS id;
END

sub create_table
{
	my ($type, $vector) = @_;

	$node->safe_psql(
		'postgres', qq{
		DROP TABLE IF EXISTS items;
		CREATE TABLE items AS SELECT id, ($vector)::$type AS v FROM points WHERE id <= 3500;
		CREATE INDEX items_l2 ON items USING nnembed (v);
		CREATE INDEX items_cosine ON items USING nnembed (v ${type}_cosine_ops);
		CREATE INDEX items_ip ON items USING nnembed (v ${type}_ip_ops);
		INSERT INTO items SELECT id, $vector FROM points WHERE id > 3500;
		INSERT INTO items SELECT 0, scale_vector(v::real[], 0) FROM items WHERE id = 1 UNION ALL SELECT -1, NULL;
		ANALYZE items});
	return;
}

# Searches for some of the table's own vectors, and compares ids and distances with a sequential scan.
sub check_exact_search
{
	my ($name) = @_;

	is( $node->safe_psql(
			'postgres', q{
			SELECT string_agg(DISTINCT regexp_replace(comparison, '^(custom|index) scan, \d+ rows match$', 'match'), '; ')
			FROM items AS p, unnest('{<->,<=>,<#>}'::text[]) AS op,
				unnest(ARRAY['ORDER BY 2, 1 LIMIT 10', 'ORDER BY 2, 1 LIMIT 500',
					format('WHERE v %s %L <= %L ORDER BY 1', op, p.v, CASE op WHEN '<->' THEN v <-> v WHEN '<=>' THEN v <=> v ELSE v <#> v END)]) AS tail,
				compare_with_exact(format('SELECT id, v %s %L FROM items %s', op, p.v, tail)) AS comparison
			WHERE p.id BETWEEN 0 AND 3}),
		'match', "$name: exact search returns the operator's own values and order");
	return;
}

sub get_error
{
	my ($command) = @_;

	return $node->safe_psql('postgres', "SELECT get_error(\$sql\$$command\$sql\$)");
}

# In these cases, the operator's rounding to single precision determines the order of many rows.
for (
	[ 'vector', 'far from the origin', 'scale_vector(v, 1, 1e4)' ],
	[ 'vector', 'with squares that underflow', 'ARRAY[1::float8] || scale_vector(v, 1e-23)' ],
	[ 'vector', 'near the maximum norm', 'scale_vector(v, 1e17)' ],
	[ 'vector', 'with one dimension', 'ARRAY[1 + v[1] / 1e5]' ],
	[ 'vector', 'TOASTed', 'CASE WHEN id < 1100 THEN v || scale_vector(array_fill(v[1], ARRAY[576]), 1, 3) END' ],
	[ 'halfvec', 'subnormal', 'scale_vector(v, 1e-5)' ],
	[ 'halfvec', 'far from the origin', 'scale_vector(v, 20, 3e4)' ])
{
	create_table($_->[0], $_->[2]);
	check_exact_search("$_->[0], $_->[1]");
}

for my $type ('halfvec', 'vector')
{
	create_table($type, 'v');
	check_exact_search($type);
	check_recall($node, "$type $_", "SELECT v $_ p.v::$type AS d FROM items ORDER BY 1 LIMIT 10") for @OPERATORS;
	cmp_ok($node->safe_psql('postgres', "SELECT nnembed_recall('items_cosine')"), '>', 0.95, "nnembed_recall on $type");
	is($node->safe_psql('postgres', "SELECT count(nnembed_verify(index)) FROM nnembed_indexes"), 3, "nnembed_verify on $type");
	like(get_error("SELECT id FROM items ORDER BY v <-> '[1, 2]' LIMIT 1"), qr/different $type dimensions/, 'a query with other dimensions');

	$node->safe_psql('postgres', "SELECT nnembed_train('$type', 'items', 'v', 4, 'pca'); SELECT nnembed_wait('$type')");
	is( $node->safe_psql(
			'postgres', "SELECT nnembed_model('$type') = nnembed_fit(v::real[], 4, 'pca'),
				nnembed_model('$type') = nnembed_fit(v, 4, 'pca'),
				(SELECT count(auc) FROM nnembed_evaluate('$type', 'items', 'v', '{\"sample\": 100}'))
			FROM items"),
		't|t|4', "training on $type is training on its values");
	is( $node->safe_psql(
			'postgres', "SELECT nnembed_quality(v, xy)::text = nnembed_quality(v::real[], xy)::text
			FROM items, reduce('$type', v::real[]) AS xy WHERE id BETWEEN 1 AND 200"),
		't', "nnembed_quality on $type");
	is( $node->safe_psql(
			'postgres', 'SELECT bool_and(same) FROM (SELECT nnembed_map(v) OVER () = nnembed_map(v::real[]) OVER () AS same
			FROM items WHERE id BETWEEN 1 AND 50) AS maps'),
		't', "nnembed_map on $type");
}

like(get_error('INSERT INTO items VALUES (1, array_fill(1e19, ARRAY[24]))'), qr/^22003: .*too large/, 'a norm that overflows');
like(get_error('INSERT INTO items VALUES (1, array_fill(1e-20, ARRAY[24]))'), qr/^22003: .*too small/, 'a norm that underflows');
like(get_error("SELECT nnembed_fit($_, 1)"), qr/^42804/, "$_ is rejected") for "'{1:1}/2'::sparsevec", "ARRAY['[1]'::vector]", '1';

like(
	$node->safe_psql(
		'postgres', q{
		CREATE TABLE wide AS SELECT id, array_fill(id, '{16000}')::vector AS v FROM generate_series(1, 20) AS id;
		CREATE INDEX ON wide USING nnembed (v);
		SELECT compare_with_exact('SELECT id FROM wide ORDER BY v <-> array_fill(7.2, ARRAY[16000])::vector LIMIT 3')}),
	qr/^(custom|index) scan, 3 rows match/, "pgvector's maximum dimensions");

my $messages;

$node->psql(
	'postgres', 'CREATE INDEX items_half ON items USING nnembed ((v::halfvec(24)) halfvec_l2_ops) WITH (m = 16, ef_construction = 64)',
	stderr => \$messages, on_error_die => 1);
like($messages, qr/NOTICE:.*ignores option "m"/, 'HNSW options are accepted with a notice');

my $query_vector = $node->safe_psql('postgres', 'SELECT quote_literal(v) FROM items WHERE id = 1');
my $defaults = 'SET enable_seqscan = on; SET random_page_cost = 4';

like($node->safe_psql('postgres', "$defaults; SELECT compare_with_exact(\$\$SELECT id FROM items $_\$\$)"),
	qr/^custom scan, \d+ rows match$/, 'chosen at the default costs: ' . s/'.*'/q/r)
  for "ORDER BY v <=> $query_vector LIMIT 10", "ORDER BY v::halfvec(24) <-> $query_vector LIMIT 10", "WHERE v <-> $query_vector < 2 ORDER BY id";

SKIP:
{
	skip("pgvector's Python library is not installed", 1) if !$ENV{CLIENT_PYTHON};
	my ($output, $errors) = run_command([ $ENV{CLIENT_PYTHON}, 'test/t/lib/pgvector_client.py', $node->connstr('postgres') ]);

	is($output, join("\n", map { ("$_ SQLAlchemy ok 1", "$_ psycopg ok 16") } 'vector', 'halfvec'),
		"pgvector's Python library searches the index") or diag($errors);
}

# The three extensions can be in three schemas, none of them on the search path.
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';

$node->safe_psql('postgres', 'CREATE DATABASE apart; CREATE DATABASE restored');
$node->safe_psql(
	'apart', q{
	CREATE SCHEMA a; CREATE SCHEMA "B b"; CREATE SCHEMA c;
	CREATE EXTENSION nnembed SCHEMA a; CREATE EXTENSION vector SCHEMA "B b"; CREATE EXTENSION nnembed_vector SCHEMA c;
	CREATE TABLE t AS SELECT id, ARRAY[id, 1]::"B b".vector AS v FROM generate_series(1, 2000) AS id;
	CREATE INDEX ON t USING nnembed (v c.vector_l2_ops) WITH (lists = 100)});
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'apart' ], 'dump');
$node->command_ok([ 'pg_restore', '-j', 2, '--exit-on-error', '-d', 'restored', $dump ], 'restore');

my $search = q{SELECT id FROM t ORDER BY v OPERATOR("B b".<->) '[7.2, 1]' LIMIT 2};

like($node->safe_psql('restored', "EXPLAIN $search; $search"), qr/Custom Scan \(nnembed\).*\n7\n8$/s, 'the restored index is used');
is($node->safe_psql('restored', "SELECT bool_and(amvalidate(oid)) FROM pg_opclass WHERE opcnamespace = 'c'::regnamespace"),
	't', 'the operator classes are valid');

done_testing();
