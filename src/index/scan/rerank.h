/*
 * The third stage of an approximate search: fetches the best candidates from the heap, checks their
 * visibility and the filter, and orders them by exact distance.
 *
 * The caller must hold no index buffer lock. Errors of the filter and of the distance operator propagate.
 */
#ifndef NN_INDEX_SCAN_RERANK_H
#define NN_INDEX_SCAN_RERANK_H

#include "index/scan/refine.h"

typedef struct NnReranking
{
	NnSearch *search;
	const NnSharedTopK *shared_topk; /* or NULL */
	int k; /* the caller may change it between iterations, up to the initial value */

	/* The nearest accepted tuples, sorted: at most nn_stop_get_tracked_sq_count(k). */
	NnHit *hits;
	struct NnHitRank *hit_ranks; /* parallel to `hits` */
	int hit_count;

	int rejected_count; /* over all iterations */
	bool reached_bound; /* the next candidate is beyond the search's radius or the shared top-k bound */
} NnReranking;

/* Returns the state for up to k hits, with its arrays in CurrentMemoryContext. */
NnReranking nn_rerank_create(NnSearch *search, const NnSharedTopK *shared_topk, int k);

/*
 * Replaces the hits: takes the refined candidates in the order of their SQ estimates, until the next is
 * unlikely to be nearer than the k-th hit. Records each result in the candidate table, and fetches only
 * unchecked candidates.
 */
void nn_rerank_check_candidates(NnReranking *reranking, NnRefinement *refinement);

/*
 * Merges the tuples of the outlier list into the hits. They have no RaBitQ codes, so every SQ code is read.
 */
void nn_rerank_add_outliers(NnReranking *reranking);

/* Returns whether `distance` is beyond the search's radius, or is pruned by the shared top-k and the hits. */
bool nn_rerank_is_beyond_bound(const NnReranking *reranking, double distance);

/*
 * Returns how many candidates the refine rule requires, judged by exact distances if there are enough hits.
 * SQ codes can be too coarse to order close neighbors.
 */
double nn_rerank_get_required_count(const NnReranking *reranking, const NnRefinement *refinement);

/* Returns the number of rejected candidates whose estimated distance is below that of hits[hit_index]. */
int nn_rerank_count_nearer_rejected(const NnReranking *reranking, const NnRefinement *refinement,
                                    int hit_index);

#endif
