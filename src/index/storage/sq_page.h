/* Reads, inserts and vacuums the entries of SQ pages. sq_layout.h describes the stored bytes. */
#ifndef NN_INDEX_STORAGE_SQ_PAGE_H
#define NN_INDEX_STORAGE_SQ_PAGE_H

#include "index/storage/block_reader.h"
#include "index/storage/metapage.h"
#include "index/storage/sq_layout.h"
#include "index/storage/vacuum_state.h"

/*
 * Visits the SQ pages in block order, and holds at most one of them at a time. It skips pages of other types,
 * and blocks added after it began. It must not be copied after the first page.
 */
typedef struct NnSqIterator
{
	NnBlockReader reader; /* may be modified before the first page */
	NnBlockBatch batch;
	BlockNumber lists_start; /* the blocks [lists_start, built_end) are not read */
	BlockNumber built_end;
	BlockNumber end_block; /* the size of the index when the iterator began */
	BlockNumber stride;

	/* The current page. `buffer` is InvalidBuffer, and `page` is invalid, once it has been released. */
	BlockNumber block;
	Buffer buffer;
	Page page;
	NnSqLayout layout;
	int entry_count;
} NnSqIterator;

/*
 * Returns an iterator that is before the first page, and will take share locks. Reports corruption if the
 * index is shorter than `meta` says.
 */
NnSqIterator nn_sq_iterator_begin(Relation index, const NnMeta *meta);

/* Limits the iterator to about `page_count` evenly spaced pages. Call it before the first page. */
void nn_sq_iterator_set_sample_size(NnSqIterator *iterator, int page_count);

/*
 * Releases the current page, checks for interrupts and locks the next. Returns false after the last page.
 * Reports corruption for an invalid page header.
 */
bool nn_sq_iterator_next(NnSqIterator *iterator);

/* Unlocks and unpins the current page, if there is one. A caller that stops early must call this. */
void nn_sq_iterator_release_page(NnSqIterator *iterator);

/*
 * Writes a lower bound on the key of each slot of the current page, which must have the query's format. The
 * bounds are padded to a multiple of NN_LANES, and that count is returned; free slots and padding get
 * +infinity. `bounds` must hold NN_MAX_SQ_SLOTS + NN_LANES.
 */
int nn_sq_iterator_compute_lower_bounds(const NnSqIterator *iterator, const NnSqQuery *query, float *bounds);

/*
 * Reads the entries with these SQ ids as one batch of blocks, and writes each one's locator. Its heap TID is
 * invalid if the entry has been removed. Unless `estimates` is NULL, also writes each one's
 * nn_sq_estimate_key for `query`. Reports corruption for an id that is not on an SQ page.
 */
void nn_sq_read_entries(const NnBlockReader *reader, NnSqLayout layout, const uint32 *sq_ids, int count,
                        NnHeapLocator *locators, const NnSqQuery *query, float *estimates);

/* Reports corruption unless the entry count in a locked page's header equals the number of used slots. */
void nn_sq_page_check_count(Relation index, Buffer buffer, NnSqLayout layout);

/* Copies the heap TIDs of a page's entries to `tids`, which holds NN_MAX_SQ_SLOTS. Returns their number. */
int nn_sq_page_copy_tids(NnSqLayout layout, Page page, ItemPointerData *tids);

/* Formats an empty SQ page that will be stored at `block`. Raises an error if its SQ ids would overflow. */
void nn_sq_page_init(Relation index, NnSqLayout layout, Page page, BlockNumber block);

/* Adds an entry to a page that is not full, and returns its slot. It neither locks nor writes WAL. */
uint32 nn_sq_page_add_entry(NnSqLayout layout, Page page, NnHeapLocator locator, const NnSqCode *code);

/*
 * Encodes a preprocessed vector, stores it under WAL, and returns its SQ id. `status` is the result of the
 * preprocessing, and must not be NN_PREPROCESS_ZERO_NORM. The caller must hold no buffer lock.
 */
uint32 nn_sq_insert_entry(Relation index, NnSqLayout layout, ItemPointer heap_tid, const float *preprocessed,
                          NnPreprocessStatus status);

/*
 * Frees the slots of dead entries, under WAL and one exclusive lock at a time. Adds to `state`'s counts, and
 * updates the free space map. No list entry may still refer to a dead entry's SQ id.
 */
void nn_sq_vacuum_pages(NnVacuumState *state, const NnMeta *meta);

#endif
