/* The maintenance worker of one database, which decides when each queued task runs. */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "bgworker/bgworker.h"
#include "maintenance/lock_conflict.h"
#include "maintenance/queue.h"
#include "maintenance/rebuild.h"
#include "pg/guc.h"

/* A rebuild starts once writes have paused for the interval, or have continued for the timeout. */
#define DEBOUNCE_INTERVAL_MS 500
#define DEBOUNCE_TIMEOUT_MS 10000

/* The delay doubles with each consecutive retry, so that frequent DDL or VACUUM wastes little work. */
#define MAX_BACKOFF_DOUBLINGS 6

/* The time between checks of the queue while no task is runnable. */
#define POLL_INTERVAL_MS 100

/* The worker's entry point. */
PGDLLEXPORT void nn_upkeep_main(Datum database);

static void
connect_to_database(Oid database)
{
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	nn_bgworker_override_gucs();
	SetConfigOption("default_transaction_read_only", "off", PGC_SUSET, PGC_S_OVERRIDE);

	/* As in autovacuum, no other role may control how the names in an index expression are resolved. */
	SetConfigOption("search_path", "pg_catalog, pg_temp", PGC_SUSET, PGC_S_OVERRIDE);
}

/* The requesting session's nnembed.auto_retrain started this worker, so only a change to off stops it. */
static bool
was_disabled_by_reload(void)
{
	const bool was_enabled = nn_guc_auto_retrain;

	if (!ConfigReloadPending)
		return false;
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	return was_enabled && !nn_guc_auto_retrain;
}

/*
 * Records the task's latest requests, and returns whether a rebuild may start. The timeout does not apply to
 * a single long transaction: the rebuild would have to wait for it anyway, and here no locks are held.
 */
static bool
debounce_task(NnMaintenanceTask *task, bool is_requester_running)
{
	const bool is_same_requester =
	    VirtualTransactionIdEquals(task->requester_vxid, task->last_requester_vxid);
	const bool is_idle = task->write_count == task->last_write_count && !is_requester_running;

	task->last_requester_vxid = task->requester_vxid;
	task->last_write_count = task->write_count;
	return is_idle ||
	       (!(is_requester_running && is_same_requester) &&
	        TimestampDifferenceExceeds(task->debounce_start, GetCurrentTimestamp(), DEBOUNCE_TIMEOUT_MS));
}

static bool
is_transaction_running(VirtualTransactionId vxid)
{
	StartTransactionCommand();

	const bool is_running = VirtualTransactionIdIsValid(vxid) && !VirtualXactLock(vxid, false);

	CommitTransactionCommand();
	return is_running;
}

static void
process_task(NnMaintenanceTask *task)
{
	const bool is_requester_running = is_transaction_running(task->requester_vxid);
	const bool is_ready = debounce_task(task, is_requester_running);
	bool is_finished = false;
	int delay_ms = DEBOUNCE_INTERVAL_MS;

	/* An orphaned index from an interrupted step slows every insert, so it is dropped without debouncing. */
	const NnMaintenanceResult result = is_ready || task->retry_count > 0
	                                       ? nn_maintenance_run_step(task->table, is_ready)
	                                       : NN_MAINTENANCE_BUSY;

	if (result == NN_MAINTENANCE_PROGRESSED)
		delay_ms = 0;
	else if (result == NN_MAINTENANCE_LOCK_CONFLICT || result == NN_MAINTENANCE_FAILED)
	{
		delay_ms <<= Min(task->retry_count, MAX_BACKOFF_DOUBLINGS);
		task->retry_count++;
		is_finished = result == NN_MAINTENANCE_FAILED && task->retry_count > MAX_BACKOFF_DOUBLINGS;
	}
	else if (result == NN_MAINTENANCE_NOTHING_TO_DO && is_ready)
	{
		task->debounce_start = GetCurrentTimestamp();
		task->retry_count = 0;

		/* The requester may have an index that no other transaction can see yet. */
		is_finished = !is_requester_running;
	}
	task->next_run_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), delay_ms);
	nn_queue_update_task(task, is_finished);
}

void
nn_upkeep_main(Datum database)
{
	NnMaintenanceTask task;

	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	if (!nn_queue_attach_worker(DatumGetObjectId(database)))
		return;
	connect_to_database(DatumGetObjectId(database));
	while (!was_disabled_by_reload() && nn_conflict_can_lock_database() && nn_queue_get_next_task(&task))
	{
		if (task.next_run_at <= GetCurrentTimestamp())
			process_task(&task);
		else
			nn_bgworker_sleep(POLL_INTERVAL_MS);
	}
}
