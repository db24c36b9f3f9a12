/* Checks and prunes the blocks of a heap or TOAST table that the index points to. */
#ifndef NN_INDEX_HEAP_HEAP_BLOCK_H
#define NN_INDEX_HEAP_HEAP_BLOCK_H

#include "storage/bufmgr.h"
#include "storage/itemptr.h"
#include "utils/rel.h"

/*
 * Whether the table has the block. `known_block_count` starts at 0 and caches the table's size, which is
 * refreshed only for a block beyond it. It is valid while the caller's lock prevents truncation.
 */
static inline bool
nn_heap_block_exists(Relation heap, BlockNumber *known_block_count, BlockNumber block)
{
	if (block >= *known_block_count)
		*known_block_count = RelationGetNumberOfBlocks(heap);
	return block < *known_block_count;
}

/*
 * Reports corruption of the index unless `tid`, from one of its entries, could be that of a tuple of the
 * table. `known_block_count` is as for nn_heap_block_exists.
 */
void nn_heap_check_tid(Relation index, Relation heap, BlockNumber *known_block_count,
                       const ItemPointerData *tid);

/* The on-access pruning that a read through the table access method does. `buffer` is pinned, not locked. */
void nn_heap_prune_page(Relation heap, Buffer buffer);

#endif
