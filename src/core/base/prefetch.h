/* Software prefetching of a range of memory. */
#ifndef NN_BASE_PREFETCH_H
#define NN_BASE_PREFETCH_H

#include "core/base/env.h"

/*
 * Prefetches the cache lines that cover byte_count bytes from `start`. Any address is safe. GCC removes calls
 * to a function that only prefetches, so this must be inlined.
 */
static inline __attribute__((always_inline)) void
nn_prefetch(const void *start, size_t byte_count)
{
	const uintptr_t address = (uintptr_t) start;

	for (uintptr_t line = address - address % NN_CACHE_LINE_SIZE; line < address + byte_count;
	     line += NN_CACHE_LINE_SIZE)
		__builtin_prefetch((const void *) line);
}

#endif
