# WAL replay: a standby and a recovered server have the same index as the primary.
use strict;
use warnings;
use IPC::Run;
use SearchTest qw(start_search_node create_indexes_sql compare_searches_sql);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

# Replay stops if a page differs from the primary's.
my $primary = start_search_node('primary', 'wal_consistency_checking = generic', allows_streaming => 1);

$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

# At a low recall, the rows found depend on every part of the index.
sub get_search_digest
{
	my ($node, $table) = @_;

	return $node->safe_psql(
		'postgres', qq{
		SELECT setseed(0.5);
		SET nnembed.recall = 0.5;
		SELECT md5(string_agg(get_rows(format('SELECT id FROM $table ORDER BY v %s %L LIMIT 20', op, random_point(n, 24)))::text, ''))
		FROM unnest('{<->,<=>,<#>}'::text[]) AS op, generate_series(1, 20) AS n});
}

sub check_exact_search
{
	my ($node, $table, $name) = @_;

	return is($node->safe_psql('postgres', 'SELECT setseed(0.5) \gset' . "\n" . compare_searches_sql($table, 24)), 'match', $name);
}

sub insert_rows_sql
{
	my ($table, $first, $last) = @_;

	return qq{
		SELECT setseed($first / 1e6);
		INSERT INTO $table SELECT id, CASE id % 50 WHEN 0 THEN NULL WHEN 1 THEN array_fill(0, '{24}')
			ELSE random_point(id % 30, 24) END FROM generate_series($first, $last) AS id;};
}

my @steps = (
	[ 'an empty build', 'CREATE TABLE items (id integer, v real[]);' . create_indexes_sql('items') ],
	[ 'the first rows', q{BEGIN; INSERT INTO items VALUES (0, '{1,2}'); ROLLBACK;} . insert_rows_sql('items', 1, 100) ],
	[ 'a build', 'BEGIN; TRUNCATE items; DROP INDEX items_l2, items_cosine, items_ip;'
		. insert_rows_sql('items', 1, 2000) . create_indexes_sql('items') . 'COMMIT' ],
	[ 'inserts', insert_rows_sql('items', 2001, 2300) ],
	[ 'a delete', 'DELETE FROM items WHERE id % 3 = 0' ],
	[ 'VACUUM', 'VACUUM items' ],
	[ 'inserts into freed space', insert_rows_sql('items', 2301, 2600) ],
	[ 'REINDEX CONCURRENTLY', 'REINDEX TABLE CONCURRENTLY items' ]);

for my $step (@steps)
{
	my ($name, $sql) = @$step;

	$primary->safe_psql('postgres', $sql);
	$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
	is(get_search_digest($standby, 'items'), get_search_digest($primary, 'items'), "the standby finds the same rows after $name");
	check_exact_search($standby, 'items', "the standby is exact after $name");
}

$primary->safe_psql('postgres',
	'CREATE UNLOGGED TABLE unlogged_items (LIKE items);' . insert_rows_sql('unlogged_items', 1, 1200) . create_indexes_sql('unlogged_items'));
$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
is($standby->safe_psql('postgres', 'SELECT string_agg(DISTINCT "table"::text, $$ $$) FROM nnembed_indexes'),
	'items', 'a standby lists only the indexes that it can read');

$standby->promote;
$standby->safe_psql('postgres', insert_rows_sql('items', 3001, 3100) . insert_rows_sql('unlogged_items', 1, 100));
check_exact_search($standby, $_, "a promoted standby accepts inserts into $_") for qw(items unlogged_items);
$standby->stop;

# A crash with committed changes since the checkpoint and a transaction in the middle of its inserts. With
# wal_level = minimal, a build in the transaction that created the table is synced instead of logged.
for my $level ('replica', 'minimal')
{
	$primary->append_conf('postgresql.conf', "wal_level = $level\nmax_wal_senders = 0\nwal_consistency_checking = ''");
	$primary->restart;
	$primary->safe_psql('postgres',
		    "BEGIN; CREATE TABLE $level (LIKE items);" . insert_rows_sql($level, 1, 1500) . create_indexes_sql($level)
		  . insert_rows_sql($level, 1501, 1600) . 'COMMIT;'
		  . "DELETE FROM $level WHERE id % 4 = 0; VACUUM $level;" . insert_rows_sql($level, 1601, 2200));

	my $size = $primary->safe_psql('postgres', "SELECT pg_indexes_size('$level')");
	my $writer = IPC::Run::start(
		[ 'psql', '-Xq', '-d', $primary->connstr('postgres'), '-c',
			"DO \$\$ BEGIN LOOP INSERT INTO $level VALUES (-1, random_point(1, 24)); END LOOP; END \$\$" ],
		'2>', \my $errors);

	$primary->poll_query_until('postgres', "SELECT pg_indexes_size('$level') > $size + 100000") or die 'no inserts';
	$primary->safe_psql('postgres', insert_rows_sql($level, 2201, 2210));
	$primary->stop('immediate');
	$writer->finish;
	$primary->start;

	is($primary->safe_psql('postgres', "SELECT count(*) FROM (SELECT FROM $level ORDER BY v <-> array_fill(1, '{24}')) AS found"),
		1810, "$level: every committed row is found after a crash");
	check_exact_search($primary, $level, "$level: searches are exact after the crash");
	$primary->safe_psql('postgres', insert_rows_sql($level, 3001, 3300) . "VACUUM $level;" . insert_rows_sql($level, 3301, 3900));
	check_exact_search($primary, $level, "$level: searches are exact after more inserts and VACUUM");
	is($primary->safe_psql('postgres', "VACUUM $level; SELECT DISTINCT rows FROM nnembed_indexes WHERE \"table\" = '$level'::regclass"),
		2710, "$level: VACUUM removes the entries of the aborted transaction");
}

is($primary->safe_psql('postgres', q{SELECT DISTINCT state FROM nnembed_indexes WHERE "table" = 'unlogged_items'::regclass}),
	'untrained', 'a crash empties an unlogged index');
$primary->safe_psql('postgres', insert_rows_sql('unlogged_items', 1, 100));
check_exact_search($primary, 'unlogged_items', 'the emptied index accepts inserts');

done_testing();
