/* The access method's callbacks for builds. */
#ifndef NN_INDEX_BUILD_AMBUILD_H
#define NN_INDEX_BUILD_AMBUILD_H

#include "access/amapi.h"
#include "nodes/execnodes.h"

/* Writes and WAL-logs the whole index. The caller holds an exclusive lock on `index`, which has no pages. */
IndexBuildResult *nn_ambuild(Relation heap, Relation index, IndexInfo *index_info);

/* Writes and WAL-logs an untrained index in the init fork of an unlogged one. */
void nn_ambuildempty(Relation index);

/* The static name of a subphase in pg_stat_progress_create_index, or NULL if there is no such phase. */
char *nn_ambuildphasename(int64 phase);

/*
 * Until the next call, builds in this process use this index's copy of the model that its option names, even
 * if the model has since been replaced, revoked or dropped. Keeps the copy in TopMemoryContext.
 */
void nn_build_retain_model(Relation index);

#endif
