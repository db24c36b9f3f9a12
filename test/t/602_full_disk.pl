# An operation on a full disk raises an error, and leaves models and indexes intact. The disk is a tablespace on a
# small tmpfs, in a mount namespace that is private to this test and its server.
use strict;
use warnings;
use ModelTest qw(get_error);
use Test::More;

BEGIN
{
	my @unshare = qw(unshare --user --map-current-user --keep-caps --mount);

	if (!$ENV{NNEMBED_OWN_MOUNTS})
	{
		local $ENV{NNEMBED_OWN_MOUNTS} = 1;
		local $ENV{PERL5LIB} = join ':', @INC;

		plan skip_all => 'this system does not let a user mount a tmpfs' if system("@unshare mount -t tmpfs none test 2>/dev/null");
		exec @unshare, $^X, $0;
	}
}
use PostgreSQL::Test::Utils;
use MaintenanceTest qw(start_maintenance_node create_table_sql insert_rows_sql wait_until_idle);

my $disk = PostgreSQL::Test::Utils::tempdir_short;
system_or_bail(qw(mount -t tmpfs -o size=8m none), $disk);

my $node = start_maintenance_node('full_disk', 'nnembed.auto_retrain = off');
my $admin = $node->safe_psql('postgres', 'SELECT current_user');
my $no_space = qr/^53100: .*No space left on device/;

sub run_sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

# Fills the disk, leaving `$pages` pages free. The checkpoint removes the files of dropped relations.
sub fill_disk
{
	my ($pages) = @_;

	run_sql('CHECKPOINT');
	system "cat /dev/zero >>$disk/filler 2>/dev/null";
	return truncate("$disk/filler", (-s "$disk/filler") - 8192 * $pages) || die "cannot free $pages pages";
}

mkdir "$disk/space";
run_sql("CREATE TABLESPACE small LOCATION '$disk/space'");
run_sql(create_table_sql('items') . insert_rows_sql('items', 1, 2000) . q{
	REINDEX (TABLESPACE small) INDEX items_v;
	SET default_tablespace = small;
	SELECT nnembed_save('m', nnembed_fit(v, 2, 'pca')) FROM points;
});
my $state = q{SELECT md5(nnembed_model('m')::text), (SELECT count(*) FROM nnembed_models), list_indexes('items'),
	pg_relation_filenode('items_v'), nnembed_verify('items_v') - count(*) FROM items};
my $expected_state = run_sql($state);
like($expected_state, qr/\|1\|items_v\|\d+\|0$/, 'there is a model, and an index with one entry per row');

fill_disk(0);
my $network = q{2, 'neural', '{"steps": 1}'};
my %operations = (
	'replacing a model' => "SELECT nnembed_save('m', nnembed_fit(v, $network)) FROM points",
	'a job that replaces it' => "SELECT nnembed_train('m', 'points', 'v', $network); SELECT nnembed_wait('m')",
	'a job for a new one' => "SET default_tablespace = small; SELECT nnembed_train('n', 'points', 'v', $network); SELECT nnembed_wait('n')",
	'a build whose temporary file is on the full disk' =>
	  q{SET temp_tablespaces = small; SET maintenance_work_mem = '1MB'; CREATE INDEX ON items USING nnembed (v)},
	'a quality measure that spills to the full disk' =>
	  q{SET temp_tablespaces = small; SET work_mem = '64kB'; SELECT nnembed_quality(v, v[:2]) FROM items});
for my $name (sort keys %operations)
{
	like(get_error($node, $admin, $operations{$name}), $no_space, "$name fails");
	is(run_sql($state), $expected_state, "$name changes nothing");
}

# The disk fills at successively later points of a rebuild.
my $pages = run_sql(q{SELECT pg_relation_size('items_v') / 8192});
for my $free_pages (map { int($pages * $_ / 8) } 0 .. 7)
{
	fill_disk($free_pages);
	like(get_error($node, $admin, 'REINDEX INDEX items_v'), $no_space, "a rebuild with $free_pages of $pages pages free fails");
}
is(run_sql($state), $expected_state, 'the old index is intact');

# The disk fills at different points of an insert. Each row commits separately, so the earlier rows remain.
for my $free_pages (0 .. 5)
{
	fill_disk($free_pages);
	like(
		get_error(
			$node, $admin, q{DO $$ BEGIN LOOP
				INSERT INTO items SELECT count(*) + 1, make_point(count(*)::integer + 1) FROM items; COMMIT;
			END LOOP; END $$}),
		$no_space,
		"inserts stop after $free_pages more pages");
	is(run_sql($state), $expected_state, 'the index holds every row');
}

# A background rebuild backs off, leaves no orphaned index, and succeeds when space is freed.
fill_disk(400);
run_sql(insert_rows_sql('items', 10001, 16000, 5));
fill_disk(10);
run_sql(q{SET nnembed.auto_retrain = on; ANALYZE items});
wait_until_idle($node, 'items_v', q{last_sqlstate = '53100' AND list_indexes('items') = 'items_v'}, 'retraining fails');
is(run_sql($state), $expected_state, 'the old index is intact');
unlink "$disk/filler";
run_sql('ALTER SYSTEM SET nnembed.auto_retrain = on; SELECT pg_reload_conf()');
wait_until_idle($node, 'items_v', q{state = 'trained'}, 'retraining is retried');
is(run_sql(q{SELECT nnembed_verify('items_v')}), run_sql('SELECT count(*) FROM items'), 'the new index holds every row');

$node->stop;
system_or_bail('umount', $disk);
done_testing();
