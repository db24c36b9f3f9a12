/* Locks and changes the dimensions of an index that has not fixed them. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "index/heap/dimensions.h"
#include "index/storage/list.h"
#include "index/storage/sq_page.h"
#include "pg/compat.h"
#include "pg/vector_arg.h"

/* Such a tuple becomes live again if the transaction is rolled back. */
static bool
is_deleted_by_current_transaction(Relation heap, ItemPointerData tid)
{
	IndexFetchTableData *fetch = nn_table_index_fetch_begin(heap);
	TupleTableSlot *slot = table_slot_create(heap, NULL);
	bool call_again = false;
	bool is_deleted = false;

	while (!is_deleted && table_index_fetch_tuple(fetch, &tid, SnapshotAny, slot, &call_again, NULL))
	{
		HeapTupleHeader tuple = ExecFetchSlotHeapTuple(slot, false, NULL)->t_data;

		is_deleted = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(tuple));
		if (!call_again)
			break;
	}
	ExecDropSingleTupleTableSlot(slot);
	table_index_fetch_end(fetch);
	return is_deleted;
}

/* Whether any of these tuples is live, or may become so when an open transaction ends. */
static bool
has_live_tuple(Relation heap, const ItemPointerData *tids, int tid_count)
{
	SnapshotData dirty_snapshot;

	CHECK_FOR_INTERRUPTS();
	InitDirtySnapshot(dirty_snapshot);
	for (int i = 0; i < tid_count; i++)
	{
		ItemPointerData tid = tids[i];

		/* Only a corrupted list page has an invalid TID, which searches skip too. */
		if (!ItemPointerIsValid(&tid))
			continue;
		if (table_index_fetch_tuple_check(heap, &tid, &dirty_snapshot, NULL) ||
		    is_deleted_by_current_transaction(heap, tids[i]))
			return true;
	}
	return false;
}

/* has_live_tuple over the entries with the index's current dimensions, and over the NaN list. */
static bool
has_live_entry(Relation index, Relation heap, const NnMeta *meta)
{
	NnSqIterator sq_pages = nn_sq_iterator_begin(index, meta);
	NnListIterator nan_pages = nn_list_iterator_begin(index, nn_list_get_special(NN_LIST_NAN));
	ItemPointerData tids[Max(NN_MAX_SQ_SLOTS, NN_MAX_SPECIAL_PAGE_ENTRIES)];

	while (nn_sq_iterator_next(&sq_pages))
	{
		const int tid_count = sq_pages.layout.format.dims == meta->dims
		                          ? nn_sq_page_copy_tids(sq_pages.layout, sq_pages.page, tids)
		                          : 0;

		nn_sq_iterator_release_page(&sq_pages);
		if (has_live_tuple(heap, tids, tid_count))
			return true;
	}
	while (nn_list_iterator_next(&nan_pages))
		if (has_live_tuple(heap, tids, nn_list_iterator_copy_tids(&nan_pages, tids)))
			return true;
	return false;
}

static void
set_dims(Relation index, int dims)
{
	const NnMetaUpdate update = nn_meta_begin_update(index);

	update.meta->dims = dims;
	nn_meta_finish_update(update);
}

LOCKMODE
nn_dimensions_lock(Relation index, Relation heap, NnVector vector)
{
	NnMeta meta;

	LockPage(index, NN_META_BLOCK, ShareLock);
	nn_meta_read(index, &meta);
	if (meta.dims == vector.dims)
		return ShareLock;
	UnlockPage(index, NN_META_BLOCK, ShareLock);

	/* Another insert can change the dimensions between the two locks. */
	LockPage(index, NN_META_BLOCK, ExclusiveLock);
	nn_meta_read(index, &meta);
	if (meta.dims != vector.dims && has_live_entry(index, heap, &meta))
		nn_vector_check_index_dims(vector, meta.dims, RelationGetRelationName(index));
	set_dims(index, vector.dims);
	return ExclusiveLock;
}

void
nn_dimensions_unlock(Relation index, LOCKMODE lock_mode)
{
	UnlockPage(index, NN_META_BLOCK, lock_mode);
}
