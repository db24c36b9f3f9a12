/* Chooses the holdout split, and computes its ground truth. */
#include "core/train/holdout.h"

#include <string.h>

#include "core/base/thread_pool.h"
#include "core/math/lanes.h"
#include "core/math/linalg.h"
#include "core/math/quantile.h"
#include "core/math/sq_distances.h"
#include "core/simd/kernels.h"

#define MIN_ROWS 100         /* a smaller sample has no holdout */
#define MIN_ROWS_PER_QUERY 5 /* the holdout is at most 20% of the sample */
#define QUERIES_PER_TASK 64
#define WORK_PER_CANCEL_CHECK 1e9 /* multiply-adds */

/* One query in this many may have a nonzero k-NN distance below min_knn_distance. */
#define QUERIES_PER_OUTLIER 200

NnHoldout
nn_holdout_choose_split(int row_count, int max_queries)
{
	NN_ASSERT(max_queries <= NN_HOLDOUT_MAX_QUERIES);

	NnHoldout holdout = {.query_count =
	                         row_count < MIN_ROWS ? 0 : NN_MIN(row_count / MIN_ROWS_PER_QUERY, max_queries)};

	holdout.train_count = row_count - holdout.query_count;
	while (holdout.train_count >> holdout.scale_count >= 2 * NN_HOLDOUT_K)
		holdout.scale_count++;
	return holdout;
}

NnStatus
nn_holdout_find_neighbors(NnArena *result_arena, const NnHoldout *holdout, const NnMatrix *rows,
                          int **neighbors)
{
	NnMatrix train_rows = nn_matrix_slice_rows(rows, 0, holdout->train_count);
	NnMatrix queries = nn_matrix_slice_rows(rows, holdout->train_count, holdout->query_count);

	*neighbors = NN_NEW(result_arena, int,
	                    nn_exact_knn_get_list_offset(holdout->scale_count, holdout->query_count, 0));
	return result_arena->failed ? NN_NO_MEMORY
	                            : nn_exact_knn_search(result_arena->env, &queries, &train_rows,
	                                                  holdout->scale_count, *neighbors);
}

typedef struct DistanceState
{
	NnMatrix points; /* allocated with padding rows */
	float *sq_norms;
	NnMatrix sq_dists;
} DistanceState;

static void
run_distance_task(void *context, int task, int worker)
{
	const DistanceState *state = context;
	const NnMatrix block = nn_matrix_get_row_block(&state->sq_dists, task, QUERIES_PER_TASK);

	nn_sq_distances_compute_block(&state->points, state->sq_norms, task * QUERIES_PER_TASK, &block);
}

NnStatus
nn_holdout_compute_query_distances(NnArena *result_arena, const NnMatrix *queries, NnMatrix *sq_dists)
{
	const int padded_count = NN_PADDED_COUNT(queries->rows);
	NnKeyId *items = NN_NEW(result_arena, NnKeyId, queries->rows);
	DistanceState state = {nn_matrix_create(result_arena, padded_count, queries->cols),
	                       NN_NEW(result_arena, float, queries->rows),
	                       nn_matrix_create(result_arena, queries->rows, padded_count)};

	if (result_arena->failed)
		return NN_NO_MEMORY;
	*sq_dists = state.sq_dists;
	state.points.rows = queries->rows;
	nn_keyid_fill_sequence(items, queries->rows);
	nn_sq_distances_gather_points(queries, items, &state.points, state.sq_norms);
	return nn_parallel_for_cancelable(
	    result_arena->env, nn_count_row_blocks(queries->rows, QUERIES_PER_TASK),
	    (int) (WORK_PER_CANCEL_CHECK / QUERIES_PER_TASK / padded_count / queries->cols), run_distance_task,
	    &state);
}

static void
compute_knn_distances(NnHoldout *holdout, const NnMatrix *rows)
{
	double sq_dists[NN_HOLDOUT_MAX_QUERIES];

	for (int query = 0; query < holdout->query_count; query++)
	{
		size_t offset = nn_exact_knn_get_list_offset(holdout->scale_count, query, 0);
		int kth_row = NN_MAX(holdout->ground_truth[offset + NN_HOLDOUT_K - 1], 0);

		sq_dists[query] = nn_kernels.squared_l2(
		    (NnVector){nn_matrix_get_row(rows, holdout->train_count + query), rows->cols, false},
		    (NnVector){nn_matrix_get_row(rows, kth_row), rows->cols, false});
	}
	holdout->median_knn_distance = sqrtf((float) nn_compute_quantile(sq_dists, holdout->query_count, 0.5));

	int zero_count = 0;

	/* nn_compute_quantile has sorted sq_dists. */
	while (zero_count < holdout->query_count - 1 && sq_dists[zero_count] == 0)
		zero_count++;
	holdout->min_knn_distance = sqrtf((float) sq_dists[NN_MIN(
	    zero_count + holdout->query_count / QUERIES_PER_OUTLIER, holdout->query_count - 1)]);
}

NnStatus
nn_holdout_compute_ground_truth(NnArena *result_arena, NnHoldout *holdout, const NnMatrix *rows)
{
	NN_ASSERT(rows->rows == holdout->train_count + holdout->query_count);

	NnMatrix queries = nn_matrix_slice_rows(rows, holdout->train_count, holdout->query_count);
	NnMatrix sq_dists;

	if (holdout->query_count == 0)
		return NN_OK;
	holdout->nearest_queries = NN_NEW(result_arena, int, holdout->query_count);
	holdout->query_vectors = nn_matrix_create(result_arena, queries.rows, queries.cols);
	NN_TRY(nn_holdout_compute_query_distances(result_arena, &queries, &sq_dists));
	memcpy(holdout->query_vectors.values, queries.values, sizeof(float) * queries.rows * queries.cols);
	for (int i = 0; i < sq_dists.rows; i++)
		for (int j = 0; j < sq_dists.rows; j++)
			if (nn_matrix_get_row(&sq_dists, i)[j] <
			    nn_matrix_get_row(&sq_dists, i)[holdout->nearest_queries[i]])
				holdout->nearest_queries[i] = j;
	NN_TRY(nn_holdout_find_neighbors(result_arena, holdout, rows, &holdout->ground_truth));
	compute_knn_distances(holdout, rows);
	return NN_OK;
}
