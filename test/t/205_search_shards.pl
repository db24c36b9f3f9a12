# Three servers hold a third of the rows each, and the first also merges them through postgres_fdw.
use strict;
use warnings;
use SearchTest qw(start_search_node);
use PostgreSQL::Test::Utils;
use Test::More;

my @shards = map { start_search_node("shard$_", "log_statement = all\nenable_seqscan = on\nrandom_page_cost = 4") } 0 .. 2;
my $coordinator = $shards[0];

$coordinator->safe_psql(
	'postgres', q{
	CREATE EXTENSION postgres_fdw;
	SELECT setseed(0.6);
	CREATE TABLE all_rows AS SELECT id, random_point(id % 50, 24) AS embedding FROM generate_series(1, 9000) AS id;
	INSERT INTO all_rows VALUES (0, NULL), (-1, NULL);
	CREATE TABLE probes AS SELECT id, random_point(id, 24) AS v FROM generate_series(1, 50) AS id;
	CREATE TABLE items (LIKE all_rows) PARTITION BY HASH (id)});

for my $n (0 .. $#shards)
{
	my ($host, $port) = ($shards[$n]->host, $shards[$n]->port);

	$shards[$n]->safe_psql('postgres', 'CREATE TABLE shard (id integer, embedding real[])');
	$coordinator->safe_psql(
		'postgres', qq{
		CREATE SERVER shard$n FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '$host', port '$port', dbname 'postgres', extensions 'nnembed', fdw_tuple_cost '10', batch_size '1000');
		CREATE USER MAPPING FOR CURRENT_USER SERVER shard$n;
		CREATE FOREIGN TABLE items$n PARTITION OF items FOR VALUES WITH (MODULUS 3, REMAINDER $n)
			SERVER shard$n OPTIONS (table_name 'shard')});
}
$coordinator->safe_psql('postgres', 'INSERT INTO items TABLE all_rows; ANALYZE items, all_rows');
$_->safe_psql('postgres', 'CREATE INDEX shard_idx ON shard USING nnembed (embedding); ANALYZE') for @shards;

# The function is extracted from the manual.
my ($function) = slurp_file('docs/scaling.md') =~ /^(CREATE FUNCTION nearest_items.*?^\$\$;)/ms or BAIL_OUT('no function');

$coordinator->safe_psql('postgres', $function);

# Runs a query on the coordinator. Returns its output, and the queries that the last shard received.
sub run_and_capture_remote
{
	my ($query) = @_;
	my $offset = -s $shards[-1]->logfile;
	my $output = $coordinator->safe_psql('postgres', $query);

	return ($output, join "\n", slurp_file($shards[-1]->logfile, $offset) =~ /(SELECT .*FROM public\.shard.*)/g);
}

# A query for the number of searches with too few or unordered rows, the mean recall and its standard error.
sub measure_recall_sql
{
	my ($search, $k) = @_;

	return qq{
		SELECT count(*) FILTER (WHERE cardinality(found) <> cardinality(best) OR found <> ARRAY(SELECT unnest(found) ORDER BY 1)),
			avg(recall), stddev(recall) / sqrt(count(*))
		FROM probes AS p,
			LATERAL (SELECT ARRAY($search) AS found,
				ARRAY(SELECT embedding <-> p.v FROM all_rows ORDER BY 1 LIMIT $k) AS best OFFSET 0) AS lists,
			LATERAL (SELECT avg((d <= best[$k])::integer) AS recall FROM unnest(found) AS d) AS recalls};
}

for my $recall (0.9, 0.99, 1)
{
	$_->safe_psql('postgres', "ALTER INDEX shard_idx SET (recall = $recall)") for @shards;

	my ($output, $sent) = run_and_capture_remote(measure_recall_sql('SELECT distance FROM nearest_items(p.v, 10)', 10));
	my ($mismatch_count, $mean, $standard_error) = split /\|/, $output;

	like($sent, qr/ORDER BY .*<->.* LIMIT /, "at $recall, shards are sent the order and the LIMIT");
	is($mismatch_count, 0, "at $recall, the merged rows fill the LIMIT, in order");
	cmp_ok($mean, '>=', $recall == 1 ? 1 : $recall - 0.005 - 2 * $standard_error, "at $recall, recall is $mean");
}

$_->safe_psql('postgres', 'ALTER INDEX shard_idx SET (recall = 0.5)') for @shards;

my ($output, $sent) = run_and_capture_remote(measure_recall_sql('SELECT embedding <-> p.v FROM items ORDER BY 1 LIMIT 10', 10));

like($sent, qr/\A(?!(?s:.*)LIMIT)(?s:.*)ORDER BY .*<->/, 'through the parent, shards are sent the order and no LIMIT');
like($output, qr/^0\|1\.0*\|/, 'without a remote LIMIT, the result is exact');

for my $shard (@shards)
{
	ok($shard->poll_query_until('postgres', "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'shard_idx'", 200),
		$shard->name . ' answered every search from its own index');
}

my $query_vector = $coordinator->safe_psql('postgres', 'SELECT quote_literal(v) FROM probes WHERE id = 1');

($output, $sent) = run_and_capture_remote("SELECT id FROM nearest_items($query_vector, 10)");
like($shards[-1]->safe_psql('postgres', "EXPLAIN DECLARE c CURSOR FOR $sent" =~ s/\$1/$query_vector/r =~ s/\$2/10/r),
	qr/Custom Scan \(nnembed\)/, 'the remote query uses the custom scan');
is($coordinator->safe_psql('postgres', "SELECT count(*), count(distance) FROM nearest_items($query_vector, 10000)"),
	'9002|9000', 'rows without a vector are not lost');

for my $type ('float8[]', 'numeric[]')
{
	($output, $sent) = run_and_capture_remote("SELECT id FROM items2 WHERE id > 10 ORDER BY embedding <-> ${query_vector}::$type LIMIT 10");
	like($sent, qr/WHERE .* ORDER BY .* LIMIT /, "a filter and a query of $type are sent too");
}

done_testing();
