/*
 * A backend-local cache from a relation's block numbers to the shared buffers that last held them. A hit
 * saves a lookup in the buffer mapping table, and gives an address to prefetch long before the page is
 * pinned.
 *
 * This is NN_FAST_PATH_BUFFER_HINTS: it reads buffer descriptors and BufferBlocks, which are private to
 * PostgreSQL. With the fast path off every lookup misses, so callers use ReadBuffer and prefetch nothing.
 */
#ifndef NN_INDEX_STORAGE_BUFFER_HINTS_H
#define NN_INDEX_STORAGE_BUFFER_HINTS_H

#include "storage/buf_internals.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "pg/guc.h"

typedef struct NnBufferHints
{
	Buffer *buffers; /* direct-mapped by block & mask; an element may be stale or belong to another block */
	uint32 mask;     /* 0 until nn_buffer_hints_allocate */
	MemoryContext context;
} NnBufferHints;

/* The hints for an index's table and for its TOAST table. */
typedef struct NnTableBufferHints
{
	NnBufferHints heap;
	NnBufferHints toast;
} NnTableBufferHints;

/* Returns empty hints, which support only nn_buffer_hints_prefetch until they are allocated. */
NnBufferHints nn_buffer_hints_create(MemoryContext context);

/* Allocates the array in hints->context, sized for the relation. Later calls do nothing. */
void nn_buffer_hints_allocate(NnBufferHints *hints, Relation relation);

/* Pins the block, without locking it, if its hint is still correct. Otherwise returns InvalidBuffer. */
Buffer nn_buffer_hints_try_pin(const NnBufferHints *hints, Relation relation, BlockNumber block);

/* The buffer that probably holds the block, or InvalidBuffer. */
static inline Buffer
nn_buffer_hints_lookup(const NnBufferHints *hints, BlockNumber block)
{
	return likely(nn_guc_use_fast_path(NN_FAST_PATH_BUFFER_HINTS)) ? hints->buffers[block & hints->mask]
	                                                               : InvalidBuffer;
}

/* Records that `buffer` holds the block. A local buffer, whose number is negative, clears the hint. */
static inline void
nn_buffer_hints_record(const NnBufferHints *hints, BlockNumber block, Buffer buffer)
{
	Assert(hints->mask != 0);

	hints->buffers[block & hints->mask] = Max(buffer, InvalidBuffer);
}

/*
 * Prefetches the block's buffer descriptor and page header into the CPU cache. Returns the page's probable
 * address, or NULL. The buffer is not pinned and may hold any page, so use the address only to prefetch.
 */
static inline const char *
nn_buffer_hints_prefetch(const NnBufferHints *hints, BlockNumber block)
{
	const Buffer buffer = nn_buffer_hints_lookup(hints, block);

	if (buffer == InvalidBuffer)
		return NULL;

	const char *page = BufferBlocks + (size_t) (buffer - 1) * BLCKSZ;

	__builtin_prefetch(GetBufferDescriptor(buffer - 1), 1);
	__builtin_prefetch(page);
	return page;
}

#endif
