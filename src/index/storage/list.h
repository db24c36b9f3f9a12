/*
 * Inverted lists. A list is a chain of list pages in ascending block order. Search, insert, VACUUM and
 * verification all follow a chain with NnListIterator.
 */
#ifndef NN_INDEX_STORAGE_LIST_H
#define NN_INDEX_STORAGE_LIST_H

#include "index/storage/block_reader.h"
#include "index/storage/list_page.h"
#include "index/storage/vacuum_state.h"

/* A special list or, from NN_LIST_FIRST_IVF up, the IVF list with that number. A build writes them in order.
 */
typedef enum NnListId
{
	/* Outliers, and near-mean vectors inserted since the build. Every approximate search reads them all. */
	NN_LIST_OUTLIER = -3,

	/* NULLs. */
	NN_LIST_NULL,

	/* Vectors whose distances are NaN, and dead tuples whose vectors the build could not index. */
	NN_LIST_NAN,

	NN_LIST_FIRST_IVF
} NnListId;

/* What is needed to read or write one list. */
typedef struct NnList
{
	NnCodeFormat format;
	int page_capacity;
	BlockNumber head_block; /* InvalidBlockNumber for an IVF list that is not in use */
} NnList;

/* An IVF list's element of the directory. Stored; see codebook_store.c. */
typedef struct NnListHead
{
	BlockNumber block;        /* InvalidBlockNumber if the list is not in use */
	uint32 built_entry_count; /* the build wrote these entries to consecutive blocks */
} NnListHead;

/* Where the IVF lists start. An untrained index has none. */
typedef struct NnListDirectory
{
	NnCodeFormat format;
	int list_count;
	const NnListHead *heads;
} NnListDirectory;

/* Whether the id is that of the outlier, NULL or NaN list. */
static inline bool
nn_list_is_special(NnListId list_id)
{
	return list_id < NN_LIST_FIRST_IVF;
}

/* The list of this format that starts at `head_block`. */
static inline NnList
nn_list_make(NnCodeFormat format, BlockNumber head_block)
{
	return (NnList){format, nn_list_page_get_capacity(format), head_block};
}

/* A special list. Its head page is at a fixed block, so it needs no directory. */
static inline NnList
nn_list_get_special(NnListId list_id)
{
	Assert(list_id >= NN_LIST_OUTLIER && nn_list_is_special(list_id));

	return nn_list_make(NN_SPECIAL_LIST_FORMAT, list_id == NN_LIST_OUTLIER ? NN_OUTLIER_BLOCK
	                                            : list_id == NN_LIST_NULL  ? NN_NULL_BLOCK
	                                                                       : NN_NAN_BLOCK);
}

/* Any list of the index, special or IVF. */
static inline NnList
nn_list_directory_get_list(const NnListDirectory *directory, NnListId list_id)
{
	Assert(list_id < directory->list_count);

	return nn_list_is_special(list_id) ? nn_list_get_special(list_id)
	                                   : nn_list_make(directory->format, directory->heads[list_id].block);
}

/*
 * Visits a list's pages, and holds at most one of them at a time. It validates each page's type, entry count
 * and link, so every access is in bounds and every iteration ends, whatever the pages contain.
 */
typedef struct NnListIterator
{
	NnBlockReader reader; /* may be modified before the first page */
	NnList list;
	BlockNumber next_block; /* may be moved forward to skip pages */

	/* The current page. `buffer` is InvalidBuffer, and `page` is invalid, once it has been released. */
	BlockNumber block;
	Buffer buffer;
	Page page;
	int entry_count;
} NnListIterator;

/* Returns an iterator that is before the head page, and will take share locks. It reads nothing yet. */
static inline NnListIterator
nn_list_iterator_begin(Relation index, NnList list)
{
	return (NnListIterator){.reader = {.index = index}, .list = list, .next_block = list.head_block};
}

/* Unlocks and unpins the current page, if there is one. A caller that stops early must call this. */
static inline void
nn_list_iterator_release_page(NnListIterator *iterator)
{
	if (iterator->buffer != InvalidBuffer)
		UnlockReleaseBuffer(iterator->buffer);
	iterator->buffer = InvalidBuffer;
}

/* For nn_list_iterator_set_page. Raises the error that says which of its checks the page failed. */
void nn_list_report_invalid_page(Relation index, Buffer buffer, int page_capacity) __attribute__((noreturn));

/* Advances to next_block, which the caller has read into `buffer`. Takes over the pin and the lock. */
static inline void
nn_list_iterator_set_page(NnListIterator *iterator, Buffer buffer)
{
	Assert(iterator->buffer == InvalidBuffer && BufferGetBlockNumber(buffer) == iterator->next_block);
	Assert(nn_buffer_is_locked(buffer, iterator->reader.is_exclusive));

	Page page = BufferGetPage(buffer);
	const NnPageHeader *header = nn_page_get_header(page);

	iterator->block = iterator->next_block;
	if (unlikely(header->type != NN_PAGE_LIST || header->entry_count > iterator->list.page_capacity ||
	             header->next_block <= iterator->block))
		nn_list_report_invalid_page(iterator->reader.index, buffer, iterator->list.page_capacity);
	iterator->buffer = buffer;
	iterator->page = page;
	iterator->entry_count = header->entry_count;
	iterator->next_block = header->next_block;
	if (iterator->next_block != InvalidBlockNumber && iterator->reader.buffer_hints != NULL)
		nn_buffer_hints_prefetch(iterator->reader.buffer_hints, iterator->next_block);
}

/* Releases the current page, checks for interrupts and locks the next. Returns false after the last page. */
static inline bool
nn_list_iterator_next(NnListIterator *iterator)
{
	nn_list_iterator_release_page(iterator);
	if (iterator->next_block == InvalidBlockNumber)
		return false;
	CHECK_FOR_INTERRUPTS();
	nn_list_iterator_set_page(iterator, nn_block_read(&iterator->reader, iterator->next_block));
	return true;
}

/*
 * Copies the TIDs of a special list's current page, releases the page, and returns their number. `tids` must
 * hold NN_MAX_SPECIAL_PAGE_ENTRIES. They are not validated.
 */
int nn_list_iterator_copy_tids(NnListIterator *iterator, ItemPointerData *tids);

/* As nn_list_iterator_copy_tids, for the SQ ids. */
int nn_list_iterator_copy_sq_ids(NnListIterator *iterator, uint32 *sq_ids);

/* Counts a list's entries, dead ones included. Stops after the page at which the count exceeds `limit`. */
double nn_list_get_entry_count(Relation index, NnList list, double limit);

/*
 * Adds an entry, under WAL, to a page with free space or to a new last page. The caller must hold no buffer
 * lock. Two pages are locked together only when one is added: the old last page, and then the new one.
 */
void nn_list_insert_entry(Relation index, NnList list, const NnListEntry *entry);

/* Removes a list's dead entries, under WAL and one exclusive lock at a time, and adds to `state`'s counts. */
void nn_list_vacuum(NnVacuumState *state, NnList list);

#endif
