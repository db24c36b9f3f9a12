/*
 * Forward and backward passes of a folded network.
 *
 * A chain of affine layers is one affine map. Multiplying the layers from the output end makes the hidden
 * layers cost as much as a batch of out_dims rows, whatever the batch size.
 */
#include "core/train/pairwise/folded_network.h"

#include <string.h>

#include "core/math/linalg.h"
#include "core/train/elementwise.h"

/* The network's pass_state has one per layer. Both matrices have the layer's rows and out_dims columns. */
typedef struct FoldedLayer
{
	NnMatrix product;  /* of this layer and all later ones */
	NnMatrix gradient; /* of the loss with respect to `product` */
} FoldedLayer;

static void
copy_matrix(const NnMatrix *destination, const NnMatrix *source)
{
	memcpy(destination->values, source->values, sizeof(float) * source->rows * source->cols);
}

/* Recomputes every layer's product from the current weights. */
static NnStatus
fold_layers(const NnEnv *env, const NnNetwork *network)
{
	const FoldedLayer *folded = network->pass_state;
	const int last = network->hidden_layer_count;

	copy_matrix(&folded[last].product, &network->layers[last].weights);
	for (int i = last - 1; i >= 0; i--)
	{
		NnMatrix next_product = nn_dense_exclude_bias(&folded[i + 1].product);

		NN_TRY(nn_gemm_parallel(env, 1, &network->layers[i].weights, NN_NO_TRANSPOSE, &next_product,
		                        NN_NO_TRANSPOSE, 0, &folded[i].product));
		nn_elementwise_add(nn_dense_get_bias(&folded[i].product), nn_dense_get_bias(&folded[i + 1].product),
		                   next_product.cols);
	}
	return NN_OK;
}

static NnStatus
run_forward_pass(const NnEnv *env, const NnNetwork *network, int row_count)
{
	const FoldedLayer *folded = network->pass_state;
	NnMatrix weights = nn_dense_exclude_bias(&folded[0].product);
	NnMatrix out = nn_matrix_slice_rows(&network->output, 0, row_count);

	NN_TRY(fold_layers(env, network));
	for (int row = 0; row < row_count; row++)
		memcpy(nn_matrix_get_row(&out, row), nn_dense_get_bias(&folded[0].product), sizeof(float) * out.cols);
	return nn_gemm_parallel(env, 1, &network->input, NN_NO_TRANSPOSE, &weights, NN_NO_TRANSPOSE, 1, &out);
}

/* Applies the chain rule to fold_layers, from the first layer to the last. */
static NnStatus
run_backward_pass(const NnEnv *env, const NnNetwork *network, int row_count)
{
	const FoldedLayer *folded = network->pass_state;
	const int last = network->hidden_layer_count;
	NnMatrix delta = nn_matrix_slice_rows(&network->output_gradient, 0, row_count);
	NnMatrix first_gradient = nn_dense_exclude_bias(&folded[0].gradient);

	NN_TRY(
	    nn_gemm_parallel(env, 1, &network->input, NN_TRANSPOSE, &delta, NN_NO_TRANSPOSE, 0, &first_gradient));
	nn_elementwise_sum_rows(&delta, nn_dense_get_bias(&folded[0].gradient));
	for (int i = 0; i < last; i++)
	{
		const NnDenseLayer *layer = &network->layers[i];
		const NnMatrix *gradient = &folded[i].gradient;
		NnMatrix next_product = nn_dense_exclude_bias(&folded[i + 1].product);
		NnMatrix next_gradient = nn_dense_exclude_bias(&folded[i + 1].gradient);

		NN_TRY(nn_gemm_parallel(env, 1, gradient, NN_NO_TRANSPOSE, &next_product, NN_TRANSPOSE, 0,
		                        &layer->gradient));
		NN_TRY(nn_gemm_parallel(env, 1, &layer->weights, NN_TRANSPOSE, gradient, NN_NO_TRANSPOSE, 0,
		                        &next_gradient));
		memcpy(nn_dense_get_bias(&folded[i + 1].gradient), nn_dense_get_bias(gradient),
		       sizeof(float) * gradient->cols);
	}
	copy_matrix(&network->layers[last].gradient, &folded[last].gradient);
	return NN_OK;
}

NnStatus
nn_folded_network_create(NnArena *arena, NnNetworkConfig config, NnNetwork *network)
{
	NN_ASSERT(config.activation == NN_ACTIVATION_NONE && !config.has_skip_connection);

	NN_TRY(nn_network_create_without_passes(arena, config, network));

	FoldedLayer *folded = NN_NEW(arena, FoldedLayer, network->layer_count);

	for (int i = 0; !arena->failed && i < network->layer_count; i++)
	{
		folded[i].product = nn_matrix_create(arena, network->layers[i].weights.rows, config.out_dims);
		folded[i].gradient = nn_matrix_create(arena, network->layers[i].weights.rows, config.out_dims);
	}
	network->forward = run_forward_pass;
	network->backward = run_backward_pass;
	network->pass_state = folded;
	return arena->failed ? NN_NO_MEMORY : NN_OK;
}

NnStatus
nn_folded_network_collapse(const NnEnv *env, NnNetwork *network)
{
	NN_ASSERT(network->forward == run_forward_pass);

	const FoldedLayer *folded = network->pass_state;

	NN_TRY(fold_layers(env, network));
	nn_network_replace_layers(network, folded[0].product, folded[0].gradient);
	return NN_OK;
}
