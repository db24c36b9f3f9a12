# nnembed.max_memory and nnembed.max_threads apply to every operation, and only privileged roles can raise them.
use strict;
use warnings;
use ModelTest qw(start_node run_sql_as get_error open_session run_in_session close_session);
use PostgreSQL::Test::Utils;
use ProcessTest qw(get_process_status has_blas);
use Test::More;

my $node = start_node('limits', "nnembed.max_memory = 2MB\nnnembed.max_threads = 1\nnnembed.auto_retrain = off");
my $limit_error = qr/^53400: memory needed exceeds nnembed.max_memory \(2MB\)/;

# `wide` holds 6 MB of vectors.
$node->safe_psql(
	'postgres', q{
	CREATE TABLE wide AS SELECT id, array_fill(sin(id), '{476}')::real[] || v AS v
		FROM generate_series(1, 3000) AS id JOIN (SELECT id AS point, v FROM points) AS p ON point = id % 400 + 1;
	ALTER TABLE wide OWNER TO trainer;
	GRANT SELECT ON wide TO PUBLIC;
	GRANT CREATE ON SCHEMA public TO trainer;
	ALTER ROLE outsider SET nnembed.max_memory = '1GB';
	ALTER ROLE outsider SET nnembed.max_threads = 2;
});

my %large_operations = (
	'a sample' => q{SELECT nnembed_fit(v, 2, 'pca') IS NULL FROM wide},
	'training on a small sample' => q{SELECT nnembed_fit(v, 2, 'neural', '{"steps": 1}') IS NULL FROM wide WHERE id <= 400},
	'many small samples' => q{SET enable_sort = off; SET work_mem = '4GB'; SET hash_mem_multiplier = 1000;
		SELECT nnembed_fit(v[:50], 2, 'pca') IS NULL FROM wide GROUP BY id % 1000},
	'an evaluation' => q{SELECT nnembed_evaluate((SELECT nnembed_fit(v, 2, 'pca') FROM wide WHERE id <= 3), 'wide', 'v', '{"sample": 20}')},
	'a quality measure' => q{SELECT nnembed_quality(v, v[:2]) IS NULL FROM wide WHERE id <= 1200},
	'a map' => q{SELECT nnembed_map(v, 2, 'pca') OVER () IS NULL FROM wide},
	'a plot' => q{SELECT nnembed_plot(ARRAY[sin(i), cos(i)]) IS NULL FROM generate_series(1, 100000) AS i},
	'a job' => q{SELECT nnembed_train(current_user, 'wide', 'v', 2, 'pca'); SELECT nnembed_wait(current_user)});
for my $operation (sort keys %large_operations)
{
	like(get_error($node, 'trainer', $large_operations{$operation}), $limit_error, "$operation exceeds the limit");
	is(get_error($node, 'outsider', $large_operations{$operation}), 'ok', "$operation succeeds for a role with a higher limit");
}

# Memory held by a failed or finished query no longer counts against the limit.
my $session = open_session($node, 'trainer');
my $pid = run_in_session($session, 'SELECT pg_backend_pid()');
my $small_fit = q{SELECT nnembed_fit(v, 2, 'pca') IS NOT NULL FROM points WHERE id <= 50};
like(run_in_session($session, $large_operations{'a sample'}), qr/exceeds nnembed.max_memory/, 'a query exceeds the limit');
is(run_in_session($session, "$small_fit;" x 50), join("\n", ('t') x 50), 'later queries can use the full limit');

# The limit does not apply to indexes and stored models.
run_sql_as($node, 'outsider',
	q{SELECT nnembed_save('large', nnembed_fit(v || v, 700, 'pca')) FROM wide WHERE id <= 50; GRANT SELECT ON nnembed_store.large TO PUBLIC});
is(run_in_session($session, q{SELECT cardinality(reduce(nnembed_model('large')::text::reducer, v || v)) FROM wide LIMIT 1}),
	700, 'a model larger than the limit is read and used');
is(run_in_session($session, 'CREATE INDEX ON wide USING nnembed (v); SELECT state FROM nnembed_indexes'), 'trained', 'an index is built');
is(get_process_status($pid, 'Threads'), 1, 'the build uses one thread');
close_session($session);

# The library is not preloaded, so a role can set placeholders for the GUCs before their privileges are known.
for my $setting (qw(max_memory max_threads))
{
	my $show = "SELECT count(*) FROM nnembed_jobs; SHOW nnembed.$setting";
	my $value = $setting eq 'max_memory' ? '8GB' : 8;
	my $limit = run_sql_as($node, 'trainer', $show);

	like(get_error($node, 'trainer', "$show; SET nnembed.$setting = '$value'"), qr/^42501/, "$setting cannot be set");
	is(run_sql_as($node, 'trainer', "SET nnembed.$setting = '$value'; $show"), $limit, "$setting cannot be set before the library is loaded");
	like(get_error($node, 'trainer', "ALTER ROLE trainer SET nnembed.$setting = '$value'"), qr/^42501/, "$setting cannot be set with ALTER ROLE");

	local $ENV{PGOPTIONS} = "-c nnembed.\U$setting\E=$value";
	like(get_error($node, 'trainer', $show), qr/^42501: permission denied to set/, "$setting cannot be set as a connection option");
	is($node->safe_psql('postgres', $show) =~ s/.*\n//r, $value, "a superuser can set $setting as a connection option");
}
is(get_error($node, 'trainer', 'ALTER ROLE trainer SET nnembed.recall = 0.9'), 'ok', 'any role can set nnembed.recall');
$node->safe_psql('postgres', 'GRANT SET ON PARAMETER nnembed.max_memory TO trainer');
{
	local $ENV{PGOPTIONS} = '-c nnembed.max_memory=1GB';
	is(get_error($node, 'trainer', $large_operations{'a job'}), 'ok', 'a role with the SET privilege can raise the limit, and its job inherits it');
}

# A backend that searches, writes and reduces never loads OpenBLAS. One that trains stays within the thread limit.
$session = open_session($node, 'outsider');
$pid = run_in_session($session, 'SELECT pg_backend_pid()');
$node->safe_psql('postgres', 'GRANT INSERT ON wide TO outsider');
my $search = 'SELECT count(*) FROM (SELECT FROM wide ORDER BY v <-> (SELECT v FROM wide LIMIT 1) LIMIT 5) AS near';
is( run_in_session(
		$session, "SET enable_seqscan = off; $search; SET nnembed.recall = 1; $search;
		INSERT INTO wide SELECT * FROM wide LIMIT 200; SELECT cardinality(reduce('outsider', v)) FROM wide LIMIT 1"),
	"5\n5\n2",
	'searches, inserts and reduce() succeed');
is_deeply([ has_blas($pid), get_process_status($pid, 'Threads') ], [ 0, 1 ], 'they load no OpenBLAS and start no thread');
run_in_session($session, $large_operations{'a sample'});
is(has_blas($pid), 1, 'training loads OpenBLAS');
cmp_ok(get_process_status($pid, 'Threads'), '<=', 2, 'training stays within nnembed.max_threads');
close_session($session);

done_testing();
