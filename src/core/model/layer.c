/* Allocation, weight quantization and inference for one layer. */
#include "core/model/layer.h"

#include "core/simd/vector_math.h"

void
nn_layer_alloc_weights(NnArena *arena, NnLayer *layer)
{
	NN_ASSERT(layer->in_dims > 0 && layer->out_dims > 0);

	const int padded_out_dims = NN_ROUND_UP(layer->out_dims, NN_LANES);

	layer->padded_out_dims = padded_out_dims;
	layer->bias = NN_NEW(arena, float, padded_out_dims);
	if (!layer->is_quantized)
		layer->weights = NN_NEW(arena, float, (size_t) layer->in_dims *padded_out_dims);
	else
		layer->quantized = (NnQuantizedWeights){
		    .in_dims = layer->in_dims,
		    .padded_out_dims = padded_out_dims,
		    .values =
		        NN_NEW(arena, uint8_t, (size_t) NN_ROUND_UP(layer->in_dims, NN_LANES) * padded_out_dims),
		    .scales = NN_NEW(arena, float, padded_out_dims)};
}

/* Quantizes the weights of one output symmetrically, scaled by their largest magnitude. */
static void
quantize_output_weights(const NnQuantizedWeights *quantized, int output, const float *weights, size_t stride,
                        float factor)
{
	float max_magnitude = 0;

	for (int i = 0; i < quantized->in_dims; i++)
		max_magnitude = fmaxf(max_magnitude, fabsf(weights[i * stride]));
	quantized->scales[output] = factor * max_magnitude / INT8_MAX;
	for (int i = 0; i < quantized->in_dims && max_magnitude > 0; i++)
		*nn_kernels_locate_weight(quantized, i, output) =
		    (uint8_t) (NN_WEIGHT_ZERO_POINT + lrintf(weights[i * stride] / max_magnitude * INT8_MAX));
}

void
nn_layer_set_weights(const NnLayer *layer, const NnMatrix *weights, NnTranspose orientation, float factor)
{
	const size_t stride = orientation == NN_NO_TRANSPOSE ? weights->cols : 1;

	for (int j = 0; j < layer->out_dims; j++)
	{
		const float *output_weights =
		    orientation == NN_NO_TRANSPOSE ? weights->values + j : nn_matrix_get_row(weights, j);

		if (!layer->is_quantized)
			for (size_t i = 0; i < (size_t) layer->in_dims; i++)
				layer->weights[i * layer->padded_out_dims + j] = factor * output_weights[i * stride];
		else
			quantize_output_weights(&layer->quantized, j, output_weights, stride, factor);
	}
}

float
nn_layer_get_weight(const NnLayer *layer, int input, int output)
{
	NN_ASSERT(input >= 0 && input < layer->in_dims && output >= 0 && output < layer->padded_out_dims);

	if (!layer->is_quantized)
		return layer->weights[(size_t) input * layer->padded_out_dims + output];
	return (float) (*nn_kernels_locate_weight(&layer->quantized, input, output) - NN_WEIGHT_ZERO_POINT) *
	       layer->quantized.scales[output];
}

NN_VECTORIZED static void
add_bias(const float *restrict bias, int padded_out_dims, float *restrict values)
{
	for (int offset = 0; offset < padded_out_dims; offset += NN_LANES)
		for (int j = offset; j < offset + NN_LANES; j++)
			values[j] += bias[j];
}

static void
apply_activation(NnActivation activation, float *values, int count)
{
	if (activation == NN_ACTIVATION_SILU)
		nn_kernels.silu(values, count);
	else if (activation == NN_ACTIVATION_RELU)
		for (int i = 0; i < count; i++)
			values[i] = nn_relu(values[i]);
	else if (activation == NN_ACTIVATION_TANH)
		for (int i = 0; i < count; i++)
			values[i] = nn_tanh(values[i]);
}

void
nn_layer_apply(const NnLayer *layer, const NnMatrix *in, const NnMatrix *out, bool use_blas)
{
	NN_ASSERT(in->cols >= layer->in_dims && out->cols == layer->padded_out_dims && in->rows == out->rows);

	for (int row = 0; row < out->rows; row++)
	{
		float *sums = nn_matrix_get_row(out, row);

		add_bias(layer->bias, layer->padded_out_dims, sums);
		if (layer->is_quantized)
			nn_kernels.dense_quantized(&layer->quantized, nn_matrix_get_row(in, row), sums);
		else if (!use_blas)
			nn_kernels.dense(layer->weights, layer->in_dims, layer->padded_out_dims,
			                 nn_matrix_get_row(in, row), sums);
	}
	if (!layer->is_quantized && use_blas)
		nn_gemm(1, in, NN_NO_TRANSPOSE, &(NnMatrix){layer->weights, layer->in_dims, layer->padded_out_dims},
		        NN_NO_TRANSPOSE, 1, out);
	apply_activation(layer->activation, out->values, out->rows * layer->padded_out_dims);
}
