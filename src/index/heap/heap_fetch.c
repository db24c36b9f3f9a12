/* Fetches and prefetches heap tuples for a search. */
#include "postgres.h"

#include "access/heapam.h"
#include "executor/executor.h"
#include "utils/snapmgr.h"

#include "core/base/prefetch.h"
#include "index/heap/heap_block.h"
#include "index/heap/heap_fetch.h"
#include "pg/compat.h"
#include "pg/guc.h"

/* The bytes to prefetch of a tuple, without and with its vector. The hardware prefetcher does the rest. */
#define HEADER_PREFETCH_BYTES 128
#define VECTOR_PREFETCH_BYTES 1024

void
nn_heap_fetch_begin(NnHeapFetch *fetch, Relation heap, Relation index, Snapshot snapshot,
                    NnTableBufferHints *hints)
{
	*fetch =
	    (NnHeapFetch){.heap = heap,
	                  .index = index,
	                  .snapshot = snapshot,
	                  .buffer_hints = heap->rd_tableam == GetHeapamTableAmRoutine() ? &hints->heap : NULL,
	                  .toast = nn_toast_begin(heap, &hints->toast),
	                  .index_fetch = nn_table_index_fetch_begin(heap),
	                  .slot = table_slot_create(heap, NULL),
	                  .attnum = index->rd_index->indkey.values[0]};
	nn_buffer_hints_allocate(&hints->heap, heap);
	if (fetch->attnum == 0)
	{
		fetch->estate = CreateExecutorState();
		fetch->expression = ExecPrepareExpr(linitial(RelationGetIndexExpressions(index)), fetch->estate);
	}
}

void
nn_heap_fetch_end(NnHeapFetch *fetch)
{
	ExecDropSingleTupleTableSlot(fetch->slot);
	table_index_fetch_end(fetch->index_fetch);
	nn_toast_end(&fetch->toast);
	if (fetch->estate != NULL)
		FreeExecutorState(fetch->estate);
}

static Buffer
pin_heap_page(NnHeapFetch *fetch, ItemPointer tid)
{
	const BlockNumber block = ItemPointerGetBlockNumber(tid);
	Buffer buffer = nn_buffer_hints_try_pin(fetch->buffer_hints, fetch->heap, block);

	if (buffer == InvalidBuffer)
	{
		nn_heap_check_tid(fetch->index, fetch->heap, &fetch->known_block_count, tid);
		buffer = ReadBuffer(fetch->heap, block);
		nn_buffer_hints_record(fetch->buffer_hints, block, buffer);
	}
	return buffer;
}

/* Does what heapam_index_fetch_tuple does, on a page that is already pinned. Takes over the pin. */
static bool
fetch_from_buffer(NnHeapFetch *fetch, Buffer buffer, ItemPointer tid)
{
	BufferHeapTupleTableSlot *slot = (BufferHeapTupleTableSlot *) fetch->slot;

	Assert(TTS_IS_BUFFERTUPLE(fetch->slot));
	if (buffer != slot->buffer)
		nn_heap_prune_page(fetch->heap, buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);

	const bool is_visible =
	    heap_hot_search_buffer(tid, fetch->heap, buffer, fetch->snapshot, &slot->base.tupdata, NULL, true);

	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	if (is_visible)
		ExecStorePinnedBufferHeapTuple(&slot->base.tupdata, fetch->slot, buffer);
	else
		ReleaseBuffer(buffer);
	return is_visible;
}

bool
nn_heap_fetch_tuple(NnHeapFetch *fetch, ItemPointerData tid)
{
	const bool is_heap = fetch->buffer_hints != NULL;
	bool call_again = false;

	if (is_heap && nn_guc_use_fast_path(NN_FAST_PATH_HEAP_FETCH))
		return fetch_from_buffer(fetch, pin_heap_page(fetch, &tid), &tid);

	/* Another table access method's TIDs need not refer to blocks. */
	if (is_heap)
		nn_heap_check_tid(fetch->index, fetch->heap, &fetch->known_block_count, &tid);
	return table_index_fetch_tuple(fetch->index_fetch, &tid, fetch->snapshot, fetch->slot, &call_again, NULL);
}

Datum
nn_heap_fetch_get_vector(NnHeapFetch *fetch, ItemPointerData toast_tid, bool *is_null)
{
	if (fetch->attnum != 0)
	{
		const Datum value = slot_getattr(fetch->slot, fetch->attnum, is_null);

		return *is_null ? value : nn_toast_read(&fetch->toast, value, toast_tid);
	}

	ExprContext *context = GetPerTupleExprContext(fetch->estate);

	ResetExprContext(context);
	context->ecxt_scantuple = fetch->slot;
	return ExecEvalExprSwitchContext(fetch->expression, context, is_null);
}

/* The probable addresses of a tuple's page and line pointer. */
typedef struct TupleAddress
{
	const char *page;
	const ItemIdData *line_pointer;
} TupleAddress;

/* Prefetches the tuple's line pointer, and sets `address`. Returns false if there is no hint for its page. */
static bool
prefetch_line_pointer(const NnBufferHints *hints, ItemPointerData tid, TupleAddress *address)
{
	if (tid.ip_posid == InvalidOffsetNumber)
		return false;
	address->page = nn_buffer_hints_prefetch(hints, ItemPointerGetBlockNumberNoCheck(&tid));
	if (address->page == NULL)
		return false;
	address->line_pointer =
	    &((const PageHeaderData *) address->page)->pd_linp[(tid.ip_posid - 1U) % MaxHeapTuplesPerPage];
	__builtin_prefetch(address->line_pointer);
	return true;
}

void
nn_heap_prefetch_tuples(const NnHeapFetch *fetch, const NnHeapLocator *locators, int count,
                        bool include_vectors)
{
	const int max_size = include_vectors ? VECTOR_PREFETCH_BYTES : HEADER_PREFETCH_BYTES;
	TupleAddress addresses[2 * NN_MAX_PREFETCH_TUPLES];
	int address_count = 0;

	Assert(count <= NN_MAX_PREFETCH_TUPLES);
	if (fetch->buffer_hints == NULL)
		return;
	for (int i = 0; i < count; i++)
	{
		if (prefetch_line_pointer(fetch->buffer_hints, locators[i].heap_tid, &addresses[address_count]))
			address_count++;
		if (include_vectors && prefetch_line_pointer(fetch->toast.buffer_hints, locators[i].toast_tid,
		                                             &addresses[address_count]))
			address_count++;
	}

	/* These line pointers are read without a pin. A wrong one only wastes a prefetch. */
	for (int i = 0; i < address_count; i++)
		nn_prefetch(addresses[i].page + addresses[i].line_pointer->lp_off % BLCKSZ,
		            Min(max_size, addresses[i].line_pointer->lp_len));
}
