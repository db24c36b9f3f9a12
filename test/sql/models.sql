-- Named models: storage, cache invalidation and privileges.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE ROLE regress_alice;
CREATE ROLE regress_bob;
CREATE SCHEMA models_test;
GRANT ALL ON SCHEMA models_test TO PUBLIC;
SET search_path = models_test, public;
\i test/sql/include/helpers.sql
CREATE TABLE points AS
	SELECT id, ARRAY(SELECT sin(id * j + j * j) FROM generate_series(1, 300) AS j)::real[] AS v
	FROM generate_series(1, 200) AS id;
CREATE TABLE fitted AS SELECT dims, nnembed_fit(v, dims, 'pca') AS model FROM points, generate_series(1, 4) AS dims
	GROUP BY dims;
GRANT SELECT ON points, fitted TO PUBLIC;

-- The tests identify models by their dimensions. In PL/pgSQL, one call site serves a whole transaction.
CREATE FUNCTION save_model(name text, model_dims integer) RETURNS void LANGUAGE sql
	RETURN (SELECT nnembed_save(name, model) FROM fitted WHERE dims = model_dims);
CREATE FUNCTION get_dims(name text) RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
	RETURN cardinality(reduce(name, array_fill(1, '{300}')));
END $$;

SET ROLE regress_alice;
SELECT save_model('first', 1), save_model('Odd "name"; --', 2);
SELECT name, owner, method, metric, input_dims, dims, sample_rows, history, check_value(saved_at, '<=', clock_timestamp())
FROM nnembed_models ORDER BY dims;
SELECT check_value(nnembed_model('first'), '=', model) FROM fitted WHERE dims = 1;
SELECT check_all(check_value(reduce('first', v), '=', reduce(model, v))),
	check_all(check_value(reduce(nnembed_model('first'), v), '=', reduce(model, v)))
FROM points, fitted WHERE dims = 1;
SELECT cardinality(reduce(CASE id % 2 WHEN 1 THEN 'first' ELSE 'Odd "name"; --' END, v)) FROM points WHERE id <= 4;
SELECT nnembed_save('net', nnembed_fit(v, 2, 'neural', '{"steps": 20}')) FROM points;
SELECT method, check_range(recall, 0, 1), check_range(pca_recall, 0, 1),
	history -> -1 -> 'step', history -> 0 ?& '{loss,recall}'
FROM nnembed_models WHERE name = 'net';
SELECT nnembed_drop('Odd "name"; --'), nnembed_drop('net');

-- Invalid input leaves the stored model unchanged.
SELECT nnembed_save('first', nnembed_fit(v, 2)) FROM points WHERE false;
\echo :SQLSTATE
SELECT save_model(NULL, 1);
\echo :SQLSTATE
SELECT save_model('', 1);
\echo :SQLSTATE
SELECT save_model(repeat('x', 64), 1);
\echo :SQLSTATE
SELECT get_dims('unknown');
\echo :SQLSTATE
SELECT nnembed_model('unknown');
\echo :SQLSTATE
SELECT nnembed_drop('unknown');
\echo :SQLSTATE
BEGIN READ ONLY;
SELECT save_model('first', 2);
\echo :SQLSTATE
ROLLBACK;
SELECT get_dims('first'), reduce(NULL::text, '{1}') IS NULL, reduce('first', NULL) IS NULL;

-- A replaced, rolled back or dropped model is never used.
BEGIN ISOLATION LEVEL REPEATABLE READ;
DO $$
BEGIN
	FOR model_dims IN 1..3 LOOP
		PERFORM save_model('first', model_dims);
		ASSERT get_dims('first') = model_dims, format('got %s dimensions, expected %s', get_dims('first'), model_dims);
	END LOOP;
END $$;
SAVEPOINT before_change;
UPDATE nnembed_store.first SET model = (SELECT model FROM fitted WHERE dims = 4);
SELECT get_dims('first');
ROLLBACK TO before_change;
SELECT get_dims('first');
SELECT nnembed_drop('first');
SELECT get_dims('first');
ROLLBACK;
SELECT get_dims('first');

-- A model is private until granted, even if this backend has cached it.
BEGIN;
SELECT get_dims('first');
SET ROLE regress_bob;
SELECT get_dims('first');
\echo :SQLSTATE
ROLLBACK;
SET ROLE regress_bob;
SELECT nnembed_model('first');
SELECT reduce(nnembed_model('first'), v) FROM points;
SELECT model FROM nnembed_store.first;
SELECT count(*) FROM nnembed_models;
SELECT count(*) FROM nnembed_describe('nnembed_store.first'::regclass);

-- A grant persists across retraining, and allows use but not replacement.
SET ROLE regress_alice;
GRANT SELECT ON nnembed_store.first TO regress_bob;
SELECT save_model('first', 2);
SET ROLE regress_bob;
SELECT get_dims('first'), name, owner FROM nnembed_models;
SELECT save_model('first', 3);
\echo :SQLSTATE
SELECT nnembed_drop('first');
\echo :SQLSTATE
BEGIN;
SELECT get_dims('first');
SET ROLE regress_alice;
REVOKE SELECT ON nnembed_store.first FROM regress_bob;
SET ROLE regress_bob;
SELECT get_dims('first');
ROLLBACK;

-- Parallel workers can load the model.
RESET ROLE;
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL parallel_leader_participation = off;
SET LOCAL max_parallel_workers_per_gather = 2;
EXPLAIN (COSTS OFF) SELECT sum(cardinality(reduce('first', v))) FROM points;
SELECT sum(cardinality(reduce('first', v))) FROM points;
ROLLBACK;

-- Code that an owner attaches to an object in nnembed_store never runs as another role.
SET ROLE regress_bob;
CREATE FUNCTION report_user() RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RAISE 'ran as %', current_user; END $$;
CREATE FUNCTION report_user_trigger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'ran as %', current_user; END $$;
CREATE VIEW fake AS SELECT model, now() AS saved_at FROM fitted WHERE report_user();
ALTER VIEW fake SET SCHEMA nnembed_store;
RESET ROLE;
ALTER VIEW fake SET SCHEMA nnembed_store;
SET ROLE regress_bob;
SELECT save_model('with_owner_code', 1);
CREATE TRIGGER report_user BEFORE INSERT OR UPDATE OR DELETE ON nnembed_store.with_owner_code EXECUTE FUNCTION report_user_trigger();
ALTER TABLE nnembed_store.with_owner_code ADD CHECK (report_user()) NOT VALID;
CREATE POLICY report_user ON nnembed_store.with_owner_code USING (report_user());
GRANT SELECT ON nnembed_store.fake, nnembed_store.with_owner_code TO PUBLIC;
SELECT save_model('with_owner_code', 2);
SET ROLE regress_alice;
SELECT get_dims('with_owner_code');
SELECT get_dims('fake');
\echo :SQLSTATE
SELECT save_model('fake', 1);
SELECT name FROM nnembed_models ORDER BY name;
SET ROLE regress_bob;
ALTER TABLE nnembed_store.with_owner_code ENABLE ROW LEVEL SECURITY;
CREATE INDEX ON nnembed_store.with_owner_code (saved_at);
SELECT save_model('with_owner_code', 3);
SET ROLE regress_alice;
SELECT get_dims('with_owner_code');

-- A superuser can use and drop any model, but cannot save a new one into another role's table.
RESET ROLE;
SELECT get_dims('first');
SELECT save_model('first', 3);
DROP ROLE regress_alice;
SELECT nnembed_drop('first'), nnembed_drop('with_owner_code');

-- Every object has a comment.
SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'nnembed') AND deptype = 'e'
	AND NOT EXISTS (SELECT FROM pg_description WHERE (classoid, objoid) = (classid, objid))
	AND NOT EXISTS (SELECT FROM pg_type WHERE oid = objid AND (typelem <> 0 OR typrelid <> 0));

SET client_min_messages = warning;
DROP SCHEMA models_test CASCADE;
DROP ROLE regress_alice, regress_bob;
