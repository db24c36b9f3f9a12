/* Where an indexed vector is stored in the table. */
#ifndef NN_INDEX_STORAGE_HEAP_LOCATOR_H
#define NN_INDEX_STORAGE_HEAP_LOCATOR_H

#include "storage/itemptr.h"

/* Stored before each SQ code; see sq_layout.h. */
typedef struct NnHeapLocator
{
	ItemPointerData heap_tid;

	/* A hint to the vector's first TOAST chunk. Invalid if it is inline, or was inserted after the build. */
	ItemPointerData toast_tid;
} NnHeapLocator;

#endif
