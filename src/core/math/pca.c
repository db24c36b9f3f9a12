/*
 * Principal components of a sample, which is read in blocks and never copied as a whole.
 *
 * Up to NN_EIGEN_MAX_SIZE dimensions, they are the eigenvectors of the covariance matrix. Above that they
 * come from randomized subspace iteration (Halko, Martinsson and Tropp, 2011), on the covariance matrix up to
 * COVARIANCE_MAX_DIMS and otherwise on the rows.
 */
#include "core/math/pca.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "core/base/thread_pool.h"
#include "core/math/linalg.h"
#include "core/simd/vector_math.h"

/* Limits on the block of centered rows, which bound its memory and the time between cancellation checks. */
#define MAX_BLOCK_ROWS 1024
#define MAX_BLOCK_FLOATS (1 << 22)

/* Rows that one task centers. */
#define TASK_ROWS 64

/* With more dimensions, the covariance matrix is not stored. */
#define COVARIANCE_MAX_DIMS 2048

/* Basis vectors beyond the requested components. */
#define OVERSAMPLING_COUNT (NN_EIGEN_MAX_SIZE - NN_PCA_MAX_COMPONENTS)

/* Subspace iterations. One on the rows reads the whole sample. */
#define ITERATIONS_ON_COVARIANCE 8
#define ITERATIONS_ON_ROWS 3

/* Added to the covariance's diagonal, as a fraction of its trace, to keep the basis linearly independent. */
#define DIAGONAL_SHIFT 1e-6F

typedef struct PcaState
{
	NnArena scratch;
	const NnEnv *env;
	const NnMatrix *rows;
	NnPca *pca;
	double scale; /* normalizes the covariance's trace to 1 */
	int block_size;
	int block_start;
	NnMatrix block;      /* centered and scaled rows */
	NnMatrix covariance; /* values is NULL above COVARIANCE_MAX_DIMS */
} PcaState;

NN_VECTORIZED static void
accumulate_moments(const float *values, const float *origin, int dims, double *restrict sums,
                   double *restrict sq_sums)
{
	for (int col = 0; col < dims; col++)
	{
		double offset = (double) values[col] - origin[col];

		sums[col] += offset;
		sq_sums[col] += offset * offset;
	}
}

/* Sums differences from the first row, so that a large mean does not cause catastrophic cancellation. */
static NnStatus
compute_mean_and_variance(PcaState *state)
{
	const NnMatrix *rows = state->rows;
	const float *origin = rows->values;
	double *sums = NN_NEW(&state->scratch, double, rows->cols);
	double *sq_sums = NN_NEW(&state->scratch, double, rows->cols);
	double total_variance = 0;

	if (state->scratch.failed)
		return NN_NO_MEMORY;
	for (int row = 0; row < rows->rows; row++)
	{
		accumulate_moments(nn_matrix_get_row(rows, row), origin, rows->cols, sums, sq_sums);
		if (row % MAX_BLOCK_ROWS == 0)
			NN_TRY(nn_env_check_cancel(state->env));
	}
	for (int col = 0; col < rows->cols; col++)
	{
		double offset = sums[col] / rows->rows;

		state->pca->mean[col] = (float) (origin[col] + offset);
		total_variance += sq_sums[col] / rows->rows - offset * offset;
	}
	state->pca->total_variance = fmax(total_variance, 0);
	state->scale = total_variance > 0 ? 1 / sqrt(total_variance * rows->rows) : 0;
	return isfinite(total_variance) ? NN_OK : NN_DIVERGED;
}

NN_VECTORIZED static void
center_rows(void *context, int task, int worker)
{
	const PcaState *state = context;
	const float *mean = state->pca->mean;

	for (int row = task * TASK_ROWS; row < NN_MIN((task + 1) * TASK_ROWS, state->block.rows); row++)
	{
		const float *in = nn_matrix_get_row(state->rows, state->block_start + row);
		float *out = nn_matrix_get_row(&state->block, row);

		for (int col = 0; col < state->block.cols; col++)
			out[col] = (float) (((double) in[col] - mean[col]) * state->scale);
	}
}

static void
load_block(PcaState *state, int first_row)
{
	state->block_start = first_row;
	state->block.rows = NN_MIN(state->block_size, state->rows->rows - first_row);
	nn_parallel_for(state->env, nn_count_row_blocks(state->block.rows, TASK_ROWS), center_rows, state);
}

static NnStatus
compute_covariance(PcaState *state)
{
	int dims = state->rows->cols;

	state->covariance = nn_matrix_create(&state->scratch, dims, dims);
	if (state->scratch.failed)
		return NN_NO_MEMORY;
	for (int first_row = 0; first_row < state->rows->rows; first_row += state->block_size)
	{
		load_block(state, first_row);
		nn_linalg_accumulate_gram(state->env, &state->block, &state->covariance);
		NN_TRY(nn_env_check_cancel(state->env));
	}
	for (int i = 0; i < dims; i++)
		for (int j = 0; j < i; j++)
			nn_matrix_get_row(&state->covariance, j)[i] = nn_matrix_get_row(&state->covariance, i)[j];
	return NN_OK;
}

/*
 * image = basis * (covariance + DIAGONAL_SHIFT * I). `scores` has capacity for a block's coordinates in the
 * basis.
 */
static NnStatus
apply_covariance(PcaState *state, const NnMatrix *basis, float *scores, const NnMatrix *image)
{
	for (size_t i = 0; i < (size_t) basis->rows * basis->cols; i++)
		image->values[i] = DIAGONAL_SHIFT * basis->values[i];
	if (state->covariance.values != NULL)
		return nn_gemm_parallel(state->env, 1, basis, NN_NO_TRANSPOSE, &state->covariance, NN_NO_TRANSPOSE, 1,
		                        image);
	for (int first_row = 0; first_row < state->rows->rows; first_row += state->block_size)
	{
		load_block(state, first_row);

		NnMatrix block_scores = {scores, state->block.rows, basis->rows};

		NN_TRY(nn_gemm_parallel(state->env, 1, &state->block, NN_NO_TRANSPOSE, basis, NN_TRANSPOSE, 0,
		                        &block_scores));
		NN_TRY(nn_gemm_parallel(state->env, 1, &block_scores, NN_TRANSPOSE, &state->block, NN_NO_TRANSPOSE, 1,
		                        image));
	}
	return NN_OK;
}

/* Replaces a symmetric matrix with its eigenvectors by descending eigenvalue, and records the variances. */
static NnStatus
compute_leading_eigenvectors(PcaState *state, const NnMatrix *matrix, float shift)
{
	NnPca *pca = state->pca;
	int last = matrix->rows - 1;
	float eigenvalues[NN_EIGEN_MAX_SIZE];
	float swap_buffer[NN_EIGEN_MAX_SIZE];
	size_t row_bytes = sizeof(float) * matrix->cols;

	NN_TRY(nn_linalg_eigh(state->env, matrix, eigenvalues));
	for (int i = 0; i < last - i; i++)
	{
		memcpy(swap_buffer, nn_matrix_get_row(matrix, i), row_bytes);
		memcpy(nn_matrix_get_row(matrix, i), nn_matrix_get_row(matrix, last - i), row_bytes);
		memcpy(nn_matrix_get_row(matrix, last - i), swap_buffer, row_bytes);
	}
	for (int i = 0; i < pca->components.rows; i++)
	{
		pca->variance_ratios[i] = pca->total_variance > 0 ? fmaxf(eigenvalues[last - i] - shift, 0) : 0;
		pca->variances[i] = (float) fmin(pca->variance_ratios[i] * pca->total_variance, FLT_MAX);
	}
	return NN_OK;
}

static NnStatus
iterate_subspace(PcaState *state, uint64_t seed)
{
	const NnMatrix *components = &state->pca->components;
	int basis_size = components->rows + OVERSAMPLING_COUNT;
	int iteration_count = state->covariance.values != NULL ? ITERATIONS_ON_COVARIANCE : ITERATIONS_ON_ROWS;
	NnMatrix basis = nn_matrix_create(&state->scratch, basis_size, components->cols);
	NnMatrix image = nn_matrix_create(&state->scratch, basis_size, components->cols);
	NnMatrix projected_covariance = nn_matrix_create(&state->scratch, basis_size, basis_size);
	NnMatrix eigenvectors = nn_matrix_slice_rows(&projected_covariance, 0, components->rows);
	float *scores = NN_NEW(&state->scratch, float, (size_t) state->block_size *basis_size);

	if (state->scratch.failed)
		return NN_NO_MEMORY;
	NN_TRY(nn_linalg_generate_rotation(state->env, seed, &basis));
	NN_TRY(apply_covariance(state, &basis, scores, &image));
	for (int i = 0; i < iteration_count; i++)
	{
		NnMatrix old_basis = basis;

		basis = image;
		image = old_basis;
		NN_TRY(nn_linalg_orthonormalize_rows(state->env, &basis));
		NN_TRY(apply_covariance(state, &basis, scores, &image));
	}
	NN_TRY(nn_gemm_parallel(state->env, 1, &image, NN_NO_TRANSPOSE, &basis, NN_TRANSPOSE, 0,
	                        &projected_covariance));
	NN_TRY(compute_leading_eigenvectors(state, &projected_covariance, DIAGONAL_SHIFT));
	return nn_gemm_parallel(state->env, 1, &eigenvectors, NN_NO_TRANSPOSE, &basis, NN_NO_TRANSPOSE, 0,
	                        components);
}

/*
 * A component's sign is arbitrary. Making its largest element positive gives the same sign with any LAPACK.
 */
static void
normalize_signs(const NnMatrix *components)
{
	for (int row = 0; row < components->rows; row++)
	{
		float *component = nn_matrix_get_row(components, row);
		float dominant_value = 0;

		for (int col = 0; col < components->cols; col++)
			dominant_value = fabsf(component[col]) > fabsf(dominant_value) ? component[col] : dominant_value;
		for (int col = 0; dominant_value < 0 && col < components->cols; col++)
			component[col] = -component[col];
	}
}

static NnStatus
compute_components(PcaState *state, uint64_t seed)
{
	const NnMatrix *components = &state->pca->components;
	int dims = components->cols;

	state->block_size = NN_MIN(state->rows->rows, NN_MIN(MAX_BLOCK_ROWS, MAX_BLOCK_FLOATS / dims));
	state->block = nn_matrix_create(&state->scratch, state->block_size, dims);
	NN_TRY(compute_mean_and_variance(state));
	if (dims <= COVARIANCE_MAX_DIMS)
		NN_TRY(compute_covariance(state));
	if (dims <= NN_EIGEN_MAX_SIZE)
	{
		NN_TRY(compute_leading_eigenvectors(state, &state->covariance, 0));
		memcpy(components->values, state->covariance.values, sizeof(float) * components->rows * dims);
	}
	else
		NN_TRY(iterate_subspace(state, seed));
	normalize_signs(components);
	return NN_OK;
}

NnStatus
nn_pca_fit(NnArena *result_arena, const NnMatrix *rows, int component_count, uint64_t seed, NnPca *pca)
{
	NN_ASSERT(component_count >= 1);

	if (rows->rows < 1)
		return NN_TOO_FEW_ROWS;
	if (component_count > NN_PCA_MAX_COMPONENTS || component_count > rows->cols)
		return NN_TOO_LARGE;
	NN_TRY(nn_linalg_load_blas());
	*pca = (NnPca){.mean = NN_NEW(result_arena, float, rows->cols),
	               .components = nn_matrix_create(result_arena, component_count, rows->cols),
	               .variances = NN_NEW(result_arena, float, component_count),
	               .variance_ratios = NN_NEW(result_arena, float, component_count)};
	if (result_arena->failed)
		return NN_NO_MEMORY;

	PcaState state = {
	    .scratch = {.env = result_arena->env}, .env = result_arena->env, .rows = rows, .pca = pca};
	NnStatus status = compute_components(&state, seed);

	nn_arena_free(&state.scratch);
	return status;
}
