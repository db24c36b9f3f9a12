-- Creates the objects that the fuzz targets need, and writes their seed inputs to the directory :corpus.
CREATE EXTENSION nnembed;
CREATE FUNCTION fuzz(target text, flags text) RETURNS integer AS 'nnembed' LANGUAGE C STRICT;

CREATE TABLE points AS
	SELECT ARRAY(SELECT sin(id * j * j) + id % 5 FROM generate_series(1, 8) AS j)::real[] AS v
	FROM generate_series(1, 3000) AS id;
CREATE INDEX points_v ON points USING nnembed (v);

CREATE TABLE models AS SELECT nnembed_fit(v[:3], 2, 'pca') AS model FROM points;
INSERT INTO models SELECT nnembed_fit(v[:2], 1, 'linear', '{"steps": 2, "metric": "cosine", "sample": 99}') FROM points;

CREATE TABLE seeds (target text, bytes bytea);
INSERT INTO seeds SELECT 'model', nnembed_reducer_send(model) FROM models;
INSERT INTO seeds SELECT 'text', convert_to(model::text, 'UTF8') FROM models;

-- A trained network is too large to mutate well, so this seed has three layers of one weight each.
INSERT INTO seeds VALUES ('model', decode('
	4e4e454d 01000000 03000000 00000000 01000000 01000000 000000000000f03f 03000000 00000000 02000000 0000003f 0000003f
	0000803f
	00000000 01000000 00000000 01000000 0000803f 0000803f
	00000000 00000000 01000000 01000000 0000803f 0000803f
	02000000 01000000 00000000 01000000 0000803f 0000803f
	0000000000000000', 'hex'));

INSERT INTO seeds SELECT 'options', convert_to(input, 'UTF8') FROM unnest(ARRAY[
	'neural {"metric": "l2", "sample": 100, "seed": -7, "steps": 1.0e2}',
	'pairwise {"hidden": [9, 3], "epochs": 2, "batch": 8, "lambda": 0.5, "epsilon": 0, "learning_rate": 1e-3}',
	'/nerv {"perplexity": 30, "mix": 0.5}',
	'/auto {"exact_rows": 300}',
	'a {"integer": 3, "real": 0.5, "list": [1, 2]}',
	'b {"choice": "b", "flag": true, "text": "\u00e9", "metric": "cosine", "seed": 1}']) AS input;

INSERT INTO seeds SELECT 'codebook', set_byte('\x000001', 0, byte_offset) FROM generate_series(0, 63) AS byte_offset;

CREATE TABLE files (object, path) AS
	SELECT lo_from_bytea(0, bytes), format('%s/%s/%s', :'corpus', target, md5(bytes)) FROM seeds;
SELECT lo_export(object, path) FROM files;
