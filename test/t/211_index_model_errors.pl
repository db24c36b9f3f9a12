# An unusable model fails an index's first build and only warns in a rebuild, in a backend and in a background worker.
use strict;
use warnings;
use ModelTest qw(start_node);
use SupportModule qw(install_support_module run_in_worker);
use Test::More;

my $node = start_node('model_errors', "nnembed.auto_retrain = off\nautovacuum = off\nwal_level = logical");
my %messages = (
	forbidden => q{permission denied for model "forbidden" to the table's owner, role "trainer"},
	resized => 'model "resized" takes vectors of 8 elements, not 24');

sub run_in_backend
{
	my (undef, $command) = @_;
	my (undef, undef, $errors) = $node->psql('postgres', $command);

	return join "\n", $errors =~ /((?:WARNING|ERROR):.*)/g;
}

install_support_module($node);
for my $model (sort keys %messages)
{
	# The index is built while the model is usable.
	$node->safe_psql(
		'postgres', qq{
		SELECT nnembed_save('$model', nnembed_fit(v, 2, 'pca')) FROM points;
		GRANT SELECT ON nnembed_store.$model TO trainer;
		CREATE TABLE items (id integer PRIMARY KEY, v real[]);
		INSERT INTO items TABLE points;
		ALTER TABLE items OWNER TO trainer;
		CREATE INDEX items_v ON items USING nnembed (v) WITH (model = '$model', dimensions = 24);
	});
	$node->safe_psql('postgres',
		$model eq 'forbidden'
		? 'REVOKE SELECT ON nnembed_store.forbidden FROM trainer'
		: q{SELECT nnembed_save('resized', nnembed_fit(v[:8], 2, 'pca')) FROM points});

	my $definition = "added ON items USING nnembed (v) WITH (model = '$model', dimensions = 24)";
	my @rebuilds = (
		'REINDEX INDEX items_v', 'REINDEX INDEX CONCURRENTLY items_v',
		'REINDEX TABLE CONCURRENTLY items', 'VACUUM FULL items',
		'CLUSTER items USING items_pkey', 'ALTER TABLE items ALTER id TYPE bigint USING id + 1000',
		$node->pg_version >= 19 ? 'REPACK (CONCURRENTLY) items' : (), 'TRUNCATE items');

	for my $process ([ backend => \&run_in_backend ], [ worker => \&run_in_worker ])
	{
		my ($name, $run) = @$process;

		for my $command ('CREATE INDEX', 'CREATE INDEX CONCURRENTLY')
		{
			is($run->($node, "$command $definition"), "ERROR:  $messages{$model}", "$model, $name: $command fails");
			$node->safe_psql('postgres', 'DROP INDEX IF EXISTS added');
		}
		is($run->($node, $_), "WARNING:  $messages{$model}", "$model, $name: $_ warns") for @rebuilds;
	}
	$node->safe_psql('postgres', 'DROP TABLE items');
}

done_testing();
