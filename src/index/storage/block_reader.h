/*
 * Reads the blocks of an index's main fork, singly or in batches. A block number may come from a corrupted
 * page, so each one is checked against the size of the index.
 *
 * A batch knows its blocks in advance, as a PostgreSQL read stream does. It uses that to prefetch resident
 * pages into the CPU cache, since a warm search spends most of its time waiting for memory. It issues no
 * I/O prefetch: a block that is not in shared buffers is read synchronously.
 */
#ifndef NN_INDEX_STORAGE_BLOCK_READER_H
#define NN_INDEX_STORAGE_BLOCK_READER_H

#include "miscadmin.h"

#include "core/base/prefetch.h"
#include "index/storage/buffer_hints.h"
#include "index/storage/page.h"

/* The operating system's usual page size, in bytes. One TLB entry covers this much of a buffer. */
#define NN_MEMORY_PAGE_BYTES 4096

/* The most blocks of one request that are prefetched. */
#define NN_MAX_PREFETCH_BLOCKS 3

/* How to read. Every field but `index` may be zero. */
typedef struct NnBlockReader
{
	Relation index;
	const NnBufferHints *buffer_hints; /* allocated for the index; without them nothing is prefetched */
	BufferAccessStrategy strategy;
	bool is_exclusive; /* the content lock's mode; otherwise share */
} NnBlockReader;

/* Whether the index has the block. Asks the file system only about a block beyond the size last seen. */
bool nn_block_exists(Relation index, BlockNumber block);

/* The part of nn_block_read that follows a miss in the buffer hints. Returns a pinned, unlocked buffer. */
Buffer nn_block_pin(const NnBlockReader *reader, BlockNumber block);

/* Returns the block's buffer, pinned and locked. Reports corruption if the index has no such block. */
static inline Buffer
nn_block_read(const NnBlockReader *reader, BlockNumber block)
{
	Buffer buffer = reader->buffer_hints != NULL
	                    ? nn_buffer_hints_try_pin(reader->buffer_hints, reader->index, block)
	                    : InvalidBuffer;

	if (buffer == InvalidBuffer)
		buffer = nn_block_pin(reader, block);
	LockBuffer(buffer, reader->is_exclusive ? BUFFER_LOCK_EXCLUSIVE : BUFFER_LOCK_SHARE);
	return buffer;
}

/* nn_block_read with an exclusive lock, no buffer hints and the default strategy. */
static inline Buffer
nn_block_read_exclusive(Relation index, BlockNumber block)
{
	return nn_block_read(&(NnBlockReader){.index = index, .is_exclusive = true}, block);
}

/*
 * One element of a batch. The batch reads `block`. The other fields are hints: the caller expects to use
 * `block_count` consecutive blocks from there, and in each the bytes from `offset`.
 */
typedef struct NnBlockRequest
{
	BlockNumber block;
	uint32 block_count; /* 0 for an empty request, which reads nothing */
	uint32 offset;
	uint32 size;      /* in every block but the last */
	uint32 last_size; /* in the last block */
} NnBlockRequest;

/* A request for `size` bytes of one block. With a size of 0, only the page header is prefetched. */
static inline NnBlockRequest
nn_block_make_request(BlockNumber block, uint32 offset, uint32 size)
{
	return (NnBlockRequest){.block = block, .block_count = 1, .offset = offset, .last_size = size};
}

/* A sequence of requests. It holds no resources, so the caller may abandon it at any position. */
typedef struct NnBlockBatch
{
	const NnBlockReader *reader;

	/* Returns the request at a position below request_count. It is called repeatedly and out of order. */
	NnBlockRequest (*get_request)(const void *callback_arg, uint32 position);
	const void *callback_arg;
	uint32 request_count;

	/* The bytes of a request are prefetched this many requests before it is read. */
	uint32 lookahead;

	/*
	 * Before that, the memory pages of this many requests are touched together, because the CPU overlaps TLB
	 * misses only if they are close in time. 0 skips this step.
	 */
	uint32 burst_size;

	uint32 position;  /* of the next request; start above 0 to continue an earlier batch */
	uint32 burst_end; /* the position after the last burst; start at 0 */
} NnBlockBatch;

/* For nn_block_batch_read_next. Prefetches all the bytes of a request, or one from each memory page. */
static pg_attribute_always_inline void
nn_block_batch_prefetch(const NnBlockBatch *batch, uint32 position, bool all_bytes)
{
	const NnBlockRequest request = batch->get_request(batch->callback_arg, position);

	for (uint32 i = 0; i < Min(request.block_count, NN_MAX_PREFETCH_BLOCKS); i++)
	{
		const char *page = nn_buffer_hints_prefetch(batch->reader->buffer_hints, request.block + i);
		const uint32 size = i + 1 < request.block_count ? request.size : request.last_size;

		if (page == NULL)
			continue;
		if (all_bytes)
			nn_prefetch(page + request.offset, size);
		else if (request.offset + size > NN_MEMORY_PAGE_BYTES)
			__builtin_prefetch(page + Max(request.offset, NN_MEMORY_PAGE_BYTES));
		else
			__builtin_prefetch(page + request.offset);
	}
}

/*
 * Reads the next request, which must exist, as nn_block_read does. Returns InvalidBuffer for an empty one.
 * The caller releases each buffer before it reads the next. Checks for interrupts.
 *
 * It is always inlined, so that the compiler can inline get_request too.
 */
static pg_attribute_always_inline Buffer
nn_block_batch_read_next(NnBlockBatch *batch)
{
	Assert(batch->position < batch->request_count);

	const uint32 position = batch->position++;
	const uint32 prefetch_position = position + batch->lookahead;

	if (batch->reader->buffer_hints != NULL)
	{
		if (position == 0)
			for (uint32 i = 0; i < Min(batch->lookahead, batch->request_count); i++)
				nn_block_batch_prefetch(batch, i, true);
		if (prefetch_position >= batch->burst_end)
		{
			batch->burst_end = Min(prefetch_position + batch->burst_size, batch->request_count);
			for (uint32 i = prefetch_position; i < batch->burst_end; i++)
				nn_block_batch_prefetch(batch, i, false);
		}
		if (prefetch_position < batch->request_count)
			nn_block_batch_prefetch(batch, prefetch_position, true);
	}
	CHECK_FOR_INTERRUPTS();

	const NnBlockRequest request = batch->get_request(batch->callback_arg, position);

	return request.block_count > 0 ? nn_block_read(batch->reader, request.block) : InvalidBuffer;
}

/* A batch of the blocks [*first_block, end_block). `reader` and `first_block` must outlive it. */
NnBlockBatch nn_block_batch_make_range(const NnBlockReader *reader, const BlockNumber *first_block,
                                       BlockNumber end_block);

#endif
