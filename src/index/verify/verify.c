/* The SQL function nnembed_verify: checks privileges, takes locks, and visits partitions. */
#include "postgres.h"

#include "access/table.h"
#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/storage/open.h"
#include "index/verify/verify_state.h"
#include "pg/compat.h"

/* In place of a row count, for an index that cannot be verified. */
#define SKIPPED (-1)

/* Requires the same privileges as REINDEX. */
static void
check_privileges(Oid table)
{
	if (!nn_has_maintain_privilege(table, GetUserId()) && !nn_owns_relation(table, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(table));
}

static int64
skip_index(Relation index, const char *reason)
{
	ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
	        errmsg("skipping index \"%s\", which %s", RelationGetRelationName(index), reason));
	return SKIPPED;
}

static int64
run_checks(NnVerifyState *state)
{
	Assert(InSecurityRestrictedOperation() && GetUserId() == state->heap->rd_rel->relowner);

	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "nnembed verify", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(context);
	NnMeta meta;

	nn_meta_read(state->index, &meta);
	state->cache = nn_cache_load(state->index, &meta);
	state->reader = (NnBlockReader){.index = state->index, .strategy = GetAccessStrategy(BAS_BULKREAD)};
	state->entry_sort = tuplesort_begin_datum(BYTEAOID, ByteaLessOperator, InvalidOid, false,
	                                          maintenance_work_mem, NULL, TUPLESORT_NONE);
	nn_verify_pages(state);
	tuplesort_performsort(state->entry_sort);

	const int64 row_count = nn_verify_tuples(state);

	tuplesort_end(state->entry_sort);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(context);
	return row_count;
}

static int64
run_checks_as_owner(NnVerifyState *state)
{
	const NnSavedUserContext saved_user = nn_index_switch_to_owner(state->index);
	const int64 row_count = run_checks(state);

	nn_restricted_end_operation(saved_user);
	return row_count;
}

/* For an index that is not partitioned. It must have been valid at some time since its table was locked. */
static int64
verify_leaf_index(Relation index)
{
	if (RELATION_IS_OTHER_TEMP(index))
		return skip_index(index, "belongs to another session");
	if (!RelationIsPermanent(index) && RecoveryInProgress())
		return skip_index(index, "is unlogged and so not on a standby");

	/* The transaction's own snapshot can be older than the index. */
	NnVerifyState state = {.heap = table_open(index->rd_index->indrelid, NoLock),
	                       .index = index,
	                       .snapshot = RegisterSnapshot(GetLatestSnapshot())};

	/* A rebuild on the primary does not wait for a standby's locks before it invalidates the old index. */
	AcceptInvalidationMessages();

	const int64 row_count =
	    index->rd_index->indisready ? run_checks_as_owner(&state) : skip_index(index, "has been replaced");

	UnregisterSnapshot(state.snapshot);
	table_close(state.heap, NoLock);
	return row_count;
}

static int64
verify_partitions(Relation parent)
{
	int64 total_row_count = 0;
	ListCell *cell;

	(void) find_all_inheritors(parent->rd_index->indrelid, AccessShareLock, NULL);

	List *index_oids = find_all_inheritors(RelationGetRelid(parent), AccessShareLock, NULL);

	foreach(cell, index_oids)
	{
		Relation index = index_open(lfirst_oid(cell), NoLock);
		const int64 row_count = index->rd_rel->relkind == RELKIND_INDEX ? verify_leaf_index(index) : 0;

		total_row_count =
		    row_count == SKIPPED || total_row_count == SKIPPED ? SKIPPED : total_row_count + row_count;
		index_close(index, NoLock);
	}
	return total_row_count;
}

PG_FUNCTION_INFO_V1(nnembed_verify);

/*
 * Returns the number of rows verified, or NULL if the index or one of its partitions was skipped. Also
 * returns NULL for an index that no longer exists, because a rebuild can replace one after the caller has
 * listed it.
 */
Datum
nnembed_verify(PG_FUNCTION_ARGS)
{
	Relation index = nn_index_open(PG_GETARG_OID(0), check_privileges);
	int64 row_count;

	if (index == NULL)
		PG_RETURN_NULL();
	if (!index->rd_index->indisvalid)
		row_count = skip_index(index, "is not valid");
	else
		row_count =
		    index->rd_rel->relkind == RELKIND_INDEX ? verify_leaf_index(index) : verify_partitions(index);
	index_close(index, NoLock);
	if (row_count == SKIPPED)
		PG_RETURN_NULL();
	PG_RETURN_INT64(row_count);
}
