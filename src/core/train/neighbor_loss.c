/*
 * The loss over all pairs in a batch. A task processes one row block against all columns: matrix products
 * compute the distances, and the passes over each row then fit in the L1 cache.
 */
#include "core/train/neighbor_loss.h"

#include <string.h>

#include "core/base/thread_pool.h"
#include "core/math/linalg.h"

#define ROWS_PER_TASK 128

/* One row block's contribution to the result. */
typedef struct NnLossTask
{
	NnLossSums sums;
	float *column_sums;        /* of its pair weights */
	NnMatrix weighted_outputs; /* pair weights^T * its outputs */
} NnLossTask;

typedef struct BatchState
{
	const NnNeighborLoss *loss;
	const NnBatch *batch;
	const NnMatrix *output_gradient;
	int batch_size;
} BatchState;

static size_t
count_worker_floats(int batch_size)
{
	return (size_t) (2 * ROWS_PER_TASK + 2) * NN_PADDED_COUNT(batch_size) +
	       NN_LOSS_ROW_SCRATCH_FLOATS(batch_size);
}

NnStatus
nn_neighbor_loss_create(NnArena *arena, int batch_size, int out_dims, NnNeighborLoss *loss)
{
	NN_ASSERT(batch_size >= 2);

	int task_count = nn_count_row_blocks(batch_size, ROWS_PER_TASK);

	*loss = (NnNeighborLoss){.input_sq_norms = NN_NEW(arena, float, batch_size),
	                         .output_sq_norms = NN_NEW(arena, float, batch_size),
	                         .worker_scratch = NN_NEW(arena, float,
	                                                  count_worker_floats(batch_size) *
	                                                      NN_MIN(arena->env->thread_count, task_count)),
	                         .tasks = NN_NEW(arena, NnLossTask, task_count)};
	for (int i = 0; !arena->failed && i < task_count; i++)
	{
		loss->tasks[i].column_sums = NN_NEW(arena, float, NN_PADDED_COUNT(batch_size));
		loss->tasks[i].weighted_outputs = nn_matrix_create(arena, batch_size, out_dims);
	}
	return arena->failed ? NN_NO_MEMORY : NN_OK;
}

/* Computes one row of squared distances from `products`, which are -2 times the inner products. */
NN_INLINE void
convert_to_sq_dists(const float *products, const float *sq_norms, int self_index, int count,
                    float *restrict sq_dists)
{
	float self_sq_norm = sq_norms[self_index];

	for (int j = 0; j < count; j++)
		sq_dists[j] = nn_relu(products[j] + self_sq_norm + sq_norms[j]) + NN_MIN_SQ_DISTANCE;
	nn_lanes_mask_self_and_padding(sq_dists, count, self_index);
}

/*
 * Takes one row of each matrix product. Replaces output_products with the pair weights, which are the
 * derivatives of the loss with respect to the squared output distances, and returns their sum.
 */
NN_VECTORIZED static float
compute_pair_weights(const NnNeighborLoss *loss, const NnLossRow *row, const float *input_products,
                     float *restrict output_products, NnLossTask *task)
{
	float *restrict column_sums = task->column_sums;
	float total[NN_CHUNK_LANES] = {0};

	convert_to_sq_dists(input_products, loss->input_sq_norms, row->self_index, row->count,
	                    row->input_sq_dists);
	convert_to_sq_dists(output_products, loss->output_sq_norms, row->self_index, row->count,
	                    row->output_sq_dists);
	loss->row_loss(&loss->params, row, &task->sums);
	memcpy(output_products, row->output_sq_dists, sizeof(float) * row->count);
	for (int offset = 0; offset < row->count; offset += NN_CHUNK_LANES)
	{
		const float *weights = row->output_sq_dists + offset;
		float *sums = column_sums + offset;

		NN_EACH_LANE(j)
		{
			sums[j] += weights[j];
			total[j] += weights[j];
		}
	}
	return nn_lanes_sum(total);
}

/* With w the pair weights, row i's gradient is 2 * sum over j of (w_ij + w_ji)(y_i - y_j). */
static void
run_row_block_task(void *context, int task, int worker)
{
	const BatchState *state = context;
	const NnBatch *batch = state->batch;
	NnLossTask *result = &state->loss->tasks[task];
	NnMatrix inputs = nn_matrix_get_row_block(&batch->inputs, task, ROWS_PER_TASK);
	NnMatrix outputs = nn_matrix_get_row_block(&batch->outputs, task, ROWS_PER_TASK);
	NnMatrix gradient = nn_matrix_get_row_block(state->output_gradient, task, ROWS_PER_TASK);
	NnMatrix input_products = {state->loss->worker_scratch + worker * count_worker_floats(state->batch_size),
	                           inputs.rows, state->batch_size};
	NnMatrix weights = {nn_matrix_get_row(&input_products, ROWS_PER_TASK), inputs.rows, state->batch_size};
	NnMatrix buffers = {nn_matrix_get_row(&weights, ROWS_PER_TASK), 3, NN_PADDED_COUNT(state->batch_size)};
	NnLossRow row = {task * ROWS_PER_TASK, state->batch_size, nn_matrix_get_row(&buffers, 0),
	                 nn_matrix_get_row(&buffers, 1), nn_matrix_get_row(&buffers, 2)};

	*result = (NnLossTask){.column_sums = result->column_sums, .weighted_outputs = result->weighted_outputs};
	memset(result->column_sums, 0, sizeof(float) * buffers.cols);
	nn_gemm(-2, &inputs, NN_NO_TRANSPOSE, &batch->inputs, NN_TRANSPOSE, 0, &input_products);
	nn_gemm(-2, &outputs, NN_NO_TRANSPOSE, &batch->outputs, NN_TRANSPOSE, 0, &weights);
	for (int i = 0; i < inputs.rows; i++, row.self_index++)
	{
		float row_sum = compute_pair_weights(state->loss, &row, nn_matrix_get_row(&input_products, i),
		                                     nn_matrix_get_row(&weights, i), result);

		for (int k = 0; k < outputs.cols; k++)
			nn_matrix_get_row(&gradient, i)[k] = row_sum * nn_matrix_get_row(&outputs, i)[k];
	}
	nn_gemm(-1, &weights, NN_NO_TRANSPOSE, &batch->outputs, NN_NO_TRANSPOSE, 1, &gradient);
	nn_gemm(1, &weights, NN_TRANSPOSE, &outputs, NN_NO_TRANSPOSE, 0, &result->weighted_outputs);
}

/*
 * Adds the w_ji half of the gradient, to which every task contributed, and applies the factor 2 / batch_size.
 */
NN_VECTORIZED static void
add_column_terms(const BatchState *state, int row)
{
	const float *output = nn_matrix_get_row(&state->batch->outputs, row);
	float *restrict gradient = nn_matrix_get_row(state->output_gradient, row);
	int dims = state->output_gradient->cols;

	for (int task = 0; task < nn_count_row_blocks(state->batch_size, ROWS_PER_TASK); task++)
	{
		const NnLossTask *result = &state->loss->tasks[task];
		const float *weighted_output = nn_matrix_get_row(&result->weighted_outputs, row);

		for (int k = 0; k < dims; k++)
			gradient[k] += result->column_sums[row] * output[k] - weighted_output[k];
	}
	for (int k = 0; k < dims; k++)
		gradient[k] *= 2 / (float) state->batch_size;
}

NN_VECTORIZED static void
compute_sq_norms(const NnMatrix *matrix, const float *residual_sq_norms, float *sq_norms)
{
	for (int i = 0; i < matrix->rows; i++)
		sq_norms[i] =
		    nn_dot_inline(nn_matrix_get_row(matrix, i), nn_matrix_get_row(matrix, i), matrix->cols) +
		    (residual_sq_norms ? residual_sq_norms[i] : 0);
}

static void
add_weighted_sums(NnLossSums *total, const NnLossSums *partial, double weight)
{
	total->loss += weight * partial->loss;
	for (int i = 0; i < NN_LOSS_PARAMETER_COUNT; i++)
		total->gradient[i] += weight * partial->gradient[i];
	for (int h = 0; h < NN_MAX_SCALES; h++)
		total->intrinsic_dims[h] += weight * partial->intrinsic_dims[h];
}

void
nn_neighbor_loss_compute(const NnEnv *env, NnNeighborLoss *loss, const NnBatch *batch,
                         const NnMatrix *output_gradient)
{
	NN_ASSERT(batch->inputs.rows == batch->outputs.rows);
	NN_ASSERT(output_gradient->cols == batch->outputs.cols);

	BatchState state = {loss, batch, output_gradient, batch->inputs.rows};

	compute_sq_norms(&batch->inputs, batch->residual_sq_norms, loss->input_sq_norms);
	compute_sq_norms(&batch->outputs, NULL, loss->output_sq_norms);
	nn_parallel_for(env, nn_count_row_blocks(state.batch_size, ROWS_PER_TASK), run_row_block_task, &state);
	for (int row = 0; row < state.batch_size; row++)
		add_column_terms(&state, row);
	loss->means = (NnLossSums){0};
	for (int task = 0; task < nn_count_row_blocks(state.batch_size, ROWS_PER_TASK); task++)
		add_weighted_sums(&loss->means, &loss->tasks[task].sums, 1.0 / state.batch_size);
}
