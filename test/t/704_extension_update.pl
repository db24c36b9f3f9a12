# A 0.1.0 database works with this library, and ALTER EXTENSION UPDATE makes it equal to a fresh install.
use strict;
use warnings;
use BackupTest qw(fill_database $MODELS $INDEXES check_indexes);
use Digest::SHA qw(sha256_hex);
use ModelTest qw(run_sql_as);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SearchTest qw(@OPERATORS);
use Test::More;

my %released_checksums = (
	'nnembed--0.1.0.sql' => '80153f9621ee6f699b53fe9d6b23dd4e1c7831c1e1443df1c9581237fd6efd20',
	'nnembed_vector--0.1.0.sql' => '0e53d80b1f4f11d8a186451b4ab8b8c30f7087d409d94ad8753ebc208d62155f');
my ($current_version) = slurp_file('nnembed.control') =~ /^default_version = '(.*)'/m;
my $temp_directory = PostgreSQL::Test::Utils::tempdir;
my $has_pgvector;

# Together these call every function of 0.1.0, and leave the database as it was.
my @calls = (
	(   map {
			my ($left_type, $right_type) = split;
			my $suffix = $left_type eq $right_type ? '' : '_mixed';
			map { "SELECT nnembed_$_$suffix('{1,2}'::$left_type\[], '{3,5}'::$right_type\[])" }
			  qw(l2_distance cosine_distance negative_dot)
		} 'real real', 'real float8', 'float8 real', 'float8 float8'),
	(map { "SELECT id FROM items ORDER BY v $_ (SELECT v FROM items WHERE id = 7) LIMIT 10" } @OPERATORS),
	(map { "SELECT nnembed_parse('[3, 4]'::$_)" } qw(text json jsonb)),
	q{SELECT index, state, rows FROM nnembed_indexes ORDER BY index::text},
	q{SELECT nnembed_recall('items_l2'), nnembed_verify('items_l2')},
	q{SELECT md5(nnembed_reducer_send(nnembed_model('matrix')::text::reducer))},
	q{SELECT nnembed_reducer_hash(nnembed_model('matrix')), nnembed_model('matrix') = nnembed_model('Network')},
	(map { "SELECT md5(nnembed_fit($_)::text) FROM items WHERE id <= 30" } 'v, 2', q{v, 2, 'pca'}, q{v, 2, 'pca', '{"seed": 1}'}),
	q{SELECT nnembed_save('copy', nnembed_model('matrix'))},
	q{SELECT name, owner, method, dims FROM nnembed_models ORDER BY name},
	q{SELECT nnembed_train('copy', 'items', 'v', 2, 'pca')},
	q{SELECT nnembed_wait('copy')},
	q{SELECT nnembed_cancel('copy')},
	q{SELECT name, state FROM nnembed_jobs ORDER BY name},
	q{SELECT reduce('copy', v), reduce(nnembed_model('copy'), v), frozen(v) FROM items WHERE id = 1},
	q{SELECT nnembed_freeze('copy', 'pg_temp.by_name', true) IS NOT NULL},
	q{SELECT nnembed_freeze(nnembed_model('copy'), 'pg_temp.by_value', true) IS NOT NULL},
	q{SELECT nnembed_drop('copy')},
	q{SELECT nnembed_map(v, 2, 'pca') OVER () FROM items WHERE id <= 5},
	(map { "SELECT (nnembed_quality(v, v[:3]$_)).auc FROM items WHERE id <= 100" } '', q{, '{"seed": 1}'}),
	(map { "SELECT test, auc FROM nnembed_evaluate($_, 'items', 'v', '{\"sample\": 100}')" } q{'matrix'}, q{nnembed_model('matrix')}),
	(   map { ("SELECT md5(nnembed_plot(v[:2]$_)) FROM items WHERE id <= 50", "SELECT md5(nnembed_chart(id, v[1]$_)) FROM items WHERE id <= 50") }
		  '', ', id % 2', q{, id % 2, '{"title": "t"}'}));

# Objects that 0.1.0 lets any role create in nnembed_store.
my $create_other_objects = q{
	CREATE TABLE nnembed_store.notes (id serial PRIMARY KEY, note text);
	INSERT INTO nnembed_store.notes (note) VALUES ('kept');
	CREATE FUNCTION nnembed_store.count_notes() RETURNS bigint RETURN (SELECT count(*) FROM nnembed_store.notes);
	CREATE VIEW nnembed_store.summary AS SELECT note, nnembed_store.count_notes() FROM nnembed_store.notes;
};

sub start_filled_node
{
	my ($name, $schema, $version) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);
	my $options = "SCHEMA $schema VERSION '$version'";

	$node->init;
	$node->append_conf(
		'postgresql.conf', qq{
		search_path = 'public, $schema'
		nnembed.auto_retrain = off
		autovacuum = off
		enable_seqscan = off
		random_page_cost = 0
		jit = off});
	$node->start;
	fill_database($node, "CREATE SCHEMA IF NOT EXISTS $schema AUTHORIZATION trainer; CREATE EXTENSION nnembed $options");
	$node->safe_psql(
		'source', q{
		REVOKE EXECUTE ON FUNCTION nnembed_train FROM PUBLIC;
		REVOKE SELECT ON nnembed_jobs FROM PUBLIC;
		GRANT EXECUTE ON FUNCTION nnembed_train TO trainer;
		GRANT SELECT ON nnembed_jobs TO trainer WITH GRANT OPTION;
		ALTER DEFAULT PRIVILEGES FOR ROLE trainer IN SCHEMA nnembed_store GRANT SELECT ON TABLES TO outsider;
	});
	$has_pgvector = $node->safe_psql('source', q{SELECT 1 FROM pg_available_extensions WHERE name = 'vector'});
	if ($has_pgvector)
	{
		$node->safe_psql('source', "CREATE EXTENSION vector; CREATE EXTENSION nnembed_vector $options");
		run_sql_as(
			$node, 'trainer', q{
			CREATE TABLE typed AS SELECT id, v::vector(12) AS full_precision, v::halfvec(12) AS half_precision FROM items;
			CREATE INDEX ON typed USING nnembed (full_precision);
			CREATE INDEX ON typed USING nnembed (half_precision halfvec_cosine_ops);
		}, 'source');
	}
	return $node;
}

sub get_results
{
	my ($node) = @_;
	my @queries = (@calls, $INDEXES, 'TABLE nnembed_store.summary');

	push @queries, map { "SELECT id FROM typed ORDER BY $_ '[1,2,3,4,5,6,7,8,9,10,11,12]' LIMIT 10" } 'full_precision <->',
	  'half_precision <=>'
	  if $has_pgvector;
	return [ split /\n/, run_sql_as($node, 'trainer', join(";\n", @queries), 'source') ];
}

# The extension's functions that the calls do not reach through a chain of dependencies.
sub get_uncalled_functions
{
	my ($node) = @_;
	my $body = join ";\n", @calls;

	return $node->safe_psql(
		'source', slurp_file('test/public_objects.sql') . qq{
		CREATE PROCEDURE pg_temp.run_calls() BEGIN ATOMIC $body; END;
		WITH RECURSIVE edges AS (
			SELECT classid, objid, refclassid, refobjid FROM pg_depend WHERE deptype = 'n'
			UNION SELECT refclassid, refobjid, classid, objid FROM pg_depend WHERE classid = 'pg_rewrite'::regclass AND deptype = 'i'
		), reached (classid, objid) AS (
			VALUES ('pg_proc'::regclass::oid, 'pg_temp.run_calls()'::regprocedure::oid)
			UNION SELECT tableoid, oid FROM pg_am WHERE amname = 'nnembed'
			UNION SELECT refclassid, refobjid FROM reached JOIN edges USING (classid, objid)
		)
		SELECT objid::regprocedure FROM (TABLE members EXCEPT TABLE reached) AS unreached WHERE classid = 'pg_proc'::regclass});
}

# A binary-upgrade dump has the definition, owner, privileges and comment of each extension member. OIDs and
# transaction IDs are removed from it. The query adds the members' dependencies and initial privileges.
sub get_catalog
{
	my ($node) = @_;
	my $file = "$temp_directory/" . $node->name . '.sql';

	$node->command_ok([ qw(pg_dump --binary-upgrade --schema-only --no-sync -f), $file, 'source' ], 'the catalog is dumped');

	my $member_details = $node->safe_psql(
		'source', slurp_file('test/public_objects.sql') . q{
		SELECT pg_describe_object(classid, objid, objsubid), deptype::text, pg_describe_object(refclassid, refobjid, refobjsubid)
		FROM pg_depend JOIN members USING (classid, objid)
		UNION ALL
		SELECT pg_describe_object(classoid, objoid, objsubid), privtype::text, initprivs::text
		FROM pg_init_privs JOIN members ON (classid, objid) = (classoid, objoid)
		ORDER BY 1, 2, 3});

	# pg_dump lists required extensions in the physical order of their pg_depend rows.
	my $dump = slurp_file($file) =~ s/create_empty_extension.*ARRAY\[\K([^\]]*)/join ',', sort split ',', $1/ger;

	return [ grep { !/binary_upgrade_set_next_|relfrozenxid|^WHERE oid = '\d+';|^\\(un)?restrict / } split /\n/, $dump . $member_details ];
}

sub get_versions
{
	my ($node) = @_;

	return $node->safe_psql('source', q{SELECT DISTINCT extversion FROM pg_extension WHERE extname ~ '^nnembed'});
}

for my $schema ('public', '"Odd %s; name"')
{
	my $suffix = $schema eq 'public' ? 'public' : 'other';
	my $updated = start_filled_node("updated_$suffix", $schema, '0.1.0');
	my $fresh = start_filled_node("fresh_$suffix", $schema, $current_version);

	run_sql_as($updated, 'trainer', $create_other_objects, 'source');
	$fresh->safe_psql('source', "SET check_function_bodies = off; SET ROLE trainer; $create_other_objects");

	my $expected_results = get_results($fresh);
	my $expected_catalog = get_catalog($fresh);
	my $stored_state = "$MODELS; SELECT index, built_at, pg_relation_filenode(index) FROM nnembed_indexes ORDER BY index::text";
	my $state_before = run_sql_as($updated, 'trainer', $stored_state, 'source');

	is(get_versions($updated), '0.1.0', "$schema: the database starts at 0.1.0");
	is(get_uncalled_functions($updated), '', "$schema: the calls cover every function of 0.1.0");
	is_deeply(get_results($updated), $expected_results, "$schema: before the update, the results are those of a fresh install");
	is( $updated->safe_psql(
			'source', qq{
			CREATE TEMP TABLE received (model reducer);
			COPY (SELECT nnembed_model('matrix')) TO '$temp_directory/model' (FORMAT binary);
			COPY received FROM '$temp_directory/model' (FORMAT binary);
			SELECT count(*) FROM received WHERE model = nnembed_model('matrix')}),
		1,
		"$schema: before the update, binary input works");

	$updated->safe_psql('source', 'BEGIN; ALTER EXTENSION nnembed UPDATE; ROLLBACK');
	is(get_versions($updated), '0.1.0', "$schema: the update can be rolled back");
	$updated->safe_psql('source', "ALTER EXTENSION $_ UPDATE") for 'nnembed', $has_pgvector ? 'nnembed_vector' : ();
	is(get_versions($updated), $current_version, "$schema: the update reaches $current_version");
	is_deeply(get_catalog($updated), $expected_catalog, "$schema: the catalog is that of a fresh install");
	is_deeply(get_results($updated), $expected_results, "$schema: the results are those of a fresh install");
	is(run_sql_as($updated, 'trainer', $stored_state, 'source'), $state_before, "$schema: models, grants and index files are unchanged");

	my (undef, undef, $error) = $updated->psql('source', 'CREATE TABLE nnembed_store.x ()', extra_params => [ '-U', 'trainer' ]);
	like($error, qr/permission denied to define relation nnembed_store.x/, "$schema: nnembed_store is now restricted");

	my $dump = "$temp_directory/$suffix.dump";
	$updated->command_ok([ qw(pg_dump -Fc --no-sync -U trainer -f), $dump, 'source' ], "$schema: the owner dumps the database");
	for my $option (qw(--jobs=2 --use-set-session-authorization))
	{
		$updated->safe_psql('postgres', 'DROP DATABASE IF EXISTS restored; CREATE DATABASE restored OWNER trainer');
		$updated->command_ok([ qw(pg_restore -e -d restored), $option, $dump ], "$schema: a superuser restores it with $option");
		is(run_sql_as($updated, 'trainer', 'TABLE nnembed_store.summary', 'restored'), 'kept|1', "$schema: with the objects that are not models");
	}
	check_indexes($updated, 'source', $schema);

	my $share_directory = $updated->safe_psql('source', q{SELECT setting FROM pg_config WHERE name = 'SHAREDIR'});
	is(sha256_hex(slurp_file("$share_directory/extension/$_")), $released_checksums{$_}, "$_ is installed as released")
	  for sort keys %released_checksums;
	$_->stop for $updated, $fresh;
}

done_testing();
