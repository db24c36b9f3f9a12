/* Parallel loops over independent tasks, on a process-wide thread pool. */
#ifndef NN_BASE_THREAD_POOL_H
#define NN_BASE_THREAD_POOL_H

#include "core/base/env.h"

/* OpenBLAS has a fixed table of buffers for concurrent callers, with at least 50 entries. */
#define NN_MAX_THREADS 48

/*
 * Runs task number `task`. `worker` is less than both env->thread_count and the task count, and is unique
 * among the running tasks, so it can index scratch space. A task must not invoke NnEnv's callbacks, call
 * PostgreSQL or start another parallel loop.
 */
typedef void (*NnTaskFunction)(void *context, int task, int worker);

/*
 * Runs tasks 0 to task_count - 1 on up to env->thread_count threads, including the calling thread, and
 * returns when all have finished. Pool threads block every signal. Does not check for cancellation, so keep
 * one call well under a second. Only one thread of a process may call it.
 */
void nn_parallel_for(const NnEnv *env, int task_count, NnTaskFunction function, void *context);

/*
 * As nn_parallel_for, for any amount of work: checks for cancellation after about max(tasks_per_cancel_check,
 * 1) tasks per thread, and after the last task. Returns NN_OK or NN_CANCELED.
 */
NnStatus nn_parallel_for_cancelable(const NnEnv *env, int task_count, int tasks_per_cancel_check,
                                    NnTaskFunction function, void *context);

#endif
