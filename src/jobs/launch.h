/* Starts a background worker that runs as the current user once the current transaction commits. */
#ifndef NN_JOBS_LAUNCH_H
#define NN_JOBS_LAUNCH_H

/* Passed through shared memory between processes that may run different library versions. */
typedef enum NnLaunchResult
{
	NN_LAUNCH_STARTED,
	NN_LAUNCH_NO_SLOT,
	NN_LAUNCH_ROLE_LIMIT,
	NN_LAUNCH_FAILED, /* the server log has the cause */
} NnLaunchResult;

typedef struct NnLaunchRequest
{
	const char *function_name; /* an exported function of this library that takes a Datum */
	const char *backend_type;  /* the backend_type in pg_stat_activity */
	uint64 id;                 /* the key for nn_slots_find_worker */
	const void *payload;       /* copied to the worker, so it must contain no pointer */
	size_t payload_size;
} NnLaunchRequest;

/* Starts a worker, and waits until it has a slot and a connection or has exited. Assigns a transaction ID. */
NnLaunchResult nn_job_launch_worker(const NnLaunchRequest *request);

/* Returns the maximum number of concurrent jobs for a role that is not a superuser. */
int nn_job_get_role_limit(void);

/* The worker calls the remaining functions, in this order. */

/*
 * Acquires a slot, connects as the launching backend's login role, and returns the payload, in
 * TopMemoryContext. `argument` is that of the entry function. Exits if the launch was abandoned or no slot is
 * available.
 */
const void *nn_job_attach_worker(Datum argument);

/* Waits for the launching transaction and returns whether it committed. If so, restores its GUC values. */
bool nn_job_wait_for_commit(void);

/*
 * Starts a READ COMMITTED transaction with an active snapshot, as a security-restricted operation of the
 * launching user.
 */
void nn_job_begin_transaction(bool read_only);

/* Reverts the GUC changes made since nn_job_begin_transaction, and commits. */
void nn_job_commit_transaction(void);

#endif
