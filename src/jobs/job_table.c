/*
 * The table of training jobs. No role has privileges on it, so it is accessed without the executor. It holds
 * one row per role and model name for a week, which is too few to need an index.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "jobs/job_table.h"
#include "pg/compat.h"

#define RETENTION_USECS (7 * USECS_PER_DAY)

/* As in sql/install/nnembed--0.1.0.sql. */
enum
{
	COLUMN_ID,
	COLUMN_NAME,
	COLUMN_OWNER,
	COLUMN_SUBMITTED_AT,
	COLUMN_FINISHED_AT,
	COLUMN_STATE,
	COLUMN_SQLSTATE,
	COLUMN_MESSAGE,
	COLUMN_DETAIL,
	COLUMN_HINT,
	COLUMN_COUNT
};

typedef struct JobRow
{
	NnJob job;
	ItemPointerData tid;
} JobRow;

const NnJobOutcome nn_job_canceled_outcome = {NN_JOB_CANCELED, ERRCODE_QUERY_CANCELED,
                                              "training was cancelled"};

static const NnJobOutcome worker_died_outcome = {
    NN_JOB_FAILED, ERRCODE_ADMIN_SHUTDOWN, "the worker stopped before training finished",
    "It was terminated, or the server restarted.", "Call nnembed_train again."};

static Relation
open_job_table(LOCKMODE lock_mode)
{
	return table_openrv(makeRangeVar("nnembed_internal", "jobs", -1), lock_mode);
}

static HeapTuple
form_tuple(Relation table, const NnJob *job)
{
	const char *texts[COLUMN_COUNT] = {[COLUMN_NAME] = job->name,
	                                   [COLUMN_MESSAGE] = job->outcome.message,
	                                   [COLUMN_DETAIL] = job->outcome.detail,
	                                   [COLUMN_HINT] = job->outcome.hint};
	Datum values[COLUMN_COUNT] = {[COLUMN_ID] = UInt64GetDatum(job->id),
	                              [COLUMN_OWNER] = ObjectIdGetDatum(job->owner),
	                              [COLUMN_SUBMITTED_AT] = TimestampTzGetDatum(job->submitted_at),
	                              [COLUMN_FINISHED_AT] = TimestampTzGetDatum(job->finished_at),
	                              [COLUMN_STATE] = Int32GetDatum(job->outcome.state),
	                              [COLUMN_SQLSTATE] = Int32GetDatum(job->outcome.sqlstate)};
	bool nulls[COLUMN_COUNT] = {[COLUMN_FINISHED_AT] = job->finished_at == 0,
	                            [COLUMN_MESSAGE] = true,
	                            [COLUMN_DETAIL] = true,
	                            [COLUMN_HINT] = true};

	for (int i = 0; i < COLUMN_COUNT; i++)
		if (texts[i] != NULL)
		{
			values[i] = CStringGetTextDatum(texts[i]);
			nulls[i] = false;
		}
	return heap_form_tuple(RelationGetDescr(table), values, nulls);
}

static const char *
get_nullable_text(const Datum *values, const bool *nulls, int column)
{
	return nulls[column] ? NULL : TextDatumGetCString(values[column]);
}

static JobRow *
deform_tuple(Relation table, HeapTuple tuple)
{
	JobRow *row = palloc(sizeof(JobRow));
	Datum values[COLUMN_COUNT];
	bool nulls[COLUMN_COUNT];

	if (RelationGetNumberOfAttributes(table) != COLUMN_COUNT)
		elog(ERROR, "the table of jobs does not match the library");
	heap_deform_tuple(tuple, RelationGetDescr(table), values, nulls);
	row->tid = tuple->t_self;
	row->job = (NnJob){
	    .id = DatumGetUInt64(values[COLUMN_ID]),
	    .name = TextDatumGetCString(values[COLUMN_NAME]),
	    .owner = DatumGetObjectId(values[COLUMN_OWNER]),
	    .submitted_at = DatumGetTimestampTz(values[COLUMN_SUBMITTED_AT]),
	    .finished_at = nulls[COLUMN_FINISHED_AT] ? 0 : DatumGetTimestampTz(values[COLUMN_FINISHED_AT]),
	    .outcome = {DatumGetInt32(values[COLUMN_STATE]), DatumGetInt32(values[COLUMN_SQLSTATE]),
	                get_nullable_text(values, nulls, COLUMN_MESSAGE),
	                get_nullable_text(values, nulls, COLUMN_DETAIL),
	                get_nullable_text(values, nulls, COLUMN_HINT)},
	    .is_uncommitted = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data))};
	return row;
}

/* Returns the stored rows as JobRow pointers: all of them if `id` is NULL, otherwise the one with that ID. */
static List *
read_rows(const uint64 *id)
{
	Relation table = open_job_table(AccessShareLock);
	ScanKeyData key;
	List *rows = NIL;
	HeapTuple tuple;

	ScanKeyInit(&key, COLUMN_ID + 1, BTEqualStrategyNumber, F_INT8EQ, UInt64GetDatum(id != NULL ? *id : 0));

	SysScanDesc scan = systable_beginscan(table, InvalidOid, false, NULL, id != NULL ? 1 : 0, &key);

	while ((tuple = systable_getnext(scan)) != NULL)
		rows = lappend(rows, deform_tuple(table, tuple));
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return rows;
}

static JobRow *
read_row(uint64 id)
{
	List *rows = read_rows(&id);

	return rows != NIL ? linitial(rows) : NULL;
}

/* Combines a stored row with its worker's slot. Returns NULL if the job is gone or its state is unknown. */
static NnJob *
resolve_job(JobRow *row)
{
	if (row == NULL)
		return NULL;
	if (row->job.outcome.state != NN_JOB_PENDING || nn_slots_find_worker(row->job.id, &row->job.worker))
		return &row->job;
	if (RecoveryInProgress())
		return NULL; /* a standby cannot see the primary's workers */

	/* A worker commits its outcome before it frees its slot, so only a second read shows that it died. */
	row = read_row(row->job.id);
	if (row == NULL)
		return NULL;
	if (row->job.outcome.state == NN_JOB_PENDING)
		row->job.outcome = worker_died_outcome;
	return &row->job;
}

List *
nn_jobs_list(void)
{
	List *jobs = NIL;
	ListCell *cell;

	foreach(cell, read_rows(NULL))
	{
		NnJob *job = resolve_job(lfirst(cell));

		if (job != NULL)
			jobs = lappend(jobs, job);
	}
	return jobs;
}

NnJob *
nn_jobs_find(uint64 id)
{
	return resolve_job(read_row(id));
}

void
nn_jobs_check_name(const char *name, bool allow_own_job)
{
	ListCell *cell;

	foreach(cell, nn_jobs_list())
	{
		const NnJob *job = lfirst(cell);
		const bool is_own_job = has_privs_of_role(GetUserId(), job->owner);

		if (job->outcome.state == NN_JOB_PENDING && strcmp(job->name, name) == 0 &&
		    !(is_own_job && allow_own_job))
			ereport(
			    ERROR, errcode(ERRCODE_OBJECT_IN_USE), errmsg("model \"%s\" is already being trained", name),
			    errhint(is_own_job ? "Call nnembed_wait or nnembed_cancel first." : "Choose another name."));
	}
}

static bool
is_obsolete(const NnJob *job, const NnJob *new_job)
{
	NnJobSlot worker;

	if (job->outcome.state == NN_JOB_PENDING && nn_slots_find_worker(job->id, &worker))
		return false;
	return (job->owner == new_job->owner && strcmp(job->name, new_job->name) == 0) ||
	       new_job->submitted_at - Max(job->submitted_at, job->finished_at) > RETENTION_USECS;
}

void
nn_jobs_add(uint64 id, const char *name)
{
	NnJob job = {.id = id, .name = name, .owner = GetUserId(), .submitted_at = GetCurrentTimestamp()};
	Relation table = open_job_table(RowExclusiveLock);
	ListCell *cell;

	foreach(cell, read_rows(NULL))
	{
		JobRow *row = lfirst(cell);
		TM_FailureData failure_data;

		/* Neither waits nor checks the result: another transaction may be deleting the same row. */
		if (is_obsolete(&row->job, &job))
			nn_table_try_delete(table, &row->tid, GetCurrentCommandId(true), SnapshotAny, &failure_data);
	}
	CatalogTupleInsert(table, form_tuple(table, &job));
	table_close(table, NoLock);
	CommandCounterIncrement();
}

void
nn_jobs_finish(uint64 id, const NnJobOutcome *outcome)
{
	Assert(outcome->state != NN_JOB_PENDING);

	Relation table = open_job_table(RowExclusiveLock);
	JobRow *row = read_row(id);

	if (row != NULL && row->job.outcome.state == NN_JOB_PENDING)
	{
		row->job.outcome = *outcome;
		row->job.finished_at = GetCurrentTimestamp();
		CatalogTupleUpdate(table, &row->tid, form_tuple(table, &row->job));
		CommandCounterIncrement();
	}
	table_close(table, NoLock);
}
