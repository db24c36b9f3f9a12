/*
 * An interrupted REINDEX CONCURRENTLY leaves an orphaned index behind. The worker never commits one under
 * PostgreSQL's _ccnew and _ccold names, but under a name that identifies it as the worker's. A name is the
 * only marker that is preserved by TRUNCATE and ALTER TABLE, which also make the orphan valid.
 */
#ifndef NN_MAINTENANCE_ORPHANED_INDEX_H
#define NN_MAINTENANCE_ORPHANED_INDEX_H

#include "utils/rel.h"

/* Returns whether `index`, which must be an nnembed index, has the name of an orphan. */
bool nn_is_orphaned_index(Relation index);

/* While `index` is rebuilt, renames the copy that is not in service at each commit. InvalidOid stops that. */
void nn_orphaned_index_track_rebuild(Oid index);

/*
 * Drops `index` concurrently. Needs a transaction that has a snapshot and has not written. Returns in a new
 * transaction, with no snapshot.
 */
void nn_orphaned_index_drop(Oid index);

#endif
