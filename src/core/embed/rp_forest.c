/*
 * Approximate k-NN of every point: random projection trees (Dasgupta and Freund, 2008), with leaves large
 * enough to search by matrix product, then refinement rounds like NN-descent (Dong, Charikar and Li, 2011).
 */
#include "core/embed/rp_forest.h"

#include <string.h>

#include "core/base/prefetch.h"
#include "core/base/rng.h"
#include "core/base/thread_pool.h"
#include "core/math/lanes.h"
#include "core/math/linalg.h"
#include "core/math/sorted_insert.h"
#include "core/math/sq_distances.h"

/* The maximum number of points in a leaf, within which all pairs are compared. */
#define LEAF_POINTS 384

/* In pairs times (dimensions + 200). */
#define WORK_PER_CANCEL_CHECK 2e9

/* A refinement round tries this many neighbors of each of a point's this many nearest neighbors. */
#define REFINE_FANOUT 12

/* Points per refinement task. */
#define REFINE_TASK_POINTS 64

/* The size of the direct-mapped table of the ids that one point has already tried. */
#define SEEN_SLOTS 1024

/* The prefetch distance in candidates, and the dimensions to prefetch. Hardware prefetches the rest. */
#define POINT_LOOKAHEAD 4
#define MAX_PREFETCH_DIMS 128

typedef struct SearchState
{
	const NnEnv *env;
	const NnRpForestConfig *config;
	NnKeyId *neighbor_lists;
	NnKeyId *order;        /* the points, in the order of the current tree */
	int depth;             /* of the leaves */
	NnMatrix scratch;      /* a row for each worker */
	uint32_t *nearest_ids; /* REFINE_FANOUT for each point, as of the start of this round */
} SearchState;

/* Inserts `item` into a full, ascending neighbor list, unless it is too far or its id is present. */
static void
insert_neighbor(NnKeyId *list, int neighbor_count, NnKeyId item)
{
	bool is_present = false;

	if (item >= list[neighbor_count - 1])
		return;

	/* Compare ids, because one pair's squared distance can be rounded in two ways. */
	for (int i = 0; i < neighbor_count; i++)
		is_present |= nn_keyid_get_id(list[i]) == nn_keyid_get_id(item);
	if (is_present)
		return;
	NN_SORTED_INSERT(list, neighbor_count - 1, item, NN_IS_LESS);
}

/* Task: compares all pairs within a leaf, and merges the results into its points' neighbor lists. */
static void
search_leaf(void *context, int leaf, int worker)
{
	const SearchState *state = context;
	const NnMatrix *points = state->config->points;
	const int neighbor_count = state->config->neighbor_count;
	const NnRange range = nn_median_split_get_range(points->rows, state->depth, leaf);
	const NnKeyId *members = state->order + range.first;
	float *sq_norms = nn_matrix_get_row(&state->scratch, worker);
	NnMatrix sq_dists = {sq_norms + LEAF_POINTS, range.count, NN_PADDED_COUNT(range.count)};
	NnMatrix gathered = {sq_dists.values + LEAF_POINTS * LEAF_POINTS, range.count, points->cols};
	NnKeyId topk_items[NN_TOPK_CAPACITY(NN_RP_FOREST_MAX_NEIGHBORS)];

	nn_sq_distances_gather_points(points, members, &gathered, sq_norms);
	nn_sq_distances_compute_block(&gathered, sq_norms, 0, &sq_dists);
	for (int row = 0; row < range.count; row++)
	{
		NnKeyId *list = state->neighbor_lists + (size_t) nn_keyid_get_id(members[row]) * neighbor_count;
		NnTopK topk = nn_topk_create(topk_items, neighbor_count);

		topk.threshold = nn_keyid_get_key(list[neighbor_count - 1]);
		nn_topk_push(&topk, nn_matrix_get_row(&sq_dists, row), sq_dists.cols, 0);
		nn_topk_sort(&topk);
		for (int i = 0; i < topk.count; i++)
			insert_neighbor(list, neighbor_count,
			                nn_keyid_pack(nn_keyid_get_key(topk_items[i]),
			                              nn_keyid_get_id(members[nn_keyid_get_id(topk_items[i])])));
	}
}

/* Records `id`, and returns whether it is new. A collision only costs a repeated distance computation. */
static bool
mark_seen(uint32_t *seen, uint32_t id)
{
	bool is_new = seen[id % SEEN_SLOTS] != id + 1;

	seen[id % SEEN_SLOTS] = id + 1;
	return is_new;
}

/* Tries the neighbors of a point's neighbors. Writes only that point's list. */
static void
refine_point(const SearchState *state, uint32_t point)
{
	const NnMatrix *points = state->config->points;
	const int neighbor_count = state->config->neighbor_count;
	NnKeyId *list = state->neighbor_lists + (size_t) point * neighbor_count;
	uint32_t seen[SEEN_SLOTS] = {0};

	uint32_t candidates[REFINE_FANOUT * REFINE_FANOUT];
	int candidate_count = 0;

	for (int i = 0; i < neighbor_count; i++)
		mark_seen(seen, nn_keyid_get_id(list[i]));
	for (int i = 0; i < REFINE_FANOUT * REFINE_FANOUT; i++)
	{
		size_t neighbor = state->nearest_ids[(size_t) point * REFINE_FANOUT + i / REFINE_FANOUT];
		uint32_t candidate = state->nearest_ids[neighbor * REFINE_FANOUT + i % REFINE_FANOUT];

		candidates[candidate_count] = candidate;
		candidate_count += (candidate != point) & mark_seen(seen, candidate);
	}
	for (int i = 0; i < candidate_count; i++)
	{
		if (i + POINT_LOOKAHEAD < candidate_count)
			nn_prefetch(nn_matrix_get_row(points, (int) candidates[i + POINT_LOOKAHEAD]),
			            sizeof(float) * NN_MIN(points->cols, MAX_PREFETCH_DIMS));
		insert_neighbor(list, neighbor_count,
		                nn_keyid_pack(nn_sq_distances_compute_pair(
		                                  nn_matrix_get_row(points, (int) point),
		                                  nn_matrix_get_row(points, (int) candidates[i]), points->cols),
		                              candidates[i]));
	}
}

/* Task: refines points in the order of the last tree, so that most candidates are in the CPU cache. */
static void
refine_block(void *context, int block, int worker)
{
	const SearchState *state = context;
	const int end = NN_MIN((block + 1) * REFINE_TASK_POINTS, state->config->points->rows);

	for (int i = block * REFINE_TASK_POINTS; i < end; i++)
		refine_point(state, nn_keyid_get_id(state->order[i]));
}

static NnStatus
run_refinement_round(SearchState *state)
{
	const NnMatrix *points = state->config->points;

	for (size_t point = 0; point < (size_t) points->rows; point++)
		for (int i = 0; i < REFINE_FANOUT; i++)
			state->nearest_ids[point * REFINE_FANOUT + i] =
			    nn_keyid_get_id(state->neighbor_lists[point * state->config->neighbor_count + i]);
	return nn_parallel_for_cancelable(state->env, nn_count_row_blocks(points->rows, REFINE_TASK_POINTS),
	                                  20000 / (points->cols + 200), refine_block, state);
}

static NnStatus
report_progress(const SearchState *state, int pass_count)
{
	const NnRpForestConfig *config = state->config;

	return nn_env_report_progress(state->env, "finding neighbours",
	                              config->progress_start +
	                                  config->progress_span * pass_count /
	                                      (config->tree_count + config->refinement_count),
	                              NAN);
}

static NnStatus
search_forest(SearchState *state)
{
	const NnRpForestConfig *config = state->config;
	const int point_count = config->points->rows;
	const bool is_exhaustive = state->depth == config->partition_bits;
	const int leaves_per_check =
	    (int) (WORK_PER_CANCEL_CHECK / LEAF_POINTS / LEAF_POINTS / (config->points->cols + 200));
	NnRng rng = {config->seed};

	/* Shuffle. The nodes at depth partition_bits are then the random partitions. */
	for (int i = 0; i < point_count; i++)
	{
		uint64_t other = nn_rng_next_below(&rng, i + 1);

		state->order[i] = state->order[other];
		state->order[other] = nn_keyid_pack(0, i);
	}
	for (size_t i = 0; i < (size_t) point_count * config->neighbor_count; i++)
		state->neighbor_lists[i] = nn_keyid_pack(INFINITY, UINT32_MAX);
	for (int tree = 0; tree < (is_exhaustive ? 1 : config->tree_count); tree++)
	{
		NN_TRY(report_progress(state, tree));
		NN_TRY(nn_median_split_nodes(state->env,
		                             (NnMedianSplit){config->pca_coordinates, true, nn_rng_next(&rng)},
		                             config->partition_bits, state->depth, state->order));
		NN_TRY(
		    nn_parallel_for_cancelable(state->env, 1 << state->depth, leaves_per_check, search_leaf, state));
	}
	for (int round = 0;
	     round < config->refinement_count && !is_exhaustive && config->neighbor_count >= REFINE_FANOUT;
	     round++)
	{
		NN_TRY(report_progress(state, config->tree_count + round));
		NN_TRY(run_refinement_round(state));
	}
	return NN_OK;
}

NnStatus
nn_rp_forest_find_neighbors(const NnEnv *env, const NnRpForestConfig *config, NnKeyId *neighbor_lists)
{
	NN_ASSERT(config->neighbor_count <= NN_RP_FOREST_MAX_NEIGHBORS);
	NN_ASSERT(config->points->rows >> config->partition_bits > config->neighbor_count);

	NnArena scratch = {.env = env};
	const NnMatrix *points = config->points;
	SearchState state = {
	    .env = env,
	    .config = config,
	    .neighbor_lists = neighbor_lists,
	    .order = NN_NEW(&scratch, NnKeyId, points->rows),
	    .depth = NN_MAX(nn_median_split_compute_depth(points->rows, LEAF_POINTS), config->partition_bits),
	    .scratch =
	        nn_matrix_create(&scratch, env->thread_count, LEAF_POINTS * (1 + LEAF_POINTS + points->cols)),
	    .nearest_ids = NN_NEW(&scratch, uint32_t, (size_t) points->rows * REFINE_FANOUT)};
	NnStatus status = scratch.failed ? NN_NO_MEMORY : search_forest(&state);

	nn_arena_free(&scratch);
	return status;
}
