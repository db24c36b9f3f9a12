# Concurrent SERIALIZABLE transactions that search and insert. test/isolation has the fixed interleavings.
use strict;
use warnings;
use SearchTest qw(start_search_node);
use Test::More;

my $node = start_search_node('serializable', 'lock_timeout = 1min');
my $begin = 'BEGIN ISOLATION LEVEL SERIALIZABLE';

# If these transactions are serializable, each finds its predecessor's row, so no number is inserted twice.
$node->safe_psql(
	'postgres', q{
	CREATE FUNCTION make_point(x integer) RETURNS real[] LANGUAGE sql IMMUTABLE RETURN array_fill(x::real, '{8}');
	CREATE TABLE chain (n integer, v real[]);
	CREATE INDEX ON chain USING nnembed (v);
	INSERT INTO chain VALUES (0, make_point(0))});
$node->pgbench(
	'--no-vacuum --client=6 --random-seed=1 --transactions=100', 0, [qr/actually processed/], [qr/random seed/], 'a race for the next number',
	{ map { ("chain_" . length) => "$begin;\nSELECT n + 1 AS n FROM chain ORDER BY v <-> make_point(10000) LIMIT 1 $_ \\gset\n"
		. "INSERT INTO chain VALUES (:n, make_point(:n));\nCOMMIT;" } '', 'FOR KEY SHARE' });

my ($row_count, $distinct_count) = split /\|/, $node->safe_psql('postgres', 'SELECT count(*), count(DISTINCT n) FROM chain');

cmp_ok($row_count, '>', 10, 'transactions commit');
is($distinct_count, $row_count, 'no number is inserted twice');

done_testing();
