/* Construction of models, and inference. */
#include "core/model/model.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "core/base/thread_pool.h"
#include "core/simd/vector_math.h"

/* The largest magnitude that the layers receive. It keeps their sums far from overflow. */
#define MAX_INPUT_MAGNITUDE 1e24F

/* If a model's scale is within this factor of 1, inputs can be centered in float without underflow. */
#define MAX_FLOAT_SCALE 1e25

/* Limits on the rows and the scratch space of one task. */
#define MAX_BLOCK_ROWS 256
#define MAX_BLOCK_FLOATS (1 << 20)

/* Multiply-adds per thread between cancellation checks. */
#define WORK_PER_CANCEL_CHECK 1e9

NnLayer *
nn_model_add_layer(NnArena *arena, NnModel *model, NnLayer config)
{
	NN_ASSERT(model->layer_count < NN_MODEL_MAX_LAYERS);
	NN_ASSERT(config.source >= 0 && config.source <= model->layer_count);

	NnLayer *layer = &model->layers[model->layer_count++];

	*layer = config;
	layer->in_dims = config.source == 0 ? model->in_dims : model->layers[config.source - 1].out_dims;
	nn_layer_alloc_weights(arena, layer);
	return layer;
}

NnModel
nn_model_create_empty_pca(NnArena *arena, int in_dims, int out_dims)
{
	return (NnModel){.method = NN_METHOD_PCA,
	                 .metric = NN_MODEL_L2,
	                 .in_dims = in_dims,
	                 .out_dims = out_dims,
	                 .mean = NN_NEW(arena, float, in_dims),
	                 .scale = 1,
	                 .record = {.recall = NAN, .pca_recall = NAN}};
}

NnStatus
nn_model_create_from_components(NnArena *arena, const float *mean, const NnMatrix *components, NnModel *model)
{
	*model = nn_model_create_empty_pca(arena, components->cols, components->rows);

	const NnLayer *layer =
	    nn_model_add_layer(arena, model, (NnLayer){.is_output = true, .out_dims = components->rows});

	if (arena->failed)
		return NN_NO_MEMORY;
	memcpy(model->mean, mean, sizeof(float) * components->cols);
	nn_layer_set_weights(layer, components, NN_TRANSPOSE, 1);
	return NN_OK;
}

/* Stores the value, and returns whether it is NaN or exceeds MAX_INPUT_MAGNITUDE. */
NN_INLINE int
store_and_test_range(float *destination, float value)
{
	*destination = value;
	return !(fabsf(value) <= MAX_INPUT_MAGNITUDE);
}

/* Writes (in * inverse_norm - mean) * scale, and returns whether all of it is within MAX_INPUT_MAGNITUDE. */
NN_VECTORIZED static bool
center_input(NnVector in, double inverse_norm, const float *mean, double scale, float *restrict out)
{
	const double *doubles = in.values;
	const float *floats = in.values;
	int is_out_of_range = 0;

	if (in.is_float8)
		for (int i = 0; i < in.dims; i++)
			is_out_of_range |=
			    store_and_test_range(&out[i], (float) ((doubles[i] * inverse_norm - mean[i]) * scale));
	else
		for (int i = 0; i < in.dims; i++)
			is_out_of_range |=
			    store_and_test_range(&out[i], (float) ((floats[i] * inverse_norm - mean[i]) * scale));
	return !is_out_of_range;
}

/*
 * As center_input with inverse_norm = 1, in single precision, which is twice as fast. A difference of floats
 * rounds identically whether or not it is computed in double, so the element type does not affect the result.
 */
NN_VECTORIZED static bool
center_input_in_float(NnVector in, const float *mean, float scale, float *restrict out)
{
	const double *doubles = in.values;
	const float *floats = in.values;
	int is_out_of_range = 0;

	if (in.is_float8)
		for (int i = 0; i < in.dims; i++)
			is_out_of_range |= store_and_test_range(&out[i], (float) (doubles[i] - mean[i]) * scale);
	else
		for (int i = 0; i < in.dims; i++)
			is_out_of_range |= store_and_test_range(&out[i], (floats[i] - mean[i]) * scale);
	return !is_out_of_range;
}

NN_COLD static double
preprocess_tiny_vector(const NnModel *model, NnVector in, float *preprocessed)
{
	double rescaled[NN_MAX_DIMS];

	nn_vector_rescale(in, rescaled);
	return nn_model_preprocess_input(model, (NnVector){rescaled, in.dims, true}, preprocessed);
}

double
nn_model_preprocess_input(const NnModel *model, NnVector in, float *preprocessed)
{
	NN_ASSERT(in.dims == model->in_dims && in.dims <= NN_MAX_DIMS);

	double inverse_norm = 1;
	double max_magnitude = 0;

	if (model->metric == NN_MODEL_L2 && model->scale > 1 / MAX_FLOAT_SCALE &&
	    model->scale < MAX_FLOAT_SCALE &&
	    center_input_in_float(in, model->mean, (float) (1 / model->scale), preprocessed))
		return model->scale;
	if (model->metric == NN_MODEL_COSINE)
	{
		const double sq_norm = nn_kernels.dot(in, in);

		if (nn_vector_is_tiny(in, sq_norm))
			return preprocess_tiny_vector(model, in, preprocessed);
		inverse_norm = sq_norm > 0 ? 1 / sqrt(sq_norm) : 0;
	}
	if (center_input(in, inverse_norm, model->mean, 1 / model->scale, preprocessed))
		return model->scale;

	/* Scale an outlier down and its result back up. At this magnitude the layers are linear along a ray. */
	for (int i = 0; i < in.dims; i++)
	{
		if (!isfinite(nn_vector_get_element(in, i)))
			return NAN;
		max_magnitude =
		    fmax(max_magnitude, fabs(nn_vector_get_element(in, i) * inverse_norm - model->mean[i]));
	}
	center_input(in, inverse_norm, model->mean, MAX_INPUT_MAGNITUDE / max_magnitude, preprocessed);
	return max_magnitude / MAX_INPUT_MAGNITUDE;
}

/* Writes sum * factor, with NaN replaced by 0 and infinities by the largest finite floats. */
NN_VECTORIZED static void
scale_and_clamp_output(const float *sum, int count, double factor, float *out)
{
	for (int i = 0; i < count; i++)
	{
		float value = (float) (sum[i] * factor);

		value = value == value ? value : 0;
		value = value < FLT_MAX ? value : FLT_MAX;
		out[i] = value > -FLT_MAX ? value : -FLT_MAX;
	}
}

size_t
nn_model_count_scratch_floats(const NnModel *model)
{
	size_t float_count = model->in_dims + NN_ROUND_UP(model->out_dims, NN_LANES);

	for (int i = 0; i < model->layer_count; i++)
		float_count += model->layers[i].is_output ? 0 : model->layers[i].padded_out_dims;
	return float_count;
}

/*
 * `scratch` starts with the preprocessed rows. Returns the padded sum of the output layers, which is stored
 * after them.
 */
static NnMatrix
apply_layers(const NnModel *model, float *scratch, int row_count, bool use_blas)
{
	NnMatrix activations[NN_MODEL_MAX_LAYERS + 1] = {{scratch, row_count, model->in_dims}};
	NnMatrix sum = {nn_matrix_get_row(&activations[0], row_count), row_count,
	                NN_ROUND_UP(model->out_dims, NN_LANES)};
	float *free_space = nn_matrix_get_row(&sum, row_count);

	memset(sum.values, 0,
	       sizeof(float) * row_count * (nn_model_count_scratch_floats(model) - model->in_dims));
	for (int i = 0; i < model->layer_count; i++)
	{
		const NnLayer *layer = &model->layers[i];
		NnMatrix *out = &activations[i + 1];

		*out = layer->is_output ? sum : (NnMatrix){free_space, row_count, layer->padded_out_dims};
		if (!layer->is_output)
			free_space = nn_matrix_get_row(out, row_count);
		nn_layer_apply(layer, &activations[layer->source], out, use_blas);
	}
	return sum;
}

/* For a single layer and row, the overhead of apply_layers would take as long as the product. */
NN_VECTORIZED static float *
apply_single_layer(const NnLayer *layer, float *scratch)
{
	NN_ASSERT(layer->is_output && !layer->is_quantized && layer->source == 0);

	float *restrict sum = scratch + layer->in_dims;
	const float *restrict bias = layer->bias;

	for (int offset = 0; offset < layer->padded_out_dims; offset += NN_LANES)
		for (int j = offset; j < offset + NN_LANES; j++)
			sum[j] = 0 + bias[j];
	nn_kernels.dense(layer->weights, layer->in_dims, layer->padded_out_dims, scratch, sum);
	return sum;
}

bool
nn_model_apply(const NnModel *model, NnVector in, float *scratch, float *out)
{
	double factor = nn_model_preprocess_input(model, in, scratch);

	if (isnan(factor))
		return false;

	const float *sum = model->layer_count == 1 ? apply_single_layer(model->layers, scratch)
	                                           : apply_layers(model, scratch, 1, false).values;

	scale_and_clamp_output(sum, model->out_dims, factor, out);
	return true;
}

typedef struct BatchState
{
	const NnModel *model;
	const NnMatrix *in;
	const NnMatrix *out;
	int block_size;
	size_t floats_per_worker;
	float *scratch;
} BatchState;

static void
apply_block(void *context, int task, int worker)
{
	const BatchState *state = context;
	const NnModel *model = state->model;
	int first_row = task * state->block_size;
	int row_count = NN_MIN(state->block_size, state->in->rows - first_row);
	NnMatrix preprocessed = {state->scratch + worker * state->floats_per_worker, row_count, model->in_dims};
	double factors[MAX_BLOCK_ROWS];

	for (int row = 0; row < row_count; row++)
	{
		NnVector in = {nn_matrix_get_row(state->in, first_row + row), model->in_dims, false};

		factors[row] = nn_model_preprocess_input(model, in, nn_matrix_get_row(&preprocessed, row));
	}

	NnMatrix sum = apply_layers(model, preprocessed.values, row_count, true);

	for (int row = 0; row < row_count; row++)
		scale_and_clamp_output(nn_matrix_get_row(&sum, row), model->out_dims, factors[row],
		                       nn_matrix_get_row(state->out, first_row + row));
}

static double
count_weights(const NnModel *model)
{
	double count = 0;

	for (int i = 0; i < model->layer_count; i++)
		count += (double) model->layers[i].in_dims * model->layers[i].padded_out_dims;
	return count;
}

NnStatus
nn_model_apply_batch(const NnEnv *env, const NnModel *model, const NnMatrix *in, const NnMatrix *out)
{
	NN_ASSERT(in->cols == model->in_dims && out->cols >= model->out_dims && out->rows >= in->rows);

	NN_TRY(nn_linalg_load_blas());
	if (in->rows == 0)
		return NN_OK;

	NnArena arena = {.env = env};
	size_t floats_per_row = nn_model_count_scratch_floats(model);
	int block_size = NN_MIN(in->rows, (int) NN_MIN(MAX_BLOCK_ROWS, MAX_BLOCK_FLOATS / floats_per_row));
	int block_count = nn_count_row_blocks(in->rows, block_size);
	int blocks_per_cancel_check =
	    (int) ceil(WORK_PER_CANCEL_CHECK / (count_weights(model) + 1e4) / block_size);
	BatchState state = {model, in, out, block_size, floats_per_row * block_size, NULL};

	state.scratch = NN_NEW(&arena, float, state.floats_per_worker *NN_MIN(env->thread_count, block_count));

	const NnStatus status =
	    arena.failed
	        ? NN_NO_MEMORY
	        : nn_parallel_for_cancelable(env, block_count, blocks_per_cancel_check, apply_block, &state);

	nn_arena_free(&arena);
	return status;
}

/*
 * Multiplies the first transform->cols columns of `rows` by `transform`. `buffers` holds 2 * MAX_BLOCK_ROWS
 * such rows.
 */
static NnStatus
transform_rows(const NnEnv *env, const NnMatrix *rows, const NnMatrix *transform, float *buffers)
{
	size_t row_bytes = sizeof(float) * transform->cols;

	for (int first_row = 0; first_row < rows->rows; first_row += MAX_BLOCK_ROWS)
	{
		NnMatrix input = {buffers, NN_MIN(MAX_BLOCK_ROWS, rows->rows - first_row), transform->cols};
		NnMatrix output = {nn_matrix_get_row(&input, MAX_BLOCK_ROWS), input.rows, transform->cols};

		for (int row = 0; row < input.rows; row++)
			memcpy(nn_matrix_get_row(&input, row), nn_matrix_get_row(rows, first_row + row), row_bytes);
		NN_TRY(nn_gemm_parallel(env, 1, &input, NN_NO_TRANSPOSE, transform, NN_NO_TRANSPOSE, 0, &output));
		for (int row = 0; row < input.rows; row++)
			memcpy(nn_matrix_get_row(rows, first_row + row), nn_matrix_get_row(&output, row), row_bytes);
	}
	return NN_OK;
}

NnStatus
nn_model_transform_outputs(const NnEnv *env, NnModel *model, const NnMatrix *transform)
{
	NN_ASSERT(transform->rows == model->out_dims && transform->cols == model->out_dims);

	NN_TRY(nn_linalg_load_blas());

	NnArena arena = {.env = env};
	float *buffers = NN_NEW(&arena, float, (size_t) 2 * MAX_BLOCK_ROWS * model->out_dims);
	NnStatus status = arena.failed ? NN_NO_MEMORY : NN_OK;

	for (int i = 0; status == NN_OK && i < model->layer_count; i++)
	{
		const NnLayer *layer = &model->layers[i];

		if (!layer->is_output)
			continue;
		status = transform_rows(env, &(NnMatrix){layer->weights, layer->in_dims, layer->padded_out_dims},
		                        transform, buffers);
		if (status == NN_OK)
			status =
			    transform_rows(env, &(NnMatrix){layer->bias, 1, layer->padded_out_dims}, transform, buffers);
	}
	nn_arena_free(&arena);
	return status;
}
