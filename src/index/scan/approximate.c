/*
 * Drives an approximate search. An iteration scans the RaBitQ codes of the nearest IVF lists
 * (core/ivf/ivf_scan.h), refines the best candidates with SQ codes (refine.h), and re-ranks the best of those
 * by exact distance (rerank.h). If tuples are invisible or fail the filter, further iterations search for a
 * larger effective_k. core/ivf/stop_rule.h decides when each stage and the search stop.
 */
#include "postgres.h"

#include "index/scan/approximate.h"
#include "index/scan/rerank.h"
#include "index/scan/shared_topk.h"
#include "index/storage/list_reader.h"
#include "pg/pg_env.h"

/* A search for more tuples is exact. */
#define MAX_APPROXIMATE_K 16384

StaticAssertDecl(NN_STOP_RULE_VERSION == 1,
                 "calibrations in index format 1 were fitted for stop rule version 1");

typedef struct ApproximateState
{
	double recall;
	NnRefinement refinement;
	NnReranking reranking;
} ApproximateState;

bool
nn_approximate_can_search(const NnMeta *meta, double k, double recall)
{
	return meta->trained && k <= MAX_APPROXIMATE_K && nn_stop_is_recall_calibrated(recall);
}

/*
 * Runs the three stages with the thresholds of LIMIT effective_k, and refines at least min_candidate_count
 * candidates. Returns false if a stage exceeds its size limit.
 */
static bool
run_iteration(ApproximateState *state, int effective_k, double min_candidate_count)
{
	NnRefinement *refinement = &state->refinement;
	NnIvfScan *ivf_scan = refinement->ivf_scan;
	const int old_list_count = ivf_scan->scanned_list_count;

	refinement->k = state->reranking.k;
	refinement->effective_k = effective_k;
	refinement->thresholds = nn_stop_get_thresholds(&refinement->search->cache->meta.calibration, effective_k,
	                                                state->recall, ivf_scan->residual_sq_norm);

	/*
	 * A small LIMIT refines more candidates than it tracks codes. One top-k of this size serves both stages.
	 */
	const int topk_size = nn_stop_get_tracked_code_count(nn_stop_get_tracked_sq_count(effective_k));

	nn_pg_check_status(nn_ivf_scan_update_topk(ivf_scan, topk_size), "search");
	nn_pg_check_status(nn_ivf_scan_probe_to_threshold(ivf_scan, refinement->thresholds.probe_threshold,
	                                                  nn_stop_get_tracked_code_count(effective_k),
	                                                  nn_stop_get_min_code_count(refinement->k, effective_k)),
	                   "search");
	if (ivf_scan->scanned_list_count > old_list_count)
		refinement->refined_count = 0; /* the ranks have changed */
	if (nn_ivf_scan_is_full(ivf_scan) || !nn_refine_read_candidates(refinement, min_candidate_count))
		return false;
	nn_rerank_check_candidates(&state->reranking, refinement);
	return true;
}

static NnIterationStats
get_iteration_stats(const ApproximateState *state, double effective_k)
{
	const NnRefinement *refinement = &state->refinement;
	const NnReranking *reranking = &state->reranking;
	const int list_count = refinement->ivf_scan->scanned_list_count;
	NnIterationStats stats = {.k = reranking->k,
	                          .effective_k = effective_k,
	                          .hit_count = reranking->hit_count,
	                          .rejected_count = reranking->rejected_count,
	                          .refined_count = refinement->refined_count,
	                          .required_candidate_count = nn_rerank_get_required_count(reranking, refinement),
	                          .reached_bound = reranking->reached_bound,
	                          .has_more_candidates = nn_refine_has_more_candidates(refinement),
	                          .has_more_lists = nn_probe_order_extend(&refinement->ivf_scan->probe_order,
	                                                                  list_count + 1) > list_count};
	const int hit_index = nn_stop_get_reference_hit_index(&stats);

	if (hit_index >= 0)
		stats.nearer_rejected_count = nn_rerank_count_nearer_rejected(reranking, refinement, hit_index);
	return stats;
}

/* Searches for reranking.k tuples. Returns false if the search must be exact. */
static bool
run_iterations(ApproximateState *state)
{
	NnRetryDecision decision = {.action = NN_RETRY_AGAIN, .effective_k = state->reranking.k};

	while (decision.action == NN_RETRY_AGAIN)
	{
		if (!run_iteration(state, (int) decision.effective_k, decision.min_candidate_count))
			return false;

		const NnIterationStats stats = get_iteration_stats(state, decision.effective_k);

		decision = nn_stop_decide_retry(&stats);
	}
	return decision.action == NN_RETRY_DONE;
}

/*
 * Searches for `limit` tuples. Under a shared top-k, starts with the number that this partition is expected
 * to contribute, and increases it only while all hits are within the bound. Returns false if the search must
 * be exact.
 */
static bool
search_to_limit(ApproximateState *state, int limit)
{
	NnReranking *reranking = &state->reranking;
	const int expected_count = reranking->shared_topk != NULL
	                               ? nn_shared_topk_estimate_hit_count(reranking->shared_topk) + 1
	                               : limit;

	for (int k = Min(limit, expected_count);; k = nn_stop_grow_partition_k(k, limit))
	{
		reranking->k = k;
		if (!run_iterations(state))
			return false;
		if (k == limit || reranking->hit_count < k ||
		    nn_rerank_is_beyond_bound(reranking, reranking->hits[k - 1].distance))
			break;
	}
	reranking->k = limit;
	return true;
}

NnHit *
nn_approximate_search(NnSearch *search, int k, const NnSharedTopK *shared_topk, double recall, int *hit_count)
{
	NnIndexCache *cache = search->cache;

	Assert(k > 0 && nn_approximate_can_search(&cache->meta, k, recall));
	if (search->sq_query.status != NN_PREPROCESS_OK || search->query.dims != cache->meta.dims)
		return NULL;

	MemoryContext old_context = MemoryContextSwitchTo(search->context);
	NnWorkspace *workspace = nn_scratch_acquire_workspace(&cache->scratch, &cache->codebook);
	NnIvfScan *ivf_scan = &workspace->ivf_scan;
	NnListSource source = {search->index, &cache->scratch.buffer_hints, cache->directory.heads};
	ApproximateState state = {.recall = recall,
	                          .refinement = {.search = search, .ivf_scan = ivf_scan},
	                          .reranking = nn_rerank_create(search, shared_topk, k)};
	const bool is_complete = nn_ivf_scan_start(ivf_scan, search->query, nn_list_reader_read_lists, &source) &&
	                         search_to_limit(&state, k);

	if (is_complete)
		nn_rerank_add_outliers(&state.reranking);
	search->counters.lists_scanned += ivf_scan->scanned_list_count;
	search->counters.codes_scanned += ivf_scan->entry_count;
	nn_scratch_release_workspace(&cache->scratch, workspace);
	MemoryContextSwitchTo(old_context);
	*hit_count = Min(k, state.reranking.hit_count);
	return is_complete ? state.reranking.hits : NULL;
}
