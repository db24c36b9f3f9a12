/* Connects the numeric core to PostgreSQL's memory contexts, interrupts and errors. */
#ifndef NN_PG_PG_ENV_H
#define NN_PG_PG_ENV_H

#include "core/base/env.h"

/*
 * Creates an environment in `context` that also allocates there. Its cancellation check is
 * CHECK_FOR_INTERRUPTS, so a core function may exit through an error; deleting the context then frees
 * everything. Its callbacks are for the backend's own thread only.
 *
 * It uses at most nnembed.max_threads threads, and raises an error if all such environments of this process
 * would together exceed nnembed.max_memory.
 */
NnEnv *nn_pg_env_create(MemoryContext context);

/*
 * Allocates (`memory` is NULL) or resizes a buffer in an environment from nn_pg_env_create, within its limit.
 * New bytes are not zeroed. Free the buffer with env->free or with the context, never with pfree.
 */
void *nn_pg_realloc(const NnEnv *env, void *memory, size_t bytes);

/*
 * Like nn_pg_env_create but ignores nnembed.max_memory, which must not fail a search, a restore or index
 * maintenance.
 */
NnEnv *nn_pg_env_create_unlimited(MemoryContext context);

/* Raises the error for a status other than NN_OK. `action` completes "could not ...". */
void nn_pg_check_status(NnStatus status, const char *action);

#endif
