# Kills a server process at a random moment of each workload, and checks the state after recovery. KILLS is the count.
use strict;
use warnings;
use PostgreSQL::Test::Utils;
use SearchTest qw(start_search_node compare_searches_sql);
use Workload qw(create_items_sql start_clients %WRITES);
use Test::More;

srand($ENV{SEED} // 1);

# With buffers this small, WAL and pages are written out in the middle of every operation.
my $node = start_search_node(
	'crashes', qq{
	wal_consistency_checking = '${\ ($ENV{WAL_CHECK} // 'generic')}'
	nnembed.auto_retrain = on
	restart_after_crash = on
	shared_buffers = 1MB
	wal_buffers = 32kB
	max_wal_size = 32MB
	min_wal_size = 32MB
	checkpoint_warning = 0
	statement_timeout = ${PostgreSQL::Test::Utils::timeout_default}s
}, allows_streaming => 1);

sub run_sql
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

run_sql(create_items_sql(1500) . <<'END');
	CREATE TABLE untrained (v real[]);
	CREATE INDEX untrained_v ON untrained USING nnembed (v);
	CREATE TABLE sample AS SELECT v FROM items WHERE v IS NOT NULL LIMIT 1200;
	SELECT nnembed_save('kept', nnembed_fit(v, 4, 'pca')) FROM sample;
END

# Polls at random intervals, so that every moment of the workload is equally likely. It runs in another database,
# because its snapshot would block the worker's rebuild.
$node->safe_psql('template1', <<'END');
	CREATE FUNCTION choose_process(source text, seed float8) RETURNS integer LANGUAGE plpgsql AS $$
	DECLARE
		pid integer;
	BEGIN
		PERFORM setseed(seed);
		PERFORM pg_sleep(random() * 0.3);
		WHILE pid IS NULL LOOP
			PERFORM pg_sleep(-0.05 * ln(1 - random())), pg_stat_clear_snapshot();
			EXECUTE 'SELECT pid FROM ' || source INTO pid;
		END LOOP;
		RETURN pid;
	END $$;
END

my $train = q{SELECT nnembed_train('NAME', 'sample', 'v', 4, 'neural', '{"steps": 10}');} . "\nSELECT nnembed_wait('NAME');\n";

# Each workload: its pgbench scripts, and the FROM clause that finds its process.
my @workloads = (
	[ insert => \%WRITES, q{pg_stat_activity WHERE application_name = 'pgbench' AND state = 'active' AND query ~ 'random_vector'} ],
	[ VACUUM => { vacuum => "SET nnembed.auto_retrain = off;\nUPDATE items SET v = random_vector() WHERE random() < 0.1;\n"
			. "SET vacuum_cost_delay = 0.1; SET vacuum_cost_limit = 20;\nVACUUM (INDEX_CLEANUP ON) items;" },
		q{pg_stat_progress_vacuum WHERE phase = 'vacuuming indexes'} ],
	[ build => { reindex => 'REINDEX TABLE items;',
			create => "DROP INDEX IF EXISTS extra;\nCREATE INDEX extra ON sample USING nnembed (v);" },
		q{pg_stat_progress_create_index WHERE command !~ 'CONCURRENTLY'} ],
	[ retraining => { load => "TRUNCATE untrained;\nINSERT INTO untrained TABLE sample;\n\\sleep 1500 ms" },
		q{pg_stat_activity WHERE backend_type = 'nnembed upkeep' AND state = 'active'} ],
	[ training => { replace => $train =~ s/NAME/kept/gr,
			create => "SELECT nnembed_drop(name) FROM nnembed_models WHERE name = 'new';\n" . $train =~ s/NAME/new/gr },
		q{pg_stat_activity WHERE backend_type = 'nnembed training'} ]);

# The process can exit before the signal arrives. After one is killed, the postmaster terminates the others.
sub kill_process
{
	my ($source) = @_;

	1 until kill 'KILL', $node->safe_psql('template1', "SELECT choose_process(\$\$$source\$\$, ${\ rand})");
	return;
}

my $kill_count = $ENV{KILLS} // @workloads;
my %orphan_counts;

for my $round (1 .. $kill_count)
{
	my ($workload, $scripts, $source) = @{ $workloads[ $round % @workloads ] };
	my $clients = start_clients($node, $scripts, '--time=3600', '--client=' . ($workload eq 'insert' ? 3 : 1));

	kill_process($source);
	$node->stop('immediate');
	$clients->{process}->kill_kill;
	$node->start;

	my $name = "kill $round, in $workload";

	$orphan_counts{$workload}++ if run_sql('SELECT count(*) FROM pg_index WHERE NOT indisvalid');
	is(run_sql(q{SELECT count(*) FROM nnembed_jobs WHERE finished_at IS NULL AND state <> 'failed'}), 0, "$name: no job runs");
	is( run_sql(q{SELECT DISTINCT cardinality(reduce(relname, array_fill(1, '{12}')))
			FROM pg_class WHERE relnamespace = 'nnembed_store'::regnamespace AND relkind = 'r'}),
		4, "$name: every model is intact");

	# A query of nnembed_indexes makes the worker drop its orphaned indexes.
	ok( $node->poll_query_until('postgres', q{
			SELECT count(*) > 0, ARRAY(SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid) FROM nnembed_indexes}, 't|{}'),
		"$name: no invalid index remains");
	is( run_sql(q{BEGIN; LOCK items, untrained, sample IN SHARE MODE;
			SELECT verify_indexes(), array_agg(DISTINCT nnembed_verify(indexrelid) - CASE indrelid WHEN 'untrained'::regclass
				THEN (SELECT count(*) FROM untrained) ELSE 1200 END)
			FROM pg_index WHERE indisvalid AND indrelid IN ('untrained'::regclass, 'sample'::regclass)}),
		'3|{0}', "$name: the indexes verify, with one entry per row");
	is(run_sql(compare_searches_sql('items', 12)), 'match', "$name: exact search equals a sequential scan");
	run_sql('VACUUM items') if $workload eq 'build';
}

my $log = slurp_file($node->logfile);

unlike($log, qr/PANIC|inconsistent page|terminated by signal (?!9:)/, 'the log shows no other failure');
diag "$kill_count kills; orphaned indexes left and then dropped, by workload: ",
  join ', ', map { "$_ $orphan_counts{$_}" } sort keys %orphan_counts
  if $ENV{KILLS};

done_testing();
