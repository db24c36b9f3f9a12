/* The plain index scan. It cannot know how many rows will be read, so it is always exact. */
#include "postgres.h"

#include "access/relscan.h"

#include "index/scan/index_scan.h"
#include "index/scan/results.h"
#include "pg/compat.h"

typedef struct IndexScanOpaque
{
	MemoryContext context;
	NnSearch *search; /* begun at the first row, once the scan has its table and snapshot */
	NnResults *results;
} IndexScanOpaque;

IndexScanDesc
nn_ambeginscan(Relation index, int key_count, int order_by_count)
{
	IndexScanDesc scan = RelationGetIndexScan(index, key_count, order_by_count);
	IndexScanOpaque *state = palloc0(sizeof(IndexScanOpaque));

	state->context = CurrentMemoryContext;
	scan->opaque = state;
	return scan;
}

void
nn_amrescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey order_bys, int order_by_count)
{
	if (order_bys != NULL && scan->numberOfOrderBys > 0)
		memmove(scan->orderByData, order_bys, scan->numberOfOrderBys * sizeof(ScanKeyData));
	((IndexScanOpaque *) scan->opaque)->results = NULL;
}

static void
start_search(IndexScanDesc scan, IndexScanOpaque *state)
{
	/* With no ORDER BY, every row is returned, as for a NULL query vector. */
	const ScanKeyData key =
	    scan->numberOfOrderBys > 0 ? scan->orderByData[0] : (ScanKeyData){.sk_flags = SK_ISNULL};

	Assert(scan->numberOfOrderBys <= 1 && !scan->xs_want_itup);
	if (state->search == NULL)
	{
		MemoryContext old_context = MemoryContextSwitchTo(state->context);

		state->search = nn_search_begin(scan->indexRelation, scan->heapRelation, scan->xs_snapshot);
		MemoryContextSwitchTo(old_context);
	}
	nn_count_index_search(scan);
	nn_search_set_query(state->search, key.sk_argument, key.sk_flags & SK_ISNULL, INFINITY);
	state->results = nn_results_begin(state->search, (NnSearchRequest){.limit = PG_INT64_MAX, .recall = 1});
}

bool
nn_amgettuple(IndexScanDesc scan, ScanDirection direction)
{
	IndexScanOpaque *state = scan->opaque;
	NnHit hit;

	if (state->results == NULL)
		start_search(scan, state);
	if (!nn_results_next(state->results, &hit))
		return false;
	scan->xs_heaptid = hit.tid;
	scan->xs_recheck = false;
	scan->xs_recheckorderby = false;
	return true;
}

void
nn_amendscan(IndexScanDesc scan)
{
	IndexScanOpaque *state = scan->opaque;

	if (state->search != NULL)
		nn_search_end(state->search);
	pfree(state);
}
