/*
 * The layout of a list page. Its capacity C is the largest multiple of NN_LANES entries that fits, and B is
 * NN_CODE_BLOCK_BYTES of the list's format. These offsets are from the start of the payload.
 *
 *   offset            size              content
 *   0                 C / NN_LANES * B  code blocks (core/simd/kernels.h): RaBitQ codes, factors and SQ ids
 *   C / NN_LANES * B  C * 6             heap TIDs, in the same order
 *
 * The entries are at positions [0, entry_count). An unused position has an offset factor of +infinity, so a
 * scan can process whole code blocks.
 */
#ifndef NN_INDEX_STORAGE_LIST_PAGE_H
#define NN_INDEX_STORAGE_LIST_PAGE_H

#include "core/quant/rabitq.h"
#include "index/storage/page.h"

/* The entries of a special list have a TID and an SQ id, but no code words. */
#define NN_SPECIAL_LIST_FORMAT ((NnCodeFormat){8, 0})

/* An upper bound on the entries of a special list's page. */
#define NN_MAX_SPECIAL_PAGE_ENTRIES (NN_PAYLOAD_BYTES / (sizeof(NnCodeFactors) + sizeof(ItemPointerData)))

/* One list entry in memory. Only its first nn_list_entry_get_size bytes are ever read or written. */
typedef struct NnListEntry
{
	ItemPointerData heap_tid;
	uint32 code[NN_MAX_CODE_ENTRY_WORDS]; /* the format's code words, followed by an NnCodeFactors */
} NnListEntry;

/* The bytes of an NnListEntry that this format uses. */
static inline size_t
nn_list_entry_get_size(NnCodeFormat format)
{
	return offsetof(NnListEntry, code) + NN_CODE_ENTRY_WORDS(format) * sizeof(uint32);
}

/* The factors, which include the SQ id, of an entry in this format. */
static inline const NnCodeFactors *
nn_list_entry_get_factors(NnCodeFormat format, const NnListEntry *entry)
{
	return nn_rabitq_get_factors(format, unconstify(NnListEntry *, entry)->code);
}

/* Initializes an entry of a special list, padding included. `sq_id` is 0 in the NULL and NaN lists. */
static inline void
nn_list_entry_init_special(NnListEntry *entry, ItemPointerData heap_tid, uint32 sq_id)
{
	memset(entry, 0, nn_list_entry_get_size(NN_SPECIAL_LIST_FORMAT));
	entry->heap_tid = heap_tid;
	nn_rabitq_get_factors(NN_SPECIAL_LIST_FORMAT, entry->code)->sq_id = sq_id;
}

/* The number of entries that a page can hold. */
static inline int
nn_list_page_get_capacity(NnCodeFormat format)
{
	return (int) (NN_PAYLOAD_BYTES / (NN_CODE_BLOCK_BYTES(format) + NN_LANES * sizeof(ItemPointerData))) *
	       NN_LANES;
}

/* The page's array of heap TIDs. */
static inline ItemPointerData *
nn_list_page_get_tids(NnCodeFormat format, Page page)
{
	return (ItemPointerData *) (nn_page_get_payload(page) +
	                            nn_list_page_get_capacity(format) / NN_LANES * NN_CODE_BLOCK_BYTES(format));
}

/* Formats an empty list page. Like the functions below, it neither locks the page nor writes WAL. */
void nn_list_page_init(NnCodeFormat format, Page page);

/* Copies out the entry at `position`, which may be an unused one below the capacity. */
void nn_list_page_read_entry(NnCodeFormat format, Page page, int position, NnListEntry *entry);

/* Appends an entry to a page that is not full. */
void nn_list_page_append_entry(NnCodeFormat format, Page page, const NnListEntry *entry);

/* Removes the entry at `position`, and moves the page's last entry there. */
void nn_list_page_remove_entry(NnCodeFormat format, Page page, int position);

#endif
