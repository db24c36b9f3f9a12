/*
 * Under cosine, 0.1.0 took a nonzero vector whose squared norm underflows to 0 for a zero vector. Its entry
 * is in the NaN list and has no SQ code, although the row has a distance. A search of an index that 0.1.0
 * built finds such rows first and re-ranks each of them. Inserts add no more, and a rebuild leaves none.
 */
#ifndef NN_INDEX_SCAN_TINY_VECTORS_H
#define NN_INDEX_SCAN_TINY_VECTORS_H

#include "index/heap/heap_fetch.h"
#include "index/storage/cache.h"

typedef struct NnTinyVectors
{
	ItemPointerData *tids; /* sorted by their bytes; NULL if count is 0 */
	int count;
} NnTinyVectors;

/*
 * Returns the rows of the NaN list that are visible to heap_fetch and have a nonzero vector. Allocates in the
 * current memory context, and resets row_context.
 */
NnTinyVectors nn_tiny_vectors_find(NnIndexCache *cache, NnHeapFetch *heap_fetch, MemoryContext row_context);

/* Whether nn_tiny_vectors_find returned this TID. */
bool nn_tiny_vectors_has_tid(const NnTinyVectors *tiny_vectors, ItemPointerData tid);

/* Frees the array of TIDs. */
void nn_tiny_vectors_free(NnTinyVectors *tiny_vectors);

#endif
