# docs/reference.md lists every public name of the extension, and the manual has no broken links.
use strict;
use warnings;
use File::Basename qw(dirname);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('reference');
$node->init;
$node->start;
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION nnembed;
	SELECT 'CREATE EXTENSION nnembed_vector CASCADE' FROM pg_available_extensions WHERE name = 'vector' \gexec
	CREATE TABLE t AS SELECT ARRAY[i, i % 3]::real[] AS v FROM generate_series(1, 20) AS i;
	SELECT nnembed_save('m', nnembed_fit(v, 1, 'pca')) FROM t;
});

my $reference = slurp_file('docs/reference.md');

sub get_rows
{
	my ($sql) = @_;

	return split /\n/, $node->safe_psql('postgres', slurp_file('test/public_objects.sql') . $sql);
}

sub check_documented
{
	my ($category, $text, @names) = @_;
	my @missing = grep { index($text, "`$_`") < 0 } @names;

	return is_deeply(@names ? \@missing : ['no names were found'], [], "the reference names every $category");
}

# Returns the valid names that are listed in the error for an unknown name.
sub get_valid_names
{
	my ($sql) = @_;
	my (undef, undef, $error) = $node->psql('postgres', $sql);

	return $error =~ /\(known: (.*)\)/ ? split(/, /, $1) : die "$sql raised: $error\n";
}

check_documented('object', $reference =~ s/`(\w+)\([^`]*\)`/`$1`/gr, get_rows('SELECT name FROM public_objects'));
check_documented('setting', $reference, get_rows(q{LOAD 'nnembed'; SELECT name FROM pg_settings WHERE name ~ '^nnembed\.'}));
check_documented('index option', $reference, slurp_file('src/index/storage/options.c') =~ /add_\w+_reloption\(\s*\w+,\s*"(\w+)"/g);

my @undocumented = grep { my ($function, $argument) = split /\|/; $reference !~ /`$function\([^`]*\b$argument\b/ } get_rows(
	q{SELECT DISTINCT proname, unnest(proargnames) FROM pg_proc JOIN public_objects ON name = proname});
is_deeply(\@undocumented, [], 'the reference names every argument');

my %calls = (
	nnembed_fit => 'SELECT nnembed_fit(v, 1, METHOD, OPTIONS) FROM t',
	nnembed_map => 'SELECT nnembed_map(v, 1, METHOD, OPTIONS) OVER () FROM t',
	nnembed_quality => 'SELECT nnembed_quality(v, v, OPTIONS) FROM t',
	nnembed_evaluate => q{SELECT nnembed_evaluate('m', 't', 'v', OPTIONS)},
	nnembed_plot => 'SELECT nnembed_plot(v, 1, OPTIONS) FROM t',
	nnembed_chart => 'SELECT nnembed_chart(1, 1, 1, OPTIONS) FROM t');
for my $function (sort keys %calls)
{
	my $call = $calls{$function} =~ s/OPTIONS/'{"?": 1}'/r;
	my @methods = $call =~ /METHOD/ ? get_valid_names($call =~ s/METHOD/'?'/r) : ();
	my @options = map { get_valid_names($call =~ s/METHOD/'$_'/r) } @methods ? @methods : '';

	# Its row in the table of options, and the rows that continue it.
	my ($rows) = $reference =~ /^(\| \[`$function`.*\n(?:\| \|.*\n)*)/m;
	check_documented("method and option of $function", $rows, @methods, @options);
}

sub get_anchors
{
	my ($document) = @_;

	return map { lc =~ s/[^\w -]//gr =~ tr/ /-/r } slurp_file($document) =~ /^#+ (.*)/mg;
}

for my $document ('README.md', glob 'docs/*.md')
{
	my @broken = grep {
		my ($path, $anchor) = split /#/;
		my $target = $path eq '' ? $document : dirname($document) . "/$path";

		!-e $target || ($anchor && !grep { $_ eq $anchor } get_anchors($target));
	} slurp_file($document) =~ /\]\((?!\w+:)([^)\s]+)\)/g;

	is_deeply(\@broken, [], "$document has no broken links") or diag("broken: @broken");
}

done_testing();
