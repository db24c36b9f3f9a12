/* The network being trained: a multilayer perceptron with an optional linear skip connection. */
#ifndef NN_TRAIN_NETWORK_H
#define NN_TRAIN_NETWORK_H

#include "core/base/rng.h"
#include "core/model/model.h"

#define NN_NETWORK_MAX_HIDDEN 8
#define NN_NETWORK_MAX_LAYERS (NN_NETWORK_MAX_HIDDEN + 2)

typedef struct NnNetworkConfig
{
	int in_dims;
	int out_dims;
	int hidden_widths[NN_NETWORK_MAX_HIDDEN]; /* terminated by 0 unless full */
	NnActivation activation;                  /* of the hidden layers */
	bool has_skip_connection; /* adds an affine function of the input to the output; requires an activation */
	int max_batch_size;       /* rows per pass */
} NnNetworkConfig;

typedef struct NnDenseLayer
{
	/* One row per input, then the bias row. These point into the network's `parameters` and `gradients`. */
	NnMatrix weights;
	NnMatrix gradient;

	/* Buffers of the standard passes, with one row per batch row. */
	NnMatrix in;
	NnMatrix out;
	NnMatrix activation_derivative; /* hidden layers only */
	NnMatrix delta;                 /* gradient of the loss with respect to the pre-activation */
} NnDenseLayer;

typedef struct NnNetwork NnNetwork;

/* An implementation of nn_network_forward or nn_network_backward. */
typedef NnStatus (*NnNetworkPass)(const NnEnv *env, const NnNetwork *network, int row_count);

struct NnNetwork
{
	NnNetworkConfig config;
	int hidden_layer_count;
	int layer_count;
	NnDenseLayer layers[NN_NETWORK_MAX_LAYERS]; /* hidden layers, output layer, then any skip connection */
	int parameter_count;
	float *parameters;
	float *gradients; /* same layout as `parameters` */
	NnMatrix input;   /* filled by the caller before a forward pass */
	NnMatrix output;
	NnMatrix output_gradient; /* filled by the caller before a backward pass */

	NnNetworkPass forward;
	NnNetworkPass backward;
	void *pass_state; /* private to those two */
};

/*
 * Creates a network with zero weights and the standard passes in `arena`. Hidden layers require an
 * activation; see pairwise/folded_network.h for those without. Returns NN_NO_MEMORY on failure.
 */
NnStatus nn_network_create(NnArena *arena, NnNetworkConfig config, NnNetwork *network);

/* Like nn_network_create, but without the layers' buffers. The caller sets `forward` and `backward`. */
NnStatus nn_network_create_without_passes(NnArena *arena, NnNetworkConfig config, NnNetwork *network);

/*
 * Turns `network` into a single affine layer with the standard passes, without allocating. `weights` and
 * `gradient` have in_dims + 1 rows and out_dims columns, and must outlive the network.
 */
void nn_network_replace_layers(NnNetwork *network, NnMatrix weights, NnMatrix gradient);

/*
 * Computes the first row_count rows of `output`, at most max_batch_size. Runs parallel tasks, so a task must
 * not call it. May return NN_CANCELED.
 */
NnStatus nn_network_forward(const NnEnv *env, const NnNetwork *network, int row_count);

/*
 * Computes `gradients` after a forward pass over the same rows. Threads and errors are as for
 * nn_network_forward.
 */
NnStatus nn_network_backward(const NnEnv *env, const NnNetwork *network, int row_count);

/*
 * Draws a layer's weights and biases uniformly from [-bound, bound], where bound = gain / sqrt(input count).
 */
void nn_dense_randomize_weights(const NnDenseLayer *layer, double gain, NnRng *rng);

/* Returns a view of a weight or gradient matrix without its bias row. */
static inline NnMatrix
nn_dense_exclude_bias(const NnMatrix *weights)
{
	return nn_matrix_slice_rows(weights, 0, weights->rows - 1);
}

/* Returns the bias row of a weight or gradient matrix. */
static inline float *
nn_dense_get_bias(const NnMatrix *weights)
{
	return nn_matrix_get_row(weights, weights->rows - 1);
}

#endif
