/* Allocates buffer hints, and pins buffers through them. */
#include "postgres.h"

#include "pgstat.h"
#include "port/pg_bitutils.h"

#include "index/storage/buffer_hints.h"
#include "pg/compat.h"

/* Bounds on the array's length, at 4 bytes per hint. Blocks beyond the length share hints. */
#define MIN_HINT_COUNT 1024
#define MAX_HINT_COUNT (1 << 20)

NnBufferHints
nn_buffer_hints_create(MemoryContext context)
{
	static Buffer empty_hint = InvalidBuffer;

	return (NnBufferHints){&empty_hint, 0, context};
}

void
nn_buffer_hints_allocate(NnBufferHints *hints, Relation relation)
{
	if (hints->mask != 0)
		return;

	/* The array never grows, so allow for 25% more blocks. */
	const uint64 block_count = (uint64) RelationGetNumberOfBlocks(relation) * 5 / 4;
	const uint32 hint_count = pg_nextpower2_32(Max(MIN_HINT_COUNT, Min(block_count, MAX_HINT_COUNT)));

	hints->buffers = MemoryContextAllocZero(hints->context, hint_count * sizeof(Buffer));
	hints->mask = hint_count - 1;
}

Buffer
nn_buffer_hints_try_pin(const NnBufferHints *hints, Relation relation, BlockNumber block)
{
	Assert(hints->mask != 0);

	const Buffer buffer = nn_buffer_hints_lookup(hints, block);

	if (buffer == InvalidBuffer)
		return InvalidBuffer;

	/* ReadRecentBuffer need not raise the usage count, so leave a buffer that has aged to ReadBuffer. */
	const uint64 state = nn_buffer_get_state(GetBufferDescriptor(buffer - 1));

	if (BUF_STATE_GET_USAGECOUNT(state) < BM_MAX_USAGE_COUNT ||
	    !ReadRecentBuffer(nn_relation_get_locator(relation), MAIN_FORKNUM, block, buffer))
		return InvalidBuffer;
	pgstat_count_buffer_read(relation);
	pgstat_count_buffer_hit(relation);
	nn_count_io_hit();
	return buffer;
}
