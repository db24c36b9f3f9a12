-- What a new installation must be able to do: index, search, train in the background and reduce.
SET client_min_messages = warning;
CREATE EXTENSION nnembed;
CREATE TABLE items AS
	SELECT id, ARRAY(SELECT sin(id * i) FROM generate_series(1, 64) AS i)::real[] AS embedding
	FROM generate_series(1, 5000) AS id;
CREATE INDEX items_nearest ON items USING nnembed (embedding);
SELECT nnembed_train('items_8d', 'items', 'embedding', 8, 'neural', '{"steps": 20}');
SELECT nnembed_wait('items_8d');

DO $$
DECLARE
	search text := 'SELECT id FROM items ORDER BY embedding <-> (SELECT embedding FROM items WHERE id = 7) LIMIT 1';
	result text;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT json) ' || search INTO result;
	ASSERT result ~ 'items_nearest', result;
	EXECUTE search INTO result;
	ASSERT result = '7', result;
	ASSERT nnembed_recall('items_nearest') >= 0.97;
	ASSERT (SELECT bool_and(cardinality(reduce('items_8d', embedding)) = 8) FROM items);
END $$;
