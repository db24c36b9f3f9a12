/* One layer of a model, laid out for the kernels. */
#ifndef NN_MODEL_LAYER_H
#define NN_MODEL_LAYER_H

#include "core/math/linalg.h"
#include "core/simd/kernels.h"

/* These numbers are stored in models. */
typedef enum NnActivation
{
	NN_ACTIVATION_NONE = 0,
	NN_ACTIVATION_SILU = 1,
	NN_ACTIVATION_RELU = 2,
	NN_ACTIVATION_TANH = 3,
	NN_ACTIVATION_LAST = NN_ACTIVATION_TANH
} NnActivation;

/*
 * out = activation(bias + in * weights). Each row reads every weight once, so inference is bound by the cache
 * that holds the weights. A hidden layer may therefore be quantized: its weights to 8 bits, and its inputs to
 * 16.
 */
typedef struct NnLayer
{
	int source;     /* 0 reads the model's input, and i + 1 reads the earlier layer i */
	bool is_output; /* the model returns the sum of these layers, which have no activation */
	bool is_quantized;
	NnActivation activation;
	int in_dims;
	int out_dims;
	int padded_out_dims; /* out_dims rounded up to NN_LANES; the padding is zero */
	float *bias;         /* padded_out_dims values */

	float *weights; /* in_dims x padded_out_dims, unless is_quantized */
	NnQuantizedWeights quantized;
} NnLayer;

/*
 * Sets padded_out_dims and allocates zeroed weights and biases in `arena`, given in_dims, out_dims and
 * is_quantized. The caller checks arena->failed.
 */
void nn_layer_alloc_weights(NnArena *arena, NnLayer *layer);

/*
 * Sets the weights to factor * weights, quantizing them if the layer is quantized. The matrix has one row per
 * input, or one per output with NN_TRANSPOSE.
 */
void nn_layer_set_weights(const NnLayer *layer, const NnMatrix *weights, NnTranspose orientation,
                          float factor);

/* Returns one weight, dequantized if the layer is quantized. */
float nn_layer_get_weight(const NnLayer *layer, int input, int output);

/*
 * out = activation(out + bias + in * weights). `out` has padded_out_dims columns, and `in` at least in_dims.
 * The result is bitwise identical on every CPU unless use_blas, which requires nn_linalg_load_blas. A task
 * may call it.
 */
void nn_layer_apply(const NnLayer *layer, const NnMatrix *in, const NnMatrix *out, bool use_blas);

#endif
