/* Re-ranks the candidates of an approximate search by their exact distances. */
#include "postgres.h"

#include "core/math/sorted_insert.h"
#include "index/scan/rerank.h"
#include "index/scan/shared_topk.h"
#include "index/storage/list.h"

/* A hit's rank by RaBitQ estimate. It is not in NnHit, since arrays of those are passed to other modules. */
typedef struct NnHitRank
{
	double distance;
	int rank;
} NnHitRank;

#define IS_NEARER(a, b) ((a).distance < (b).distance)

NnReranking
nn_rerank_create(NnSearch *search, const NnSharedTopK *shared_topk, int k)
{
	/* insert_hit needs one spare element. */
	const int capacity = nn_stop_get_tracked_sq_count(k) + 1;

	return (NnReranking){.search = search,
	                     .shared_topk = shared_topk,
	                     .k = k,
	                     .hits = palloc(capacity * sizeof(NnHit)),
	                     .hit_ranks = palloc(capacity * sizeof(NnHitRank))};
}

/* SQ estimates are close to the distances, so a new hit belongs at or near the end. */
static void
insert_hit(NnReranking *reranking, NnHit hit, int rank)
{
	const NnHitRank hit_rank = {hit.distance, rank};
	const int max_count = nn_stop_get_tracked_sq_count(reranking->k);

	NN_SORTED_INSERT(reranking->hits, reranking->hit_count, hit, IS_NEARER);
	NN_SORTED_INSERT(reranking->hit_ranks, reranking->hit_count, hit_rank, IS_NEARER);
	reranking->hit_count = Min(reranking->hit_count + 1, max_count);
}

static double
estimate_distance(const NnReranking *reranking, float sq_key)
{
	return nn_sq_key_to_distance(&reranking->search->sq_query, sq_key);
}

bool
nn_rerank_is_beyond_bound(const NnReranking *reranking, double distance)
{
	return distance > reranking->search->radius ||
	       (reranking->shared_topk != NULL &&
	        nn_shared_topk_can_prune(reranking->shared_topk, reranking->hits, reranking->hit_count,
	                                 distance));
}

/* Returns whether a candidate with this SQ estimate is worth fetching. Sets reached_bound. */
static inline bool
can_improve_hits(NnReranking *reranking, float sq_key)
{
	const double distance = estimate_distance(reranking, sq_key);

	reranking->reached_bound = nn_rerank_is_beyond_bound(reranking, distance);
	return !reranking->reached_bound &&
	       (reranking->hit_count < reranking->k || distance < reranking->hits[reranking->k - 1].distance);
}

/* Prefetches the tuples of the first few of `count` items, and returns how many items that covers. */
static int
prefetch_tuples(const NnReranking *reranking, const NnRefinement *refinement, const NnKeyId *items, int count)
{
	NnHeapLocator locators[NN_MAX_PREFETCH_TUPLES];
	const int expected_count = reranking->rejected_count > 0
	                               ? NN_MAX_PREFETCH_TUPLES
	                               : Max(1, reranking->k - reranking->hit_count + 1);
	int unchecked_count = 0;

	count = Min(count, Min(expected_count, NN_MAX_PREFETCH_TUPLES));
	while (count > 1 &&
	       estimate_distance(reranking, nn_keyid_get_key(items[count - 1])) > reranking->search->radius)
		count--;
	for (int i = 0; i < count; i++)
	{
		const NnCandidate *candidate = nn_refine_get_candidate(refinement, nn_keyid_get_id(items[i]));

		if (candidate->state == NN_CANDIDATE_UNCHECKED)
			locators[unchecked_count++] = candidate->locator;
	}
	nn_search_prefetch_tuples(reranking->search, locators, unchecked_count);
	return count;
}

static void
check_candidate(NnReranking *reranking, NnRefinement *refinement, uint32 rank)
{
	NnCandidate *candidate = nn_refine_get_candidate(refinement, rank);

	if (candidate->state == NN_CANDIDATE_UNCHECKED)
	{
		NnHit hit = {0};

		candidate->state = nn_search_rerank_candidate(reranking->search, candidate->locator, &hit)
		                       ? NN_CANDIDATE_ACCEPTED
		                       : NN_CANDIDATE_REJECTED;
		candidate->distance = hit.distance;
		if (candidate->state == NN_CANDIDATE_REJECTED)
		{
			refinement->estimates[rank] = INFINITY;
			reranking->rejected_count++;
		}
	}
	if (candidate->state == NN_CANDIDATE_ACCEPTED)
		insert_hit(reranking, (NnHit){candidate->distance, candidate->locator.heap_tid, false}, (int) rank);
}

void
nn_rerank_check_candidates(NnReranking *reranking, NnRefinement *refinement)
{
	const NnTopK order = nn_refine_select_best(refinement, refinement->refined_count);
	int prefetched_count = 0;

	reranking->hit_count = 0;
	reranking->reached_bound = false;
	for (int i = 0; i < order.count && can_improve_hits(reranking, nn_keyid_get_key(order.items[i])); i++)
	{
		if (i == prefetched_count)
			prefetched_count += prefetch_tuples(reranking, refinement, order.items + i, order.count - i);
		check_candidate(reranking, refinement, nn_keyid_get_id(order.items[i]));
	}
}

void
nn_rerank_add_outliers(NnReranking *reranking)
{
	NnSearch *search = reranking->search;
	NnListIterator pages = nn_list_iterator_begin(search->index, nn_list_get_special(NN_LIST_OUTLIER));

	pages.reader.buffer_hints = &search->cache->scratch.buffer_hints;
	while (nn_list_iterator_next(&pages))
	{
		uint32 sq_ids[NN_MAX_SPECIAL_PAGE_ENTRIES];
		NnHeapLocator locators[NN_MAX_SPECIAL_PAGE_ENTRIES];
		float estimates[NN_MAX_SPECIAL_PAGE_ENTRIES];
		const int count = nn_list_iterator_copy_sq_ids(&pages, sq_ids);

		nn_search_read_sq_codes(search, sq_ids, count, locators, estimates);
		search->counters.sq_codes_read += count;
		for (int i = 0; i < count; i++)
		{
			NnHit hit;

			if (can_improve_hits(reranking, estimates[i]) &&
			    nn_search_rerank_candidate(search, locators[i], &hit))
				insert_hit(reranking, hit, 0);
		}
	}
}

double
nn_rerank_get_required_count(const NnReranking *reranking, const NnRefinement *refinement)
{
	double rank_sum = 0;

	if (reranking->hit_count < nn_stop_get_tracked_sq_count(reranking->k))
		return nn_refine_get_required_count(refinement);
	for (int i = 0; i < reranking->hit_count; i++)
		rank_sum += reranking->hit_ranks[i].rank + 1;
	return nn_stop_get_required_candidate_count(refinement->thresholds, rank_sum / reranking->hit_count,
	                                            refinement->effective_k);
}

int
nn_rerank_count_nearer_rejected(const NnReranking *reranking, const NnRefinement *refinement, int hit_index)
{
	nn_candidates_iterator iterator;
	const NnCandidate *candidate;
	int count = 0;

	Assert(hit_index >= 0 && hit_index < reranking->hit_count);
	nn_candidates_start_iterate(refinement->candidates, &iterator);
	while ((candidate = nn_candidates_iterate(refinement->candidates, &iterator)) != NULL)
		count += candidate->state == NN_CANDIDATE_REJECTED &&
		         estimate_distance(reranking, candidate->estimate) < reranking->hits[hit_index].distance;
	return count;
}
