/*
 * Exact search. It computes a lower bound on every row's distance from its SQ code, and re-ranks rows in the
 * order of those bounds. A re-ranked row stays in a priority queue until no remaining bound is below its
 * distance.
 *
 * Only a batch of the smallest bounds is kept. When that is exhausted, another pass collects a larger batch
 * of the next ones. A visible row's bound and id do not change, so each such row is in exactly one batch.
 */
#include "postgres.h"

#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "utils/float.h"

#include "index/scan/exact.h"

#define INITIAL_BATCH_SIZE 2048
#define MAX_BATCH_SIZE (1 << 19)
#define BATCH_GROWTH_FACTOR 16

typedef struct QueuedHit
{
	pairingheap_node node;
	NnHit hit;
} QueuedHit;

struct NnExactScan
{
	NnSearch *search;
	const NnSearchRequest *request;
	pairingheap *queue;
	int64 queued_count;
	int64 count_after_trim;

	NnTopK batch;
	int batch_position;
	NnKeyId last_candidate; /* every row still to be re-ranked sorts after this */

	NnHeapLocator locators[NN_MAX_PREFETCH_TUPLES]; /* of the next items of the batch */
	int locator_count;
	int locator_position;
};

static int
compare_queued_hits(const pairingheap_node *a, const pairingheap_node *b, void *argument)
{
	return float8_cmp_internal(((const QueuedHit *) b)->hit.distance, ((const QueuedHit *) a)->hit.distance);
}

/*
 * Loose bounds can keep every row in the queue, so it is truncated to the rows that the LIMIT may still need.
 */
static void
trim_queue(NnExactScan *exact)
{
	const NnSearchRequest *request = exact->request;
	pairingheap old_queue = *exact->queue;
	const QueuedHit *last = NULL;

	pairingheap_reset(exact->queue);
	for (exact->queued_count = 0; !pairingheap_is_empty(&old_queue);)
	{
		QueuedHit *next = (QueuedHit *) pairingheap_remove_first(&old_queue);

		CHECK_FOR_INTERRUPTS();
		if (last != NULL && exact->queued_count >= request->limit &&
		    !(request->keep_ties && nn_hit_is_tied(request, &next->hit, &last->hit)))
			pfree(next);
		else
		{
			pairingheap_add(exact->queue, &next->node);
			exact->queued_count++;
			last = next;
		}
	}
	exact->count_after_trim = exact->queued_count;
}

static void
rerank_tuple(NnExactScan *exact, NnHeapLocator locator)
{
	NnHit hit;

	if (nn_search_rerank_tuple(exact->search, locator, &hit))
	{
		QueuedHit *queued_hit = MemoryContextAlloc(exact->search->context, sizeof(QueuedHit));

		queued_hit->hit = hit;
		pairingheap_add(exact->queue, &queued_hit->node);
		if (++exact->queued_count / 2 >
		    Max(Max(INITIAL_BATCH_SIZE, exact->request->limit), exact->count_after_trim))
			trim_queue(exact);
	}
}

/* Pushes the lower bounds of the current page's SQ codes into the batch. */
static void
push_lower_bounds(NnExactScan *exact, const NnSqIterator *iterator)
{
	float bounds[NN_MAX_SQ_SLOTS + NN_LANES];
	const int padded_count = nn_sq_iterator_compute_lower_bounds(iterator, &exact->search->sq_query, bounds);

	exact->search->counters.sq_codes_read += iterator->entry_count;
	nn_topk_push(&exact->batch, bounds, padded_count,
	             nn_sq_slot_get_id(iterator->layout, iterator->block, 0));
}

static void
scan_sq_page(NnExactScan *exact, NnSqIterator *iterator)
{
	ItemPointerData tids[NN_MAX_SQ_SLOTS];
	int mismatched_count = 0;

	if (nn_sq_page_has_format(iterator->page, exact->search->sq_layout.format))
		push_lower_bounds(exact, iterator);
	else if (exact->last_candidate == 0)
		mismatched_count = nn_sq_page_copy_tids(iterator->layout, iterator->page, tids);
	nn_sq_iterator_release_page(iterator);

	/*
	 * A vector of other dimensions has no bound. If its row is visible, this raises the error that the
	 * operator would.
	 */
	for (int i = 0; i < mismatched_count; i++)
		rerank_tuple(exact, (NnHeapLocator){.heap_tid = tids[i]});
}

static void
collect_batch(NnExactScan *exact, int64 size)
{
	const NnSearch *search = exact->search;
	NnSqIterator iterator = nn_sq_iterator_begin(search->index, &search->cache->meta);
	const int batch_size = (int) Min(Min(size, MAX_BATCH_SIZE),
	                                 (int64) iterator.end_block * search->sq_layout.slots_per_page + 1);

	if (exact->batch.items != NULL)
		pfree(exact->batch.items);
	exact->batch = nn_topk_create(
	    MemoryContextAlloc(search->context, NN_TOPK_CAPACITY(batch_size) * sizeof(NnKeyId)), batch_size);
	exact->batch.lower_bound = exact->last_candidate;
	exact->batch_position = 0;
	iterator.reader.buffer_hints = &search->cache->scratch.buffer_hints;
	while (nn_sq_iterator_next(&iterator))
		scan_sq_page(exact, &iterator);
	nn_topk_sort(&exact->batch);
}

NnExactScan *
nn_exact_begin(NnSearch *search, const NnSearchRequest *request)
{
	const int64 expected_rows = request->limit == PG_INT64_MAX ? 1 : request->limit;
	MemoryContext old_context = MemoryContextSwitchTo(search->context);
	NnExactScan *exact = palloc0(sizeof(NnExactScan));

	exact->search = search;
	exact->request = request;
	exact->queue = pairingheap_allocate(compare_queued_hits, NULL);
	MemoryContextSwitchTo(old_context);

	if (search->pgvector_operator != NULL)
		nn_sq_allow_single_precision(&search->sq_query);
	search->counters.exact_searches++;
	collect_batch(exact, Max(INITIAL_BATCH_SIZE, 4 * Min(expected_rows, MAX_BATCH_SIZE)));
	for (int i = 0; i < search->tiny_vectors.count; i++)
		rerank_tuple(exact, (NnHeapLocator){.heap_tid = search->tiny_vectors.tids[i]});
	return exact;
}

static void
read_locators(NnExactScan *exact)
{
	uint32 ids[NN_MAX_PREFETCH_TUPLES];

	exact->locator_count = Min(NN_MAX_PREFETCH_TUPLES, exact->batch.count - exact->batch_position);
	exact->locator_position = 0;
	for (int i = 0; i < exact->locator_count; i++)
		ids[i] = nn_keyid_get_id(exact->batch.items[exact->batch_position + i]);
	nn_search_read_sq_codes(exact->search, ids, exact->locator_count, exact->locators, NULL);
	nn_search_prefetch_tuples(exact->search, exact->locators, exact->locator_count);
}

static void
rerank_next_candidate(NnExactScan *exact)
{
	if (exact->locator_position == exact->locator_count)
		read_locators(exact);
	Assert(exact->batch.items[exact->batch_position] >= exact->last_candidate);
	exact->last_candidate = exact->batch.items[exact->batch_position++];
	rerank_tuple(exact, exact->locators[exact->locator_position++]);
}

bool
nn_exact_next(NnExactScan *exact, NnHit *hit)
{
	for (;;)
	{
		const bool is_in_batch = exact->batch_position < exact->batch.count;
		const NnKeyId next = is_in_batch ? exact->batch.items[exact->batch_position] : exact->last_candidate;
		const double lower_bound = nn_sq_key_to_distance(&exact->search->sq_query, nn_keyid_get_key(next));
		const bool has_candidates =
		    (is_in_batch || exact->batch.count == exact->batch.k) && !(lower_bound > exact->search->radius);
		QueuedHit *first =
		    pairingheap_is_empty(exact->queue) ? NULL : (QueuedHit *) pairingheap_first(exact->queue);

		if (first != NULL && (!has_candidates || float8_le(first->hit.distance, lower_bound)))
		{
			*hit = first->hit;
			pfree(pairingheap_remove_first(exact->queue));
			exact->queued_count--;
			return !(hit->distance > exact->search->radius);
		}
		if (!has_candidates)
			return false;
		if (is_in_batch)
			rerank_next_candidate(exact);
		else
			collect_batch(exact, (int64) exact->batch.k * BATCH_GROWTH_FACTOR);
	}
}
