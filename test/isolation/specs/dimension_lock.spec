# An untrained index takes its dimensions from its first row, for as long as that row's transaction can commit.

setup
{
	CREATE TABLE items (v real[]);
	CREATE INDEX items_v ON items USING nnembed (v);
}

teardown { DROP TABLE items; }

session s1
setup { SET nnembed.auto_retrain = off; }
step s1_begin { BEGIN; }
step s1_insert_2d { INSERT INTO items VALUES (ARRAY[1, 2]); }
step s1_rollback { ROLLBACK; }

session s2
setup { SET nnembed.auto_retrain = off; }
step s2_insert_3d { INSERT INTO items VALUES (ARRAY[1, 2, 3]); }

# The uncommitted row rejects other dimensions without blocking. After its rollback, the next row sets them.
permutation s1_begin s1_insert_2d s2_insert_3d s1_rollback s2_insert_3d s1_insert_2d
