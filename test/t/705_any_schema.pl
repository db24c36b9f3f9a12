# Every SQL object has a comment, and everything works from a schema that needs quoting and is not on the search path.
use strict;
use warnings;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('schema');
$node->init(extra => [ '--encoding=UTF8', '--no-locale' ]);
$node->start;

my $schema = '"Odd %s; Né.1"';
my $objects = slurp_file('test/public_objects.sql');

# Runs a query as a non-superuser whose search path has only the schema `shop`.
sub run_sql
{
	my ($sql, $database) = @_;

	return $node->safe_psql($database // 'postgres', "SET client_min_messages = warning; $sql",
		extra_params => [ '-U', 'shop' ]);
}

$node->safe_psql(
	'postgres', qq{
	CREATE ROLE shop LOGIN;
	CREATE SCHEMA shop AUTHORIZATION shop;
	CREATE SCHEMA $schema;
	GRANT USAGE ON SCHEMA $schema TO shop;
	CREATE EXTENSION nnembed SCHEMA $schema;
});

# The index is created before the load, so that the maintenance worker has to rebuild it.
run_sql(
	qq{
	CREATE TABLE items (id integer, v real[]);
	CREATE INDEX by_l2 ON items USING nnembed (v);
	INSERT INTO items SELECT id, ARRAY(SELECT sin(id * i) FROM generate_series(1, 16) AS i)
	FROM generate_series(1, 3000) AS id;
	CREATE INDEX by_cosine ON items USING nnembed (v $schema.nnembed_cosine_ops);
	CREATE INDEX by_ip ON items USING nnembed (v $schema.nnembed_ip_ops);
	ANALYZE items;
});
ok($node->poll_query_until('postgres', "SELECT DISTINCT state FROM $schema.nnembed_indexes", 'trained'),
	'an index is retrained');

my %operators = (l2 => '<->', cosine => '<=>', ip => '<#>');
for my $metric (sort keys %operators)
{
	for my $type ('real[]', 'float8[]')
	{
		my $search = "SELECT id FROM items ORDER BY v OPERATOR($schema.$operators{$metric}) array_fill(1, '{16}')::$type LIMIT 3";

		like(run_sql("EXPLAIN $search"), qr/Index Name: by_$metric/, "a $type query uses the $metric index");
	}
}

# Each statement, with ~ for the schema, and its result. They run in order.
my @calls = (
	[ q{SELECT ~.nnembed_l2_distance(~.nnembed_parse('[3, 4]'), '{0,0}')} => 5 ],
	[ q{SELECT ~.nnembed_cosine_distance('{1,0}'::real[], '{0,1}')} => 1 ],
	[ q{SELECT ~.nnembed_negative_dot('{1,2}'::real[], '{3,4}')} => -11 ],
	[ q{SELECT id FROM items ORDER BY v OPERATOR(~.<->) (SELECT v FROM items WHERE id = 7) LIMIT 1} => 7 ],
	[ q{SELECT count(*) FROM ~.nnembed_indexes} => 3 ],
	[ q{SELECT ~.nnembed_recall('by_l2') > 0.95} => 't' ],
	[ q{SELECT ~.nnembed_verify('by_cosine')} => 3000 ],
	[ q{SELECT ~.nnembed_train('job', 'items', 'v', 4, 'pca')} => '' ],
	[ q{SELECT ~.nnembed_wait('job')} => '' ],
	[ q{SELECT ~.nnembed_cancel('job')} => 'f' ],
	[ q{SELECT state FROM ~.nnembed_jobs} => 'done' ],
	[ q{SELECT ~.nnembed_save('fit', ~.nnembed_fit(v, 2, 'pca')) FROM items} => '' ],
	[ q{SELECT ~.nnembed_save('fit', ~.nnembed_model('job')::text::~.reducer)} => '' ],
	[ q{SELECT ~.nnembed_model('fit') OPERATOR(~.=) ~.nnembed_model('job')} => 't' ],
	[ q{SELECT ~.nnembed_drop('fit')} => '' ],
	[ q{SELECT name, dims FROM ~.nnembed_models} => 'job|4' ],
	[ q{SELECT DISTINCT ~.reduce('job', v) = ~.reduce(~.nnembed_model('job'), v) FROM items} => 't' ],
	[ q{CREATE INDEX by_model ON items USING nnembed (v) WITH (model = 'job')} => '' ],
	[ q{SELECT model, model_missing FROM ~.nnembed_indexes WHERE index = 'by_model'::regclass} => 'job|f' ],
	[ q{SELECT ~.nnembed_freeze('job', 'frozen', publish => true)} => 'frozen(real[])' ],
	[ q{ALTER TABLE items ADD small real[] GENERATED ALWAYS AS (frozen(v)) STORED} => '' ],
	[ q{SELECT DISTINCT small = ~.reduce('job', v) FROM items} => 't' ],
	[ q{SELECT (~.nnembed_quality(v, v)).recall FROM items WHERE id <= 100} => 1 ],
	[ q{SELECT count(*) FROM ~.nnembed_evaluate('job', 'items', 'v', '{"sample": 200}')} => 4 ],
	[ q{SELECT DISTINCT cardinality(~.nnembed_map(v) OVER ()) FROM items WHERE id <= 50} => 2 ],
	[ q{SELECT ~.nnembed_plot(v[1:2], id % 2) LIKE '%</svg>%' FROM items} => 't' ],
	[ q{SELECT ~.nnembed_chart(id, v[1]) LIKE '%</svg>%' FROM items} => 't' ],
);
is(run_sql($_->[0] =~ s/~/$schema/gr), $_->[1], $_->[0]) for @calls;

my $called = join ' ', map { $_->[0] } @calls;
my @public = split /\n/, run_sql("$objects SELECT name FROM public_objects WHERE kind IN ('function', 'view')");
is_deeply([ grep { $called !~ /~\.$_\b/ } @public ], [], 'those calls cover every function and view');

if ($node->safe_psql('postgres', "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"))
{
	$node->safe_psql(
		'postgres', qq{
		CREATE SCHEMA "Their types";
		GRANT USAGE ON SCHEMA "Their types" TO shop;
		CREATE EXTENSION vector SCHEMA "Their types";
		CREATE EXTENSION nnembed_vector SCHEMA $schema;
	});
	like(
		run_sql(
			qq{
			CREATE TABLE theirs AS SELECT id, v::"Their types".vector FROM items;
			CREATE INDEX by_vector ON theirs USING nnembed (v $schema.vector_cosine_ops);
			EXPLAIN SELECT id FROM theirs ORDER BY v OPERATOR("Their types".<=>) (SELECT v FROM theirs LIMIT 1) LIMIT 1}
		),
		qr/by_vector/,
		'nnembed_vector works from that schema, with pgvector in another');
}

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';
$node->command_ok([ 'pg_dump', '--file', $dump, 'postgres' ], 'the database is dumped');
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->safe_psql('restored', slurp_file($dump));
is(run_sql("SELECT $schema.nnembed_verify('by_model'), name FROM $schema.nnembed_models", 'restored'),
	'3000|job', 'the database is restored');

# From PostgreSQL 17 on, array types and the row types of tables are members too.
is( run_sql(
		qq{$objects
		SELECT pg_describe_object(classid, objid, 0) FROM members
		WHERE (classid, objid) NOT IN (SELECT classoid, objoid FROM pg_description)
			AND (classid, objid) NOT IN (SELECT classid, objid FROM pg_depend WHERE deptype = 'i')}),
	'',
	'every object has a comment');

done_testing();
