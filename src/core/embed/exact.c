/*
 * The exact optimizer: one stage of L-BFGS per scale, from the largest perplexity to the smallest (Lee,
 * Peluffo and Verleysen, 2014). Time and memory are quadratic in the number of points.
 */
#include "core/embed/config.h"

#include <string.h>

#include "core/base/thread_pool.h"
#include "core/embed/all_pairs.h"
#include "core/embed/lbfgs.h"
#include "core/embed/points.h"
#include "core/math/linalg.h"
#include "core/math/sq_distances.h"

/* L-BFGS iterations per stage. */
#define STAGE_ITERATIONS 30

/*
 * Iterations of the last stage for single-scale methods, where only that stage minimizes the method's own
 * cost, and for the Student kernel, whose embedding expands slowly.
 */
#define LAST_STAGE_ITERATIONS 150

/* Rows per task, except in symmetrization. */
#define TASK_ROWS 64

/* In pairs times (input dimensions + 1000). */
#define WORK_PER_CANCEL_CHECK 1e9

/* Rows per symmetrization task. */
#define TILE_ROWS 32

typedef struct OptimizerState
{
	const NnEnv *env;
	const NnEmbedConfig *config;
	NnKeyId *order;       /* makes nearby points adjacent, so nn_row_cost_compute can skip chunks */
	NnMatrix gathered;    /* the input points in that order; valid only within fit_precisions */
	float *sq_norms;      /* of `gathered` */
	NnMatrix sq_dists;    /* between the input points */
	NnMatrix precisions;  /* points x scales */
	NnMatrix coordinates; /* the embedding, transposed */
	NnAllPairs pairs;
	int stage;
	int evaluation_count; /* in this stage */
} OptimizerState;

static NnDistanceRow
get_distance_row(const OptimizerState *state, int row)
{
	return (NnDistanceRow){nn_matrix_get_row(&state->sq_dists, row), NULL, state->sq_dists.rows};
}

/* Task: computes the input distances of a row block, and each row's precision at every scale. */
static void
fit_precisions_block(void *context, int block, int worker)
{
	const OptimizerState *state = context;
	const NnMatrix sq_dists = nn_matrix_get_row_block(&state->sq_dists, block, TASK_ROWS);

	nn_sq_distances_compute_block(&state->gathered, state->sq_norms, block * TASK_ROWS, &sq_dists);
	for (int row = block * TASK_ROWS; row < block * TASK_ROWS + sq_dists.rows; row++)
	{
		NnDistanceRow distances = get_distance_row(state, row);

		nn_affinities_fit_precisions(&distances, state->config->scales,
		                             nn_matrix_get_row(&state->precisions, row));
	}
}

static NnStatus
fit_precisions(OptimizerState *state, const NnMatrix *points)
{
	NnArena scratch = {.env = state->env};
	const int point_count = points->rows;
	NnStatus status = NN_NO_MEMORY;

	state->gathered = nn_matrix_create(&scratch, NN_PADDED_COUNT(point_count), points->cols);
	state->gathered.rows = point_count;
	state->sq_norms = NN_NEW(&scratch, float, point_count);
	if (!scratch.failed)
	{
		nn_sq_distances_gather_points(points, state->order, &state->gathered, state->sq_norms);
		status = nn_parallel_for_cancelable(
		    state->env, nn_count_row_blocks(point_count, TASK_ROWS),
		    (int) (WORK_PER_CANCEL_CHECK / TASK_ROWS / point_count / (points->cols + 1000)),
		    fit_precisions_block, state);
	}
	nn_arena_free(&scratch);
	return status;
}

/* Returns the maximum, over the scales, of the mean local intrinsic dimension. */
static float
estimate_intrinsic_dimension(const NnMatrix *precisions)
{
	double max_dimension = 0;

	for (int h = 0; h + 1 < precisions->cols; h++)
	{
		double sum = 0;

		for (int row = 0; row < precisions->rows; row++)
			sum += nn_affinities_estimate_dimension(nn_matrix_get_row(precisions, row)[h],
			                                        nn_matrix_get_row(precisions, row)[h + 1]);
		max_dimension = fmax(max_dimension, sum / precisions->rows);
	}
	return (float) max_dimension;
}

/* Task: averages this stage's scale into the affinities, or for a single-scale method replaces them. */
static void
add_scale_block(void *context, int block, int worker)
{
	const OptimizerState *state = context;
	const NnMatrix *affinities = &state->pairs.affinities;
	const float weight = state->config->multiscale ? 1 / (float) (state->stage + 1) : 1;

	for (int row = block * TASK_ROWS; row < NN_MIN((block + 1) * TASK_ROWS, affinities->rows); row++)
	{
		NnDistanceRow distances = get_distance_row(state, row);
		float *out = nn_matrix_get_row(affinities, row);

		for (int j = 0; j < affinities->cols; j++)
			out[j] *= 1 - weight;
		nn_affinities_add_scale(&distances, nn_matrix_get_row(&state->precisions, row)[state->stage], weight,
		                        out);
	}
}

/* Task: averages the part of a row block that is below the diagonal with its transpose. */
static void
symmetrize_block(void *context, int block, int worker)
{
	const NnMatrix *matrix = context;

	for (int j = 0; j < (block + 1) * TILE_ROWS; j++)
		for (int i = NN_MAX(block * TILE_ROWS, j + 1); i < NN_MIN((block + 1) * TILE_ROWS, matrix->rows); i++)
			nn_matrix_get_row(matrix, i)[j] = nn_matrix_get_row(matrix, j)[i] =
			    (nn_matrix_get_row(matrix, i)[j] + nn_matrix_get_row(matrix, j)[i]) / 2;
}

static int
get_stage_iterations(const NnEmbedConfig *config, int stage)
{
	const bool has_long_last_stage = !config->multiscale || config->cost.kernel == NN_KERNEL_STUDENT;

	return has_long_last_stage && stage == config->scales.count - 1 ? LAST_STAGE_ITERATIONS
	                                                                : STAGE_ITERATIONS;
}

/* The NnObjective callback. It also reports progress. */
static NnStatus
evaluate_objective(void *context, const float *coordinates, double *cost, float *gradient)
{
	OptimizerState *state = context;
	const int last_stage = state->config->scales.count - 1;
	const int evaluation_count =
	    NN_MIN(state->evaluation_count, get_stage_iterations(state->config, state->stage));
	const double fraction_done =
	    (double) (state->stage * STAGE_ITERATIONS + evaluation_count) /
	    (last_stage * STAGE_ITERATIONS + get_stage_iterations(state->config, last_stage));

	state->evaluation_count++;
	NN_TRY(nn_all_pairs_evaluate_cost(&state->pairs, coordinates, cost, gradient));
	return nn_env_report_progress(state->env, "placing rows",
	                              NN_PROGRESS_AFTER_READ + (1 - NN_PROGRESS_AFTER_READ) * fraction_done,
	                              *cost / state->sq_dists.rows);
}

/* Adds the next smaller scale to the input affinities and the output kernel, and runs L-BFGS. */
static NnStatus
run_stage(OptimizerState *state, float precision_ratio)
{
	const NnEmbedConfig *config = state->config;
	const int point_count = state->sq_dists.rows;
	const float first_precision = exp2f(2 / (float) state->coordinates.rows);
	const float stage_precision = first_precision * powf(precision_ratio, (float) state->stage);
	const bool is_student = config->cost.kernel == NN_KERNEL_STUDENT;
	const NnObjective objective = {state->coordinates.rows * state->coordinates.cols, state,
	                               evaluate_objective};
	NnRowCost *cost = &state->pairs.cost;

	NN_TRY(nn_parallel_for_cancelable(state->env, nn_count_row_blocks(point_count, TASK_ROWS), 16,
	                                  add_scale_block, state));
	if (is_student)
		NN_TRY(nn_parallel_for_cancelable(state->env, nn_count_row_blocks(point_count, TILE_ROWS), 32,
		                                  symmetrize_block, &state->pairs.affinities));
	*cost = config->cost;
	cost->scale_count = config->multiscale ? state->stage + 1 : 1;
	cost->precision = config->multiscale ? first_precision : stage_precision;
	cost->precision_ratio = precision_ratio;
	state->evaluation_count = 0;
	return nn_lbfgs_minimize(state->env, &objective, get_stage_iterations(config, state->stage),
	                         is_student ? 0.1 : 0.1 / sqrtf(stage_precision), state->coordinates.values);
}

NnStatus
nn_embed_optimize_exact(NnArena *scratch, const NnEmbedConfig *config, const NnMatrix *points,
                        const NnMatrix *embedding)
{
	const int point_count = points->rows;
	OptimizerState state = {.env = scratch->env,
	                        .config = config,
	                        .order = NN_NEW(scratch, NnKeyId, point_count),
	                        .sq_dists = nn_matrix_create(scratch, point_count, NN_PADDED_COUNT(point_count)),
	                        .precisions = nn_matrix_create(scratch, point_count, config->scales.count),
	                        .coordinates =
	                            nn_matrix_create(scratch, embedding->cols, NN_PADDED_COUNT(point_count))};

	state.pairs = nn_all_pairs_create(scratch, point_count, embedding->cols, config->scales.count);
	if (scratch->failed)
		return NN_NO_MEMORY;
	nn_keyid_fill_sequence(state.order, point_count);
	NN_TRY(nn_median_split_nodes(state.env, (NnMedianSplit){embedding}, 0,
	                             nn_median_split_compute_depth(point_count, NN_CHUNK_LANES / 4),
	                             state.order));
	NN_TRY(fit_precisions(&state, points));
	for (int row = 0; row < point_count; row++)
		for (int m = 0; m < embedding->cols; m++)
			nn_matrix_get_row(&state.coordinates, m)[row] =
			    nn_matrix_get_row(embedding, (int) nn_keyid_get_id(state.order[row]))[m];

	const float precision_ratio =
	    nn_row_cost_get_precision_ratio(estimate_intrinsic_dimension(&state.precisions), embedding->cols);

	for (; state.stage < config->scales.count; state.stage++)
		NN_TRY(run_stage(&state, precision_ratio));
	for (int row = 0; row < point_count; row++)
		for (int m = 0; m < embedding->cols; m++)
			nn_matrix_get_row(embedding, (int) nn_keyid_get_id(state.order[row]))[m] =
			    nn_matrix_get_row(&state.coordinates, m)[row];
	return NN_OK;
}
