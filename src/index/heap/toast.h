/*
 * Reads an out-of-line vector without the TOAST table's B-tree, whose lookup takes longer than reading the
 * chunks. They are nearly always stored consecutively, so a build records the TID of each vector's first
 * chunk. That is only a hint: every chunk is validated, and if one is missing the value is returned
 * unchanged.
 *
 * This is NN_FAST_PATH_TOAST_READ: it depends on the layout of TOAST pointers and chunks. With it off, every
 * value is returned unchanged for PostgreSQL to detoast, and a build records no hints.
 */
#ifndef NN_INDEX_HEAP_TOAST_H
#define NN_INDEX_HEAP_TOAST_H

#include "index/storage/buffer_hints.h"
#include "index/storage/heap_locator.h"

typedef struct NnToastReader
{
	Oid oid;           /* of the TOAST table; invalid if the fast path does not apply */
	Relation relation; /* opened on first use, as is `index` */
	Relation index;
	NnBufferHints *buffer_hints;
	BlockNumber known_block_count; /* see nn_heap_block_exists */
	ItemPointerData next_tid;      /* just past the last value read */
} NnToastReader;

/* Returns a reader of the TOAST table of `heap`, which the caller has locked. `hints` must outlive it. */
NnToastReader nn_toast_begin(Relation heap, NnBufferHints *hints);

/* Closes and unlocks the relations that the reader has opened. */
void nn_toast_end(NnToastReader *reader);

/*
 * If the chunks of `value` start at `toast_tid`, returns them reassembled in the current memory context,
 * possibly still compressed. Otherwise returns `value`. The caller must hold no buffer lock.
 */
Datum nn_toast_read(NnToastReader *reader, Datum value, ItemPointerData toast_tid);

/*
 * As nn_toast_read, for a build, which reads values in about their stored order. Tries the TID after the last
 * value, and then the B-tree. Sets `toast_tid` to the first chunk, or to invalid if it returns `value`.
 */
Datum nn_toast_locate_and_read(NnToastReader *reader, Datum value, ItemPointer toast_tid);

#endif
