/* Removes from a table's index list the indexes that the planner must not use. */
#ifndef NN_PLANNER_INDEX_LIST_H
#define NN_PLANNER_INDEX_LIST_H

#include "nodes/pg_list.h"

/*
 * Until the next call, a table that has one of these indexes is planned with no other index. Returns the
 * previous list of OIDs, which the caller must restore, on error too.
 */
List *nn_index_list_force(List *index_oids);

/* Installs the planner hook. */
void nn_index_list_init(void);

#endif
