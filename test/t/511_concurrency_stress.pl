# Sixteen clients write and search during VACUUM, REINDEX CONCURRENTLY and retraining, while four more search a standby.
# DURATION is in seconds, and RATE limits the primary's transactions per second.
use strict;
use warnings;
use List::Util qw(max min);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ProcessTest qw(get_process_status);
use SearchTest qw(start_search_node compare_searches_sql);
use Test::More;
use Time::HiRes qw(sleep time);
use Workload qw(create_items_sql start_clients %WRITES %READS);

my $duration = $ENV{DURATION} // 4;
my $rate = $ENV{RATE} || 0;

# Memory is compared only after the caches have had this long to fill.
my $warm_up_seconds = max(60, $duration / 4);

srand($ENV{SEED} // 1);

# Makes glibc unmap large blocks when they are freed, so that a backend's RSS follows its allocations.
local $ENV{MALLOC_MMAP_THRESHOLD_} = 32768;

my $primary = start_search_node(
	'primary', q{
	nnembed.auto_retrain = on
	autovacuum = on
	autovacuum_naptime = 10s
	shared_buffers = 4MB
	max_connections = 30
	hot_standby_feedback = on
	max_standby_streaming_delay = -1
}, allows_streaming => 1);

$primary->safe_psql('postgres', create_items_sql(1200));
$primary->backup('base');

my $standby = PostgreSQL::Test::Cluster->new('standby');

$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

# The private memory of each of pgbench's backends, in kB.
sub get_backend_memory
{
	my ($node) = @_;
	my @pids = split /\n/, $node->safe_psql('postgres', q{SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench'});

	return { map { ($_ => get_process_status($_, 'RssAnon')) } @pids };
}

sub get_min_memory
{
	my ($pid, @samples) = @_;
	return min map { $_->{$pid} } @samples;
}

sub count_rebuilds
{
	return scalar(() = slurp_file($primary->logfile) =~ /retrained index/g);
}

# The indexes are due from the start, so that even a short run includes a rebuild.
$primary->safe_psql('postgres', 'INSERT INTO items (v) SELECT random_vector() FROM generate_series(1, 600)');
ok($primary->poll_query_until('postgres', 'SELECT max(built_rows) FROM nnembed_indexes', 1800), 'the worker has started');

# A standby cancels a query whose lock or pin deadlocks with replay, with any index type.
my $start = time;
my %clients = (
	primary => start_clients($primary, { %WRITES, %READS }, '--client=16', "--time=$duration", $rate ? "--rate=$rate" : ()),
	standby => start_clients($standby, \%READS, '--client=4', "--time=$duration", '--max-tries=10',
		$rate ? '--rate=' . $rate / 5 : ()));
my @commands = (
	[ verify => $primary, 'SELECT verify_indexes()' ],
	[ VACUUM => $primary, 'VACUUM (INDEX_CLEANUP ON) items' ],
	[ 'standby verify' => $standby, 'SELECT verify_indexes()' ],
	[ REINDEX => $primary, 'REINDEX INDEX CONCURRENTLY items_cosine' ]);
my (%totals, @errors, @memory);

for (my $iteration = 0; $iteration < @commands || time < $start + $duration - 5; $iteration++)
{
	my ($name, $node, $sql) = @{ $commands[ $iteration % @commands ] };
	my ($status, $verified, $error) = $node->psql('postgres', $sql);

	push @errors, "$name: $error" if $status != 0 && $error !~ /conflict with recovery/;
	$totals{$name} += $name =~ /verify/ ? $verified || 0 : 1;
	push @memory, { map { ($_->name => get_backend_memory($_)) } $primary, $standby }
	  if time > $start + $warm_up_seconds && time < $start + $duration - 5;
	sleep rand($duration > 60 ? 4 : 0.3);
}
is_deeply(\@errors, [], 'maintenance and verification succeed while the clients run');

for my $name (sort keys %clients)
{
	my $finished = $clients{$name}{process}->finish;
	my $output = slurp_file($clients{$name}{output});

	ok($finished && $output =~ /^number of failed transactions: 0 /m, "no client of the $name fails") or diag $output;
	$totals{"$name transactions"} = $1 if $output =~ /actually processed: (\d+)/;
}

my $expected = qr/skipping index "(?:nnembed_retrain_leftover_\d+|\w+_ccold)"|canceling autovacuum|due to conflict with recovery/;

is_deeply([ grep { /ERROR|WARNING|PANIC|deadlock|terminated by signal/ && !/$expected/ } split /\n/, slurp_file($_->logfile) ],
	[], 'the log of the ' . $_->name . ' is clean')
  for $primary, $standby;
cmp_ok($totals{verify} + $totals{'standby verify'}, '>', $duration / 60, 'indexes were verified during the run');

# A sample can fall in the middle of a query, so the minimum of the first third is compared with that of the last.
for my $node (@memory >= 6 ? ($primary, $standby) : ())
{
	my $name = $node->name;
	my @early = map { $_->{$name} } @memory[ 0 .. @memory / 3 ];
	my @late = map { $_->{$name} } @memory[ -@early .. -1 ];
	my @growth = sort { $a <=> $b } map { get_min_memory($_, @late) - get_min_memory($_, @early) } keys %{ $early[0] };

	is(scalar @growth, $node == $primary ? 16 : 4, "the memory of every backend of the $name is sampled");
	cmp_ok($growth[-1], '<', 1024, "no backend of the $name grows by 1 MB");
	$totals{"$name growth"} = "median $growth[ $#growth / 2 ] kB and at most $growth[-1] kB";
}
$totals{retrainings} = count_rebuilds();
cmp_ok($totals{retrainings}, '>', $duration / 300, 'the worker keeps retraining');

$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));

my $rows = $primary->safe_psql('postgres', 'SELECT count(*) FROM items');

is($primary->safe_psql('postgres', compare_searches_sql('items', 12)), 'match', 'searches are exact afterward');
$primary->stop('immediate');
$standby->promote;
is( $standby->safe_psql(
		'postgres', q{
		SET nnembed.auto_retrain = off;
		INSERT INTO items (v) SELECT random_vector() FROM generate_series(1, 300);
		VACUUM items;
		SELECT DISTINCT nnembed_verify(indexrelid) FROM pg_index WHERE indrelid = 'items'::regclass AND indisvalid}),
	$rows + 300, 'the promoted standby has every row, and accepts inserts');
is($standby->safe_psql('postgres', compare_searches_sql('items', 12)), 'match', 'the promoted standby is exact');
diag join ', ', map { "$_: $totals{$_}" } sort keys %totals if $ENV{DURATION};

done_testing();
