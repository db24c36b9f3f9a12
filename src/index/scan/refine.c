/* Refines the candidates of an approximate search with their SQ codes. */
#include "postgres.h"

#include "index/scan/refine.h"
#include "pg/pg_env.h"

#define SQ_BATCH_SIZE 128

/*
 * Enlarging the list scan's top-k takes a pass over all its entries, so it grows to this multiple of the
 * need.
 */
#define TOPK_GROWTH_FACTOR 1.6

/* The initial size of the candidate table, as a multiple of the first iteration's minimum. */
#define TABLE_SIZE_FACTOR 3

static void
grow_arrays(NnRefinement *refinement, int count)
{
	if (count + NN_LANES <= refinement->capacity)
		return;
	refinement->capacity = 2 * count + NN_LANES;

	const Size size = refinement->capacity * sizeof(float);

	refinement->estimates = refinement->estimates ? repalloc(refinement->estimates, size) : palloc(size);
	if (refinement->topk_items != NULL)
		pfree(refinement->topk_items);
	refinement->topk_items = palloc(NN_TOPK_CAPACITY(refinement->capacity) * sizeof(NnKeyId));
}

/*
 * Fills in the estimates of the ranks below end_rank, reading the SQ codes that earlier iterations have not.
 */
static void
read_estimates(NnRefinement *refinement, int end_rank)
{
	grow_arrays(refinement, end_rank);
	while (refinement->refined_count < end_rank)
	{
		uint32 sq_ids[SQ_BATCH_SIZE];
		int ranks[SQ_BATCH_SIZE];
		NnHeapLocator locators[SQ_BATCH_SIZE];
		float estimates[SQ_BATCH_SIZE];
		int count = 0;

		while (refinement->refined_count < end_rank && count < SQ_BATCH_SIZE)
		{
			const int rank = refinement->refined_count++;
			const NnCandidate *candidate =
			    refinement->is_retry ? nn_refine_get_candidate(refinement, rank) : NULL;

			if (candidate != NULL)
				refinement->estimates[rank] =
				    candidate->state == NN_CANDIDATE_REJECTED ? INFINITY : candidate->estimate;
			else
			{
				ranks[count] = rank;
				sq_ids[count++] = nn_refine_get_sq_id(refinement, rank);
			}
		}
		nn_search_read_sq_codes(refinement->search, sq_ids, count, locators, estimates);
		refinement->search->counters.sq_codes_read += count;
		for (int i = 0; i < count; i++)
		{
			bool is_duplicate;
			NnCandidate *candidate = nn_candidates_insert(refinement->candidates, sq_ids[i], &is_duplicate);

			/*
			 * If VACUUM frees an SQ slot during the search and an insert reuses it, its id can appear twice.
			 */
			refinement->estimates[ranks[i]] = is_duplicate ? INFINITY : estimates[i];
			if (!is_duplicate)
				*candidate = (NnCandidate){sq_ids[i],   estimates[i],           0,
				                           locators[i], NN_CANDIDATE_UNCHECKED, candidate->status};
		}
	}
	for (int i = end_rank; i < NN_ROUND_UP(end_rank, NN_LANES); i++)
		refinement->estimates[i] = INFINITY;
}

NnTopK
nn_refine_select_best(const NnRefinement *refinement, int count)
{
	NnTopK best = nn_topk_create(refinement->topk_items, Max(1, Min(count, refinement->refined_count)));

	nn_topk_push(&best, refinement->estimates, NN_ROUND_UP(refinement->refined_count, NN_LANES), 0);
	nn_topk_sort(&best);
	return best;
}

double
nn_refine_get_required_count(const NnRefinement *refinement)
{
	const NnTopK best = nn_refine_select_best(refinement, nn_stop_get_tracked_sq_count(refinement->k));
	double rank_sum = 0;

	for (int i = 0; i < best.count; i++)
		rank_sum += nn_keyid_get_id(best.items[i]) + 1;

	const double mean_rank =
	    nn_stop_compute_mean_rank(rank_sum, best.count, refinement->refined_count, refinement->k);

	return nn_stop_get_required_candidate_count(refinement->thresholds, mean_rank, refinement->effective_k);
}

bool
nn_refine_read_candidates(NnRefinement *refinement, double min_count)
{
	NnIvfScan *ivf_scan = refinement->ivf_scan;
	double required_count = nn_stop_get_required_candidate_count(
	    refinement->thresholds, nn_stop_get_ideal_mean_rank(refinement->effective_k),
	    refinement->effective_k);

	required_count = Max(required_count, min_count);
	refinement->is_retry = refinement->candidates != NULL;
	if (!refinement->is_retry)
		refinement->candidates = nn_candidates_create(
		    CurrentMemoryContext, (uint32) Min(TABLE_SIZE_FACTOR * required_count, NN_STOP_MAX_CANDIDATES),
		    NULL);

	while (required_count > refinement->refined_count)
	{
		if (required_count > NN_STOP_MAX_CANDIDATES)
			return false;
		if (required_count > ivf_scan->topk.k)
			nn_pg_check_status(nn_ivf_scan_update_topk(ivf_scan, (int) (TOPK_GROWTH_FACTOR * required_count)),
			                   "search");
		read_estimates(refinement, Min((int) ceil(required_count), ivf_scan->topk.count));
		if (refinement->refined_count < required_count)
			break;
		required_count = nn_refine_get_required_count(refinement);
	}
	return true;
}
