/*
 * The state that the steps of nnembed_verify share:
 *
 *   verify.c  checks privileges, takes locks, and visits partitions
 *   pages.c   checks the page structure, and sorts every entry by its heap TID
 *   tuples.c  merges a scan of the table with the sorted entries, and compares them
 *
 * The snapshot is taken first. A tuple that it sees was indexed before the pages were read, and cannot be
 * vacuumed until verification ends, so writers need not be blocked. The entries of other tuples get only the
 * structural checks.
 */
#ifndef NN_INDEX_VERIFY_VERIFY_STATE_H
#define NN_INDEX_VERIFY_VERIFY_STATE_H

#include "utils/snapshot.h"
#include "utils/tuplesort.h"

#include "index/storage/cache.h"

typedef struct NnVerifyState
{
	Relation heap;
	Relation index;
	Snapshot snapshot;
	NnIndexCache *cache;  /* a private copy, read from the pages for this verification */
	NnBlockReader reader; /* with a bulk-read strategy */
	Tuplesortstate *entry_sort;
} NnVerifyState;

/* A list entry or an SQ entry, as a bytea that sorts by heap block. It ends with the used part of `entry`. */
typedef struct NnVerifyEntry
{
	int32 vl_len_;
	uint32 heap_block; /* big-endian */
	OffsetNumber heap_offset;
	bool is_sq_entry;  /* if so, `entry` is in the special format and holds its SQ id */
	NnListId list_id;  /* unused for an SQ entry */
	BlockNumber block; /* of the index */
	NnListEntry entry;
} NnVerifyEntry;

/* The format of entry->entry. */
static inline NnCodeFormat
nn_verify_get_code_format(const NnVerifyState *state, const NnVerifyEntry *entry)
{
	return entry->is_sq_entry || nn_list_is_special(entry->list_id) ? NN_SPECIAL_LIST_FORMAT
	                                                                : state->cache->directory.format;
}

/* Checks every page, one share lock at a time, and adds each entry to entry_sort. Reports any corruption. */
void nn_verify_pages(NnVerifyState *verify);

/*
 * Compares each tuple that the snapshot sees with its entries in entry_sort, which must be sorted. Returns
 * the number of those tuples, or reports corruption. Runs the index's expression and predicate as the current
 * user, and leaves its allocations in the current memory context.
 */
int64 nn_verify_tuples(NnVerifyState *verify);

#endif
