/*
 * What all index pages have in common, and how pages are added. ../README.md explains how they fit together.
 *
 *   offset  size  content
 *        0    24  PostgreSQL's PageHeaderData, with pd_lower = pd_upper = BLCKSZ so that WAL omits nothing
 *       24     2  type            \
 *       26     2  entry_count      |
 *       28     2  dims             |  NnPageHeader
 *       30     2  bits             |
 *       32     4  next_block       |
 *       36     4  insert_block    /
 *       40    24  zero
 *       64  rest  the payload, whose layout depends on the type
 *
 * All stored numbers are in the machine's byte order.
 */
#ifndef NN_INDEX_STORAGE_PAGE_H
#define NN_INDEX_STORAGE_PAGE_H

#include "storage/bufmgr.h"
#include "storage/bufpage.h"
#include "utils/rel.h"

/* A smaller page has no slot for the SQ code of a vector with NN_MAX_DIMS dimensions. */
#if BLCKSZ < 8192
#error "nnembed needs a PostgreSQL whose block size (--with-blocksize) is at least 8 kB"
#endif

/* Every index starts with the metapage and the head pages of the three special lists (list.h). */
#define NN_META_BLOCK 0
#define NN_NAN_BLOCK 1
#define NN_NULL_BLOCK 2
#define NN_OUTLIER_BLOCK 3
#define NN_FIXED_BLOCK_COUNT 4

#define NN_PAYLOAD_OFFSET 64
#define NN_PAYLOAD_BYTES (BLCKSZ - NN_PAYLOAD_OFFSET)

typedef enum NnPageType
{
	NN_PAGE_META = 1,     /* see metapage.h */
	NN_PAGE_LIST = 2,     /* see list_page.h */
	NN_PAGE_SQ = 3,       /* see sq_layout.h */
	NN_PAGE_CODEBOOK = 4, /* see codebook_store.c */
} NnPageType;

typedef struct NnPageHeader
{
	uint16 type;              /* an NnPageType */
	uint16 entry_count;       /* list and SQ pages */
	uint16 dims;              /* SQ pages: the dimensions of their vectors */
	uint16 bits;              /* SQ pages: the bits per dimension */
	BlockNumber next_block;   /* list pages: the next page, always a later block, or InvalidBlockNumber */
	BlockNumber insert_block; /* a list's head page: where to resume the search for free space, if valid */
} NnPageHeader;

/* The header of a page or of a page image. */
static inline NnPageHeader *
nn_page_get_header(Page page)
{
	return (NnPageHeader *) PageGetContents(page);
}

/* The NN_PAYLOAD_BYTES bytes that follow the header. */
static inline uint8 *
nn_page_get_payload(Page page)
{
	return (uint8 *) page + NN_PAYLOAD_OFFSET;
}

/* Formats BLCKSZ bytes as a page with no entries, no links and a zeroed payload. */
void nn_page_init(Page page, NnPageType type);

/* Raises ERRCODE_INDEX_CORRUPTED. `block` may be InvalidBlockNumber, and `detail`, a sentence, may be NULL.
 */
void nn_page_report_corruption_detail(Relation index, BlockNumber block, const char *detail)
    __attribute__((noreturn));

/* nn_page_report_corruption_detail without a detail. */
void nn_page_report_corruption(Relation index, BlockNumber block) __attribute__((noreturn));

#ifdef USE_ASSERT_CHECKING
/* Whether this backend holds the buffer's content lock. A local buffer has none, and counts as locked. */
bool nn_buffer_is_locked(Buffer buffer, bool must_be_exclusive);

/* Whether no other backend can use the index, so that its pages may change without WAL. */
bool nn_index_is_private(Relation index);
#endif

/* The page of a locked buffer. Reports corruption unless it has this type and at most this many entries. */
static inline Page
nn_page_get_checked(Relation index, Buffer buffer, NnPageType type, int max_entry_count)
{
	Assert(nn_buffer_is_locked(buffer, false));

	Page page = BufferGetPage(buffer);
	const NnPageHeader *header = nn_page_get_header(page);

	if (unlikely(header->type != type || header->entry_count > max_entry_count))
		nn_page_report_corruption(index, BufferGetBlockNumber(buffer));
	return page;
}

/* Adds a block to the fork, and returns its buffer, zeroed, pinned and exclusively locked. */
Buffer nn_page_extend(Relation index, ForkNumber fork);

/* Appends a copy of a page image, and returns its block. For builds, which write their WAL at the end. */
BlockNumber nn_page_append_unlogged(Relation index, ForkNumber fork, const char *image);

#endif
