/*
 * A balanced binary tree that is stored only as a permutation of items. A node is a range, and its children
 * are the range's halves.
 */
#ifndef NN_MATH_MEDIAN_SPLIT_H
#define NN_MATH_MEDIAN_SPLIT_H

#include "core/base/env.h"
#include "core/base/vector.h"
#include "core/math/topk.h"

typedef struct NnRange
{
	int first;
	int count;
} NnRange;

/* Returns the items of node number `node`, counting from 0, at `depth` in a tree of item_count items. */
static inline NnRange
nn_median_split_get_range(int item_count, int depth, int node)
{
	NN_ASSERT(depth >= 0 && node >= 0 && node < (int64_t) 1 << depth);

	int first = (int) ((int64_t) item_count * node >> depth);

	return (NnRange){first, (int) ((int64_t) item_count * (node + 1) >> depth) - first};
}

/* Returns the smallest depth at which no node has more than max_leaf_size items. */
int nn_median_split_compute_depth(int item_count, int max_leaf_size);

/*
 * Sets each item's key to the dot product of `direction` with the first `dims` values of its point, which is
 * the row of `points` that its id names. A task may call it.
 */
void nn_median_split_project_points(const NnMatrix *points, const float *direction, int dims, NnKeyId *items,
                                    int count);

/* How nodes are split. An item's id is its row of `points`. */
typedef struct NnMedianSplit
{
	const NnMatrix *points;
	bool uses_random_projection; /* otherwise split along the axis with the largest extent */
	uint64_t seed;               /* for random projections */
} NnMedianSplit;

/*
 * Splits every node at depths from_depth to to_depth - 1, in parallel, by reordering `items` and overwriting
 * their keys. There is one item per point, and the points have at most NN_MEDIAN_SPLIT_MAX_DIMS dimensions.
 * The result does not depend on the thread count. Returns NN_OK or NN_CANCELED.
 */
NnStatus nn_median_split_nodes(const NnEnv *env, NnMedianSplit config, int from_depth, int to_depth,
                               NnKeyId *items);

#define NN_MEDIAN_SPLIT_MAX_DIMS 32

#endif
