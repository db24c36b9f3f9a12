/*
 * Median splits: k-d trees for embeddings, and random projection trees (Dasgupta and Freund, 2008) for input
 * vectors.
 */
#include "core/math/median_split.h"

#include <string.h>

#include "core/base/prefetch.h"
#include "core/base/rng.h"
#include "core/base/thread_pool.h"
#include "core/math/lanes.h"

/* Items per thread between cancellation checks. */
#define ITEMS_PER_CANCEL_CHECK (1 << 19)

/* The number of random pairs of points that determine a node's direction. */
#define DIRECTION_PAIR_COUNT 16

/* In points. */
#define PREFETCH_LOOKAHEAD 16

typedef struct SplitState
{
	NnMedianSplit config;
	NnKeyId *items;
	int depth;
} SplitState;

int
nn_median_split_compute_depth(int item_count, int max_leaf_size)
{
	int depth = 0;

	while (((int64_t) max_leaf_size << depth) < item_count)
		depth++;
	return depth;
}

NN_INLINE const float *
get_point(const NnMatrix *points, NnKeyId item)
{
	return nn_matrix_get_row(points, (int) nn_keyid_get_id(item));
}

static void
project_on_widest_axis(const NnMatrix *points, NnKeyId *items, int count)
{
	int widest_axis = 0;
	float max_extent = 0;

	for (int axis = 0; axis < points->cols; axis++)
	{
		float min_value = INFINITY;
		float max_value = -INFINITY;

		for (int i = 0; i < count; i++)
		{
			min_value = NN_MIN(min_value, get_point(points, items[i])[axis]);
			max_value = NN_MAX(max_value, get_point(points, items[i])[axis]);
		}
		widest_axis = max_value - min_value > max_extent ? axis : widest_axis;
		max_extent = NN_MAX(max_extent, max_value - min_value);
	}
	for (int i = 0; i < count; i++)
		items[i] = nn_keyid_pack(get_point(points, items[i])[widest_axis], nn_keyid_get_id(items[i]));
}

NN_VECTORIZED static void
project_points(const NnMatrix *points, const float *direction, int dims, NnKeyId *items, int count)
{
	for (int i = 0; i < count; i++)
	{
		nn_prefetch(get_point(points, items[NN_MIN(i + PREFETCH_LOOKAHEAD, count - 1)]),
		            sizeof(float) * dims);
		items[i] = nn_keyid_pack(nn_dot_inline(direction, get_point(points, items[i]), dims),
		                         nn_keyid_get_id(items[i]));
	}
}

void
nn_median_split_project_points(const NnMatrix *points, const float *direction, int dims, NnKeyId *items,
                               int count)
{
	NN_ASSERT(dims <= points->cols);

	project_points(points, direction, dims, items, count);
}

/*
 * The direction is a sum of differences between random points. Each is oriented along the sum so far, which
 * turns the sum toward the node's principal axis.
 */
NN_VECTORIZED static void
project_on_random_direction(const NnMatrix *points, NnRng rng, NnKeyId *items, int count)
{
	const int dims = points->cols;
	float direction[NN_MEDIAN_SPLIT_MAX_DIMS] = {0};

	for (int pair = 0; pair < DIRECTION_PAIR_COUNT; pair++)
	{
		const float *from = get_point(points, items[nn_rng_next_below(&rng, count)]);
		const float *to = get_point(points, items[nn_rng_next_below(&rng, count)]);
		float sign = nn_dot_inline(direction, to, dims) < nn_dot_inline(direction, from, dims) ? -1 : 1;

		for (int i = 0; i < dims; i++)
			direction[i] += sign * (to[i] - from[i]);
	}
	project_points(points, direction, dims, items, count);
}

static void
split_node(void *context, int node, int worker)
{
	const SplitState *state = context;
	const NnMatrix *points = state->config.points;
	const NnRange range = nn_median_split_get_range(points->rows, state->depth, node);
	NnKeyId *items = state->items + range.first;
	NnRng seed_rng = {state->config.seed + ((uint64_t) 1 << state->depth) + node};

	if (range.count < 2)
		return;
	if (state->config.uses_random_projection)
		project_on_random_direction(points, (NnRng){nn_rng_next(&seed_rng)}, items, range.count);
	else
		project_on_widest_axis(points, items, range.count);
	nn_keyid_select_nth(items, range.count,
	                    nn_median_split_get_range(points->rows, state->depth + 1, 2 * node).count);
}

NnStatus
nn_median_split_nodes(const NnEnv *env, NnMedianSplit config, int from_depth, int to_depth, NnKeyId *items)
{
	NN_ASSERT(config.points->cols <= NN_MEDIAN_SPLIT_MAX_DIMS && from_depth >= 0);

	for (SplitState state = {config, items, from_depth}; state.depth < to_depth; state.depth++)
		NN_TRY(nn_parallel_for_cancelable(env, 1 << state.depth,
		                                  ITEMS_PER_CANCEL_CHECK / ((config.points->rows >> state.depth) + 1),
		                                  split_node, &state));
	return NN_OK;
}
