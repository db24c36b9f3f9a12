/* Forward and backward passes, standard and folded, compared with direct evaluation in double. */
#include "check.h"
#include "core/math/linalg.h"
#include "core/train/network.h"
#include "core/train/pairwise/folded_network.h"
#include "reference.h"
#include "samples.h"

#define NETWORK_ROWS 260 /* spans two tasks */
#define NETWORK_INPUTS 130

static void
add_layer_output(const NnDenseLayer *layer, const double *in, NnActivation activation, double *out)
{
	for (int j = 0; j < layer->weights.cols; j++)
	{
		double sum = nn_matrix_get_row(&layer->weights, layer->weights.rows - 1)[j];

		for (int i = 0; i < layer->weights.rows - 1; i++)
			sum += in[i] * nn_matrix_get_row(&layer->weights, i)[j];
		out[j] += sample_apply_activation(activation, sum);
	}
}

/* The sum of output * output_gradient, whose gradient with respect to the output is output_gradient. */
static double
compute_expected_objective(const void *context)
{
	const NnNetwork *network = context;
	int hidden_count = network->hidden_layer_count;
	double total = 0;

	for (int row = 0; row < NETWORK_ROWS; row++)
	{
		double activations[3][NETWORK_INPUTS] = {{0}};
		double out[2] = {0};

		for (int i = 0; i < NETWORK_INPUTS; i++)
			activations[0][i] = nn_matrix_get_row(&network->input, row)[i];
		for (int i = 0; i < hidden_count; i++)
			add_layer_output(&network->layers[i], activations[i], network->config.activation,
			                 activations[i + 1]);
		add_layer_output(&network->layers[hidden_count], activations[hidden_count], NN_ACTIVATION_NONE, out);
		if (network->config.has_skip_connection)
			add_layer_output(&network->layers[hidden_count + 1], activations[0], NN_ACTIVATION_NONE, out);
		for (int k = 0; k < 2; k++)
			total += out[k] * nn_matrix_get_row(&network->output_gradient, row)[k];
	}
	return total;
}

static void
fill_normal(float *values, int count, double deviation, NnRng *rng)
{
	for (int i = 0; i < count; i++)
		values[i] = (float) (deviation * nn_rng_next_normal(rng));
}

/* Runs both passes on NETWORK_ROWS rows, and checks the output and the gradient of every weight. */
static void
check_passes(const NnNetwork *network)
{
	double total = 0;

	CHECK_EQUAL(nn_network_forward(&check_env, network, NETWORK_ROWS), NN_OK);
	CHECK_EQUAL(nn_network_backward(&check_env, network, NETWORK_ROWS), NN_OK);
	for (int i = 0; i < NETWORK_ROWS * 2; i++)
		total += network->output.values[i] * network->output_gradient.values[i];
	CHECK_NEAR(total, compute_expected_objective(network), 1e-4);
	for (const NnDenseLayer *layer = network->layers; layer < network->layers + network->layer_count; layer++)
		for (int i = 0; i < layer->weights.rows * layer->weights.cols; i++)
			CHECK_NEAR(
			    layer->gradient.values[i],
			    reference_compute_derivative(compute_expected_objective, network, &layer->weights.values[i]),
			    1e-4);
}

TEST(network_gradients_match_finite_differences)
{
	NnArena arena = {.env = &check_env};
	NnRng rng = {1};

	CHECK_EQUAL(nn_linalg_load_blas(), NN_OK);

	/* One case per activation, then a network without hidden layers. */
	for (int kind = 0; kind <= NN_ACTIVATION_LAST + 1; kind++)
	{
		const bool is_folded = kind == NN_ACTIVATION_NONE;
		NnNetworkConfig config = {NETWORK_INPUTS,  2, {3, 4}, kind, kind == NN_ACTIVATION_SILU,
		                          NETWORK_ROWS + 5};
		NnNetwork network;

		if (kind > NN_ACTIVATION_LAST)
			config = (NnNetworkConfig){NETWORK_INPUTS, 2, .max_batch_size = NETWORK_ROWS};
		CHECK_EQUAL((is_folded ? nn_folded_network_create : nn_network_create)(&arena, config, &network),
		            NN_OK);
		fill_normal(network.parameters, network.parameter_count, 0.7, &rng);
		fill_normal(network.input.values, config.max_batch_size * NETWORK_INPUTS, 0.2, &rng);
		fill_normal(network.output_gradient.values, config.max_batch_size * 2, 0.1, &rng);
		check_passes(&network);
		if (is_folded)
		{
			const double expected = compute_expected_objective(&network);

			CHECK_EQUAL(nn_folded_network_collapse(&check_env, &network), NN_OK);
			CHECK_EQUAL(network.layer_count, 1);
			CHECK_NEAR(compute_expected_objective(&network), expected, 1e-4);
			check_passes(&network);
		}
	}
	nn_arena_free(&arena);
}
