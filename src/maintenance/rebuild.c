/* One maintenance step on a table: selects it, runs it as the owner, and records its outcome. */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_index.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "index/build/ambuild.h"
#include "index/storage/index_stats.h"
#include "index/storage/open.h"
#include "maintenance/lock_conflict.h"
#include "maintenance/orphaned_index.h"
#include "maintenance/queue.h"
#include "maintenance/rebuild.h"
#include "maintenance/rebuild_policy.h"
#include "pg/compat.h"

/* The backoff after a failure, which quadruples with each further failure. */
#define INITIAL_BACKOFF_SECS 5
#define MAX_BACKOFF_SECS (6 * SECS_PER_HOUR)

typedef struct StepState
{
	MemoryContext context;
	Oid table;
	bool may_rebuild;

	Oid orphaned_index;
	Oid due_index;
	Oid flagged_index; /* an index whose has_orphaned_index is set */
	NnRebuildState unflagged_state;

	Oid attempted_index;           /* its metapage counts this step as a failure until the step ends */
	NnRebuildState previous_state; /* of that index */
} StepState;

static void
begin_transaction(const StepState *state)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	MemoryContextSwitchTo(state->context);
}

static void
commit_transaction(const StepState *state)
{
	while (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(state->context);
}

/* Returns NULL unless `oid` is an nnembed index that can be opened without waiting. */
static Relation
try_open_index(Oid oid)
{
	Relation index = ConditionalLockRelationOid(oid, AccessShareLock) ? try_relation_open(oid, NoLock) : NULL;

	if (index == NULL ||
	    (index->rd_rel->relkind == RELKIND_INDEX && nn_index_is_nnembed(index->rd_rel->relam)))
		return index;
	relation_close(index, AccessShareLock);
	return NULL;
}

static void
inspect_index(StepState *state, Relation index)
{
	NnMeta meta;

	if (nn_is_orphaned_index(index))
		state->orphaned_index = RelationGetRelid(index);
	else if (index->rd_index->indisvalid)
	{
		nn_meta_read(index, &meta);
		if (meta.rebuild_state.has_orphaned_index)
		{
			state->flagged_index = RelationGetRelid(index);
			state->unflagged_state = meta.rebuild_state;
			state->unflagged_state.has_orphaned_index = false;
		}
		if (state->may_rebuild && nn_policy_get_rebuild_reason(&meta) != NN_REBUILD_NONE &&
		    GetCurrentTimestamp() >= meta.rebuild_state.retry_at)
			state->due_index = RelationGetRelid(index);
	}
}

/*
 * Reads pg_index, because the relcache's index list omits a partly dropped index. Returns false if an index
 * is locked.
 */
static bool
inspect_table_indexes(StepState *state)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	bool is_complete = true;
	ScanKeyData key;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(state->table));

	SysScanDesc scan = systable_beginscan(catalog, IndexIndrelidIndexId, true, NULL, 1, &key);

	for (HeapTuple tuple = systable_getnext(scan); tuple != NULL; tuple = systable_getnext(scan))
	{
		const Oid oid = ((Form_pg_index) GETSTRUCT(tuple))->indexrelid;
		Relation index = try_open_index(oid);

		is_complete &= index != NULL || ConditionalLockRelationOid(oid, AccessShareLock);
		if (index == NULL)
			continue;
		inspect_index(state, index);
		relation_close(index, AccessShareLock);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return is_complete;
}

static void
set_rebuild_state(Oid oid, const NnRebuildState *rebuild_state)
{
	Relation index = try_open_index(oid);

	if (index == NULL)
		return;
	nn_stats_set_rebuild_state(index, rebuild_state);
	relation_close(index, AccessShareLock);
}

static NnRebuildState
add_failure(NnRebuildState rebuild_state, int sqlstate)
{
	const double backoff_secs =
	    Min(MAX_BACKOFF_SECS, INITIAL_BACKOFF_SECS * pow(4, rebuild_state.failure_count));

	rebuild_state.failure_count++;
	rebuild_state.sqlstate = sqlstate;
	rebuild_state.retry_at = GetCurrentTimestamp() + (int64) backoff_secs * USECS_PER_SEC;
	return rebuild_state;
}

/*
 * PostgreSQL's commands switch to the owner and restrict the operation themselves, wherever they run the
 * owner's code. So the worker can keep its own role where the owner could not look up the index's name.
 */
static void
switch_to_owner(Relation index, const char *command)
{
	pgstat_report_activity(STATE_RUNNING, command);
	if (nn_schema_aclcheck(RelationGetNamespace(index), index->rd_rel->relowner, ACL_USAGE) == ACLCHECK_OK)
		SetUserIdAndSecContext(index->rd_rel->relowner, 0);
}

static RangeVar *
make_range_var(Relation index)
{
	return makeRangeVar(get_namespace_name(RelationGetNamespace(index)),
	                    pstrdup(RelationGetRelationName(index)), -1);
}

static void
drop_orphaned_index(StepState *state)
{
	Relation index = index_open(state->orphaned_index, AccessShareLock);

	switch_to_owner(index, psprintf("DROP INDEX CONCURRENTLY %s", RelationGetRelationName(index)));
	index_close(index, AccessShareLock);
	nn_orphaned_index_drop(state->orphaned_index);
}

static void
rebuild_index(StepState *state)
{
	Assert(state->may_rebuild && !OidIsValid(state->orphaned_index));

	Relation index = index_open(state->due_index, AccessShareLock);
	const NnMeta meta = nn_cache_get(index)->meta;
	NnRebuildState crash_state = add_failure(meta.rebuild_state, ERRCODE_CRASH_SHUTDOWN);
	ReindexStmt *statement = makeNode(ReindexStmt);

	Assert(CheckRelationLockedByMe(index, ShareUpdateExclusiveLock, false));
	statement->kind = REINDEX_OBJECT_INDEX;
	statement->relation = make_range_var(index);
	statement->params = list_make1(makeDefElem("concurrently", NULL, -1));

	const char *name =
	    quote_qualified_identifier(statement->relation->schemaname, statement->relation->relname);

	/*
	 * The failure is recorded in advance, so that a rebuild that crashes the worker or server also backs off.
	 */
	nn_queue_set_retraining(state->due_index);
	state->attempted_index = state->due_index;
	state->previous_state = meta.rebuild_state;
	crash_state.has_orphaned_index = true;
	nn_stats_set_rebuild_state(index, &crash_state);

	nn_build_retain_model(index);
	switch_to_owner(index, psprintf("REINDEX INDEX CONCURRENTLY %s", name));
	index_close(index, AccessShareLock);
	nn_orphaned_index_track_rebuild(state->due_index);
	ExecReindex(make_parsestate(NULL), statement, true);
	ereport(LOG, errmsg("retrained index %s (%s)", name,
	                    nn_policy_get_reason_name(nn_policy_get_rebuild_reason(&meta))));
}

static NnMaintenanceResult
run_step(StepState *state)
{
	if (!nn_conflict_try_lock_database() || !nn_conflict_try_lock_relation(state->table) ||
	    !inspect_table_indexes(state))
		return NN_MAINTENANCE_BUSY;
	if (OidIsValid(state->flagged_index) && !OidIsValid(state->orphaned_index))
	{
		set_rebuild_state(state->flagged_index, &state->unflagged_state);
		return NN_MAINTENANCE_PROGRESSED;
	}

	const Oid index = OidIsValid(state->orphaned_index) ? state->orphaned_index : state->due_index;

	if (!OidIsValid(index))
		return NN_MAINTENANCE_NOTHING_TO_DO;
	if (!nn_conflict_try_lock_relation(index))
		return NN_MAINTENANCE_BUSY;
	if (index == state->orphaned_index)
		drop_orphaned_index(state);
	else
		rebuild_index(state);
	return NN_MAINTENANCE_PROGRESSED;
}

static NnMaintenanceResult
recover_from_error(StepState *state)
{
	const int sqlstate = geterrcode();
	const bool is_lock_conflict = nn_conflict_stop_polling() && sqlstate == ERRCODE_QUERY_CANCELED;

	HOLD_INTERRUPTS();
	if (!is_lock_conflict)
		EmitErrorReport();
	AbortOutOfAnyTransaction();
	MemoryContextSwitchTo(state->context);
	FlushErrorState();
	RESUME_INTERRUPTS();
	nn_orphaned_index_track_rebuild(InvalidOid);
	if (OidIsValid(state->attempted_index))
	{
		const NnRebuildState outcome =
		    is_lock_conflict ? state->previous_state : add_failure(state->previous_state, sqlstate);

		begin_transaction(state);
		set_rebuild_state(state->attempted_index, &outcome);
		commit_transaction(state);
	}
	return is_lock_conflict ? NN_MAINTENANCE_LOCK_CONFLICT : NN_MAINTENANCE_FAILED;
}

NnMaintenanceResult
nn_maintenance_run_step(Oid table, bool may_rebuild)
{
	Assert(!IsTransactionOrTransactionBlock());

	MemoryContext context =
	    AllocSetContextCreate(TopMemoryContext, "nnembed maintenance step", ALLOCSET_DEFAULT_SIZES);
	StepState *state = MemoryContextAlloc(context, sizeof(StepState));
	const Oid login_role = GetUserId();
	volatile NnMaintenanceResult result;

	*state = (StepState){.context = context, .table = table, .may_rebuild = may_rebuild};

	/* REINDEX keeps its own state here from one transaction to the next. */
	PortalContext = context;
	PG_TRY();
	{
		begin_transaction(state);
		result = run_step(state);
		commit_transaction(state);
		(void) nn_conflict_stop_polling();
	}
	PG_CATCH();
	{
		result = recover_from_error(state);
	}
	PG_END_TRY();
	nn_conflict_release_locks();
	SetUserIdAndSecContext(login_role, 0);
	pgstat_report_activity(STATE_IDLE, NULL);
	MemoryContextSwitchTo(TopMemoryContext);
	MemoryContextDelete(context);
	PortalContext = NULL;
	return result;
}
