/* Computes the training features in place, since the sample is by far the largest allocation in training. */
#include "core/train/features.h"

#include <string.h>

#include "core/base/thread_pool.h"
#include "core/math/linalg.h"
#include "core/simd/vector_math.h"

#define ROWS_PER_BLOCK 1024
#define ROWS_PER_TASK 64

/* The fraction of the total variance that the components must explain. */
#define TARGET_EXPLAINED_VARIANCE 0.95

/* Replaces a row with (row - mean) * inverse_scale, and returns its new squared norm. */
NN_VECTORIZED static float
standardize_row(float *restrict values, const float *mean, double inverse_scale, int dims)
{
	/* A holdout row can be arbitrarily far from the mean. Clipping keeps its squared norm finite. */
	const float max_magnitude = 1e15F;

	for (int col = 0; col < dims; col++)
	{
		float value = (float) (((double) values[col] - mean[col]) * inverse_scale);

		value = value < max_magnitude ? value : max_magnitude;
		values[col] = value > -max_magnitude ? value : -max_magnitude;
	}
	return nn_dot_inline(values, values, dims);
}

typedef struct StandardizeState
{
	const NnFeatures *features;
	NnMatrix rows;
	int first_row;
} StandardizeState;

static void
run_standardize_task(void *context, int task, int worker)
{
	const StandardizeState *state = context;
	const NnFeatures *features = state->features;

	for (int row = task * ROWS_PER_TASK; row < NN_MIN((task + 1) * ROWS_PER_TASK, state->rows.rows); row++)
		features->residual_sq_norms[state->first_row + row] = standardize_row(
		    nn_matrix_get_row(&state->rows, row), features->pca.mean, 1 / features->scale, state->rows.cols);
}

static NnStatus
standardize_sample(const NnEnv *env, const NnMatrix *sample, const NnFeatures *features)
{
	const int rows_per_cancel_check = 8 * ROWS_PER_BLOCK;

	for (int block_index = 0; block_index < nn_count_row_blocks(sample->rows, rows_per_cancel_check);
	     block_index++)
	{
		StandardizeState state = {features,
		                          nn_matrix_get_row_block(sample, block_index, rows_per_cancel_check),
		                          block_index * rows_per_cancel_check};

		nn_parallel_for(env, nn_count_row_blocks(state.rows.rows, ROWS_PER_TASK), run_standardize_task,
		                &state);
		NN_TRY(nn_env_check_cancel(env));
	}
	return NN_OK;
}

/* A block's features are no larger than its rows, so they overwrite only rows that are already projected. */
static NnStatus
project_sample(const NnEnv *env, const NnMatrix *sample, const NnFeatures *features, float *buffer)
{
	int component_count = features->rows.cols;

	for (int first_row = 0; first_row < sample->rows; first_row += ROWS_PER_BLOCK)
	{
		NnMatrix block =
		    nn_matrix_slice_rows(sample, first_row, NN_MIN(ROWS_PER_BLOCK, sample->rows - first_row));
		NnMatrix projected = {buffer, block.rows, component_count};

		NN_TRY(nn_gemm_parallel(env, 1, &block, NN_NO_TRANSPOSE, &features->pca.components, NN_TRANSPOSE, 0,
		                        &projected));
		memcpy(nn_matrix_get_row(&features->rows, first_row), buffer,
		       sizeof(float) * block.rows * component_count);
		for (int row = first_row; row < first_row + block.rows; row++)
		{
			const float *values = nn_matrix_get_row(&features->rows, row);

			features->residual_sq_norms[row] =
			    fmaxf(features->residual_sq_norms[row] - nn_dot_inline(values, values, component_count), 0);
		}
	}
	return NN_OK;
}

static int
choose_component_count(const NnPca *pca, int min_count)
{
	double explained_variance = 0;
	int count = 0;

	while (count < pca->components.rows &&
	       (count < min_count || explained_variance < TARGET_EXPLAINED_VARIANCE))
		explained_variance += pca->variance_ratios[count++];
	return count;
}

NnStatus
nn_features_extract(NnArena *result_arena, const NnMatrix *sample, const NnFeaturesConfig *config,
                    NnFeatures *features)
{
	*features = (NnFeatures){.holdout = nn_holdout_choose_split(sample->rows, config->max_queries),
	                         .residual_sq_norms = NN_NEW(result_arena, float, sample->rows)};

	NnMatrix train_rows = nn_matrix_slice_rows(sample, 0, features->holdout.train_count);
	float *buffer =
	    NN_NEW(result_arena, float, (size_t) NN_MIN(ROWS_PER_BLOCK, sample->rows) * config->max_components);
	float *values = config->keeps_sample
	                    ? NN_NEW(result_arena, float, (size_t) sample->rows * config->max_components)
	                    : sample->values;

	if (result_arena->failed)
		return NN_NO_MEMORY;
	NN_TRY(nn_pca_fit(result_arena, &train_rows, config->max_components, config->seed, &features->pca));
	features->pca.components.rows = choose_component_count(&features->pca, config->min_components);
	features->rows = (NnMatrix){values, sample->rows, features->pca.components.rows};
	features->scale = features->pca.total_variance > 0 ? sqrt(features->pca.total_variance) : 1;
	NN_TRY(standardize_sample(result_arena->env, sample, features));
	NN_TRY(nn_holdout_compute_ground_truth(result_arena, &features->holdout, sample));
	return project_sample(result_arena->env, sample, features, buffer);
}

NnStatus
nn_features_score_pca(const NnEnv *env, const NnFeatures *features, int dims, NnValidationScore *score)
{
	NN_ASSERT(dims >= 1 && dims <= features->rows.cols);

	if (dims == features->rows.cols)
		return nn_validation_compute_score(env, &features->holdout, &features->rows, score);

	NnArena arena = {.env = env};
	NnMatrix leading_features = nn_matrix_create(&arena, features->rows.rows, dims);

	if (arena.failed)
		return NN_NO_MEMORY;
	for (int row = 0; row < leading_features.rows; row++)
		memcpy(nn_matrix_get_row(&leading_features, row), nn_matrix_get_row(&features->rows, row),
		       sizeof(float) * dims);

	NnStatus status = nn_validation_compute_score(env, &features->holdout, &leading_features, score);

	nn_arena_free(&arena);
	return status;
}
