# Plots and charts are well-formed SVG that shows the input, for any labels and encoding.
use strict;
use warnings;
use IPC::Run;
use List::Util qw(uniq);
use ModelTest qw(start_node get_error);
use Test::More;

my $node = start_node('plots', '', extra => [ '--encoding=UTF8', '--no-locale' ]);
my $three_points = q{(VALUES ('{0,0}'::real[], 1), ('{4,0}', 2), ('{0,2}', 3)) AS t (xy, n)};

# Returns the nodes that xmllint finds at `$path`. Fails a test if the SVG is not well-formed.
sub evaluate_xpath
{
	my ($svg, $path) = @_;

	IPC::Run::run([ 'xmllint', '--xpath', $path, '-' ], \$svg, \my $found, \my $errors);
	fail("well-formed: $errors") if $errors !~ /^(XPath set is empty\n)?$/;
	utf8::decode($found);
	return split /\n/, $found;
}

sub select_value { my ($sql, $database) = @_; return $node->safe_psql($database // 'postgres', "SELECT $sql"); }
sub get_legend { return [ evaluate_xpath(shift, '//*[@class="legend"]/*/text()') ]; }
sub get_paths { return evaluate_xpath(shift, '//*[@class="marks"]//@d'); }
sub get_positions { my @paths = @_; return map { [ split / / ] } map { /[ML](\d+ \d+)/g } @paths; }
sub get_first_label { return (evaluate_xpath(shift, 'string(//*[@class="legend"]/*[2])'))[0]; }

my $svg = select_value("nnembed_plot(xy, n) FROM $three_points");
my ($origin, $east, $north) = get_positions(get_paths($svg));
is_deeply([ $east->[1], $north->[0] ], [ $origin->[1], $origin->[0] ], 'pixel positions align as the values do');
cmp_ok(abs(($east->[0] - $origin->[0]) / ($origin->[1] - $north->[1]) - 2), '<', 0.01, 'y points upward, and both axes have the same scale');
is_deeply([ map { /(#\w+)/ } evaluate_xpath($svg, '//*[@class="marks"]//@stroke') ],
	[ uniq map { /(#\w+)/ } evaluate_xpath($svg, '//*[@class="legend"]/*/@fill') ], 'points have the distinct colors of the legend');
is_deeply(get_legend(select_value("nnembed_plot(xy) FROM $three_points")), [], 'no labels, no legend');

my %legends = (
	'n * 5' => [ 5, 10, 15 ],
	'n > 1' => [qw(false true)],
	'nullif(n, 2)' => [ 1, 3, 'NULL' ],
	'NULL' => [],
	q{date '2020-01-04' - n} => [qw(2020-01-01 2020-01-02 2020-01-03)],
	'ARRAY[n % 2]' => [qw({0} {1})],
	'ROW(n % 1, 7)' => ['(0,7)'],
	q{(ARRAY['NaN', '-Infinity', 2]::float8[])[n]} => [qw(-Infinity 2 NULL)],
	q{repeat('x', 100000) || n} => [ map { 'x' x 15 . "\x{2026}" . 'x' x 14 . $_ } 1 .. 3 ],
	q{repeat(U&'\65E5', 100) || n} => [ map { "\x{65E5}" x 8 . "\x{2026}" . "\x{65E5}" x 6 . $_ } 1 .. 3 ],
	q{'Customer support ticket about topic ' || n} => [ map { "Customer suppor\x{2026}t about topic $_" } 1 .. 3 ],
	q{'{not JSON}'} => ['{not JSON}'],
	q{'{"a": 1}', '{}'} => ['{"a": 1}'],
	q{'{"a": ' || n % 1 || '}'} => ['{"a": 0}']);
is_deeply(get_legend(select_value("nnembed_plot(xy, $_) FROM $three_points")), $legends{$_}, "labels $_") for sort keys %legends;

my $many_points = 'FROM generate_series(1, 1200) AS n, LATERAL (SELECT ARRAY[sin(n), cos(n * n)]) AS p (xy)';
is_deeply(get_legend(select_value("nnembed_plot(xy, n) $many_points")), [ map { 100 * $_ - 99 . ' to ' . 100 * $_ } 1 .. 12 ], 'many numeric labels are grouped into ranges');
is_deeply([ @{ get_legend(select_value("nnembed_plot(xy, CASE WHEN n > 1100 THEN 'z' WHEN n > 100 THEN 'id' || n END) $many_points")) }[ 11 .. 13 ] ],
	[ 'z', '989 others', 'NULL' ], 'the most frequent of many text labels are listed');

is_deeply([ @{ get_legend(select_value("nnembed_plot(xy, CASE WHEN n > 1188 THEN 'NaN' ELSE n / 7::float8 END) $many_points")) }[ 11, 12 ] ],
	[ '155.7 to 169.7', 'NULL' ], 'NaN is in no range');

# Limits.
my $with_outliers = q{FROM (VALUES ('{0,0}'::real[]), ('{4,4}'), ('{1000,0}'), ('{0,-1000}')) AS t (xy)};
$svg = select_value(qq{nnembed_plot(xy, NULL, '{"x_max": 4, "y_min": 0}') $with_outliers});
is_deeply([ get_paths($svg) ], [ get_paths(select_value("nnembed_plot(xy) $with_outliers WHERE xy[1] = xy[2]")) ], 'axis limits exclude outliers');
like($svg, qr/outside the limits: 2</, 'the excluded points are counted');
$svg = select_value(qq{nnembed_plot(xy, NULL, '{"x_min": 2000}') $with_outliers});
like(join('', get_paths($svg), "|$svg"), qr/\A\|(?!.*(?:nan|inf)).*limits: 4</s, 'axis limits can exclude every point');

# Labels are escaped.
for my $label (q{</text><script>x</script>}, q{"'&amp; ]]> <!-- %s %n}, "\x{65E5}\x{672C} \x{1F600}")
{
	my $literal = "U&'" . join('', map { sprintf '\+%06X', ord } split //, $label) . "'";

	$svg = select_value("nnembed_plot(xy, $literal, jsonb_build_object('title', $literal, 'x_label', $literal, 'y_label', $literal)) FROM $three_points");
	is(get_first_label($svg), $label, 'a label round-trips through an XML parser');
	is(scalar(evaluate_xpath($svg, '//*[text() = //*[@class="legend"]/*[2]]')), 4, 'the titles round-trip too');
}
my @encodings = (
	[ 'UTF8', 'a\x01\xEF\xBF\xBF\nb', "a\x{FFFD}\x{FFFD} b" ],
	[ 'SQL_ASCII', '\xC3\xA9\xFF\xED\xA0\x80\xC3', "\x{E9}" . "\x{FFFD}" x 5 ],
	[ 'WIN1252', '\x80\x81\xE9', "\x{20AC}\x{FFFD}\x{E9}" ],
	[ 'EUC_JP', '\xC6\xFC<', "\x{65E5}<" ]);
for (@encodings)
{
	my ($encoding, $bytes, $expected) = @$_;

	$node->safe_psql('postgres', qq{CREATE DATABASE "$encoding" ENCODING '$encoding' TEMPLATE template0});
	$node->safe_psql($encoding, 'CREATE EXTENSION nnembed');
	$svg = select_value("nnembed_plot(xy, E'$bytes') FROM $three_points", $encoding);
	is_deeply([ get_first_label($svg), $svg =~ /([^\n -~])/g ], [$expected], "labels in $encoding are written in ASCII");
}

# Edge-case values.
for my $xy ('0, 0', '1e6, 1e6', 'n * 1e-20, n * 2e-20', 'n * 1e38, -n * 1e38', '1e6 + n * 1e-6, 5', 'n * 1e-310, 1e30', '1e30, n')
{
	for my $call ("nnembed_plot(ARRAY[$xy]::float8[])", "nnembed_chart($xy)")
	{
		$svg = select_value("$call FROM $three_points");
		my @inside = grep { $_->[0] <= 2240 && $_->[1] <= 2240 } get_positions((get_paths($svg))[-1]);

		is_deeply([ scalar @inside, $svg =~ /(nan|inf)/g ], [3], "$call keeps its points within the axes");
	}
}

$svg = select_value('nnembed_plot(ARRAY[sin(n), cos(n * 1.1)], n % 10) FROM generate_series(1, 150000) AS n');
is(scalar(get_positions(get_paths($svg))), 100_000, 'a large input is sampled');
like($svg, qr/A sample of 100000 of 150000 points/, 'the plot reports the sampling');
cmp_ok(length $svg, '<', 1_300_000, 'the SVG is under 1.3 MB');

# Charts.
$svg = select_value(q{nnembed_chart(10 ^ n, n * s, s, '{"log_x": true}') FROM unnest('{2,0,1}'::int[]) AS n, generate_series(1, 2) AS s});
my @line = get_positions((get_paths($svg))[0]);
is_deeply(get_legend($svg), [ 1, 2 ], 'a chart has a line for each series');
cmp_ok($line[0][0], '<', $line[1][0], 'a line is in order of x');
cmp_ok(abs($line[0][0] + $line[2][0] - 2 * $line[1][0]), '<=', 2, 'the x axis is logarithmic');
like(select_value(q{nnembed_chart(n, y, NULL, '{"log_y": true}') FROM unnest('{0,NaN,NULL,1}'::float8[]) WITH ORDINALITY AS t (y, n)}),
	qr/cannot be plotted: 2</, 'points that cannot be drawn are counted');
$svg = select_value('nnembed_chart(n, sin(n) + 100 * (n = 5000)::int) FROM generate_series(1, 100000) AS n');
cmp_ok(length $svg, '<', 70_000, 'a long line is downsampled');
like((get_paths($svg))[0], qr/V50\D/, 'downsampling keeps a spike');

is(select_value("nnembed_plot(NULL::real[]) IS NULL AND nnembed_chart(n, NULL) IS NULL FROM $three_points"), 't', 'no points return NULL');
my @errors = (
	[ q{nnembed_plot('{1,2,3}'::real[])}, qr/^2202E: .* 2 elements, not 3/ ],
	[ q{nnembed_plot('{1,NaN}'::real[])}, qr/^22023: .*NaN/ ],
	[ q{nnembed_plot('{1,2}'::real[], '{"title": "hello"}')}, qr/^22023: options were passed as the label/ ],
	[ q{nnembed_chart(1, 1, '{"log_x": true}'::jsonb)}, qr/^22023: options were passed as the label/ ],
	[ q{nnembed_plot('{1,2}'::real[], 1, '{"y_min": 2, "y_max": 1}')}, qr/^22023: .*"y_min" must be less/ ],
	[ q{nnembed_plot(1)}, qr/^42804/ ],
	[ q{nnembed_plot('{1,2}'::real[], 1, '{"title": 1}')}, qr/^22023: .*must be a string/ ],
	[ q{nnembed_plot('{1,2}'::real[], 1, '{"log_x": true}')}, qr/^22023: unknown option/ ],
	[ q{nnembed_chart(1, 1, 1, '{"log_y": true, "y_min": 0}')}, qr/^22023: .*must be positive/ ],
	[ "nnembed_chart(n, n, n % 21) $many_points", qr/^54000: chart has 21 series/ ]);
like(get_error($node, 'outsider', "SELECT $_->[0]"), $_->[1], "rejected: $_->[0]") for @errors;

done_testing();
