/*
 * Limits and starts maintenance workers: at most one per database, and NN_MAX_MAINTENANCE_WORKERS in all.
 *
 * A backend reserves a slot, releases the lock, and registers a worker, which then claims the slot. The
 * NnLauncher is part of the queue's shared memory. Unless stated otherwise, callers hold the queue's lock
 * exclusively.
 */
#ifndef NN_MAINTENANCE_LAUNCHER_H
#define NN_MAINTENANCE_LAUNCHER_H

#include "datatype/timestamp.h"
#include "storage/lwlock.h"

#define NN_MAX_MAINTENANCE_WORKERS 2

typedef struct NnWorkerSlot
{
	Oid database;           /* InvalidOid in a free slot */
	Oid retraining_index;   /* the index that the worker is rebuilding, or InvalidOid */
	TimestampTz expires_at; /* of the reservation; DT_NOEND once the worker has claimed the slot */
} NnWorkerSlot;

/* All zeros is the initial state. */
typedef struct NnLauncher
{
	TimestampTz next_launch_at; /* delays the next launch after a failure */
	NnWorkerSlot slots[NN_MAX_MAINTENANCE_WORKERS];
} NnLauncher;

/*
 * Returns the slot of `database`, or a free slot for InvalidOid; NULL if there is none. A shared lock
 * suffices.
 */
NnWorkerSlot *nn_launcher_find_slot(NnLauncher *launcher, Oid database);

/* Frees the slots whose workers did not start within the startup timeout. */
void nn_launcher_expire_reservations(NnLauncher *launcher, TimestampTz now);

/* Returns whether a slot is free and the delay after the last failure has passed. */
bool nn_launcher_can_launch(NnLauncher *launcher, TimestampTz now);

/* Reserves a slot for `database`, which has none. Requires nn_launcher_can_launch. */
void nn_launcher_reserve_slot(NnLauncher *launcher, Oid database, TimestampTz now);

/*
 * Registers the worker for the slot reserved for `database`, without waiting for it. The caller must not hold
 * `lock`, the queue's lock, which this takes to cancel the reservation if max_worker_processes is reached.
 */
void nn_launcher_start_worker(NnLauncher *launcher, LWLock *lock, Oid database, TimestampTz now);

/* In a new worker, claims the slot reserved for `database`. Returns NULL if there is no reservation. */
NnWorkerSlot *nn_launcher_claim_slot(NnLauncher *launcher, Oid database);

/* Frees a reserved or claimed slot. */
void nn_launcher_release_slot(NnWorkerSlot *slot);

/* Delays the next launch, after a worker failed or could not be registered. */
void nn_launcher_delay_launch(NnLauncher *launcher, TimestampTz now);

#endif
