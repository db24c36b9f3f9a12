/*
 * The exact cost and gradient: applies nn_row_cost_compute to every row, and backpropagates its derivatives
 * from the squared distances to the coordinates.
 */
#include "core/embed/all_pairs.h"

#include <string.h>

#include "core/base/thread_pool.h"
#include "core/math/linalg.h"

/* Limits on the row blocks. Each is one task, and has a full copy of the gradient. */
#define MAX_BLOCKS 64
#define MIN_BLOCK_ROWS 128

/* In pairs times (dimensions + scales). */
#define WORK_PER_CANCEL_CHECK 50000000

NnAllPairs
nn_all_pairs_create(NnArena *result_arena, int point_count, int dims, int max_scales)
{
	const int padded_count = NN_PADDED_COUNT(point_count);
	const int block_rows = NN_MAX(nn_count_row_blocks(point_count, MAX_BLOCKS), MIN_BLOCK_ROWS);
	const int block_count = nn_count_row_blocks(point_count, block_rows);

	return (NnAllPairs){.env = result_arena->env,
	                    .affinities = nn_matrix_create(result_arena, point_count, padded_count),
	                    .dims = dims,
	                    .block_rows = block_rows,
	                    .block_gradients = nn_matrix_create(result_arena, block_count, dims * padded_count),
	                    .block_sums = NN_NEW(result_arena, double, block_count),
	                    .scratch = nn_matrix_create(
	                        result_arena, result_arena->env->thread_count,
	                        padded_count + (int) NN_ROW_COST_SCRATCH_FLOATS(point_count, max_scales))};
}

/* Writes the squared output distances from `row` to every point, with itself and the padding masked. */
NN_VECTORIZED static void
compute_sq_dists(const NnAllPairs *pairs, int row, float *restrict sq_dists)
{
	const int padded_count = pairs->affinities.cols;

	memset(sq_dists, 0, sizeof(float) * padded_count);
	for (size_t m = 0; m < (size_t) pairs->dims; m++)
	{
		const float *axis = pairs->coordinates + m * padded_count;
		const float coordinate = axis[row];

		for (int j = 0; j < padded_count; j++)
			sq_dists[j] += (coordinate - axis[j]) * (coordinate - axis[j]);
	}
	nn_lanes_mask_self_and_padding(sq_dists, pairs->affinities.rows, row);
}

/* Adds half of the gradient of one row's cost. Each pair contributes to both of its points. */
NN_VECTORIZED static void
accumulate_gradient(const NnAllPairs *pairs, int row, const float *grad_sq_dists, float *gradient)
{
	const int padded_count = pairs->affinities.cols;

	for (size_t m = 0; m < (size_t) pairs->dims; m++)
	{
		const float *axis = pairs->coordinates + m * padded_count;
		const float coordinate = axis[row];
		float sum[NN_CHUNK_LANES] = {0};

		for (size_t offset = 0; offset < (size_t) padded_count; offset += NN_CHUNK_LANES)
		{
			float *restrict out = gradient + m * padded_count + offset;

			NN_EACH_LANE(j)
			{
				float term = grad_sq_dists[offset + j] * (coordinate - axis[offset + j]);

				sum[j] += term;
				out[j] -= term;
			}
		}
		gradient[m * padded_count + row] += nn_lanes_sum(sum);
	}
}

/* Task: sums the Student kernel over a row block, for the normalizer. */
static void
sum_kernel_block(void *context, int block, int worker)
{
	const NnAllPairs *pairs = context;
	const int point_count = pairs->affinities.rows;
	float *sq_dists = nn_matrix_get_row(&pairs->scratch, worker);
	double sum = 0;

	for (int row = block * pairs->block_rows; row < NN_MIN((block + 1) * pairs->block_rows, point_count);
	     row++)
	{
		compute_sq_dists(pairs, row, sq_dists);
		sum += nn_row_cost_sum_student_kernel(sq_dists, point_count);
	}
	pairs->block_sums[block] = sum;
}

/* Task: computes the cost and half the gradient of a row block. */
static void
evaluate_block(void *context, int block, int worker)
{
	const NnAllPairs *pairs = context;
	const NnMatrix *affinities = &pairs->affinities;
	const int point_count = affinities->rows;
	float *sq_dists = nn_matrix_get_row(&pairs->scratch, worker);
	float *gradient = nn_matrix_get_row(&pairs->block_gradients, block);
	double sum = 0;

	memset(gradient, 0, sizeof(float) * pairs->block_gradients.cols);
	for (int row = block * pairs->block_rows; row < NN_MIN((block + 1) * pairs->block_rows, point_count);
	     row++)
	{
		compute_sq_dists(pairs, row, sq_dists);
		sum += nn_row_cost_compute(&pairs->cost, nn_matrix_get_row(affinities, row), sq_dists, point_count,
		                           sq_dists + affinities->cols);
		accumulate_gradient(pairs, row, sq_dists, gradient);
	}
	pairs->block_sums[block] = sum;
}

/* Runs `task` on every row block, and adds the blocks' sums in block order. */
static NnStatus
sum_over_blocks(NnAllPairs *pairs, NnTaskFunction task, double *sum)
{
	const int block_count = pairs->block_gradients.rows;
	const int block_work =
	    pairs->block_rows * pairs->affinities.rows * (pairs->dims + pairs->cost.scale_count);

	NN_TRY(
	    nn_parallel_for_cancelable(pairs->env, block_count, WORK_PER_CANCEL_CHECK / block_work, task, pairs));
	*sum = 0;
	for (int block = 0; block < block_count; block++)
		*sum += pairs->block_sums[block];
	return NN_OK;
}

NnStatus
nn_all_pairs_evaluate_cost(NnAllPairs *pairs, const float *coordinates, double *cost, float *gradient)
{
	const int point_count = pairs->affinities.rows;
	const size_t padded_count = pairs->affinities.cols;

	pairs->coordinates = coordinates;
	if (pairs->cost.kernel == NN_KERNEL_STUDENT)
	{
		NN_TRY(sum_over_blocks(pairs, sum_kernel_block, cost));
		pairs->cost.mean_normalizer = (float) (*cost / point_count);
	}
	NN_TRY(sum_over_blocks(pairs, evaluate_block, cost));
	memset(gradient, 0, sizeof(float) * pairs->block_gradients.cols);
	for (int block = 0; block < pairs->block_gradients.rows; block++)
		for (int m = 0; m < pairs->dims; m++)
			for (int j = 0; j < point_count; j++)
				gradient[m * padded_count + j] +=
				    2 * nn_matrix_get_row(&pairs->block_gradients, block)[m * padded_count + j];
	return NN_OK;
}
