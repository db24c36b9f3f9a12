/* Reads the probed lists as a batch of blocks, with one request for each list. */
#include "postgres.h"

#include "index/storage/list_reader.h"

/* The lookahead and burst size of the NnBlockBatch, in lists. */
#define LIST_LOOKAHEAD 1
#define LIST_BURST_SIZE 8

typedef struct ProbedLists
{
	const NnProbe *probes;
	const NnListHead *heads;
	uint32 page_capacity;
	uint32 code_block_size; /* in bytes */
} ProbedLists;

static inline uint32
count_code_blocks(uint32 entry_count)
{
	return (entry_count + NN_LANES - 1) / NN_LANES;
}

/* The request covers the code blocks that the build wrote. Pages added since are found by their links. */
static pg_attribute_always_inline NnBlockRequest
get_list_request(const void *callback_arg, uint32 probe_index)
{
	const ProbedLists *lists = callback_arg;
	const NnListHead head = lists->heads[lists->probes[probe_index].list];
	const uint32 full_page_count = head.built_entry_count > lists->page_capacity
	                                   ? (head.built_entry_count - 1) / lists->page_capacity
	                                   : 0;
	const uint32 last_entry_count = head.built_entry_count - full_page_count * lists->page_capacity;

	return (NnBlockRequest){.block = head.block,
	                        .block_count = head.block != InvalidBlockNumber ? full_page_count + 1 : 0,
	                        .offset = NN_PAYLOAD_OFFSET,
	                        .size = count_code_blocks(lists->page_capacity) * lists->code_block_size,
	                        .last_size = count_code_blocks(last_entry_count) * lists->code_block_size};
}

/* Scans the iterator's current page and those after it, until the list ends or the scan is full. */
static NnStatus
scan_list(NnIvfScan *scan, int probe_index, NnListIterator *iterator)
{
	do
	{
		const NnStatus status = nn_ivf_scan_add_blocks(scan, probe_index, nn_page_get_payload(iterator->page),
		                                               count_code_blocks(iterator->entry_count));

		nn_list_iterator_release_page(iterator);
		NN_TRY(status);
	} while (!nn_ivf_scan_is_full(scan) && nn_list_iterator_next(iterator));
	return NN_OK;
}

NnStatus
nn_list_reader_read_lists(void *source, NnIvfScan *scan, int first_probe, int end_probe)
{
	Assert(first_probe >= 0 && end_probe <= scan->probe_order.probe_count);

	const NnListSource *list_source = source;
	const NnBlockReader reader = {.index = list_source->index, .buffer_hints = list_source->buffer_hints};
	NnList list = nn_list_make(scan->codebook->format, InvalidBlockNumber);
	const ProbedLists lists = {scan->probe_order.probes, list_source->list_heads, list.page_capacity,
	                           NN_CODE_BLOCK_BYTES(list.format)};

	/* The requests beyond end_probe are only prefetched, for the next call. */
	NnBlockBatch batch = {.reader = &reader,
	                      .get_request = get_list_request,
	                      .callback_arg = &lists,
	                      .request_count = Min(end_probe + LIST_LOOKAHEAD, scan->probe_order.probe_count),
	                      .lookahead = LIST_LOOKAHEAD,
	                      .burst_size = LIST_BURST_SIZE,
	                      .position = first_probe};

	for (int probe_index = first_probe; probe_index < end_probe && !nn_ivf_scan_is_full(scan); probe_index++)
	{
		const Buffer head_buffer = nn_block_batch_read_next(&batch);

		if (head_buffer == InvalidBuffer)
			continue;
		list.head_block = lists.heads[lists.probes[probe_index].list].block;

		NnListIterator iterator = nn_list_iterator_begin(reader.index, list);

		iterator.reader = reader;
		nn_list_iterator_set_page(&iterator, head_buffer);
		NN_TRY(scan_list(scan, probe_index, &iterator));
	}
	return NN_OK;
}
