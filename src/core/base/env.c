/* Arenas: linked lists of allocations from NnEnv's allocator. */
#include "core/base/env.h"

#include <string.h>

/* Bytes to zero between cancellation checks. */
#define BYTES_PER_CANCEL_CHECK ((size_t) 128 << 20)

/*
 * An allocation's header. The allocator aligns it for a pointer, so with padding it fits in one cache line.
 */
typedef struct NnArenaChunk
{
	struct NnArenaChunk *previous;
} NnArenaChunk;

void *
nn_arena_alloc(NnArena *arena, size_t count, size_t size)
{
	NnArenaChunk *chunk = NULL;
	size_t byte_count = 0;

	NN_ASSERT_NOT_IN_TASK();
	if (!arena->failed && !__builtin_mul_overflow(count, size, &byte_count) && byte_count < SIZE_MAX / 2)
		chunk = arena->env->alloc(arena->env->callback_arg, NN_CACHE_LINE_SIZE + byte_count);
	if (chunk == NULL)
	{
		arena->failed = true;
		return NULL;
	}
	chunk->previous = arena->last_chunk;
	arena->last_chunk = chunk;

	char *start = (char *) (chunk + 1);

	start += -(uintptr_t) start % NN_CACHE_LINE_SIZE;
	NN_ASSERT(start <= (char *) chunk + NN_CACHE_LINE_SIZE);
	for (size_t offset = 0; offset < byte_count; offset += BYTES_PER_CANCEL_CHECK)
	{
		/*
		 * Zeroing gigabytes takes seconds. If the check returns instead of jumping, the caller's next check
		 * sees the cancellation.
		 */
		if (offset > 0)
			(void) nn_env_check_cancel(arena->env);
		memset(start + offset, 0, NN_MIN(byte_count - offset, BYTES_PER_CANCEL_CHECK));
	}
	return start;
}

void
nn_arena_free(NnArena *arena)
{
	while (arena->last_chunk != NULL)
	{
		NnArenaChunk *chunk = arena->last_chunk;

		arena->last_chunk = chunk->previous;
		arena->env->free(arena->env->callback_arg, chunk);
	}
	arena->failed = false;
}
