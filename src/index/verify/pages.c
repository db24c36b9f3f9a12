/* Checks an index's page structure, and passes each entry to the sort. */
#include "postgres.h"

#include <math.h>

#include "port/pg_bswap.h"

#include "index/heap/heap_block.h"
#include "index/storage/options.h"
#include "index/storage/sq_page.h"
#include "index/verify/verify_state.h"
#include "pg/compat.h"

typedef enum PageStatus
{
	NOT_A_LIST_PAGE,
	UNVISITED_LIST_PAGE,
	VISITED_LIST_PAGE
} PageStatus;

typedef struct PageCheckState
{
	NnVerifyState *verify;
	BlockNumber block_count;      /* of the index, when the check began */
	uint8 *page_statuses;         /* a PageStatus for each of those blocks */
	BlockNumber heap_block_count; /* see nn_heap_block_exists */

	/* A copy of the current page, so that no lock is held while the sort writes to disk. */
	PGAlignedBlock page;
} PageCheckState;

static void
check_condition(const PageCheckState *state, bool condition, BlockNumber block, const char *detail)
{
	if (!condition)
		nn_page_report_corruption_detail(state->verify->index, block, detail);
}

/* WAL omits the bytes between pd_lower and pd_upper, so there must be none. */
static void
check_page_header(const PageCheckState *state, BlockNumber block)
{
	const PageHeaderData *header = (const PageHeaderData *) state->page.data;

	check_condition(state, header->pd_lower == BLCKSZ && header->pd_upper == BLCKSZ, block,
	                "The page header is invalid.");
}

static void
check_metapage(const PageCheckState *state)
{
	const NnMeta *meta = &state->verify->cache->meta;
	const float *thresholds = (const float *) meta->calibration.thresholds;

	check_condition(state, meta->metric == (int32) nn_index_get_metric(state->verify->index), NN_META_BLOCK,
	                "The metric is not that of the operator class.");
	check_condition(state, meta->built_end <= state->block_count, NN_META_BLOCK,
	                "The index is shorter than it was built.");
	for (size_t i = 0; i < sizeof(meta->calibration.thresholds) / sizeof(float); i++)
		check_condition(state, thresholds[i] >= 0, NN_META_BLOCK, "The stored calibration is out of range.");
}

/* Checks the types of the blocks [first_block, end_block), and records which of them are list pages. */
static void
check_page_types(PageCheckState *state, BlockNumber first_block, BlockNumber end_block)
{
	const NnMeta *meta = &state->verify->cache->meta;
	NnBlockBatch batch = nn_block_batch_make_range(&state->verify->reader, &first_block, end_block);

	for (BlockNumber block = first_block; block < end_block; block++)
	{
		const Buffer buffer = nn_block_batch_read_next(&batch);

		memcpy(state->page.data, BufferGetPage(buffer), BLCKSZ);
		UnlockReleaseBuffer(buffer);

		const NnPageType type = nn_page_get_header(state->page.data)->type;
		const NnPageType built_type = block == NN_META_BLOCK         ? NN_PAGE_META
		                              : block < meta->codebook_start ? NN_PAGE_LIST
		                                                             : NN_PAGE_CODEBOOK;

		/* check_sq_pages covers any other page that was added after the build. */
		if (block >= meta->built_end && type != NN_PAGE_LIST)
			continue;
		check_condition(state, block >= meta->built_end || type == built_type, block,
		                "The page has an unexpected type.");
		check_page_header(state, block);
		if (type == NN_PAGE_LIST)
			state->page_statuses[block] = UNVISITED_LIST_PAGE;
	}
}

/* Zeroes an entry up to its code words, so that the sort compares no uninitialized padding. */
static void
init_sort_entry(NnVerifyEntry *sort_entry, BlockNumber block)
{
	memset(sort_entry, 0, offsetof(NnVerifyEntry, entry.code));
	sort_entry->block = block;
}

/* Checks the entry's heap TID, sets its length and sort key, and adds it to the sort. */
static void
add_sort_entry(PageCheckState *state, NnVerifyEntry *sort_entry)
{
	const NnVerifyState *verify = state->verify;
	const ItemPointerData *tid = &sort_entry->entry.heap_tid;

	nn_heap_check_tid(verify->index, verify->heap, &state->heap_block_count, tid);
	SET_VARSIZE(sort_entry, offsetof(NnVerifyEntry, entry) +
	                            nn_list_entry_get_size(nn_verify_get_code_format(verify, sort_entry)));
	sort_entry->heap_block = pg_hton32(ItemPointerGetBlockNumber(tid));
	sort_entry->heap_offset = ItemPointerGetOffsetNumber(tid);
	tuplesort_putdatum(verify->entry_sort, PointerGetDatum(sort_entry), false);
}

static void
check_sq_pages(PageCheckState *state)
{
	NnSqIterator iterator = nn_sq_iterator_begin(state->verify->index, &state->verify->cache->meta);
	Page page = state->page.data;
	NnVerifyEntry sort_entry;

	iterator.reader = state->verify->reader;
	while (nn_sq_iterator_next(&iterator))
	{
		const NnSqLayout layout = iterator.layout;

		nn_sq_page_check_count(state->verify->index, iterator.buffer, layout);
		memcpy(page, iterator.page, BLCKSZ);
		nn_sq_iterator_release_page(&iterator);
		check_page_header(state, iterator.block);
		init_sort_entry(&sort_entry, iterator.block);
		sort_entry.is_sq_entry = true;
		for (uint32 slot = 0; slot < layout.slots_per_page; slot++)
			if (nn_sq_slot_is_used(layout, page, slot))
			{
				nn_list_entry_init_special(&sort_entry.entry, *nn_sq_slot_get_tid(layout, page, slot),
				                           nn_sq_slot_get_id(layout, iterator.block, slot));
				add_sort_entry(state, &sort_entry);
			}
	}
}

/* Checks the copy of a list page whose header the iterator has validated. */
static void
check_list_page(PageCheckState *state, NnListId list_id, NnList list, BlockNumber block)
{
	Page page = state->page.data;
	NnVerifyEntry sort_entry;

	if (block < state->block_count)
	{
		check_condition(state, state->page_statuses[block] != VISITED_LIST_PAGE, block,
		                "The page is in two lists.");
		state->page_statuses[block] = VISITED_LIST_PAGE;
	}
	init_sort_entry(&sort_entry, block);
	sort_entry.list_id = list_id;
	for (int position = 0; position < list.page_capacity; position++)
	{
		nn_list_page_read_entry(list.format, page, position, &sort_entry.entry);
		if (position < nn_page_get_header(page)->entry_count)
			add_sort_entry(state, &sort_entry);
		else
			check_condition(state,
			                nn_list_entry_get_factors(list.format, &sort_entry.entry)->offset == INFINITY,
			                block, "A slot beyond the page's entry count is not empty.");
	}
}

static void
check_list(PageCheckState *state, NnListId list_id)
{
	const NnList list = nn_list_directory_get_list(&state->verify->cache->directory, list_id);
	NnListIterator iterator = nn_list_iterator_begin(state->verify->index, list);
	BlockNumber unseen_insert_block = InvalidBlockNumber;

	iterator.reader = state->verify->reader;
	while (nn_list_iterator_next(&iterator))
	{
		memcpy(state->page.data, iterator.page, BLCKSZ);
		nn_list_iterator_release_page(&iterator);
		check_list_page(state, list_id, list, iterator.block);
		if (iterator.block == list.head_block)
			unseen_insert_block = nn_page_get_header(state->page.data)->insert_block;
		if (iterator.block == unseen_insert_block)
			unseen_insert_block = InvalidBlockNumber;
	}
	check_condition(state, unseen_insert_block == InvalidBlockNumber, list.head_block,
	                "The list's insert block is not one of its pages.");
}

/* An IVF list has a head page if and only if it is in use, and then its centroid's code has its number. */
static void
check_directory_entry(const PageCheckState *state, NnListId list_id)
{
	const NnIndexCache *cache = state->verify->cache;
	const NnCoarseQuantizer *quantizer = &cache->codebook.coarse_quantizer;
	const NnCodeFormat format = nn_coarse_get_code_format(quantizer);
	const bool is_used = nn_coarse_is_list_used(quantizer, list_id);
	uint32 centroid_code[NN_MAX_CODE_ENTRY_WORDS];

	nn_rabitq_unpack_entry(format, quantizer->centroid_codes, list_id, centroid_code);
	check_condition(state,
	                is_used == (cache->directory.heads[list_id].block != InvalidBlockNumber) &&
	                    (!is_used || nn_rabitq_get_factors(format, centroid_code)->sq_id == (uint32) list_id),
	                cache->meta.codebook_start, "The list directory is invalid.");
}

static void
check_lists(PageCheckState *state)
{
	check_list(state, NN_LIST_NAN);
	check_list(state, NN_LIST_NULL);
	check_list(state, NN_LIST_OUTLIER);
	for (NnListId list_id = NN_LIST_FIRST_IVF; list_id < state->verify->cache->directory.list_count;
	     list_id++)
	{
		check_directory_entry(state, list_id);
		check_list(state, list_id);
	}

	/* One WAL record writes a new page and the link to it, so a crash cannot leave a page unlinked. */
	for (BlockNumber block = 0; block < state->block_count; block++)
		check_condition(state, state->page_statuses[block] != UNVISITED_LIST_PAGE, block,
		                "No list links to the page.");
}

void
nn_verify_pages(NnVerifyState *verify)
{
	PageCheckState state = {.verify = verify, .block_count = RelationGetNumberOfBlocks(verify->index)};

	state.page_statuses = palloc_extended(state.block_count, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	check_metapage(&state);

	/* The blocks between these two ranges are the build's SQ pages. */
	check_page_types(&state, NN_META_BLOCK, NN_FIXED_BLOCK_COUNT);
	check_page_types(&state, verify->cache->meta.lists_start, state.block_count);
	check_sq_pages(&state);
	check_lists(&state);
	pfree(state.page_statuses);
}
