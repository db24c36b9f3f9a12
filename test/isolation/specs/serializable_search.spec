# Write skew under SERIALIZABLE. Each transaction searches near one point and changes the row that is nearest to the
# other's, so one of the two must fail in every permutation. run_search returns the scan type. At recall 1, the custom
# scan is the cheapest plan only with a second sort key.

setup
{
	SELECT setseed(0.3);
	CREATE TABLE items WITH (autovacuum_enabled = off) AS
		SELECT id, ARRAY(SELECT sin(id % 10 * j) / 2 + random() - 0.5 FROM generate_series(1, 8) AS j)::real[] AS v
		FROM generate_series(1, 1500) AS id;
	CREATE INDEX items_v ON items USING nnembed (v);
	CREATE FUNCTION make_point(x integer) RETURNS real[] LANGUAGE sql IMMUTABLE RETURN array_fill(x::real, ARRAY[8]);
	CREATE TABLE targets (x real, tid tid);

	CREATE FUNCTION run_search(recall float8, clauses text, OUT scan_type text) LANGUAGE plpgsql AS $$
	DECLARE
		query text := 'SELECT id FROM items ' || clauses;
		plan jsonb;
	BEGIN
		PERFORM set_config('nnembed.recall', recall::text, true);
		EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
		scan_type := jsonb_path_query_first(plan, '$.**."Node Type" ? (@ like_regex "Scan")') ->> 0;
		EXECUTE query;
	END $$;
}

teardown
{
	DROP TABLE items, targets;
	DROP FUNCTION make_point, run_search;
}

session s1
setup
{
	SET nnembed.auto_retrain = off;
	SET enable_seqscan = off;
	SET random_page_cost = 0;
	SET enable_incremental_sort = off;
	SET jit = off;
	SET max_parallel_workers_per_gather = 0;
}
step s1_begin { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step s1_approximate { SELECT run_search(0.95, 'ORDER BY v <-> make_point(1) LIMIT 1'); }
step s1_exact { SELECT run_search(1, 'ORDER BY v <-> make_point(1), id LIMIT 1'); }
step s1_radius { SELECT run_search(0.95, 'WHERE v <-> make_point(1) < 0.1'); }
step s1_index_scan { SELECT run_search(1, 'ORDER BY v <-> make_point(1) LIMIT 1'); }
step s1_locking { SELECT run_search(0.95, 'ORDER BY v <-> make_point(1) LIMIT 1 FOR KEY SHARE SKIP LOCKED'); }
step s1_insert { INSERT INTO items VALUES (0, make_point(-1)); }
step s1_delete { DELETE FROM items WHERE ctid = (SELECT tid FROM targets WHERE x = -1); }
step s1_commit { COMMIT; }
step add_targets
{
	WITH added AS (INSERT INTO items VALUES (0, make_point(1)), (0, make_point(-1)) RETURNING v[1], ctid)
	INSERT INTO targets TABLE added;
}

session s2
setup
{
	SET nnembed.auto_retrain = off;
	SET enable_seqscan = off;
	SET random_page_cost = 0;
	SET enable_incremental_sort = off;
	SET jit = off;
	SET max_parallel_workers_per_gather = 0;
}
step s2_begin { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step s2_approximate { SELECT run_search(0.95, 'ORDER BY v <-> make_point(-1) LIMIT 1'); }
step s2_exact { SELECT run_search(1, 'ORDER BY v <-> make_point(-1), id LIMIT 1'); }
step s2_radius { SELECT run_search(0.95, 'WHERE v <-> make_point(-1) < 0.1'); }
step s2_index_scan { SELECT run_search(1, 'ORDER BY v <-> make_point(-1) LIMIT 1'); }
step s2_locking { SELECT run_search(0.95, 'ORDER BY v <-> make_point(-1) LIMIT 1 FOR KEY SHARE SKIP LOCKED'); }
step s2_insert { INSERT INTO items VALUES (0, make_point(1)); }
step s2_delete { DELETE FROM items WHERE ctid = (SELECT tid FROM targets WHERE x = 1); }
step s2_commit { COMMIT; }

# Search, then insert.
permutation s1_begin s2_begin s1_approximate s2_approximate s1_insert s2_insert s1_commit s2_commit
permutation s1_begin s2_begin s1_exact s2_exact s1_insert s2_insert s1_commit s2_commit
permutation s1_begin s2_begin s1_radius s2_radius s1_insert s2_insert s1_commit s2_commit
permutation s1_begin s2_begin s1_index_scan s2_index_scan s1_insert s2_insert s1_commit s2_commit
permutation s1_begin s2_begin s1_locking s2_locking s1_insert s2_insert s1_commit s2_commit

# Insert, then search.
permutation s1_begin s2_begin s1_insert s2_insert s1_approximate s2_approximate s1_commit s2_commit
permutation s1_begin s2_begin s1_insert s2_insert s1_exact s2_exact s1_commit s2_commit
permutation s1_begin s2_begin s1_insert s2_insert s1_radius s2_radius s1_commit s2_commit
permutation s1_begin s2_begin s1_insert s2_insert s1_index_scan s2_index_scan s1_commit s2_commit
permutation s1_begin s2_begin s1_insert s2_insert s1_locking s2_locking s1_commit s2_commit

# Search, then delete. The locking search is omitted because its row lock would block the DELETE.
permutation add_targets s1_begin s2_begin s1_approximate s2_approximate s1_delete s2_delete s1_commit s2_commit
permutation add_targets s1_begin s2_begin s1_exact s2_exact s1_delete s2_delete s1_commit s2_commit
permutation add_targets s1_begin s2_begin s1_radius s2_radius s1_delete s2_delete s1_commit s2_commit
permutation add_targets s1_begin s2_begin s1_index_scan s2_index_scan s1_delete s2_delete s1_commit s2_commit
