/* The exact cost of an embedding over all pairs of points, and its gradient. */
#ifndef NN_EMBED_ALL_PAIRS_H
#define NN_EMBED_ALL_PAIRS_H

#include "core/base/vector.h"
#include "core/math/row_cost.h"

typedef struct NnAllPairs
{
	const NnEnv *env;
	NnRowCost cost;      /* set by the caller */
	NnMatrix affinities; /* filled by the caller: point_count x NN_PADDED_COUNT(point_count) */
	int dims;
	int block_rows;

	/* Each row block has its own sums, so that the order of addition does not depend on the threads. */
	NnMatrix block_gradients;
	double *block_sums;
	NnMatrix scratch;         /* a row for each worker */
	const float *coordinates; /* of the current evaluation */
} NnAllPairs;

/*
 * Allocates the state for `point_count` points in `dims` output dimensions, and costs of up to `max_scales`
 * scales. The caller checks result_arena->failed.
 */
NnAllPairs nn_all_pairs_create(NnArena *result_arena, int point_count, int dims, int max_scales);

/*
 * Sets *cost to the sum of the rows' costs, and writes its gradient. `coordinates` and `gradient` have `dims`
 * rows of NN_PADDED_COUNT(point_count) values. Uses the thread pool. Returns NN_OK or NN_CANCELED.
 */
NnStatus nn_all_pairs_evaluate_cost(NnAllPairs *pairs, const float *coordinates, double *cost,
                                    float *gradient);

#endif
