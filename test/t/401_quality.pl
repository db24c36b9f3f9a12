# nnembed_quality and nnembed_evaluate match a NumPy reference, estimate accurately from samples, and check privileges.
use strict;
use warnings;
use IPC::Run;
use JSON::PP qw(decode_json);
use List::Util qw(max);
use ModelTest qw(start_node run_sql_as get_error);
use Test::More;

my $node = start_node('quality', 'work_mem = 64kB');
my @scalars = qw(queries auc recall top1 top5 top10 top20 ratio_mean ratio_median ratio_p90);

sub run_sql { return run_sql_as($node, 'trainer', shift); }

# `$sql` returns one row, whose columns are the keys that quality_reference.py reads.
sub run_reference
{
	my ($sql) = @_;
	my $request = run_sql("SELECT to_json(request) FROM ($sql) AS request");

	IPC::Run::run([ $ENV{PYTHON} // '/usr/bin/python3', 'test/t/lib/quality_reference.py' ], \$request, \my $reply)
	  or BAIL_OUT('the reference needs Python with numpy');
	return decode_json($reply);
}

sub get_quality
{
	my ($rows, $options) = @_;

	$options //= '{}';
	return decode_json(run_sql("SELECT to_json(nnembed_quality(x, y, '$options')) FROM ($rows) AS t (x, y)"));
}

# The largest difference in any of the named measures, or in any element of one.
sub get_max_difference
{
	my ($actual, $expected, @names) = @_;
	my $max_difference = 0;

	for my $name (@names)
	{
		my ($actual_values, $expected_values) = map { ref $_->{$name} ? $_->{$name} : [ $_->{$name} ] } $actual, $expected;

		return 'inf' if @$actual_values != @$expected_values;
		$max_difference = max($max_difference, map { abs($actual_values->[$_] - $expected_values->[$_]) } 0 .. $#$actual_values);
	}
	return $max_difference;
}

sub check_measures
{
	my ($actual, $expected, $name) = @_;

	return cmp_ok(get_max_difference($actual, $expected, @scalars, qw(k q_nx r_nx ratios)), '<', 1e-9, $name);
}

run_sql_as($node, $node->safe_psql('postgres', 'SELECT current_user'), 'GRANT CREATE ON SCHEMA public TO trainer');
run_sql(
	q{
	SELECT setseed(0.5);
	CREATE TABLE cloud AS
		SELECT id, ARRAY(SELECT (random() - 0.5) / j + id % 3 * (j % 2) FROM generate_series(1, 8) AS j)::real[] AS v
		FROM generate_series(1, 5400) AS id;
	CREATE VIEW few AS SELECT * FROM cloud WHERE id <= 300;
	CREATE VIEW held_out AS SELECT * FROM cloud WHERE id > 5300;
	CREATE VIEW many AS SELECT * FROM cloud WHERE id <= 5300;
	CREATE FUNCTION transform_vector(v real[], factor float8, shift float8) RETURNS float8[]
		RETURN ARRAY(SELECT e * factor + shift FROM unnest(v) AS e);
	SELECT nnembed_save('m', nnembed_fit(v, 2, 'neural', '{"steps": 20}')) FROM few;
	SELECT nnembed_save('axes', nnembed_fit(v, 2, 'pca')) FROM few;
});

my %exact = (
	'plain rows' => 'SELECT v, v[1:2] FROM few',
	'duplicates' => 'SELECT v, v[1:2] FROM few, generate_series(0, id % 3) WHERE id <= 100',
	'duplicates that the reduction separates' =>
	  'SELECT v, transform_vector(v[1:2], 1, copy * sin(id) / 50) FROM few, generate_series(0, id % 2) AS copy',
	'four distinct rows' => 'SELECT v, v[1:2] FROM few, generate_series(1, 25) WHERE id <= 4',
	'ties on a grid' => 'SELECT ARRAY[id % 7, id / 7 % 7, id / 49, 5]::real[], v[1:2] FROM few',
	'all rows equal' => 'SELECT ARRAY[1, 2]::real[], v FROM few',
	'three rows' => 'SELECT v, v[1:1] FROM few WHERE id <= 3',
	'five rows' => 'SELECT v, v[1:1] FROM few WHERE id <= 5',
	'more dimensions out than in' => 'SELECT v[1:2], v FROM few',
	'tiny and huge values' => 'SELECT transform_vector(v, 1e-20, 0)::real[], transform_vector(v[1:2], 1e20, 0)::real[] FROM few',
	'shifted values' => 'SELECT transform_vector(v, 1, 1e6), transform_vector(v[1:2], 1, 1e6) FROM few');

for my $name (sort keys %exact)
{
	my $pairs = "SELECT json_agg(x::float8[]) AS x, json_agg(y::float8[]) AS y FROM ($exact{$name}) AS t (x, y)";

	check_measures(get_quality($exact{$name}), run_reference($pairs), "numpy agrees on $name");
}
check_measures(
	get_quality(
		q{SELECT v, v[1:3] FROM few UNION ALL VALUES ('{0,0,0,0,0,0,0,0}'::real[], '{1,2,3}'::real[]), (NULL, '{1,2,3}')},
		'{"metric": "cosine"}'),
	run_reference(q{SELECT json_agg(v::float8[]) AS x, json_agg(v[1:3]::float8[]) AS y, 'cosine' AS metric FROM few}),
	'numpy agrees under cosine, which skips zero vectors');

my $plain = get_quality($exact{'plain rows'});
is_deeply([ @$plain{qw(sampled rows)} ], [ JSON::PP::false, 300 ], 'a small input is exact');
cmp_ok(max(map { abs($plain->{r_nx}[ $_ - 1 ] - (299 * $plain->{q_nx}[ $_ - 1 ] - $_) / (299 - $_)) } 1 .. 298),
	'<', 1e-12, 'without ties, R_NX has its usual formula');
is(get_quality('SELECT v, v FROM few, generate_series(0, id % 3)')->{auc}, 1, 'the identity scores 1');
cmp_ok(abs get_quality(q{SELECT ARRAY[id]::real[], '{0}'::real[] FROM few})->{auc},
	'<', 0.02, 'a collapsed map scores 0, however the rows are sorted');

# Estimates from a sample.
my $sorted = 'SELECT v, v[1:3] FROM cloud ORDER BY v[1]';
my $full = get_quality($sorted, '{"sample": 5400}');
my $estimate = get_quality($sorted);
my %r_nx_by_k = map { $estimate->{k}[$_] => $estimate->{r_nx}[$_] } 0 .. $#{ $estimate->{k} };
is_deeply([ $full->{sampled}, scalar @{ $full->{k} } ], [ JSON::PP::false, 5398 ], 'a sample of every row is exact');
is_deeply([ @$estimate{qw(sampled rows queries)} ], [ JSON::PP::true, 5400, 2000 ], 'a large input is sampled');
cmp_ok(get_max_difference($estimate, $full, 'auc'), '<', 0.006, 'the estimated AUC is close');
cmp_ok(get_max_difference($estimate, $full, qw(recall top1 top5 top10 top20)), '<', 0.03, 'the estimated recall and hit rates are close');
cmp_ok(max(map { abs($r_nx_by_k{$_} - $full->{r_nx}[ $_ - 1 ]) } grep { $_ < 4500 } keys %r_nx_by_k),
	'<', 0.03, 'the estimated R_NX curve is close');
my $seeded = "SELECT nnembed_quality(x, y, '{\"sample\": 100, \"seed\": SEED}') FROM ($sorted) AS t (x, y)";
is(run_sql('SET nnembed.max_threads = 1;' . $seeded =~ s/SEED/7/r),
	run_sql("SET work_mem = '64MB';" . $seeded =~ s/SEED/7/r),
	'a seed determines the result for any thread count and work_mem');
isnt(run_sql($seeded =~ s/SEED/8/r), run_sql($seeded =~ s/SEED/7/r), 'another seed draws another sample');
is(run_sql('SELECT (nnembed_quality(v, v[1:2] ORDER BY id)).auc FROM few GROUP BY ROLLUP (id % 2) ORDER BY id % 2 DESC LIMIT 1'),
	run_sql('SELECT (nnembed_quality(v, v[1:2])).auc FROM few'), 'groups are measured separately');

# The out-of-sample test and the query test.
sub get_evaluation
{
	my ($arguments) = @_;

	return decode_json(run_sql("SELECT json_object_agg(reducer || ' ' || test, e) FROM nnembed_evaluate($arguments) AS e"));
}

sub select_rows_sql
{
	my ($table, $prefix) = @_;

	return "(SELECT json_agg(v::float8[]) AS ${prefix}x, json_agg(reduce('m', v)::float8[]) AS ${prefix}y FROM $table) AS $table";
}

my $tests = get_evaluation(q{'m', 'few', 'v', '{"curves": true}', test_table => 'held_out'});
my %rows = ('out-of-sample' => select_rows_sql('held_out', ''), query => select_rows_sql('few', '') . ', ' . select_rows_sql('held_out', 'query_'));
for my $test (sort keys %rows)
{
	my $pca = run_reference("SELECT *, 2 AS pca_dims, (SELECT json_agg(v::float8[]) FROM few) AS pca_x FROM $rows{$test}");

	check_measures($tests->{"model $test"}, run_reference("SELECT * FROM $rows{$test}"), "numpy agrees on the $test test");
	cmp_ok(get_max_difference($tests->{"pca $test"}, $pca, @scalars, 'q_nx'), '<', 2e-3, "numpy agrees on the PCA baseline of the $test test");
}

my $large = get_evaluation(q{'m', 'many', 'v', test_table => 'held_out'})->{'model query'};
my $expected = run_reference('SELECT * FROM ' . select_rows_sql('many', '') . ', ' . select_rows_sql('held_out', 'query_'));
is_deeply([ @$large{qw(sampled k)} ], [ JSON::PP::true, undef ], 'a large table is sampled, and curves are off by default');
cmp_ok(get_max_difference($large, $expected, grep { $_ ne 'auc' } @scalars), '<', 1e-9, 'its nearest-neighbor measures are exact');
cmp_ok(get_max_difference($large, $expected, 'auc'), '<', 0.005, 'its AUC is close');

my $sizes = q{SELECT string_agg(rows || '/' || queries, ' ') FROM nnembed_evaluate(ARGUMENTS) WHERE reducer = 'model'};
is(run_sql($sizes =~ s/ARGUMENTS/'m', 'few', 'v'/r), '60/60 240/60', 'the test rows are those that training held out');
is(run_sql($sizes =~ s/ARGUMENTS/'axes', 'cloud', 'v'/r), '1000/1000 4400/1000', 'test rows are excluded from the table that they come from');
is(run_sql($sizes =~ s/ARGUMENTS/nnembed_model('axes'), 'few', 'v'/r), '150/150 150/150', 'test rows are at most half of the table');
is(run_sql(q{SELECT count(*) FROM nnembed_evaluate('m', 'few', 'v', '{"sample": 50, "curves": true}') WHERE cardinality(ratios) = 50}),
	4, 'no test row is matched with itself');
is(run_sql(q{CREATE TEMP TABLE "o'dd" AS SELECT v AS "V v" FROM few WHERE id <= 7;} . $sizes =~ s/ARGUMENTS/'m', '"o''dd"', 'V v'/r),
	'3/3 4/3', 'a temporary table of seven rows, with names that need quoting');

# Data leakage: test rows that are in the table or were used for training.
run_sql(
	q{
	CREATE VIEW inside AS SELECT v::float8[] FROM few WHERE id <= 100;
	CREATE VIEW outside AS SELECT v FROM few WHERE id > 100;
	CREATE VIEW twice AS SELECT v FROM few, generate_series(1, 2);
	CREATE VIEW overlap AS SELECT v FROM cloud WHERE id BETWEEN 251 AND 350;
});
is_deeply(get_evaluation(q{'m', 'few', 'v', test_table => 'inside'}),
	get_evaluation(q{'m', 'outside', 'v', test_table => 'inside'}), 'test rows that are in the table are left out of it');
is(run_sql($sizes =~ s/ARGUMENTS/'m', 'twice', 'v', test_table => 'inside'/r), '100/100 500/100', 'one duplicate of each test row is excluded');
is(run_sql($sizes =~ s/ARGUMENTS/'m', 'few', 'v', test_table => 'overlap'/r), '100/100 300/100', 'ordinary duplicates stay');

my %has_leakage = (
	q{'m', 'few', 'v', test_table => 'inside'} => 1,
	q{'axes', 'few', 'v'} => 1,
	q{'axes', 'held_out', 'v'} => 0,
	q{'axes', 'few', 'v', test_table => 'held_out'} => 0);
for my $arguments (sort keys %has_leakage)
{
	my (undef, undef, $messages) = $node->psql('postgres', "SELECT nnembed_evaluate($arguments)");

	like($messages, $has_leakage{$arguments} ? qr/NOTICE: .* may have trained/ : qr/^$/, "notices of $arguments");
}

# Privileges.
run_sql(
	q{
	ALTER TABLE cloud ENABLE ROW LEVEL SECURITY;
	CREATE POLICY forty ON cloud TO outsider USING (id <= 40);
});
my $as_outsider = $sizes =~ s/ARGUMENTS/'m', 'cloud', 'v'/r;
like(get_error($node, 'outsider', $as_outsider), qr/^42501: .* model/, 'the model must be granted');
run_sql('GRANT SELECT ON nnembed_store.m TO outsider; GRANT SELECT (id) ON cloud TO outsider');
like(get_error($node, 'outsider', $as_outsider), qr/^42501: .* table cloud/, 'the column must be granted');
run_sql('GRANT SELECT (v) ON cloud TO outsider');
is(run_sql_as($node, 'outsider', $as_outsider), '20/20 20/20', 'row-level security applies');

# Invalid input.
is(run_sql('SELECT nnembed_quality(v, v) IS NULL FROM few WHERE false'), 't', 'no rows return NULL');
is(run_sql('SELECT nnembed_quality(v, v) IS NULL FROM few GROUP BY id <= 2 ORDER BY id <= 2'), "f\nt", 'a group of two rows returns NULL');
is(run_sql(q{SELECT nnembed_quality(transform_vector(v, 0, 0), v, '{"metric": "cosine"}') IS NULL FROM few}), 't', 'only zero-norm rows return NULL under cosine');
my @errors = (
	[ q{nnembed_fit(v, 2, 'pairwise', '{"min_distances": "none", "epsilon": 0.5}') FROM few}, qr/^22023: .*when "min_distances" is "none"/ ],
	[ 'nnembed_quality(v, v[1:1 + id % 2]) FROM few', qr/^2202E: vectors differ in length/ ],
	[ q{nnembed_quality(v, v || 'NaN'::real) FROM few}, qr/^22023: .*NaN/ ],
	[ 'nnembed_quality(transform_vector(v, 1e200, 0), v) FROM few', qr/^22003/ ],
	[ 'nnembed_quality(v, id) FROM few', qr/^42804/ ],
	[ q{nnembed_quality(v, v, '{"k": 1}') FROM few}, qr/^22023: unknown option .*metric, sample, seed/ ],
	[ q{nnembed_quality(v, v, jsonb_build_object('seed', id)) FROM few}, qr/^22023: options must be the same/ ],
	[ q{nnembed_evaluate('nothing', 'few', 'v')}, qr/^42704/ ],
	[ q{nnembed_evaluate('m', 'few', 'w')}, qr/^42703/ ],
	[ q{nnembed_evaluate('m', 'few', 'id')}, qr/^42804/ ],
	[ q{nnembed_evaluate('m', NULL, 'v')}, qr/^22004/ ],
	[ q{nnembed_evaluate('m', 'points', 'v')}, qr/^2202E: model takes vectors of 8/ ],
	[ q{nnembed_evaluate('m', 'few', 'v', '{"curves": 1}')}, qr/^22023: .*true or false/ ],
	[ q{1; CREATE TEMP VIEW five AS TABLE few LIMIT 5; SELECT nnembed_evaluate('m', 'five', 'v')}, qr/^22023: too few rows/ ]);
like(get_error($node, 'trainer', "SELECT $_->[0]"), $_->[1], "rejected: $_->[0]") for @errors;

done_testing();
