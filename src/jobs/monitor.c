/* The SQL functions that list, wait for and cancel training jobs. */
#include "postgres.h"

#include <math.h>
#include <signal.h>

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "bgworker/bgworker.h"
#include "jobs/job_table.h"
#include "pg/sql_call.h"

#define POLL_INTERVAL_MS 10
#define NOTICE_INTERVAL_MS 1000

static bool
has_owner_privileges(const NnJob *job)
{
	return has_privs_of_role(GetUserId(), job->owner);
}

static bool
is_running(const NnJob *job)
{
	return job->outcome.state == NN_JOB_PENDING && job->worker.status.phase[0] != '\0';
}

static const char *
get_state_name(const NnJob *job)
{
	static const char *const names[] = {[NN_JOB_PENDING] = "queued",
	                                    [NN_JOB_DONE] = "done",
	                                    [NN_JOB_FAILED] = "failed",
	                                    [NN_JOB_CANCELED] = "cancelled"};

	return is_running(job) ? "running" : names[job->outcome.state];
}

static int64
get_remaining_seconds(const NnJobStatus *status)
{
	return (Max(status->estimated_end_time - GetCurrentTimestamp(), 0) + USECS_PER_SEC - 1) / USECS_PER_SEC;
}

static NullableDatum
make_nullable_text(const char *string)
{
	return (NullableDatum){string != NULL ? CStringGetTextDatum(string) : (Datum) 0, string == NULL};
}

/* The loss and the error message can reveal row values, so pg_read_all_stats alone shows neither. */
static void
return_job(FunctionCallInfo fcinfo, const NnJob *job)
{
	const NnJobStatus *status = &job->worker.status;
	NnJobState state = job->outcome.state;
	bool running = is_running(job);
	bool has_error = state == NN_JOB_FAILED || state == NN_JOB_CANCELED;
	Interval remaining_time = {.time = get_remaining_seconds(status) * USECS_PER_SEC};
	NullableDatum row[] = {
	    make_nullable_text(job->name),
	    make_nullable_text(get_state_name(job)),
	    make_nullable_text(running ? status->phase : NULL),
	    {Float4GetDatum(state == NN_JOB_DONE ? 1 : (float) status->progress), has_error},
	    {Float4GetDatum((float) status->loss), !running || isnan(status->loss) || !has_owner_privileges(job)},
	    {IntervalPGetDatum(&remaining_time), !running || status->estimated_end_time == 0},
	    make_nullable_text(has_owner_privileges(job) ? job->outcome.message : NULL),
	    make_nullable_text(has_error ? unpack_sql_state(job->outcome.sqlstate) : NULL),
	    make_nullable_text(GetUserNameFromId(job->owner, true)),
	    {Int32GetDatum(job->worker.pid), state != NN_JOB_PENDING},
	    {TimestampTzGetDatum(job->submitted_at)},
	    {TimestampTzGetDatum(job->finished_at), job->finished_at == 0}};

	nn_return_row(fcinfo, row, lengthof(row));
}

PG_FUNCTION_INFO_V1(nn_list_jobs);
Datum
nn_list_jobs(PG_FUNCTION_ARGS)
{
	const bool is_monitor = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, nn_jobs_list())
		if (is_monitor || has_owner_privileges(lfirst(cell)))
			return_job(fcinfo, lfirst(cell));
	return (Datum) 0;
}

static void
report_no_job(const char *name)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("there is no job for model \"%s\"", name),
	        errhint("nnembed_jobs lists this role's jobs."));
}

/* Returns the current user's latest job for the model that the first argument names, or raises an error. */
static const NnJob *
get_job_arg(FunctionCallInfo fcinfo)
{
	const char *name = nn_get_required_text_arg(fcinfo, 0, "model name");
	const NnJob *latest = NULL;
	ListCell *cell;

	foreach(cell, nn_jobs_list())
	{
		const NnJob *job = lfirst(cell);

		if (strcmp(job->name, name) == 0 && has_owner_privileges(job) &&
		    (latest == NULL || job->submitted_at > latest->submitted_at))
			latest = job;
	}
	if (latest == NULL)
		report_no_job(name);
	return latest;
}

/* Calls `poll_callback` repeatedly until the job's worker has exited, and returns the job's outcome. */
static NnJobOutcome
wait_for_outcome(const NnJob *job,
                 void (*poll_callback)(const NnJob *job, const NnJobSlot *worker, int poll_count))
{
	MemoryContext poll_context =
	    AllocSetContextCreate(CurrentMemoryContext, "nnembed wait", ALLOCSET_SMALL_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(poll_context);
	NnJobSlot worker;

	for (int poll_count = 0; nn_slots_find_worker(job->id, &worker); poll_count++)
	{
		poll_callback(job, &worker, poll_count);
		MemoryContextReset(poll_context);
		nn_bgworker_sleep(POLL_INTERVAL_MS);
	}
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(poll_context);

	const NnJob *finished_job = nn_jobs_find(job->id);

	if (finished_job == NULL)
		report_no_job(job->name);
	return finished_job->outcome;
}

/* The deadlock detector cannot see that this backend waits for the worker. */
static void
check_deadlock(const NnJob *job, const NnJobSlot *worker)
{
	ArrayType *blockers =
	    DatumGetArrayTypeP(DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(worker->pid)));
	int blocker_count = ArrayGetNItems(ARR_NDIM(blockers), ARR_DIMS(blockers));

	for (int i = 0; i < blocker_count; i++)
		if (((int32 *) ARR_DATA_PTR(blockers))[i] == MyProcPid)
			ereport(ERROR, errcode(ERRCODE_T_R_DEADLOCK_DETECTED),
			        errmsg("the job for model \"%s\" needs a lock that this transaction holds", job->name),
			        errhint("Commit before waiting."));
}

static void
report_progress(const NnJob *job, const NnJobSlot *worker, int poll_count)
{
	const NnJobStatus *status = &worker->status;

	if (poll_count % (NOTICE_INTERVAL_MS / POLL_INTERVAL_MS) != 0 || poll_count == 0)
		return;
	check_deadlock(job, worker);
	ereport(
	    NOTICE,
	    errmsg("%s: %s, %.0f%%%s%s", job->name, status->phase[0] != '\0' ? status->phase : "queued",
	           floor(100 * status->progress),
	           status->phase[0] == '\0' || isnan(status->loss) ? "" : psprintf(", loss %.4g", status->loss),
	           status->estimated_end_time == 0
	               ? ""
	               : psprintf(", %lld s left", (long long) get_remaining_seconds(status))),
	    errhidecontext(true));
}

PG_FUNCTION_INFO_V1(nn_wait);
Datum
nn_wait(PG_FUNCTION_ARGS)
{
	PreventCommandDuringRecovery("nnembed_wait()");

	const NnJob *job = get_job_arg(fcinfo);
	NnJobOutcome outcome = job->outcome;

	if (outcome.state == NN_JOB_PENDING && job->is_uncommitted)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		        errmsg("cannot wait for model \"%s\" in the transaction that submitted its job", job->name),
		        errdetail("The job starts when this transaction commits."),
		        errhint("Commit first, or train in the query itself with nnembed_save and nnembed_fit."));
	if (outcome.state == NN_JOB_PENDING)
		outcome = wait_for_outcome(job, report_progress);
	if (outcome.state != NN_JOB_DONE)
		ereport(ERROR, errcode(outcome.sqlstate), errmsg_internal("%s", outcome.message),
		        outcome.detail != NULL ? errdetail_internal("%s", outcome.detail) : 0,
		        outcome.hint != NULL ? errhint("%s", outcome.hint) : 0,
		        errcontext("background training of model \"%s\"", job->name));
	ereport(NOTICE, errmsg("%s: done", job->name));
	PG_RETURN_VOID();
}

/* Runs at every poll, because a function that the table's query calls can catch a cancel. */
static void
interrupt_worker(const NnJob *job, const NnJobSlot *worker, int poll_count)
{
	kill(worker->pid, SIGINT);
}

/* Returns only after the worker has exited, so that the name can be trained again immediately. */
PG_FUNCTION_INFO_V1(nn_cancel);
Datum
nn_cancel(PG_FUNCTION_ARGS)
{
	PreventCommandDuringRecovery("nnembed_cancel()");

	const NnJob *job = get_job_arg(fcinfo);

	if (job->outcome.state != NN_JOB_PENDING)
		PG_RETURN_BOOL(false);
	if (job->is_uncommitted)
	{
		nn_jobs_finish(job->id, &nn_job_canceled_outcome);
		PG_RETURN_BOOL(true);
	}
	PG_RETURN_BOOL(wait_for_outcome(job, interrupt_worker).state == NN_JOB_CANCELED);
}
