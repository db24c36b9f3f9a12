# A transaction that is idle after inserts, a failed insert and a fetch from an open cursor blocks no other session.
# In particular, the dimension lock of an untrained index is released after each row, even if that row fails.

setup
{
	SELECT setseed(0.3);
	CREATE TABLE items WITH (autovacuum_enabled = off) AS
		SELECT id, ARRAY(SELECT sin(id % 10 * j) / 2 + random() - 0.5 FROM generate_series(1, 8) AS j)::real[] AS v
		FROM generate_series(1, 1500) AS id;
	CREATE INDEX items_v ON items USING nnembed (v);
	CREATE FUNCTION make_point(x integer) RETURNS real[] LANGUAGE sql IMMUTABLE RETURN array_fill(x::real, ARRAY[8]);
}

teardown
{
	DROP TABLE items;
	DROP FUNCTION make_point;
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
step reset_to_untrained { TRUNCATE items; }
step s1_insert
{
	BEGIN;
	INSERT INTO items SELECT 0, make_point(i) FROM generate_series(1, 300) AS i;
	SAVEPOINT before_error;
}
step s1_insert_2d { INSERT INTO items VALUES (0, ARRAY[1, 2]); }
step s1_rollback_to { ROLLBACK TO before_error; }
step s1_open_cursor
{
	DECLARE nearest CURSOR FOR SELECT id FROM items ORDER BY v <-> make_point(1);
	MOVE 1 IN nearest;
}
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
step s2_show_state { SELECT state FROM nnembed_indexes; }
step s2_show_locks
{
	SELECT locktype, mode FROM pg_locks WHERE locktype IN ('page', 'extend') AND relation IN ('items'::regclass, 'items_v'::regclass);
}
step s2_insert { INSERT INTO items SELECT -1, make_point(i) FROM generate_series(1, 300) AS i; }
step s2_delete { DELETE FROM items WHERE id = -1; }
step s2_vacuum { VACUUM (TRUNCATE OFF) items; }
step s2_insert_2d { INSERT INTO items VALUES (0, ARRAY[1, 2]); }
step s2_verify { SELECT nnembed_verify('items_v'), count(*) FROM items; }

permutation
	reset_to_untrained s2_show_state s1_insert s1_insert_2d s1_rollback_to s1_open_cursor
	s2_show_locks s2_insert s2_delete s2_vacuum s2_insert_2d s2_verify s1_commit
permutation
	s2_show_state s1_insert s1_insert_2d s1_rollback_to s1_open_cursor
	s2_show_locks s2_insert s2_delete s2_vacuum s2_insert_2d s2_verify s1_commit
