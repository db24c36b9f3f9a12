/*
 * Construction of a network, and its standard forward and backward passes.
 *
 * Tasks partition activations by batch row and weight gradients by weight. No sum spans tasks, so the result
 * does not depend on the thread count.
 */
#include "core/train/network.h"

#include "core/base/thread_pool.h"
#include "core/math/linalg.h"
#include "core/simd/vector_math.h"
#include "core/train/elementwise.h"

#define ROWS_PER_TASK 256   /* batch rows, in the forward and delta tasks */
#define INPUTS_PER_TASK 128 /* rows of a weight matrix, in the gradient tasks */

typedef struct PassState
{
	const NnNetwork *network;
	int row_count;
} PassState;

static NnMatrix
get_task_rows(const PassState *state, int task, const NnMatrix *matrix)
{
	return nn_matrix_slice_rows(matrix, task * ROWS_PER_TASK,
	                            NN_MIN(ROWS_PER_TASK, state->row_count - task * ROWS_PER_TASK));
}

/* Replaces `values` with activation(values + bias), and writes the derivatives of the activation. */
NN_VECTORIZED static void
apply_activation(NnActivation activation, float *restrict values, const float *restrict bias,
                 float *restrict derivatives, int count)
{
	if (activation == NN_ACTIVATION_SILU)
		for (int i = 0; i < count; i++)
		{
			float x = values[i] + bias[i];
			float sigmoid = 1 / (1 + nn_exp(-x));

			values[i] = x * sigmoid;
			derivatives[i] = sigmoid + x * sigmoid * (1 - sigmoid);
		}
	else if (activation == NN_ACTIVATION_RELU)
		for (int i = 0; i < count; i++)
		{
			values[i] = nn_relu(values[i] + bias[i]);
			derivatives[i] = (float) (values[i] != 0);
		}
	else
		for (int i = 0; i < count; i++)
		{
			values[i] = nn_tanh(values[i] + bias[i]);
			derivatives[i] = 1 - values[i] * values[i];
		}
}

static void
run_forward_task(void *context, int task, int worker)
{
	const PassState *state = context;
	const NnNetwork *network = state->network;

	for (int i = 0; i < network->layer_count; i++)
	{
		const NnDenseLayer *layer = &network->layers[i];
		NnMatrix weights = nn_dense_exclude_bias(&layer->weights);
		const float *bias = nn_dense_get_bias(&layer->weights);
		NnMatrix in = get_task_rows(state, task, &layer->in);
		NnMatrix out = get_task_rows(state, task, &layer->out);

		nn_gemm(1, &in, NN_NO_TRANSPOSE, &weights, NN_NO_TRANSPOSE, i > network->hidden_layer_count ? 1 : 0,
		        &out);
		for (int row = 0; row < out.rows; row++)
			if (i < network->hidden_layer_count)
				apply_activation(network->config.activation, nn_matrix_get_row(&out, row), bias,
				                 nn_matrix_get_row(&layer->activation_derivative, task * ROWS_PER_TASK + row),
				                 out.cols);
			else
				nn_elementwise_add(nn_matrix_get_row(&out, row), bias, out.cols);
	}
}

NN_VECTORIZED static void
multiply_values(float *restrict product, const float *restrict values, int count)
{
	for (int i = 0; i < count; i++)
		product[i] *= values[i];
}

/* Propagates the deltas of one row block backward through the hidden layers. */
static void
run_delta_task(void *context, int task, int worker)
{
	const PassState *state = context;

	for (int i = state->network->hidden_layer_count - 1; i >= 0; i--)
	{
		const NnDenseLayer *layer = &state->network->layers[i];
		const NnDenseLayer *next_layer = layer + 1;
		NnMatrix next_weights = nn_dense_exclude_bias(&next_layer->weights);
		NnMatrix next_delta = get_task_rows(state, task, &next_layer->delta);
		NnMatrix delta = get_task_rows(state, task, &layer->delta);

		nn_gemm(1, &next_delta, NN_NO_TRANSPOSE, &next_weights, NN_TRANSPOSE, 0, &delta);
		multiply_values(delta.values, get_task_rows(state, task, &layer->activation_derivative).values,
		                delta.rows * delta.cols);
	}
}

static int
count_gradient_tasks(const NnDenseLayer *layer)
{
	return nn_count_row_blocks(layer->in.cols, INPUTS_PER_TASK);
}

/* Computes INPUTS_PER_TASK rows of one weight gradient. A layer's first task also computes its bias row. */
static void
run_gradient_task(void *context, int task, int worker)
{
	const PassState *state = context;
	const NnNetwork *network = state->network;
	const NnDenseLayer *layer = network->layers;

	for (; task >= count_gradient_tasks(layer); layer++)
		task -= count_gradient_tasks(layer);

	int first = task * INPUTS_PER_TASK;
	const NnMatrix *gradient = &layer->gradient;
	NnMatrix gradient_block =
	    nn_matrix_slice_rows(gradient, first, NN_MIN(INPUTS_PER_TASK, layer->in.cols - first));
	NnMatrix in = {layer->in.values + first, state->row_count, layer->in.cols};
	NnMatrix delta = nn_matrix_slice_rows(&layer->delta, 0, state->row_count);

	nn_gemm(1, &in, NN_TRANSPOSE, &delta, NN_NO_TRANSPOSE, 0, &gradient_block);
	if (task == 0)
		nn_elementwise_sum_rows(&delta, nn_dense_get_bias(gradient));
}

static NnStatus
run_forward_pass(const NnEnv *env, const NnNetwork *network, int row_count)
{
	nn_parallel_for(env, nn_count_row_blocks(row_count, ROWS_PER_TASK), run_forward_task,
	                &(PassState){network, row_count});
	return nn_env_check_cancel(env);
}

static NnStatus
run_backward_pass(const NnEnv *env, const NnNetwork *network, int row_count)
{
	PassState state = {network, row_count};
	int task_count = 0;

	for (int i = 0; i < network->layer_count; i++)
		task_count += count_gradient_tasks(&network->layers[i]);
	if (network->hidden_layer_count > 0)
		nn_parallel_for(env, nn_count_row_blocks(row_count, ROWS_PER_TASK), run_delta_task, &state);
	nn_parallel_for(env, task_count, run_gradient_task, &state);
	return nn_env_check_cancel(env);
}

NnStatus
nn_network_forward(const NnEnv *env, const NnNetwork *network, int row_count)
{
	NN_ASSERT(row_count >= 0 && row_count <= network->config.max_batch_size);

	return network->forward(env, network, row_count);
}

NnStatus
nn_network_backward(const NnEnv *env, const NnNetwork *network, int row_count)
{
	NN_ASSERT(row_count >= 0 && row_count <= network->config.max_batch_size);

	return network->backward(env, network, row_count);
}

/* Sets only the shapes of the new layer's weights and gradient. */
static void
add_layer(NnNetwork *network, int in_dims, int out_dims)
{
	const NnMatrix shape = {NULL, in_dims + 1, out_dims};

	network->layers[network->layer_count++] = (NnDenseLayer){.weights = shape, .gradient = shape};
	network->parameter_count += shape.rows * shape.cols;
}

NnStatus
nn_network_create_without_passes(NnArena *arena, NnNetworkConfig config, NnNetwork *network)
{
	int width = config.in_dims;

	*network =
	    (NnNetwork){.config = config,
	                .input = nn_matrix_create(arena, config.max_batch_size, config.in_dims),
	                .output = nn_matrix_create(arena, config.max_batch_size, config.out_dims),
	                .output_gradient = nn_matrix_create(arena, config.max_batch_size, config.out_dims)};
	for (int i = 0; i < NN_NETWORK_MAX_HIDDEN && config.hidden_widths[i] > 0; i++)
	{
		add_layer(network, width, config.hidden_widths[i]);
		width = config.hidden_widths[i];
	}
	network->hidden_layer_count = network->layer_count;
	add_layer(network, width, config.out_dims);
	if (config.has_skip_connection)
		add_layer(network, config.in_dims, config.out_dims);
	network->parameters = NN_NEW(arena, float, network->parameter_count);
	network->gradients = NN_NEW(arena, float, network->parameter_count);
	if (arena->failed)
		return NN_NO_MEMORY;
	for (int i = 0, offset = 0; i < network->layer_count; i++)
	{
		NnDenseLayer *layer = &network->layers[i];

		layer->weights.values = network->parameters + offset;
		layer->gradient.values = network->gradients + offset;
		offset += layer->weights.rows * layer->weights.cols;
	}
	return NN_OK;
}

/* Connects the layers, and selects the standard passes. The hidden layers must have their buffers. */
static void
connect_layers(NnNetwork *network)
{
	for (int i = 0; i < network->layer_count; i++)
	{
		NnDenseLayer *layer = &network->layers[i];

		layer->in = i == 0 || i > network->hidden_layer_count ? network->input : network->layers[i - 1].out;
		if (i >= network->hidden_layer_count)
		{
			layer->out = network->output;
			layer->delta = network->output_gradient;
		}
	}
	network->forward = run_forward_pass;
	network->backward = run_backward_pass;
}

NnStatus
nn_network_create(NnArena *arena, NnNetworkConfig config, NnNetwork *network)
{
	NN_ASSERT(config.hidden_widths[0] == 0 || config.activation != NN_ACTIVATION_NONE);

	NN_TRY(nn_network_create_without_passes(arena, config, network));
	for (int i = 0; i < network->hidden_layer_count; i++)
	{
		NnDenseLayer *layer = &network->layers[i];

		layer->out = nn_matrix_create(arena, config.max_batch_size, layer->weights.cols);
		layer->activation_derivative = nn_matrix_create(arena, config.max_batch_size, layer->weights.cols);
		layer->delta = nn_matrix_create(arena, config.max_batch_size, layer->weights.cols);
	}
	connect_layers(network);
	return arena->failed ? NN_NO_MEMORY : NN_OK;
}

void
nn_network_replace_layers(NnNetwork *network, NnMatrix weights, NnMatrix gradient)
{
	const NnNetworkConfig config = {network->config.in_dims, network->config.out_dims,
	                                .max_batch_size = network->config.max_batch_size};

	NN_ASSERT(weights.rows == config.in_dims + 1 && weights.cols == config.out_dims);
	*network = (NnNetwork){.config = config,
	                       .layer_count = 1,
	                       .layers = {{.weights = weights, .gradient = gradient}},
	                       .parameter_count = weights.rows * weights.cols,
	                       .parameters = weights.values,
	                       .gradients = gradient.values,
	                       .input = network->input,
	                       .output = network->output,
	                       .output_gradient = network->output_gradient};
	connect_layers(network);
}

void
nn_dense_randomize_weights(const NnDenseLayer *layer, double gain, NnRng *rng)
{
	double bound = gain / sqrt(layer->weights.rows - 1);

	for (int i = 0; i < layer->weights.rows * layer->weights.cols; i++)
		layer->weights.values[i] = (float) (bound * (2 * nn_rng_next_uniform(rng) - 1));
}
