/* What VACUUM passes to the lists and to the SQ pages. */
#ifndef NN_INDEX_STORAGE_VACUUM_STATE_H
#define NN_INDEX_STORAGE_VACUUM_STATE_H

#include "access/genam.h"

typedef struct NnVacuumState
{
	IndexVacuumInfo *info;
	IndexBulkDeleteCallback callback; /* returns true for a dead TID; if NULL, entries are only counted */
	void *callback_state;
	double kept_count;
	double removed_count;
} NnVacuumState;

#endif
