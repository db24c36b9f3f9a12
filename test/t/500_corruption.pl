# A corrupted index raises errors, and never crashes or hangs. DAMAGES is the number of random cases.
use strict;
use warnings;
use List::Util qw(first min);
use ModelTest qw(open_session run_in_session close_session);
use PageTest qw(start_page_node read_relation_file install_relation_files $PAGE_SIZE $PAYLOAD_OFFSET);
use Test::More;

my $node = start_page_node('corruption', "shared_buffers = 1MB\nstatement_timeout = ${PostgreSQL::Test::Utils::timeout_default}s");
my $invalid_block = 0xFFFFFFFF;

srand($ENV{SEED} // 1);

# The index has appended list and SQ pages, multi-page lists, free slots, and dead rows for the next VACUUM.
$node->safe_psql(
	'postgres', q{
	SELECT setseed(0.5);
	CREATE TABLE items AS SELECT id, random_point(id % 10, 8) AS v FROM generate_series(1, 1100) AS id;
	CREATE INDEX items_v ON items USING nnembed (v);
	INSERT INTO items SELECT id, CASE WHEN id % 2 = 0 THEN '{1,1,1,1,1,1,1,1}'::real[] END FROM generate_series(1101, 2100) AS id;
	DELETE FROM items WHERE id BETWEEN 1 AND 20;
	VACUUM (INDEX_CLEANUP ON, FREEZE) items;
	DELETE FROM items WHERE id % 100 = 0;

	-- Reads every list, and then every SQ code.
	CREATE FUNCTION check_searches(name text) RETURNS text LANGUAGE sql RETURN (
		SELECT string_agg(compare_with_exact(format('SELECT id, v <-> array_fill(0.1, ''{8}'') FROM %s ORDER BY 2, 1 LIMIT %s', name, k)), '; ')
		FROM unnest('{5,1200,3000}'::integer[]) AS k);
});
my $table_pages = read_relation_file($node, 'items');
my $valid_pages = read_relation_file($node, 'items_v');

# Offsets and pack formats of the fields of the page header and the metapage.
my %fields = (
	lower => [ 12, 'S' ], page_type => [ 24, 'S' ], count => [ 26, 'S' ], dims => [ 28, 'S' ], bits => [ 30, 'S' ],
	next => [ 32, 'L' ], tail => [ 36, 'L' ], magic => [ 64, 'L' ], metric => [ 80, 'L' ], meta_dims => [ 84, 'L' ],
	sq_bits => [ 88, 'L' ], trained => [ 93, 'C' ], lists_start => [ 168, 'L' ], codebook_start => [ 172, 'L' ],
	built_end => [ 176, 'L' ]);

sub get_field
{
	my ($block, $name) = @_;
	return unpack $fields{$name}[1], substr $valid_pages, $block * $PAGE_SIZE + $fields{$name}[0], 4;
}

sub overwrite_bytes
{
	my ($block, $offset, $bytes) = @_;
	my $pages = $valid_pages;

	substr $pages, $block * $PAGE_SIZE + $offset, length $bytes, $bytes;
	return $pages;
}

sub set_field
{
	my ($block, $name, $value) = @_;
	return overwrite_bytes($block, $fields{$name}[0], pack $fields{$name}[1], $value);
}

sub invert_bytes
{
	my ($block, $offset, $bytes) = @_;
	return overwrite_bytes($block, $offset, ~substr $valid_pages, $block * $PAGE_SIZE + $offset, $bytes);
}

# For each corrupted index, returns the SQLSTATEs of verification, search, insert and VACUUM, and the search's result.
sub run_cases
{
	my @corrupted = @_;
	my @cases = map { "case$_" } 0 .. $#corrupted;
	my $script = '';

	$node->safe_psql('postgres', join '',
		map { "DROP TABLE IF EXISTS $_; CREATE TABLE $_ (LIKE items); CREATE INDEX ${_}_v ON $_ USING nnembed (v);" } @cases);
	install_relation_files($node, map { ("case$_" => $table_pages, "case${_}_v" => $corrupted[$_]) } 0 .. $#corrupted);
	for my $case (@cases)
	{
		$script .= "\\set comparison none\n";
		$script .= "$_\n\\echo -n :SQLSTATE ''\n"
		  for "SELECT nnembed_verify('${case}_v') \\gset", "SELECT check_searches('$case') AS comparison \\gset",
		  "INSERT INTO $case SELECT * FROM items WHERE id % 7 = 0;", "VACUUM (INDEX_CLEANUP ON) $case;";
		$script .= "\\echo :comparison\n";
	}

	my ($status, $output, $errors) = $node->psql('postgres', $script, on_error_stop => 0);
	my @outcomes = split /\n/, $output;

	BAIL_OUT("the server crashed in case $#outcomes: " . substr $errors, -500) if $status != 0;
	return @outcomes;
}

my $block_count = length($valid_pages) / $PAGE_SIZE;
my $codebook = get_field(0, 'codebook_start');
my $list = first { get_field($_, 'next') != $invalid_block } get_field(0, 'lists_start') .. $codebook - 1;
my $added_list = get_field($list, 'next');
my $added_sq_block = first { get_field($_, 'page_type') == 3 } get_field(0, 'built_end') .. $block_count - 1;
my $sq_block = 5;

# In a block of codes, the ids are the last column of 16 words, and the first whose values are all small.
my $ids_offset = first { !grep { $_ == 0 || $_ > 1e5 } unpack 'L16', substr $valid_pages, $list * $PAGE_SIZE + $_, 64 }
  map { $PAYLOAD_OFFSET + 64 * $_ } 0 .. 100;

# Each case, and which of search (s), insert (i) and VACUUM (v) must detect it. Verification must detect all.
my @named = (
	[ 'a zeroed metapage', 'siv', overwrite_bytes(0, 0, "\0" x $PAGE_SIZE) ],
	[ 'the magic number', 'siv', set_field(0, magic => 7) ],
	[ 'an out-of-range metric', 'siv', set_field(0, metric => 9) ],
	[ 'another metric', '', set_field(0, metric => get_field(0, 'metric') + 1) ],
	[ 'other dimensions', 'siv', set_field(0, meta_dims => 16384) ],
	[ 'an invalid SQ bit width', 'siv', set_field(0, sq_bits => 3) ],
	[ 'the trained flag', 'siv', set_field(0, trained => 0) ],
	[ 'lists before the SQ pages', 'siv', set_field(0, lists_start => 1) ],
	[ 'a codebook beyond the end', 'siv', set_field(0, codebook_start => $block_count + 9) ],
	[ 'a build beyond the end', 'sv', set_field(0, built_end => $invalid_block) ],
	[ 'a truncated file', 'siv', substr $valid_pages, 0, $codebook * $PAGE_SIZE ],
	[ 'a lost last page', 'sv', substr $valid_pages, 0, $added_list * $PAGE_SIZE ],
	[ 'a zeroed codebook', 'siv', overwrite_bytes($codebook, 0, "\0" x $PAGE_SIZE) ],
	[ 'a scrambled codebook', 'siv', invert_bytes($codebook, $PAYLOAD_OFFSET, $PAGE_SIZE - $PAYLOAD_OFFSET) ],
	[ 'a zeroed list page', 'siv', overwrite_bytes($list, 0, "\0" x $PAGE_SIZE) ],
	[ 'an out-of-range code count', 'siv', set_field($list, count => 60000) ],
	[ 'a low count of codes', '', set_field($list, count => 1) ],
	[ 'an invalid TID in a list', 'v', set_field(3, count => get_field(3, 'count') + 1) ],
	[ 'a page that links to itself', 'siv', set_field($list, next => $list) ],
	[ 'a cycle', 'siv', set_field($added_list, next => $list) ],
	[ 'a cycle of NULLs', 'siv', set_field(get_field(2, 'next'), next => 2) ],
	[ 'a link beyond the end', 'sv', set_field($list, next => 4_000_000_000) ],
	[ 'a link to an SQ page', 'sv', set_field($list, next => $added_sq_block) ],
	[ 'a link into another list', '', set_field($list - 1, next => $added_list) ],
	[ 'a missing link', '', set_field($list, next => $invalid_block) ],
	[ 'an out-of-range tail', 'i', set_field($list, tail => $block_count + 1000) ],
	[ 'out-of-range ids', 's', overwrite_bytes($list, $ids_offset, pack 'L16', map { $invalid_block - $_ } 0 .. 15) ],
	[ 'ids on the metapage', 's', overwrite_bytes($list, $ids_offset, pack 'L16', 0 .. 15) ],
	[ 'wrong codes', '', invert_bytes($list, $PAYLOAD_OFFSET, 64) ],
	[ 'a zeroed SQ page', 'sv', overwrite_bytes($sq_block, 0, "\0" x $PAGE_SIZE) ],
	[ 'an SQ page of another type', 'sv', set_field($sq_block, page_type => 2) ],
	[ 'an out-of-range SQ code count', 'sv', set_field($sq_block, count => 60000) ],
	[ 'a low SQ code count', 'v', set_field($sq_block, count => 1) ],
	[ 'out-of-range dimensions on an SQ page', 'sv', set_field($added_sq_block, dims => 60000) ],
	[ 'an invalid bit width on an SQ page', 'sv', set_field($sq_block, bits => 0) ],
	[ 'a TID beyond the table', 's', overwrite_bytes($sq_block, $PAYLOAD_OFFSET, pack 'S3', 0xFFFF, 0xFFFF, 1) ],
	[ 'a repeated TID', '', overwrite_bytes($sq_block, $PAYLOAD_OFFSET, pack 'S3', 0, 0, 30) ],
	[ 'a wrong SQ code', '', invert_bytes($sq_block, $PAYLOAD_OFFSET + 32, 1) ],
	[ 'an invalid pd_lower', '', set_field($sq_block, lower => 100) ]);

my $all_correct = qr/^(00000 ){4}(custom scan, \d+ rows match(; |$)){3}/;
my ($uncorrupted, $extended, @outcomes) = run_cases($valid_pages, $valid_pages . "\0" x $PAGE_SIZE, map { $_->[2] } @named);

like($uncorrupted, $all_correct, 'a copy of the valid index works');
like($extended, $all_correct, 'an index works with the unwritten page that a crash can leave');
for my $case (@named)
{
	my ($name, $detecting_operations) = @$case;
	my $states = join ' ', 'XX002', map { index($detecting_operations, $_) >= 0 ? 'XX002' : '(00000|XX002)' } qw(s i v);

	like(shift @outcomes, qr/^$states /, $name);
}
is($node->safe_psql('postgres', q{REINDEX INDEX case2_v; SELECT nnembed_verify('case2_v')}),
	$node->safe_psql('postgres', 'SELECT count(*) FROM case2'), 'REINDEX repairs a corrupted index');

# Corruption after a backend has cached the codebook. Searches of other tables evict the old pages.
my $session = open_session($node, $node->safe_psql('postgres', 'SELECT current_user'));
my $path = $node->data_dir . '/' . run_in_session($session, q{SELECT check_searches('case0') \gset
	CHECKPOINT; SELECT pg_relation_filepath('case0_v')});

open my $file, '+<:raw', $path or die "$path: $!";
print {$file} substr set_field(0, meta_dims => 9), 0, $PAGE_SIZE;
close $file or die "$path: $!";
run_in_session($session, q{SELECT get_error(format('SELECT check_searches(%L)', 'case' || n)) FROM generate_series(15, 35) AS n});
like(run_in_session($session, q{INSERT INTO case0 VALUES (0, array_fill(1, '{9}'))}), qr/contains a corrupted page at block 0/,
	'a metapage that no longer matches the cached codebook');
close_session($session);

# Most of a page is empty, and most of its structure is near its start. The format version is not modified.
sub corrupt_randomly
{
	my $block = (0, $codebook, $list, $sq_block, map { int rand $block_count } 1 .. 3)[ rand 7 ];
	my $offset = 24 + 4 * int rand((4, 40, 200, 2000)[ rand 4 ]);
	my $bytes = rand() < 0.5
	  ? pack 'L', (0, 1, $invalid_block, 0x7FFFFFFF, 0x80000000, 0x7F800000, 0xFF800000, 0x7F7FFFFF, int rand $block_count)[ rand 9 ]
	  : join '', map { chr rand 256 } 0 .. rand() ** 4 * min(1000, $PAGE_SIZE - $offset - 1);

	return $block == 0 && $offset == $PAYLOAD_OFFSET + 4 ? corrupt_randomly() : overwrite_bytes($block, $offset, $bytes);
}

my $total = $ENV{DAMAGES} // 30;
my $reported_count = 0;

for (my $done = 0; $done < $total; $done += 100)
{
	my @random = run_cases(map { corrupt_randomly() } 1 .. min(100, $total - $done));

	is_deeply([ grep { !/^((00000|XX002|0A000) ){4}/ } @random ], [], 'random corruption raises no other error');
	is_deeply([ grep { /^00000/ && !/$all_correct/ } @random ], [], 'an index that verifies returns correct results');
	$reported_count += grep { !/^00000/ } @random;
}
cmp_ok($reported_count, '>', $total / 5, 'more than 20% of the random corruptions are reported');
diag "$reported_count of $total random corruptions were reported, and the rest were harmless" if $ENV{DAMAGES};

done_testing();
