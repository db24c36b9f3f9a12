/*
 * A slot in shared memory for each live job worker. The slot is the only evidence that the worker exists:
 * every kind of exit frees it, and a crash clears all shared memory.
 *
 * Backends with the 0.1.0 library share the slots, so the layout of these structs must not change.
 */
#ifndef NN_JOBS_SLOTS_H
#define NN_JOBS_SLOTS_H

#include "datatype/timestamp.h"

#define NN_JOB_SLOT_COUNT 64

typedef struct NnJobStatus
{
	char phase[32];                 /* empty until the work starts */
	double progress;                /* 0 to 1 */
	double loss;                    /* NaN if the phase has none */
	TimestampTz estimated_end_time; /* 0 if unknown */
} NnJobStatus;

typedef struct NnJobIdentity
{
	uint64 id;
	Oid role;         /* the job runs with this role's privileges */
	Oid session_user; /* of the submitting session */
} NnJobIdentity;

typedef struct NnJobSlot
{
	int pid; /* 0 in a free slot */
	NnJobIdentity identity;
	NnJobStatus status;
} NnJobSlot;

/*
 * Acquires a slot that this process holds until it exits. Returns false if none is free, or if `limit`
 * workers already have the same role or session user. Raises an error if shared memory is exhausted.
 */
bool nn_slots_acquire(const NnJobIdentity *identity, int limit);

/* Publishes `status` in the slot that this process holds. */
void nn_slots_report_status(const NnJobStatus *status);

/*
 * Copies the slot of job `id` to `copy`, or returns false if the job has no live worker. Raises an error if
 * shared memory is exhausted.
 */
bool nn_slots_find_worker(uint64 id, NnJobSlot *copy);

#endif
