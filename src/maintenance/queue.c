/* The shared memory queue of tables that need maintenance. */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/timestamp.h"

#include "bgworker/shmem.h"
#include "maintenance/launcher.h"
#include "maintenance/orphaned_index.h"
#include "maintenance/queue.h"
#include "maintenance/rebuild_policy.h"
#include "pg/compat.h"
#include "pg/guc.h"

/* Over all databases. A request that finds the queue full is dropped. */
#define MAX_TASKS 256

/* The minimum time between a reader's requests for one table, which limits contention on the lock. */
#define READER_REQUEST_INTERVAL_USECS 100000

/* Change the name with the layout. "nnembed upkeep" is the queue of the 0.1.0 library. */
#define QUEUE_SHMEM_NAME "nnembed maintenance queue"
#define QUEUE_TRANCHE_NAME "nnembed_maintenance_queue"

typedef struct MaintenanceQueue
{
	int tranche_id; /* 0 until `lock` is initialized */
	LWLock lock;    /* protects the fields below */
	NnLauncher launcher;
	NnMaintenanceTask tasks[MAX_TASKS];
} MaintenanceQueue;

static MaintenanceQueue *queue;
static NnWorkerSlot *own_slot; /* in a worker */

/* Does not rely on `is_new`, because allocating a tranche ID can fail from PostgreSQL 19. */
static void
initialize_queue(void *memory, bool is_new)
{
	MaintenanceQueue *shared = memory;

	if (shared->tranche_id == 0)
	{
		shared->tranche_id = nn_lwlock_new_tranche_id(QUEUE_TRANCHE_NAME);
		LWLockInitialize(&shared->lock, shared->tranche_id);
	}
	nn_lwlock_register_tranche(shared->tranche_id, QUEUE_TRANCHE_NAME);
}

/* The lock table can exhaust the spare shared memory, which must not fail a user's statement. */
static bool
attach_queue(void)
{
	static bool was_attempted;

	if (!was_attempted)
	{
		was_attempted = true;
		queue = nn_shmem_try_attach(QUEUE_SHMEM_NAME, sizeof(MaintenanceQueue), initialize_queue);
		if (queue == NULL)
			ereport(LOG, errcode(ERRCODE_OUT_OF_MEMORY),
			        errmsg("out of shared memory for retraining nnembed indexes until the server restarts"));
	}
	return queue != NULL;
}

/* Finds a free entry if both arguments are InvalidOid. */
static NnMaintenanceTask *
find_task(Oid database, Oid table)
{
	Assert(LWLockHeldByMe(&queue->lock));

	for (NnMaintenanceTask *task = queue->tasks; task < queue->tasks + MAX_TASKS; task++)
		if (task->database == database && task->table == table)
			return task;
	return NULL;
}

static bool
has_worker_slot(Oid database)
{
	return nn_launcher_find_slot(&queue->launcher, database) != NULL;
}

/* Returns the earliest task of `database` or, for InvalidOid, of any database that has no worker slot. */
static NnMaintenanceTask *
find_earliest_task(Oid database)
{
	Assert(LWLockHeldByMe(&queue->lock));

	NnMaintenanceTask *earliest = NULL;

	for (NnMaintenanceTask *task = queue->tasks; task < queue->tasks + MAX_TASKS; task++)
		if (OidIsValid(task->database) &&
		    (OidIsValid(database) ? task->database == database : !has_worker_slot(task->database)) &&
		    (earliest == NULL || task->next_run_at < earliest->next_run_at))
			earliest = task;
	return earliest;
}

/* Releases the lock. If a launch is allowed, also starts a worker for the earliest task that has none. */
static void
unlock_and_launch_worker(TimestampTz now)
{
	Assert(LWLockHeldByMeInMode(&queue->lock, LW_EXCLUSIVE));

	NnLauncher *launcher = &queue->launcher;

	nn_launcher_expire_reservations(launcher, now);

	const NnMaintenanceTask *task =
	    nn_launcher_can_launch(launcher, now) ? find_earliest_task(InvalidOid) : NULL;
	const Oid database = task != NULL ? task->database : InvalidOid;

	if (OidIsValid(database))
		nn_launcher_reserve_slot(launcher, database, now);
	LWLockRelease(&queue->lock);
	if (OidIsValid(database))
		nn_launcher_start_worker(launcher, &queue->lock, database, now);
}

static void
enqueue_table(Oid table, bool is_writer, TimestampTz now)
{
	Assert(OidIsValid(MyDatabaseId) && OidIsValid(table));

	if (!attach_queue())
		return;
	LWLockAcquire(&queue->lock, LW_EXCLUSIVE);

	NnMaintenanceTask *task = find_task(MyDatabaseId, table);
	const bool is_new = task == NULL;

	if (is_new && (task = find_task(InvalidOid, InvalidOid)) != NULL)
		*task = (NnMaintenanceTask){
		    .database = MyDatabaseId, .table = table, .debounce_start = now, .next_run_at = now};
	if (task != NULL && (is_new || is_writer))
	{
		GET_VXID_FROM_PGPROC(task->requester_vxid, *MyProc);
		task->write_count += is_writer;
	}
	unlock_and_launch_worker(now);
}

void
nn_maintenance_request_if_needed(Relation index, const NnMeta *meta, bool is_writer)
{
	static Oid last_table;
	static TimestampTz last_request_time;
	const Oid table = index->rd_index->indrelid;
	const bool is_due = nn_policy_get_rebuild_reason(meta) != NN_REBUILD_NONE && index->rd_index->indisvalid;

	if (!is_due && !meta->rebuild_state.has_orphaned_index && !nn_is_orphaned_index(index))
		return;
	if (!nn_guc_auto_retrain || RelationUsesLocalBuffers(index) || IsBinaryUpgrade || RecoveryInProgress())
		return;

	const TimestampTz now = GetCurrentTimestamp();

	/* An orphaned index takes space and slows inserts, so dropping it does not wait for retry_at. */
	if ((now < meta->rebuild_state.retry_at && !meta->rebuild_state.has_orphaned_index) ||
	    (!is_writer && table == last_table && now < last_request_time + READER_REQUEST_INTERVAL_USECS))
		return;
	last_table = table;
	last_request_time = now;
	enqueue_table(table, is_writer, now);
}

bool
nn_queue_is_retraining(Oid index)
{
	if (!attach_queue())
		return false;
	LWLockAcquire(&queue->lock, LW_SHARED);

	const NnWorkerSlot *slot = nn_launcher_find_slot(&queue->launcher, MyDatabaseId);
	const bool is_retraining = slot != NULL && slot->retraining_index == index;

	LWLockRelease(&queue->lock);
	return is_retraining;
}

/*
 * An on_shmem_exit callback. It runs before ProcKill, so it can still wait for an LWLock.
 *
 * A worker that still has its slot could not connect or was told to stop. Its tasks are removed so that it is
 * not started again.
 */
static void
detach_worker(int exit_code, Datum unused)
{
	const TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
	if (own_slot != NULL)
	{
		for (NnMaintenanceTask *task = queue->tasks; task < queue->tasks + MAX_TASKS; task++)
			if (task->database == own_slot->database)
				*task = (NnMaintenanceTask){0};
		nn_launcher_release_slot(own_slot);
		if (exit_code != 0)
			nn_launcher_delay_launch(&queue->launcher, now);
	}
	unlock_and_launch_worker(now);
}

bool
nn_queue_attach_worker(Oid database)
{
	Assert(own_slot == NULL && OidIsValid(database));

	if (!attach_queue())
		return false;
	on_shmem_exit(detach_worker, (Datum) 0);
	LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
	own_slot = nn_launcher_claim_slot(&queue->launcher, database);
	LWLockRelease(&queue->lock);
	return own_slot != NULL;
}

bool
nn_queue_get_next_task(NnMaintenanceTask *task)
{
	Assert(own_slot != NULL && own_slot->expires_at == DT_NOEND);

	LWLockAcquire(&queue->lock, LW_EXCLUSIVE);

	const bool has_free_slot = nn_launcher_find_slot(&queue->launcher, InvalidOid) != NULL;
	const NnMaintenanceTask *own_task = find_earliest_task(own_slot->database);
	const NnMaintenanceTask *waiting_task = has_free_slot ? NULL : find_earliest_task(InvalidOid);

	/* The slot is released under the same lock, so the next backend that adds a task starts a new worker. */
	if (own_task == NULL || (waiting_task != NULL && waiting_task->next_run_at < own_task->next_run_at))
	{
		nn_launcher_release_slot(own_slot);
		own_slot = NULL;
	}
	else
		*task = *own_task;
	LWLockRelease(&queue->lock);
	return own_slot != NULL;
}

void
nn_queue_update_task(const NnMaintenanceTask *task, bool is_finished)
{
	Assert(own_slot != NULL && own_slot->database == task->database);

	LWLockAcquire(&queue->lock, LW_EXCLUSIVE);

	NnMaintenanceTask *entry = find_task(task->database, task->table);
	const NnMaintenanceTask latest = *entry;

	*entry = *task;
	entry->requester_vxid = latest.requester_vxid;
	entry->write_count = latest.write_count;
	if (is_finished && latest.write_count == task->write_count)
		*entry = (NnMaintenanceTask){0};
	own_slot->retraining_index = InvalidOid;
	LWLockRelease(&queue->lock);
}

void
nn_queue_set_retraining(Oid index)
{
	Assert(own_slot != NULL && !OidIsValid(own_slot->retraining_index));

	LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
	own_slot->retraining_index = index;
	LWLockRelease(&queue->lock);
}
