# reduce() returns a finite result that depends only on its row, and rejects invalid elements at any position.
use strict;
use warnings;
use ModelTest qw(start_node get_error);
use Test::More;

my $node = start_node('reduce');

$node->safe_psql(
	'postgres', q{
	CREATE TABLE models AS
		SELECT metric, nnembed_fit(v, 3, method, options || jsonb_build_object('metric', metric)) AS model
		FROM points, unnest('{l2,cosine}'::text[]) AS metric,
			(VALUES ('pca', '{}'::jsonb), ('neural', '{"steps": 5}')) AS methods (method, options)
		GROUP BY metric, method;
	CREATE TABLE edge_cases AS
		SELECT row_number() OVER () AS id, ARRAY(SELECT e * factor + shift FROM unnest(v) AS e)::real[] AS v
		FROM points, (VALUES (1, 0), (0, 0), (1e-20, 0), (1e20, 0), (3e38, 0), (1, 1e6)) AS transforms (factor, shift)
		WHERE id <= 20;
	CREATE TABLE results AS SELECT model, id, v, reduce(model, v) AS reduced FROM models, edge_cases;
	GRANT SELECT ON models TO PUBLIC;
});
is($node->safe_psql('postgres', q{SELECT count(*) FROM results, unnest(reduced) AS e WHERE abs(e) < 'Infinity'}),
	4 * 120 * 3, 'zero, tiny, huge and shifted rows give finite results');
is( $node->safe_psql(
		'postgres', q{
		SELECT count(*) FROM (SELECT * FROM results WHERE id % 7 = 0 ORDER BY id DESC) AS few
		WHERE array_send(reduce(model, ARRAY(SELECT unnest(v)::float8))) = array_send(reduced)}),
	4 * 17,
	'results are bitwise identical among other rows, and for double precision input');

for my $metric (qw(l2 cosine))
{
	for my $invalid_vector (q{'NaN'::real || v[2:]}, q{v[:23] || '-Infinity'::real}, q{v[:23]::float8[] || 'Infinity'::float8})
	{
		like(get_error($node, 'outsider', "SELECT reduce(model, $invalid_vector) FROM models, points WHERE metric = '$metric'"),
			qr/^22023: vector must not contain/, "$metric rejects $invalid_vector");
	}
}

done_testing();
