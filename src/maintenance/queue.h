/*
 * The shared memory queue of tables that need maintenance. The queue is only a hint: the need for a rebuild
 * follows from the metapage, where the next insert, search or VACUUM detects it again.
 *
 * Each function takes the queue's LWLock itself, and callers must hold no LWLock, buffer content locks
 * included.
 */
#ifndef NN_MAINTENANCE_QUEUE_H
#define NN_MAINTENANCE_QUEUE_H

#include "datatype/timestamp.h"
#include "storage/lock.h"

#include "index/storage/metapage.h"

typedef struct NnMaintenanceTask
{
	Oid database; /* InvalidOid in a free entry */
	Oid table;

	/* Set by requesting backends. */
	VirtualTransactionId requester_vxid; /* the last writer, or else the first requester */
	uint32 write_count;                  /* requests from writers */

	/* Set by the worker. */
	VirtualTransactionId last_requester_vxid; /* the two fields above, when it last processed the task */
	uint32 last_write_count;
	int32 retry_count; /* steps that were canceled or failed since there was last nothing to do */
	TimestampTz debounce_start;
	TimestampTz next_run_at;
} NnMaintenanceTask;

/*
 * Queues the table of `index` if `meta`, its metapage, calls for maintenance, and starts a worker if one is
 * needed and allowed. `is_writer` says that the caller is changing the index, which postpones a rebuild.
 * Costs a few comparisons if no maintenance is due. Never waits for a worker, and drops the request if the
 * queue is full or shared memory is exhausted.
 */
void nn_maintenance_request_if_needed(Relation index, const NnMeta *meta, bool is_writer);

/* Returns whether this database's worker is rebuilding `index`. */
bool nn_queue_is_retraining(Oid index);

/* The remaining functions are for the worker. */

/*
 * Claims the worker slot that was reserved for `database`, until exit. Returns false if there is no
 * reservation.
 */
bool nn_queue_attach_worker(Oid database);

/*
 * Copies this database's earliest task to `task`. If there is none, or if a database without a worker has an
 * earlier one and no slot is free, releases the slot and returns false; the worker must then exit.
 */
bool nn_queue_get_next_task(NnMaintenanceTask *task);

/*
 * Stores the worker's fields of `task` and clears the retraining index. A finished task is removed, unless a
 * writer has requested maintenance since it was copied.
 */
void nn_queue_update_task(const NnMaintenanceTask *task, bool is_finished);

/* Publishes that the worker is rebuilding `index`, until the next nn_queue_update_task. */
void nn_queue_set_retraining(Oid index);

#endif
