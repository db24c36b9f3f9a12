-- Background training, from a single session.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE ROLE regress_trainer;
CREATE ROLE regress_outsider;
CREATE SCHEMA jobs_test;
GRANT ALL ON SCHEMA jobs_test TO PUBLIC;
SET search_path = jobs_test, public;
\i test/sql/include/helpers.sql
SET ROLE regress_trainer;
CREATE TABLE points (id integer, label text, v real[]) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF points FOR VALUES FROM (MINVALUE) TO (100);
CREATE TABLE high PARTITION OF points DEFAULT;
INSERT INTO points SELECT id, 'a', ARRAY[sin(id), cos(id), sin(3 * id), id / 100.0] FROM generate_series(1, 300) AS id;
INSERT INTO points VALUES (0, 'b', NULL);
CREATE VIEW "odd ""view" AS SELECT v::float8[] AS "the vector" FROM points WHERE id <= 50;

-- A job produces the same model as the aggregate.
SELECT nnembed_train('m', 'points', 'v', 2, 'pca', '{"sample": 100, "seed": 5}');
SELECT nnembed_wait('m');
SELECT check_value(nnembed_model('m'), '=', nnembed_fit(v, 2, 'pca', '{"sample": 100, "seed": 5}')) FROM points;
SELECT name, state, phase, progress, loss, time_left, error, sqlstate, owner, pid, check_value(finished_at, '>=', submitted_at)
FROM nnembed_jobs;
SELECT nnembed_wait('m'), nnembed_cancel('m');

-- Retraining, from a view, replaces the model and the job and keeps the grants.
GRANT SELECT ON nnembed_store.m TO regress_outsider;
SELECT nnembed_train('m', '"odd ""view"', 'the vector', dims => 3, options => '{"steps": 5}');
SELECT nnembed_wait('m');
SELECT name, owner, dims, sample_rows, (SELECT count(*) FROM nnembed_jobs) FROM nnembed_models;
SELECT has_table_privilege('regress_outsider', 'nnembed_store.m', 'SELECT');

-- A failed job reports and raises its error, and leaves the model unchanged.
INSERT INTO points VALUES (1000, 'c', '{1,2,NaN,4}');
SELECT nnembed_train('m', 'points', 'v', 1);
\set VERBOSITY default
SELECT nnembed_wait('m');
\set VERBOSITY terse
\echo :SQLSTATE
SELECT state, sqlstate, error, (SELECT dims FROM nnembed_models) FROM nnembed_jobs;
UPDATE points SET v = '{1,2}' WHERE id = 1000;
SELECT nnembed_train('m', 'points', 'v', 1);
SELECT nnembed_wait('m');
\echo :SQLSTATE
DELETE FROM points WHERE id = 1000;
CREATE TABLE later (v real[]);
SELECT nnembed_train('m', 'later', 'v', 1);
SELECT nnembed_wait('m');
\echo :SQLSTATE

-- A job starts at commit, so it sees all of the transaction's changes and cannot be waited for earlier.
BEGIN;
SELECT nnembed_train('m', 'later', 'v', 1, 'pca');
INSERT INTO later SELECT v FROM points;
SELECT state FROM nnembed_jobs;
SAVEPOINT submitted;
SELECT nnembed_wait('m');
\echo :SQLSTATE
ROLLBACK TO submitted;
SELECT nnembed_train('m', 'later', 'v', 2);
\echo :SQLSTATE
ROLLBACK TO submitted;
COMMIT;
SELECT nnembed_wait('m');
SELECT dims, sample_rows FROM nnembed_models;

-- A job that is rolled back or canceled before commit has no effect.
BEGIN;
SELECT nnembed_train('rolled_back', 'points', 'v', 1, 'pca');
ROLLBACK;
BEGIN;
SAVEPOINT outer_savepoint;
SAVEPOINT inner_savepoint;
SELECT nnembed_train('rolled_back', 'points', 'v', 1, 'pca');
RELEASE inner_savepoint;
ROLLBACK TO outer_savepoint;
SELECT nnembed_train('withdrawn', 'points', 'v', 1, 'pca');
SELECT nnembed_cancel('withdrawn');
COMMIT;
SELECT nnembed_wait('withdrawn');
\echo :SQLSTATE

-- The table can be dropped before the job starts.
BEGIN;
SELECT nnembed_train('orphan', 'later', 'v', 1, 'pca');
DROP TABLE later;
COMMIT;
SELECT nnembed_wait('orphan');
\echo :SQLSTATE
SELECT name, state FROM nnembed_jobs ORDER BY name;

-- nnembed_train rejects the errors that it can detect before the job starts.
CREATE TEMP TABLE temporary_points AS TABLE points;
SELECT nnembed_train('n', 'temporary_points', 'v', 2);
\echo :SQLSTATE
SELECT nnembed_train('n', 'points', 'missing', 2);
\echo :SQLSTATE
SELECT nnembed_train('n', 'points', 'label', 2);
\echo :SQLSTATE
SELECT nnembed_train('n', 'points', 'v', 5);
\echo :SQLSTATE
SELECT nnembed_train('n', 'points', 'v', 2, 'umap');
\echo :SQLSTATE
SELECT nnembed_train('n', 'points', 'v', 2, options => '{"epochs": 3}');
\echo :SQLSTATE
SELECT nnembed_train('n', NULL, 'v', 2);
\echo :SQLSTATE
SELECT nnembed_train('n', 0, 'v', 2);
\echo :SQLSTATE
SELECT nnembed_train('', 'points', 'v', 2);
\echo :SQLSTATE
SELECT nnembed_wait('n');
\echo :SQLSTATE
BEGIN READ ONLY;
SELECT nnembed_train('n', 'points', 'v', 2);
\echo :SQLSTATE
ROLLBACK;

-- Another role sees none of these jobs, and trains only on rows that it can read.
SET ROLE regress_outsider;
SELECT count(*) FROM nnembed_jobs;
SELECT count(*) FROM nnembed_internal.jobs;
SELECT nnembed_wait('m');
SELECT nnembed_train('n', 'points', 'v', 2);
\echo :SQLSTATE
SET ROLE regress_trainer;
GRANT SELECT (v) ON points TO regress_outsider;
ALTER TABLE points ENABLE ROW LEVEL SECURITY;
CREATE POLICY tenant ON points USING (id <= current_setting('app.last_id')::integer);
SET ROLE regress_outsider;
SELECT nnembed_train('m', 'points', 'v', 2);
\echo :SQLSTATE
BEGIN;
SET LOCAL app.last_id = 40;
SELECT nnembed_train('n', 'points', 'v', 2, 'pca');
COMMIT;
SELECT nnembed_wait('n');
SELECT owner, sample_rows FROM nnembed_models WHERE name = 'n';

-- A view's code can neither regain the session user's privileges nor write.
CREATE VIEW escape AS SELECT v FROM points WHERE set_config('role', 'none', false) IS NOT NULL;
CREATE SEQUENCE counter;
CREATE VIEW writer AS SELECT ARRAY[nextval('counter')]::real[] AS v;
SET app.last_id = 40;
SELECT nnembed_train('n', 'escape', 'v', 2, 'pca');
SELECT nnembed_wait('n');
SELECT nnembed_train('n', 'writer', 'v', 1, 'pca');
SELECT nnembed_wait('n');

-- The worker has the caller's session user and current user, also inside a SECURITY DEFINER function.
SET ROLE regress_trainer;
CREATE VIEW session_filtered AS SELECT v FROM points WHERE (session_user, current_user) = ('regress_outsider', 'regress_trainer');
CREATE FUNCTION train_as_definer() RETURNS void LANGUAGE sql SECURITY DEFINER
	RETURN nnembed_train('defined', 'session_filtered', 'v', 2, 'pca');
SET SESSION AUTHORIZATION regress_outsider;
SELECT train_as_definer();
RESET SESSION AUTHORIZATION;
RESET ROLE;
SELECT nnembed_wait('defined');
SELECT name, owner FROM nnembed_models ORDER BY name;
DISCARD TEMP;
DROP SCHEMA jobs_test CASCADE;
DROP OWNED BY regress_trainer, regress_outsider;
DROP ROLE regress_trainer, regress_outsider;
