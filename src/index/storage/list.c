/* Reads, inserts into and vacuums inverted lists. */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "commands/vacuum.h"

#include "index/storage/list.h"
#include "pg/compat.h"

void
nn_list_report_invalid_page(Relation index, Buffer buffer, int page_capacity)
{
	const NnPageHeader *header = nn_page_get_header(BufferGetPage(buffer));
	const char *detail = "The next-page link is not greater than the block number.";

	if (header->type != NN_PAGE_LIST)
		detail = "A list links to a page of another type.";
	else if (header->entry_count > page_capacity)
		detail = "The page's entry count exceeds its capacity.";
	nn_page_report_corruption_detail(index, BufferGetBlockNumber(buffer), detail);
}

int
nn_list_iterator_copy_tids(NnListIterator *iterator, ItemPointerData *tids)
{
	Assert(iterator->buffer != InvalidBuffer && iterator->list.format.word_count == 0);

	memcpy(tids, nn_list_page_get_tids(NN_SPECIAL_LIST_FORMAT, iterator->page),
	       iterator->entry_count * sizeof(ItemPointerData));
	nn_list_iterator_release_page(iterator);
	return iterator->entry_count;
}

int
nn_list_iterator_copy_sq_ids(NnListIterator *iterator, uint32 *sq_ids)
{
	Assert(iterator->buffer != InvalidBuffer && iterator->list.format.word_count == 0);

	NnListEntry entry;

	for (int position = 0; position < iterator->entry_count; position++)
	{
		nn_list_page_read_entry(NN_SPECIAL_LIST_FORMAT, iterator->page, position, &entry);
		sq_ids[position] = nn_list_entry_get_factors(NN_SPECIAL_LIST_FORMAT, &entry)->sq_id;
	}
	nn_list_iterator_release_page(iterator);
	return iterator->entry_count;
}

double
nn_list_get_entry_count(Relation index, NnList list, double limit)
{
	NnListIterator iterator = nn_list_iterator_begin(index, list);
	double entry_count = 0;

	while (entry_count <= limit && nn_list_iterator_next(&iterator))
		entry_count += iterator.entry_count;
	nn_list_iterator_release_page(&iterator);
	return entry_count;
}

static void
set_insert_block(Relation index, NnList list, BlockNumber insert_block)
{
	Buffer buffer = nn_block_read_exclusive(index, list.head_block);

	if (nn_page_get_header(BufferGetPage(buffer))->insert_block != insert_block)
	{
		GenericXLogState *xlog_state = GenericXLogStart(index);

		nn_page_get_header(GenericXLogRegisterBuffer(xlog_state, buffer, 0))->insert_block = insert_block;
		GenericXLogFinish(xlog_state);
	}
	UnlockReleaseBuffer(buffer);
}

/* Appends the entry to the current page or, if that is full, to a new last page. Returns the entry's block.
 */
static BlockNumber
append_entry(const NnListIterator *iterator, const NnListEntry *entry)
{
	Assert(nn_buffer_is_locked(iterator->buffer, true));

	GenericXLogState *xlog_state = GenericXLogStart(iterator->reader.index);
	Page page = GenericXLogRegisterBuffer(xlog_state, iterator->buffer, 0);
	BlockNumber block = iterator->block;
	Buffer new_buffer = InvalidBuffer;

	if (iterator->entry_count == iterator->list.page_capacity)
	{
		Assert(iterator->next_block == InvalidBlockNumber);

		new_buffer = nn_page_extend(iterator->reader.index, MAIN_FORKNUM);
		block = nn_page_get_header(page)->next_block = BufferGetBlockNumber(new_buffer);
		page = GenericXLogRegisterBuffer(xlog_state, new_buffer, GENERIC_XLOG_FULL_IMAGE);
		nn_list_page_init(iterator->list.format, page);
	}
	nn_list_page_append_entry(iterator->list.format, page, entry);
	GenericXLogFinish(xlog_state);
	if (new_buffer != InvalidBuffer)
		UnlockReleaseBuffer(new_buffer);
	return block;
}

void
nn_list_insert_entry(Relation index, NnList list, const NnListEntry *entry)
{
	Assert(list.head_block != NN_META_BLOCK && list.head_block != InvalidBlockNumber);
	Assert((list.head_block < NN_FIXED_BLOCK_COUNT) == (list.format.word_count == 0));

	NnListIterator iterator = nn_list_iterator_begin(index, list);
	BlockNumber expected_block = list.head_block;

	/* Stop at the first page with free space, or else at the last page. */
	iterator.reader.is_exclusive = true;
	while (nn_list_iterator_next(&iterator) && iterator.entry_count == list.page_capacity &&
	       iterator.next_block != InvalidBlockNumber)
	{
		const BlockNumber insert_block = nn_page_get_header(iterator.page)->insert_block;

		if (iterator.block == list.head_block && insert_block != InvalidBlockNumber &&
		    insert_block > list.head_block)
			iterator.next_block = expected_block = insert_block;
	}

	const BlockNumber block = append_entry(&iterator, entry);

	nn_list_iterator_release_page(&iterator);
	if (block != expected_block)
		set_insert_block(index, list, block);
}

/* Entries move only within their page. A scan reads a page under one lock, so it misses none of them. */
static void
vacuum_page(NnVacuumState *state, const NnListIterator *iterator)
{
	Assert(nn_buffer_is_locked(iterator->buffer, true));

	GenericXLogState *xlog_state = NULL;
	Page page = iterator->page;

	for (int position = iterator->entry_count - 1; state->callback != NULL && position >= 0; position--)
	{
		ItemPointer tid = &nn_list_page_get_tids(iterator->list.format, page)[position];

		/* PostgreSQL's callbacks assert that a TID is valid. */
		if (!ItemPointerIsValid(tid))
			nn_page_report_corruption_detail(state->info->index, iterator->block,
			                                 "An entry has an invalid TID.");
		if (!state->callback(tid, state->callback_state))
			continue;
		if (xlog_state == NULL)
		{
			xlog_state = GenericXLogStart(state->info->index);
			page = GenericXLogRegisterBuffer(xlog_state, iterator->buffer, 0);
		}
		nn_list_page_remove_entry(iterator->list.format, page, position);
		state->removed_count++;
	}
	state->kept_count += nn_page_get_header(page)->entry_count;
	if (xlog_state != NULL)
		GenericXLogFinish(xlog_state);
}

void
nn_list_vacuum(NnVacuumState *state, NnList list)
{
	NnListIterator iterator = nn_list_iterator_begin(state->info->index, list);
	const double old_removed_count = state->removed_count;

	iterator.reader.strategy = state->info->strategy;
	iterator.reader.is_exclusive = true;
	while (nn_list_iterator_next(&iterator))
	{
		vacuum_page(state, &iterator);
		nn_list_iterator_release_page(&iterator);
		nn_vacuum_delay_point();
	}

	/* Pages before insert_block may have gained free space. */
	if (state->removed_count > old_removed_count)
		set_insert_block(state->info->index, list, InvalidBlockNumber);
}
