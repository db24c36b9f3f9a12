# Under SERIALIZABLE, a search conflicts with an insert that has entered the index but has not yet added its entry.
#
# The insert first blocks on an advisory lock in the B-tree's expression. The blocker then locks the TOAST index of the
# source table and releases the advisory lock, so the insert blocks again where the nnembed index detoasts the vector.

setup
{
	CREATE FUNCTION wait_for_lock(id integer) RETURNS integer LANGUAGE sql IMMUTABLE
		AS 'SELECT id FROM pg_advisory_xact_lock_shared(id)';
	CREATE TABLE source AS SELECT ARRAY(SELECT random() FROM generate_series(1, 600))::real[] AS v;
	CREATE TABLE items (id integer, v real[]);
	CREATE INDEX ON items (wait_for_lock(id));
	CREATE INDEX ON items USING nnembed (v);
}

teardown
{
	DROP TABLE items, source;
	DROP FUNCTION wait_for_lock;
}

session s1
setup
{
	SET nnembed.auto_retrain = off;
	SET enable_seqscan = off;
	SET random_page_cost = 0;
	SET jit = off;
	SET max_parallel_workers_per_gather = 0;
}
step s1_search
{
	BEGIN ISOLATION LEVEL SERIALIZABLE;
	SELECT id FROM items ORDER BY v <-> array_fill(1, ARRAY[600]) LIMIT 1;
}
step s1_insert { INSERT INTO items SELECT 1, v FROM source; }
step s1_commit { COMMIT; }

session s2
setup
{
	SET nnembed.auto_retrain = off;
	SET enable_seqscan = off;
	SET random_page_cost = 0;
	SET jit = off;
	SET max_parallel_workers_per_gather = 0;
}
step s2_search
{
	BEGIN ISOLATION LEVEL SERIALIZABLE;
	SELECT id FROM items ORDER BY v <-> array_fill(1, ARRAY[600]) LIMIT 1;
}
step s2_insert { INSERT INTO items VALUES (2, array_fill(1, ARRAY[600])); }
step s2_commit { COMMIT; }

session blocker
step lock_advisory { SELECT pg_advisory_lock(1); }
step lock_toast
{
	BEGIN;
	DO $$ BEGIN EXECUTE (SELECT 'REINDEX TABLE ' || reltoastrelid::regclass FROM pg_class WHERE oid = 'source'::regclass); END $$;
}
step unlock_advisory { SELECT pg_advisory_unlock(1); }
step show_waits { SELECT locktype FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)); }
step unlock_toast { COMMIT; }

permutation
	lock_advisory s1_search s1_insert show_waits
	lock_toast unlock_advisory show_waits
	s2_search s2_insert s2_commit
	unlock_toast s1_commit
