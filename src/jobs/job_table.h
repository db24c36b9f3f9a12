/* The table of training jobs. Reads see the latest committed rows, whatever the isolation level. */
#ifndef NN_JOBS_JOB_TABLE_H
#define NN_JOBS_JOB_TABLE_H

#include "nodes/pg_list.h"

#include "jobs/slots.h"

/* These values are stored in the table. */
typedef enum NnJobState
{
	NN_JOB_PENDING = 0,
	NN_JOB_DONE = 1,
	NN_JOB_FAILED = 2,
	NN_JOB_CANCELED = 3,
} NnJobState;

typedef struct NnJobOutcome
{
	NnJobState state;
	int sqlstate; /* the error of a failed or canceled job */
	const char *message;
	const char *detail; /* may be NULL, like the hint */
	const char *hint;
} NnJobOutcome;

typedef struct NnJob
{
	uint64 id;
	const char *name;
	Oid owner;
	TimestampTz submitted_at;
	TimestampTz finished_at; /* 0 if pending, or if the worker died */
	NnJobOutcome outcome;
	bool is_uncommitted; /* this transaction submitted it */
	NnJobSlot worker;    /* if pending */
} NnJob;

/* The outcome that is stored for every canceled job. */
extern const NnJobOutcome nn_job_canceled_outcome;

/*
 * Inserts a pending job of the current user. Deletes that user's earlier job of the same name, and all jobs
 * past the retention period. The caller holds the lock on `name` (nn_catalog_reserve_name).
 */
void nn_jobs_add(uint64 id, const char *name);

/*
 * Stores the final `outcome` of job `id` in the current transaction. Does nothing unless the job is pending.
 */
void nn_jobs_finish(uint64 id, const NnJobOutcome *outcome);

/*
 * Returns the jobs of all roles as NnJob pointers in the current memory context. A job whose worker has died
 * is reported as failed, so a pending job has a live worker. A standby omits pending jobs.
 */
List *nn_jobs_list(void);

/* Returns job `id` as nn_jobs_list would, or NULL. */
NnJob *nn_jobs_find(uint64 id);

/*
 * Raises an error if a job for model `name` is pending. `allow_own_job` exempts a job of a role whose
 * privileges the current user has.
 */
void nn_jobs_check_name(const char *name, bool allow_own_job);

#endif
