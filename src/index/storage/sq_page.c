/* Reads, inserts and vacuums SQ entries. The free space map lists the pages that have a free slot. */
#include "postgres.h"

#include "commands/vacuum.h"
#include "storage/freespace.h"
#include "storage/smgr.h"

#include "index/storage/sq_page.h"
#include "pg/compat.h"

/* What the free space map records, in bytes, for a page with any free slot. A full page has 0. */
#define NOMINAL_FREE_SPACE (BLCKSZ / 2)

/* The iterator's lookahead, in pages. It prefetches only page headers. */
#define PAGE_LOOKAHEAD 2

/* About the number of bytes that the CPU can have in flight from memory. It sets the lookahead by SQ id. */
#define BYTES_IN_FLIGHT 4096

/* The bounds on that lookahead, and the burst size, in entries; see NnBlockBatch. */
#define MIN_ENTRY_LOOKAHEAD 2
#define MAX_ENTRY_LOOKAHEAD 16
#define ENTRY_BURST_SIZE 32

NnSqIterator
nn_sq_iterator_begin(Relation index, const NnMeta *meta)
{
	const BlockNumber end_block = RelationGetNumberOfBlocks(index);

	if (end_block < meta->built_end)
		nn_page_report_corruption(index, end_block);
	return (NnSqIterator){.reader = {.index = index},
	                      .lists_start = meta->lists_start,
	                      .built_end = meta->built_end,
	                      .end_block = end_block,
	                      .stride = 1};
}

/* The size of the index without the build's lists and codebook. */
static BlockNumber
count_unskipped_blocks(const NnSqIterator *iterator)
{
	return iterator->end_block - (iterator->built_end - iterator->lists_start);
}

void
nn_sq_iterator_set_sample_size(NnSqIterator *iterator, int page_count)
{
	Assert(iterator->batch.position == 0 && page_count > 0);

	iterator->stride = Max(1, count_unskipped_blocks(iterator) / page_count);
}

static NnBlockRequest
get_page_request(const void *callback_arg, uint32 position)
{
	const NnSqIterator *iterator = callback_arg;
	BlockNumber block = NN_FIXED_BLOCK_COUNT - 1 + (position + 1) * iterator->stride;

	if (block >= iterator->lists_start)
		block += iterator->built_end - iterator->lists_start;
	return nn_block_make_request(block, 0, 0);
}

/* Returns whether the iterator's locked page is an SQ page. If so, validates it and sets its layout. */
static bool
read_page_header(NnSqIterator *iterator)
{
	Assert(nn_buffer_is_locked(iterator->buffer, iterator->reader.is_exclusive));

	Relation index = iterator->reader.index;
	const NnPageHeader *header = nn_page_get_header(iterator->page);

	/* A crash can leave a page that was added but never initialized. */
	if (iterator->block >= iterator->built_end && (header->type == NN_PAGE_LIST || PageIsNew(iterator->page)))
		return false;
	if (header->dims < 1 || header->dims > NN_MAX_DIMS || !nn_sq_layout_is_valid(header->dims, header->bits))
		nn_page_report_corruption(index, iterator->block);
	iterator->layout = nn_sq_layout_make(header->dims, header->bits);
	nn_page_get_checked(index, iterator->buffer, NN_PAGE_SQ, (int) iterator->layout.slots_per_page);
	iterator->entry_count = header->entry_count;
	return true;
}

bool
nn_sq_iterator_next(NnSqIterator *iterator)
{
	NnBlockBatch *batch = &iterator->batch;

	if (batch->position == 0)
		*batch = (NnBlockBatch){.reader = &iterator->reader,
		                        .get_request = get_page_request,
		                        .callback_arg = iterator,
		                        .request_count = (count_unskipped_blocks(iterator) - NN_FIXED_BLOCK_COUNT) /
		                                         iterator->stride,
		                        .lookahead = PAGE_LOOKAHEAD};
	Assert(batch->callback_arg == iterator);
	do
	{
		nn_sq_iterator_release_page(iterator);
		if (batch->position == batch->request_count)
			return false;
		iterator->block = get_page_request(iterator, batch->position).block;
		iterator->buffer = nn_block_batch_read_next(batch);
		iterator->page = BufferGetPage(iterator->buffer);
	} while (!read_page_header(iterator));
	return true;
}

void
nn_sq_iterator_release_page(NnSqIterator *iterator)
{
	if (iterator->buffer != InvalidBuffer)
		UnlockReleaseBuffer(iterator->buffer);
	iterator->buffer = InvalidBuffer;
}

int
nn_sq_iterator_compute_lower_bounds(const NnSqIterator *iterator, const NnSqQuery *query, float *bounds)
{
	Assert(iterator->buffer != InvalidBuffer);

	const NnSqLayout layout = iterator->layout;
	const uint32 padded_count = NN_ROUND_UP(layout.slots_per_page, NN_LANES);
	const NnBufferHints *hints = iterator->reader.buffer_hints;

	/* The kernel prefetches the next page's payload while it works through this one. */
	const char *next_page = hints != NULL ? nn_buffer_hints_prefetch(hints, iterator->block + 1) : NULL;
	const NnSqBatch codes = {nn_sq_slot_get_code(layout, iterator->page, 0), layout.slot_size,
	                         (int) layout.slots_per_page,
	                         next_page != NULL ? next_page + NN_PAYLOAD_OFFSET : NULL};

	nn_sq_compute_lower_bounds(query, codes, bounds);
	if ((uint32) iterator->entry_count < layout.slots_per_page)
		for (uint32 slot = 0; slot < layout.slots_per_page; slot++)
			if (!nn_sq_slot_is_used(layout, iterator->page, slot))
				bounds[slot] = INFINITY;
	for (uint32 slot = layout.slots_per_page; slot < padded_count; slot++)
		bounds[slot] = INFINITY;
	return (int) padded_count;
}

typedef struct RequestedEntries
{
	NnSqLayout layout;
	const uint32 *sq_ids;
	uint32 size; /* the bytes that are read from each slot */
} RequestedEntries;

static pg_attribute_always_inline NnBlockRequest
get_entry_request(const void *callback_arg, uint32 position)
{
	const RequestedEntries *entries = callback_arg;
	const uint32 sq_id = entries->sq_ids[position];

	return nn_block_make_request(
	    sq_id / entries->layout.slots_per_page,
	    nn_sq_slot_get_offset(entries->layout, sq_id % entries->layout.slots_per_page), entries->size);
}

void
nn_sq_read_entries(const NnBlockReader *reader, NnSqLayout layout, const uint32 *sq_ids, int count,
                   NnHeapLocator *locators, const NnSqQuery *query, float *estimates)
{
	const RequestedEntries entries = {layout, sq_ids,
	                                  estimates != NULL ? layout.slot_size : sizeof(NnHeapLocator)};
	NnBlockBatch batch = {
	    .reader = reader,
	    .get_request = get_entry_request,
	    .callback_arg = &entries,
	    .request_count = count,
	    .lookahead = Max(MIN_ENTRY_LOOKAHEAD, Min(MAX_ENTRY_LOOKAHEAD, BYTES_IN_FLIGHT / layout.slot_size)),
	    .burst_size = ENTRY_BURST_SIZE};

	for (int i = 0; i < count; i++)
	{
		const uint32 slot = sq_ids[i] % layout.slots_per_page;
		const Buffer buffer = nn_block_batch_read_next(&batch);
		Page page = nn_page_get_checked(reader->index, buffer, NN_PAGE_SQ, (int) layout.slots_per_page);

		locators[i] = *nn_sq_slot_get_locator(layout, page, slot);
		if (estimates != NULL)
			estimates[i] = nn_sq_estimate_key(query, nn_sq_slot_get_code(layout, page, slot));
		UnlockReleaseBuffer(buffer);
	}
}

void
nn_sq_page_check_count(Relation index, Buffer buffer, NnSqLayout layout)
{
	Assert(nn_buffer_is_locked(buffer, false));

	Page page = BufferGetPage(buffer);
	ItemPointerData tids[NN_MAX_SQ_SLOTS];

	if (nn_sq_page_copy_tids(layout, page, tids) != nn_page_get_header(page)->entry_count)
		nn_page_report_corruption_detail(index, BufferGetBlockNumber(buffer),
		                                 "The page's entry count differs from the number of its entries.");
}

int
nn_sq_page_copy_tids(NnSqLayout layout, Page page, ItemPointerData *tids)
{
	Assert(layout.slots_per_page <= NN_MAX_SQ_SLOTS);

	int tid_count = 0;

	for (uint32 slot = 0; slot < layout.slots_per_page; slot++)
		if (nn_sq_slot_is_used(layout, page, slot))
			tids[tid_count++] = *nn_sq_slot_get_tid(layout, page, slot);
	return tid_count;
}

void
nn_sq_page_init(Relation index, NnSqLayout layout, Page page, BlockNumber block)
{
	Assert(layout.slots_per_page > 0);

	if (((uint64) block + 1) * layout.slots_per_page + NN_LANES > PG_UINT32_MAX)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("index \"%s\" cannot hold more rows", RelationGetRelationName(index)),
		        errhint("Partition the table."));
	nn_page_init(page, NN_PAGE_SQ);
	nn_page_get_header(page)->dims = layout.format.dims;
	nn_page_get_header(page)->bits = layout.format.bits;
}

uint32
nn_sq_page_add_entry(NnSqLayout layout, Page page, NnHeapLocator locator, const NnSqCode *code)
{
	Assert(nn_page_get_header(page)->entry_count < layout.slots_per_page);
	Assert(nn_sq_page_has_format(page, layout.format));
	Assert(ItemPointerIsValid(&locator.heap_tid));

	/* On a page from which nothing was removed, this slot is free. */
	uint32 slot = nn_page_get_header(page)->entry_count++;

	for (uint32 attempt = 1; attempt < layout.slots_per_page && nn_sq_slot_is_used(layout, page, slot);
	     attempt++)
		slot = (slot + 1) % layout.slots_per_page;
	Assert(!nn_sq_slot_is_used(layout, page, slot));
	*nn_sq_slot_get_locator(layout, page, slot) = locator;
	memcpy(nn_sq_slot_get_code(layout, page, slot), code, nn_sq_code_size(layout.format));
	return slot;
}

/* Returns an exclusively locked page of this layout with a free slot, or InvalidBuffer. */
static Buffer
find_page_with_free_slot(Relation index, NnSqLayout layout)
{
	BlockNumber block = RelationGetTargetBlock(index);

	if (block == InvalidBlockNumber)
		block = GetPageWithFreeSpace(index, NOMINAL_FREE_SPACE);
	for (; block != InvalidBlockNumber;
	     block = RecordAndGetPageWithFreeSpace(index, block, 0, NOMINAL_FREE_SPACE))
	{
		/* The free space map is not WAL-logged, so after a crash it can list a block that does not exist. */
		if (!nn_block_exists(index, block))
			continue;

		Buffer buffer = nn_block_read_exclusive(index, block);
		Page page = BufferGetPage(buffer);
		const NnPageHeader *header = nn_page_get_header(page);

		if (header->type == NN_PAGE_SQ && nn_sq_page_has_format(page, layout.format) &&
		    header->entry_count < layout.slots_per_page)
		{
			/* If a full page's count were too low, the new entry would overwrite another. */
			if (nn_sq_slot_is_used(layout, page, header->entry_count))
				nn_sq_page_check_count(index, buffer, layout);
			return buffer;
		}
		UnlockReleaseBuffer(buffer);
	}
	return InvalidBuffer;
}

uint32
nn_sq_insert_entry(Relation index, NnSqLayout layout, ItemPointer heap_tid, const float *preprocessed,
                   NnPreprocessStatus status)
{
	Assert(status != NN_PREPROCESS_ZERO_NORM);
	Assert(nn_sq_code_size(layout.format) <= BLCKSZ);

	PGAlignedBlock code_space;
	NnSqCode *code = (NnSqCode *) code_space.data;

	nn_sq_encode(layout.format, preprocessed, status, code);

	Buffer buffer = find_page_with_free_slot(index, layout);
	const bool is_new_page = buffer == InvalidBuffer;

	if (is_new_page)
		buffer = nn_page_extend(index, MAIN_FORKNUM);

	const BlockNumber block = BufferGetBlockNumber(buffer);
	GenericXLogState *xlog_state = GenericXLogStart(index);
	Page page = GenericXLogRegisterBuffer(xlog_state, buffer, is_new_page ? GENERIC_XLOG_FULL_IMAGE : 0);

	if (is_new_page)
		nn_sq_page_init(index, layout, page, block);

	const uint32 slot = nn_sq_page_add_entry(layout, page, (NnHeapLocator){.heap_tid = *heap_tid}, code);

	GenericXLogFinish(xlog_state);
	UnlockReleaseBuffer(buffer);
	RelationSetTargetBlock(index, block);

	/* Publish a new page, or every short-lived backend would start one of its own. */
	if (is_new_page)
	{
		RecordPageWithFreeSpace(index, block, NOMINAL_FREE_SPACE);
		FreeSpaceMapVacuumRange(index, block, block + 1);
	}
	return nn_sq_slot_get_id(layout, block, slot);
}

/* Returns whether the page has a free slot afterward. */
static bool
vacuum_page(NnVacuumState *state, NnSqLayout layout, Buffer buffer)
{
	Assert(nn_buffer_is_locked(buffer, true));

	GenericXLogState *xlog_state = NULL;
	Page page = BufferGetPage(buffer);

	nn_sq_page_check_count(state->info->index, buffer, layout);
	for (uint32 slot = 0; state->callback != NULL && slot < layout.slots_per_page; slot++)
	{
		if (!nn_sq_slot_is_used(layout, page, slot) ||
		    !state->callback(nn_sq_slot_get_tid(layout, page, slot), state->callback_state))
			continue;
		if (xlog_state == NULL)
		{
			xlog_state = GenericXLogStart(state->info->index);
			page = GenericXLogRegisterBuffer(xlog_state, buffer, 0);
		}
		ItemPointerSetInvalid(nn_sq_slot_get_tid(layout, page, slot));
		nn_page_get_header(page)->entry_count--;
		state->removed_count++;
	}

	const uint32 entry_count = nn_page_get_header(page)->entry_count;

	state->kept_count += entry_count;
	if (xlog_state != NULL)
		GenericXLogFinish(xlog_state);
	return entry_count < layout.slots_per_page;
}

void
nn_sq_vacuum_pages(NnVacuumState *state, const NnMeta *meta)
{
	Relation index = state->info->index;
	NnSqIterator iterator = nn_sq_iterator_begin(index, meta);

	iterator.reader.strategy = state->info->strategy;
	iterator.reader.is_exclusive = true;
	while (nn_sq_iterator_next(&iterator))
	{
		const bool has_free_slot = vacuum_page(state, iterator.layout, iterator.buffer);

		nn_sq_iterator_release_page(&iterator);
		if (has_free_slot)
			RecordPageWithFreeSpace(index, iterator.block, NOMINAL_FREE_SPACE);
		nn_vacuum_delay_point();
	}
	FreeSpaceMapVacuum(index);
}
