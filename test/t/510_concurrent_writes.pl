# Searches stay correct while other sessions write and VACUUM.
use strict;
use warnings;
use ModelTest qw(open_session run_in_session close_session);
use SearchTest qw(start_search_node compare_searches_sql);
use PostgreSQL::Test::Utils;
use Test::More;
use Workload qw(create_items_sql %WRITES %READS);

my $node = start_search_node('concurrency');
my $admin = $node->safe_psql('postgres', 'SELECT current_user');

my %scripts = (%WRITES, 'search@6' => $READS{'search@6'}, 'vacuum@2' => 'VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) items;');

$node->safe_psql('postgres', create_items_sql(0));
for my $built_rows (0, 2000)
{
	$node->safe_psql('postgres',
		"TRUNCATE items; INSERT INTO items (v) SELECT random_vector() FROM generate_series(1, $built_rows); REINDEX TABLE items");
	$node->pgbench(
		'--no-vacuum --client=5 --random-seed=1 --transactions=' . ($ENV{ROUNDS} // 1) * 60,
		0, [qr/actually processed/], [qr/random seed/], "built on $built_rows rows",
		{ map { ("${built_rows}_$_" => $scripts{$_}) } keys %scripts });
	is($node->safe_psql('postgres', compare_searches_sql('items', 12)), 'match', 'searches are exact afterward');
	is( $node->safe_psql(
			'postgres', 'VACUUM (INDEX_CLEANUP ON) items; SELECT DISTINCT rows, nnembed_verify(index) FROM nnembed_indexes'),
		$node->safe_psql('postgres', 'SELECT count(*), count(*) FROM items'),
		'each index holds each row once');
}

my $session = open_session($node, $admin);

# A cursor holds the TIDs of dead rows. VACUUM frees their heap and index slots, and new rows reuse them.
my $query = q{SELECT id FROM items ORDER BY v <-> array_fill(1, '{12}'), id};
$node->safe_psql('postgres', 'DELETE FROM items WHERE id % 2 = 0');
my $expected = run_in_session($session, "BEGIN; SELECT id FROM ($query) AS found; DECLARE rest CURSOR FOR $query");
my $first = run_in_session($session, 'FETCH 5 FROM rest');
$node->safe_psql('postgres',
	'VACUUM (TRUNCATE OFF) items; INSERT INTO items (v) SELECT random_vector() FROM generate_series(1, 1500)');
is("$first\n" . run_in_session($session, 'FETCH ALL FROM rest; COMMIT'), $expected, 'slot reuse does not affect an open cursor');

# SKIP LOCKED continues with the next nearest rows.
my @exact = split /\n/, $node->safe_psql('postgres', "SET nnembed.recall = 1; $query LIMIT 20");
my $locking_query = "$query LIMIT 10 FOR UPDATE SKIP LOCKED";
my $locked_ids = run_in_session($session, "BEGIN; $locking_query");
is("$locked_ids\n" . $node->safe_psql('postgres', $locking_query), join("\n", @exact), 'SKIP LOCKED returns the full LIMIT');
run_in_session($session, 'COMMIT');

# A session that has searched an index detects a rebuild by another session.
run_in_session($session, "$query LIMIT 10");
$node->safe_psql('postgres', 'UPDATE items SET v = scale_vector(v, -100, 5); REINDEX TABLE items');
is(run_in_session($session, compare_searches_sql('items', 12)), 'match', 'a rebuilt index is used immediately');

close_session($session);
done_testing();
