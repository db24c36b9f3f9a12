/*
 * The second stage of an approximate search: reads the SQ codes of a list scan's best entries, in the order
 * of their RaBitQ estimates. A candidate's rank is its index in that order, from 0.
 *
 * The functions allocate in CurrentMemoryContext, and hold no buffer lock or pin on return.
 */
#ifndef NN_INDEX_SCAN_REFINE_H
#define NN_INDEX_SCAN_REFINE_H

#include "core/ivf/ivf_scan.h"
#include "index/scan/candidates.h"

/* Initialize `search` and ivf_scan, and zero the rest. */
typedef struct NnRefinement
{
	NnSearch *search;
	NnIvfScan *ivf_scan;
	nn_candidates_hash *candidates;
	bool is_retry; /* an earlier iteration has filled `candidates` */

	/* The parameters of the refine rule in the current iteration. */
	NnStopThresholds thresholds;
	int k;
	int effective_k;

	int refined_count; /* the ranks below this are refined; reset it to 0 when more lists are scanned */
	float *estimates;  /* SQ keys by rank; +infinity if rejected, and in the padding to NN_LANES */
	int capacity;      /* of `estimates` */
	NnKeyId *topk_items;
} NnRefinement;

/*
 * Runs one iteration: refines candidates until there are min_count and the refine rule is met, or the list
 * scan has no more. Returns false if that needs more than NN_STOP_MAX_CANDIDATES. Raises an error for a
 * corrupted page.
 */
bool nn_refine_read_candidates(NnRefinement *refinement, double min_count);

/*
 * Returns the best `count` refined candidates that are not rejected, sorted by SQ estimate, with their ranks
 * as ids. The result is valid until the next call of a function in this file.
 */
NnTopK nn_refine_select_best(const NnRefinement *refinement, int count);

/* Returns how many candidates the refine rule requires, judged by the SQ estimates. */
double nn_refine_get_required_count(const NnRefinement *refinement);

/* Returns whether the lists scanned so far may have entries that are not refined. */
static inline bool
nn_refine_has_more_candidates(const NnRefinement *refinement)
{
	const NnTopK *topk = &refinement->ivf_scan->topk;

	return refinement->refined_count < topk->count || refinement->refined_count == topk->k;
}

/* Returns the SQ id of the list scan's entry with this rank. */
static inline uint32
nn_refine_get_sq_id(const NnRefinement *refinement, uint32 rank)
{
	const NnIvfScan *ivf_scan = refinement->ivf_scan;

	Assert(rank < (uint32) ivf_scan->topk.count);
	return ivf_scan->sq_ids[nn_keyid_get_id(ivf_scan->topk.items[rank])];
}

/*
 * Returns the candidate with this rank, or NULL if its SQ code has not been read. Valid until more are read.
 */
static inline NnCandidate *
nn_refine_get_candidate(const NnRefinement *refinement, uint32 rank)
{
	return nn_candidates_lookup(refinement->candidates, nn_refine_get_sq_id(refinement, rank));
}

#endif
