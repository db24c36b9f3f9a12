/* PCA coordinates of the points, and the initial embedding that is derived from them. */
#include "core/embed/init.h"

#include <string.h>

#include "core/base/rng.h"
#include "core/base/thread_pool.h"
#include "core/math/linalg.h"
#include "core/math/pca.h"
#include "core/simd/vector_math.h"

/* The maximum sample size of the robust PCA. */
#define SAMPLE_ROWS 5000

/* The robust PCA clips each point to this norm. About 90% of the points have a norm of at most 1. */
#define CLIP_RADIUS 3.0

/* The width of the uniform noise in the initial embedding, whose variance is 1. */
#define JITTER 1e-4

/* Rows per task, and tasks times input dimensions times components between checks for cancellation. */
#define TASK_ROWS 128
#define WORK_PER_CANCEL_CHECK (1 << 22)

typedef struct ProjectionState
{
	const NnMatrix *points;
	const NnMatrix *out;
	bool clips_outliers; /* to CLIP_RADIUS */
	NnPca pca;
	float *projected_mean; /* the PCA mean times each component */
	float *products;       /* TASK_ROWS x components for each worker */
} ProjectionState;

static double
compute_norm(const NnMatrix *points, int row)
{
	const float *values = nn_matrix_get_row(points, row);

	return sqrtf(nn_dot_inline(values, values, points->cols));
}

static void
project_block(void *context, int block, int worker)
{
	const ProjectionState *state = context;
	const int component_count = state->pca.components.rows;
	NnMatrix points = nn_matrix_get_row_block(state->points, block, TASK_ROWS);
	NnMatrix products = {state->products + (size_t) worker * TASK_ROWS * component_count, points.rows,
	                     component_count};

	nn_gemm(1, &points, NN_NO_TRANSPOSE, &state->pca.components, NN_TRANSPOSE, 0, &products);
	for (int row = 0; row < points.rows; row++)
	{
		double radius = state->clips_outliers ? compute_norm(&points, row) : 0;
		float factor = radius > CLIP_RADIUS ? (float) (CLIP_RADIUS / radius) : 1;
		float *out = nn_matrix_get_row(state->out, block * TASK_ROWS + row);

		for (int axis = 0; axis < component_count; axis++)
			out[axis] = factor * nn_matrix_get_row(&products, row)[axis] - state->projected_mean[axis];
	}
}

/* Fits PCA to `sample`, and writes the coordinates of state.points to state.out. */
static NnStatus
fit_and_project(NnArena *scratch, const NnMatrix *sample, uint64_t seed, ProjectionState state)
{
	const int dims = sample->cols;
	const int component_count = NN_MIN(state.out->cols, dims);

	state.projected_mean = NN_NEW(scratch, float, component_count);
	state.products = NN_NEW(scratch, float, (size_t) scratch->env->thread_count *TASK_ROWS *component_count);
	if (scratch->failed)
		return NN_NO_MEMORY;
	NN_TRY(nn_pca_fit(scratch, sample, component_count, seed, &state.pca));
	for (int axis = 0; axis < component_count; axis++)
		state.projected_mean[axis] =
		    nn_dot_inline(state.pca.mean, nn_matrix_get_row(&state.pca.components, axis), dims);
	return nn_parallel_for_cancelable(scratch->env, nn_count_row_blocks(state.points->rows, TASK_ROWS),
	                                  WORK_PER_CANCEL_CHECK / dims / NN_MAX(component_count, 32),
	                                  project_block, &state);
}

NnStatus
nn_embed_compute_pca(const NnEnv *env, const NnMatrix *points, uint64_t seed, const NnMatrix *out)
{
	NnArena scratch = {.env = env};
	NnStatus status = fit_and_project(&scratch, points, seed, (ProjectionState){points, out, false});

	nn_arena_free(&scratch);
	return status;
}

NnStatus
nn_embed_compute_robust_pca(const NnEnv *env, const NnMatrix *points, uint64_t seed, const NnMatrix *out)
{
	NnArena scratch = {.env = env};
	NnMatrix sample = nn_matrix_create(&scratch, NN_MIN(points->rows, SAMPLE_ROWS), points->cols);
	NnRng rng = {seed};

	for (int row = 0; row < sample.rows && !scratch.failed; row++)
	{
		int source_row = sample.rows < points->rows ? (int) nn_rng_next_below(&rng, points->rows) : row;
		float factor = (float) (CLIP_RADIUS / fmax(compute_norm(points, source_row), CLIP_RADIUS));

		for (int col = 0; col < sample.cols; col++)
			nn_matrix_get_row(&sample, row)[col] = factor * nn_matrix_get_row(points, source_row)[col];
	}

	NnStatus status = fit_and_project(&scratch, &sample, seed, (ProjectionState){points, out, true});

	nn_arena_free(&scratch);
	return status;
}

void
nn_embed_init_coordinates(const NnMatrix *pca_coordinates, uint64_t seed, const NnMatrix *embedding)
{
	NnRng rng = {~seed};
	double sum_of_squares = 0;

	for (int row = 0; row < embedding->rows; row++)
		for (int axis = 0; axis < embedding->cols; axis++)
			sum_of_squares += pow(nn_matrix_get_row(pca_coordinates, row)[axis], 2);

	const double factor =
	    sum_of_squares > 0 ? sqrt((double) embedding->rows * embedding->cols / sum_of_squares) : 0;

	for (int row = 0; row < embedding->rows; row++)
		for (int axis = 0; axis < embedding->cols; axis++)
			nn_matrix_get_row(embedding, row)[axis] =
			    (float) (factor * nn_matrix_get_row(pca_coordinates, row)[axis] +
			             JITTER * (nn_rng_next_uniform(&rng) - 0.5));
}
