# pg_upgrade keeps models, stored reductions and indexes, which need no rebuild. `make upgrade` runs this.
use strict;
use warnings;
use BackupTest qw(fill_database $MODELS $INDEXES check_indexes);
use ModelTest qw(run_sql_as get_error);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'make upgrade provides the old server' unless $ENV{NNEMBED_OLD_SERVER};

my $old = PostgreSQL::Test::Cluster->new('old', install_path => $ENV{NNEMBED_OLD_SERVER});
my $new = PostgreSQL::Test::Cluster->new('new');

for my $node ($old, $new)
{
	$node->init(extra => ['--data-checksums']);
	$node->append_conf('postgresql.conf', "enable_seqscan = off\nrandom_page_cost = 0\njit = off\nautovacuum = off");
}
$old->start;
fill_database($old);
$old->safe_psql('source', 'CREATE FUNCTION nnembed_store.not_a_model() RETURNS integer RETURN 7');
$old->safe_psql('postgres', q{CREATE EXTENSION nnembed VERSION '0.1.0'});

my $searches = q{
	SELECT md5(string_agg(near.id::text, ' ')) FROM (SELECT v FROM wide ORDER BY id LIMIT 50) AS query,
		LATERAL (SELECT id FROM wide ORDER BY v <-> query.v LIMIT 10) AS near};
my $builds = 'SELECT index, built_at FROM nnembed_indexes ORDER BY index::text';
my %before = map { $_ => run_sql_as($old, 'trainer', $_, 'source') } $MODELS, $INDEXES, $builds, $searches;
my $old_version = $old->safe_psql('postgres', 'SHOW server_version_num');

run_sql_as($old, 'trainer', q{SELECT nnembed_train('matrix', 'items', 'v', 2, 'neural', '{"steps": 1000000}')}, 'source');
$old->stop;

chdir $new->basedir or die "cannot enter the new server's directory";
command_ok(
	[
		'pg_upgrade', '--no-sync', '-d', $old->data_dir, '-D', $new->data_dir, '-b', "$ENV{NNEMBED_OLD_SERVER}/bin",
		'-s', $new->host, '-p', $old->port, '-P', $new->port
	],
	'pg_upgrade');
$new->start;
cmp_ok(int($new->safe_psql('postgres', 'SHOW server_version_num') / 10000), '>', int($old_version / 10000), 'the new server has a later major version');

is(run_sql_as($new, 'trainer', $MODELS, 'source'), $before{$MODELS}, 'owners, grants and results are identical');
is(run_sql_as($new, 'trainer', $INDEXES, 'source'), $before{$INDEXES}, 'the same indexes');
is(run_sql_as($new, 'trainer', $builds, 'source'), $before{$builds}, 'the indexes were not rebuilt');
is(run_sql_as($new, 'trainer', $searches, 'source'), $before{$searches}, 'searches return the same rows');
check_indexes($new, 'source', 'upgraded');
is(run_sql_as($new, 'trainer', q{SELECT state FROM nnembed_jobs WHERE name = 'matrix'}, 'source'),
	'failed', 'a job that the shutdown stopped has failed');
is( run_sql_as(
		$new, 'trainer', q{SELECT nnembed_train('matrix', 'items', 'v', 2, 'pca') \g /dev/null
		SELECT nnembed_wait('matrix') \g /dev/null
		SELECT dims FROM nnembed_models WHERE name = 'matrix'}, 'source'),
	2,
	'the job can be run again');

is(run_sql_as($new, 'trainer', 'SELECT nnembed_store.not_a_model()', 'source'), 7, 'another object in nnembed_store is kept');
is( $new->safe_psql('source', 'SELECT evtname, evtenabled FROM pg_event_trigger ORDER BY 1'),
	"nnembed_store_guard_end|A\nnnembed_store_guard_start|A",
	'the event triggers are still always enabled');
$new->safe_psql('postgres', 'ALTER EXTENSION nnembed UPDATE');
like(
	get_error($new, 'trainer', 'CREATE TABLE nnembed_store.x ()'),
	qr/^42501: permission denied to define/,
	'a 0.1.0 database can be updated after pg_upgrade');

done_testing();
