# Reads and replaces the files of a server's relations.
package PageTest;

use strict;
use warnings;
use Exporter qw(import);
use PostgreSQL::Test::Utils;
use SearchTest qw(start_search_node);

our @EXPORT_OK = qw(start_page_node read_relation_file install_relation_files $PAGE_SIZE $PAYLOAD_OFFSET);

our $PAGE_SIZE = 8192;
our $PAYLOAD_OFFSET = 64;

# Disables checksums, which would reject a modified page before the index reads it.
sub start_page_node
{
	my ($name, $settings) = @_;
	my ($help) = run_command([ 'initdb', '--help' ]);

	return start_search_node($name, $settings, extra => [ $help =~ /(--no-data-checksums)/ ]);
}

sub read_relation_file
{
	my ($node, $relation) = @_;

	return slurp_file($node->data_dir . '/' . $node->safe_psql('postgres', "CHECKPOINT; SELECT pg_relation_filepath('$relation')"));
}

# Restarts the server with these relations' files replaced. The pages' LSNs refer to another WAL, so they are zeroed.
sub install_relation_files
{
	my ($node, %pages) = @_;
	my $names = join ',', keys %pages;
	my %paths = split /[|\n]/,
	  $node->safe_psql('postgres', "SELECT name, pg_relation_filepath(name) FROM unnest('{$names}'::text[]) AS name");

	$node->stop;
	while (my ($name, $bytes) = each %pages)
	{
		my $path = $node->data_dir . "/$paths{$name}";

		substr $bytes, $_ * $PAGE_SIZE, 10, "\0" x 10 for 0 .. length($bytes) / $PAGE_SIZE - 1;
		truncate $path, 0 or die "$path: $!";
		append_to_file($path, $bytes);
	}
	$node->start;
	return;
}

1;
