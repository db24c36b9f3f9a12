\echo Use "CREATE EXTENSION nnembed_vector" to load this file. \quit

-- Operator classes over pgvector's own operators. They have the names of pgvector's classes, so an index's
-- definition changes only in its method. A strategy number is an NnMetric.
DO $install$
DECLARE
	pgvector text := (SELECT extnamespace::pg_catalog.regnamespace FROM pg_catalog.pg_extension WHERE extname = 'vector');
	class record;
BEGIN
	FOR class IN
		SELECT m.*, pgvector || '.' || t.name AS type, t.name || m.suffix AS name
		FROM (VALUES ('vector'), ('halfvec')) AS t (name),
			(VALUES
				(1, '_l2_ops', '<->', 'search by Euclidean distance'),
				(2, '_cosine_ops', '<=>', 'search by cosine distance'),
				(3, '_ip_ops', '<#>', 'search by negative inner product')
			) AS m (strategy, suffix, operator, meaning)
		-- pgvector has had halfvec since 0.7.
		WHERE pg_catalog.to_regtype(pgvector || '.' || t.name) IS NOT NULL
	LOOP
		EXECUTE pg_catalog.format(
			'CREATE OPERATOR CLASS %1$s %2$s FOR TYPE %3$s USING nnembed
				AS OPERATOR %4$s %5$s (%3$s, %3$s) FOR ORDER BY pg_catalog.float_ops;
			COMMENT ON OPERATOR CLASS %1$s USING nnembed IS %6$L;
			COMMENT ON OPERATOR FAMILY %1$s USING nnembed IS %6$L',
			class.name, CASE WHEN class.strategy = 1 THEN 'DEFAULT' ELSE '' END, class.type, class.strategy::text,
			pgvector || '.' || class.operator, class.meaning);
	END LOOP;
END
$install$;
