/* The access method's callbacks for inserts and VACUUM. */
#ifndef NN_INDEX_AM_H
#define NN_INDEX_AM_H

#include "access/amapi.h"
#include "nodes/execnodes.h"

/* Adds one row, under generic WAL. Raises an error for an invalid vector. Always returns false. */
bool nn_aminsert(Relation index, Datum *values, bool *is_null, ItemPointer tid, Relation heap,
                 IndexUniqueCheck unique, bool unchanged, IndexInfo *info);

/* Passes every indexed TID to `is_dead`, and removes the entries for which it returns true. */
IndexBulkDeleteResult *nn_ambulkdelete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
                                       IndexBulkDeleteCallback is_dead, void *state);

/* Completes VACUUM's statistics. `stats` is NULL if nn_ambulkdelete did not run. */
IndexBulkDeleteResult *nn_amvacuumcleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats);

#endif
