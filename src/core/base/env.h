/* The services that the core's caller provides (memory, cancellation, progress), and arenas built on them. */
#ifndef NN_BASE_ENV_H
#define NN_BASE_ENV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/base/assertion.h"
#include "core/base/status.h"

/* The maximum number of dimensions of a vector. Stack buffers are sized by it. */
#define NN_MAX_DIMS 16384

/* In bytes. Also the alignment of arena allocations. */
#define NN_CACHE_LINE_SIZE 64

typedef struct NnProgress
{
	const char *phase;    /* a short static string */
	double fraction_done; /* 0 to 1, over the whole operation */
	double loss;          /* NaN where the phase has none */
} NnProgress;

/*
 * The core invokes the callbacks only on the calling thread, and never while a task of nn_parallel_for is
 * running. So `alloc` and `is_canceled` may longjmp, provided that the caller then reclaims the allocated
 * memory itself.
 */
typedef struct NnEnv
{
	void *callback_arg;
	void *(*alloc)(void *callback_arg, size_t bytes); /* returns NULL when out of memory */
	void (*free)(void *callback_arg, void *memory);
	bool (*is_canceled)(void *callback_arg);
	void (*report_progress)(void *callback_arg, const NnProgress *progress); /* may be NULL */
	int thread_count;                                                        /* at least 1 */
} NnEnv;

/*
 * Allocations that are freed together. Failure is sticky, so a function makes all its allocations and then
 * checks `failed` once. Initialize with `NnArena arena = {.env = env};`. Not for use in a task.
 */
typedef struct NnArena
{
	const NnEnv *env;
	struct NnArenaChunk *last_chunk;
	bool failed;
} NnArena;

/*
 * Returns count * size zeroed bytes, aligned to NN_CACHE_LINE_SIZE. Returns NULL and sets arena->failed if
 * the size overflows, the allocator fails, or an earlier allocation has failed.
 */
void *nn_arena_alloc(NnArena *arena, size_t count, size_t size);

/* Frees all of the arena's allocations and clears arena->failed. The arena can be used again. */
void nn_arena_free(NnArena *arena);

/* Allocates a zeroed array, as nn_arena_alloc does. */
#define NN_NEW(arena, type, count) ((type *) nn_arena_alloc(arena, count, sizeof(type)))

/* Returns NN_CANCELED if cancellation was requested, or else NN_OK. May longjmp. Not for use in a task. */
static inline NnStatus
nn_env_check_cancel(const NnEnv *env)
{
	NN_ASSERT_NOT_IN_TASK();
	return env->is_canceled(env->callback_arg) ? NN_CANCELED : NN_OK;
}

/* Reports an NnProgress with these fields, and then returns nn_env_check_cancel(env). */
static inline NnStatus
nn_env_report_progress(const NnEnv *env, const char *phase, double fraction_done, double loss)
{
	if (env->report_progress != NULL)
		env->report_progress(env->callback_arg, &(NnProgress){phase, fraction_done, loss});
	return nn_env_check_cancel(env);
}

/* These evaluate their arguments more than once. */
#define NN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define NN_MAX(a, b) ((a) > (b) ? (a) : (b))
#define NN_ROUND_UP(n, multiple) (((n) + (multiple) -1) / (multiple) * (multiple))

#endif
