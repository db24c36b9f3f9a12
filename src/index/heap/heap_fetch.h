/*
 * Fetches visible heap tuples, and their vectors, for a search.
 *
 * NN_FAST_PATH_HEAP_FETCH pins the heap page through the buffer hints and calls heap_hot_search_buffer. With
 * it off, and for any other table access method, the fetch is table_index_fetch_tuple.
 */
#ifndef NN_INDEX_HEAP_HEAP_FETCH_H
#define NN_INDEX_HEAP_HEAP_FETCH_H

#include "access/tableam.h"
#include "nodes/execnodes.h"

#include "index/heap/toast.h"

/* The most tuples in one call of nn_heap_prefetch_tuples. */
#define NN_MAX_PREFETCH_TUPLES 16

typedef struct NnHeapFetch
{
	Relation heap;
	Relation index;
	Snapshot snapshot;
	const NnBufferHints *buffer_hints; /* NULL unless the table access method is heap */
	BlockNumber known_block_count;     /* see nn_heap_block_exists */
	NnToastReader toast;
	IndexFetchTableData *index_fetch;
	TupleTableSlot *slot; /* the tuple last fetched */

	AttrNumber attnum;     /* the indexed column, or 0 for an expression */
	ExprState *expression; /* if attnum is 0; it has its own `estate` */
	EState *estate;
} NnHeapFetch;

/*
 * Initializes `fetch` in the current memory context. Both relations must stay locked, and `snapshot` and
 * `hints` valid, until nn_heap_fetch_end.
 */
void nn_heap_fetch_begin(NnHeapFetch *fetch, Relation heap, Relation index, Snapshot snapshot,
                         NnTableBufferHints *hints);

/* Releases the buffer pins, the TOAST relations and the executor state. */
void nn_heap_fetch_end(NnHeapFetch *fetch);

/*
 * Loads fetch->slot with the visible member of the HOT chain at `tid`, and returns false if there is none.
 * The caller must hold no buffer lock. Reports corruption of the index for a TID outside the table.
 */
bool nn_heap_fetch_tuple(NnHeapFetch *fetch, ItemPointerData tid);

/*
 * The indexed value of the tuple last fetched, which may still need detoasting. It is valid until the next
 * call or fetch, and may be allocated in the current memory context. `toast_tid` is the tuple's hint from its
 * NnHeapLocator, or invalid.
 */
Datum nn_heap_fetch_get_vector(NnHeapFetch *fetch, ItemPointerData toast_tid, bool *is_null);

/*
 * Prefetches these tuples' headers, and with `include_vectors` the start of their vectors, into the CPU
 * cache. It does no I/O and takes no pins.
 */
void nn_heap_prefetch_tuples(const NnHeapFetch *fetch, const NnHeapLocator *locators, int count,
                             bool include_vectors);

#endif
