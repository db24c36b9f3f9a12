/* Checks TIDs against the table, and prunes heap pages. */
#include "postgres.h"

#include "access/heapam.h"

#include "index/heap/heap_block.h"
#include "index/storage/page.h"
#include "pg/compat.h"

/* A tuple is in the table before it is in the index, so a concurrent insert cannot fail this check. */
void
nn_heap_check_tid(Relation index, Relation heap, BlockNumber *known_block_count, const ItemPointerData *tid)
{
	if (!ItemPointerIsValid(tid) || tid->ip_posid > MaxOffsetNumber ||
	    !nn_heap_block_exists(heap, known_block_count, ItemPointerGetBlockNumber(tid)))
		nn_page_report_corruption_detail(index, InvalidBlockNumber, "An entry points outside the table.");
}

void
nn_heap_prune_page(Relation heap, Buffer buffer)
{
	Buffer vm_buffer = InvalidBuffer;

	nn_heap_page_prune(heap, buffer, &vm_buffer);
	if (BufferIsValid(vm_buffer))
		ReleaseBuffer(vm_buffer);
}
