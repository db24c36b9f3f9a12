/* Removes from a table's index list the indexes that the planner must not use. */
#include "postgres.h"

#include "access/htup_details.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "index/storage/open.h"
#include "pg/compat.h"
#include "planner/index_list.h"

static NnRelationHook previous_hook;
static List *forced_indexes;

/* The transaction that makes an index valid is the last to write its row. */
static bool
is_newer_than(Oid index, Snapshot snapshot)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));

	if (!HeapTupleIsValid(tuple))
		return true;

	const TransactionId xmin = HeapTupleHeaderGetXmin(tuple->t_data);

	ReleaseSysCache(tuple);
	return XidInMVCCSnapshot(xmin, snapshot);
}

/*
 * A build leaves out rows that were deleted before it. The primary waits for its own older snapshots before
 * it uses the index, but not for a standby's. As indexes are retrained automatically, the standby must check
 * that itself, for as long as its snapshots last: promotion does not end them.
 */
static void
remove_newer_indexes(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	if (!ActiveSnapshotSet() || !GetActiveSnapshot()->takenDuringRecovery)
		return;
	foreach(cell, rel->indexlist)
	{
		const IndexOptInfo *index = lfirst(cell);

		if (nn_index_is_nnembed(index->relam) && !index->hypothetical &&
		    is_newer_than(index->indexoid, GetActiveSnapshot()))
		{
			rel->indexlist = foreach_delete_current(rel->indexlist, cell);
			root->glob->transientPlan = true;
		}
	}
}

static void
keep_forced_index(RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->indexlist)
		if (list_member_oid(forced_indexes, lfirst_node(IndexOptInfo, cell)->indexoid))
		{
			rel->indexlist = list_make1(lfirst(cell));
			return;
		}
}

static void
filter_index_list(NN_RELATION_HOOK_PARAMETERS)
{
	if (previous_hook != NULL)
		previous_hook(NN_RELATION_HOOK_ARGUMENTS);
	remove_newer_indexes(root, rel);
	keep_forced_index(rel);
}

List *
nn_index_list_force(List *index_oids)
{
	List *previous = forced_indexes;

	forced_indexes = index_oids;
	return previous;
}

void
nn_index_list_init(void)
{
	previous_hook = nn_relation_hook;
	nn_relation_hook = filter_index_list;
}
