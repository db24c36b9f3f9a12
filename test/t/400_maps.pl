# The parts of nnembed_map that pg_regress cannot test: progress, cancellation, threads, memory and spilling to disk.
use strict;
use warnings;
use ModelTest qw(start_node get_error);
use Test::More;

my $node = start_node('maps', '');
my $admin = $node->safe_psql('postgres', 'SELECT current_user');

$node->safe_psql(
	'postgres', q{
	SELECT setseed(0.5);
	CREATE TABLE cloud AS SELECT id, ARRAY[random() + id % 3, random(), random(), random()]::real[] AS v
		FROM generate_series(1, 6000) AS id;
	CREATE FUNCTION sleep_at_row(id integer, v real[]) RETURNS real[] LANGUAGE sql
		AS 'SELECT pg_sleep(3.1) WHERE id = 2; SELECT v';
});

sub get_map_digest
{
	my ($settings, $row_count) = @_;

	return $node->safe_psql(
		'postgres', "$settings; SELECT md5(string_agg(xy::text, ',' ORDER BY id))
		FROM (SELECT id, nnembed_map(v) OVER (ORDER BY id) AS xy FROM cloud WHERE id <= $row_count) AS mapped");
}

for my $row_count (700, 6000)
{
	is( get_map_digest('SET nnembed.max_threads = 1', $row_count),
		get_map_digest('SET nnembed.max_threads = 4; SET work_mem = 64', $row_count),
		"the map of $row_count rows does not depend on the thread count or on spilling");
}

my $notices;
$node->psql(
	'postgres', 'SELECT nnembed_map(sleep_at_row(id, v)) OVER (ORDER BY id) FROM cloud WHERE id <= 100',
	stderr => \$notices,
	on_error_die => 1);
like($notices, qr/NOTICE:  nnembed_map: (reading|placing) rows, \d+%/, 'a long run shows its progress');

like(
	get_error($node, $admin, q{SET statement_timeout = 300; SELECT nnembed_map(v, 32, 'ms_jse') OVER () FROM cloud}),
	qr/^57014: /, 'a timeout stops a map');

my $limited_map = q{SET nnembed.max_memory = '4MB'; SELECT nnembed_map(v, 2, 'ms_jse') OVER};
like(get_error($node, $admin, "$limited_map () FROM cloud"), qr/^53400: /, 'nnembed.max_memory limits a map');
is(get_error($node, $admin, "$limited_map (PARTITION BY id % 200) FROM cloud"), 'ok', 'the limit applies to one partition at a time');

done_testing();
