/* Model inference and serialization. */
#include <float.h>
#include <string.h>

#include "check.h"
#include "core/base/rng.h"
#include "core/math/linalg.h"
#include "core/model/codec.h"
#include "core/simd/kernels.h"
#include "samples.h"

#define IN_DIMS 7
#define OUT_DIMS 3

/* Returns a model with padded layers, a layer with no activation, a quantized layer and two output layers. */
static NnModel
create_random_model(NnArena *arena, NnModelMetric metric)
{
	const NnLayer configs[] = {
	    {.source = 0, .out_dims = 5},
	    {.source = 1, .is_quantized = true, .activation = NN_ACTIVATION_SILU, .out_dims = 17},
	    {.source = 2, .is_output = true, .out_dims = OUT_DIMS},
	    {.source = 1, .is_output = true, .out_dims = OUT_DIMS}};
	NnModel model = {
	    .method = NN_METHOD_NEURAL,
	    .metric = metric,
	    .in_dims = IN_DIMS,
	    .out_dims = OUT_DIMS,
	    .mean = sample_generate_normal(arena, 1, IN_DIMS, 1, 1).values,
	    .scale = 2.5,
	    .record = {1234, 0.5F, NAN, 1, NN_NEW(arena, NnEpochRecord, 1), 2, NN_NEW(arena, uint32_t, 2)}};
	NnRng rng = {2};

	model.record.history[0] = (NnEpochRecord){2, 40, 1.5F, 0.25F, {0.1F, 0.2F, 0.5F, NAN}};
	for (int i = 0; i < 4; i++)
	{
		const NnLayer *layer = nn_model_add_layer(arena, &model, configs[i]);
		NnMatrix weights = sample_generate_normal(arena, layer->out_dims, layer->in_dims, 0.8, i);

		nn_layer_set_weights(layer, &weights, NN_TRANSPOSE, 1);
		for (int j = 0; j < layer->out_dims; j++)
			layer->bias[j] = (float) nn_rng_next_normal(&rng);
	}
	return model;
}

TEST(model_quantized_layer_has_a_scale_per_output)
{
	NnArena arena = {.env = &check_env};
	NnLayer layer = {.is_quantized = true, .in_dims = NN_INPUT_CHUNK_SIZE + 21, .out_dims = 35};
	NnMatrix weights = sample_generate_normal(&arena, layer.in_dims, layer.out_dims, 1, 3);

	for (int i = 0; i < layer.in_dims; i++)
		for (int j = 0; j < layer.out_dims; j++)
			nn_matrix_get_row(&weights, i)[j] *= j == 0 ? 0 : ldexpf(1, -j);
	nn_layer_alloc_weights(&arena, &layer);
	nn_layer_set_weights(&layer, &weights, NN_NO_TRANSPOSE, 3);

	/*
	 * Every weight is within 5 standard deviations, so half a quantization step is under 2% of one deviation.
	 */
	for (int i = 0; i < layer.in_dims; i++)
		for (int j = 0; j < layer.out_dims; j++)
			CHECK_NEAR(nn_layer_get_weight(&layer, i, j), 3 * nn_matrix_get_row(&weights, i)[j],
			           ldexp(3, -j) / 50);
	nn_arena_free(&arena);
}

/* A layer's values, and bounds on the error that quantizing inputs can cause in them. */
typedef struct Activations
{
	double values[32];
	double tolerances[32];
} Activations;

static Activations
apply_reference_layer(const NnLayer *layer, const Activations *in)
{
	const double max_derivative = 1.1; /* of SiLU */
	double half_step = 0;
	Activations out = {{0}};

	for (int i = 0; i < layer->in_dims && layer->is_quantized; i++)
		half_step = fmax(half_step, fabs(in->values[i]) / INT16_MAX / 2);
	for (int j = 0; j < layer->out_dims; j++)
	{
		double sum = layer->bias[j];

		for (int i = 0; i < layer->in_dims; i++)
		{
			sum += in->values[i] * nn_layer_get_weight(layer, i, j);
			out.tolerances[j] +=
			    max_derivative * (in->tolerances[i] + half_step) * fabsf(nn_layer_get_weight(layer, i, j));
		}
		out.values[j] = sample_apply_activation(layer->activation, sum);
	}
	return out;
}

static Activations
apply_reference_model(const NnModel *model, const float *in)
{
	Activations activations[5] = {{{0}}};
	Activations out = {{0}};
	double sq_norm = 0;

	for (int i = 0; i < IN_DIMS; i++)
		sq_norm += (double) in[i] * in[i];
	for (int i = 0; i < IN_DIMS; i++)
		activations[0].values[i] =
		    (in[i] / (model->metric == NN_MODEL_COSINE ? sqrt(sq_norm) : 1) - model->mean[i]) / model->scale;
	for (int l = 0; l < model->layer_count; l++)
	{
		activations[l + 1] = apply_reference_layer(&model->layers[l], &activations[model->layers[l].source]);
		for (int j = 0; j < OUT_DIMS && model->layers[l].is_output; j++)
		{
			out.values[j] += activations[l + 1].values[j] * model->scale;
			out.tolerances[j] += activations[l + 1].tolerances[j] * model->scale;
		}
	}
	return out;
}

TEST(model_matches_a_reference_by_row_and_in_batches)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_normal(&arena, 600, IN_DIMS, 1, 5);

	for (int metric = NN_MODEL_L2; metric <= NN_MODEL_COSINE; metric++)
	{
		NnModel model = create_random_model(&arena, metric);
		NnMatrix single = sample_reduce_rows(&arena, &model, &rows);
		NnMatrix batch = nn_matrix_create(&arena, rows.rows, OUT_DIMS);

		CHECK_EQUAL(nn_model_apply_batch(&check_env, &model, &rows, &batch), NN_OK);
		for (int row = 0; row < rows.rows; row++)
		{
			const Activations expected = apply_reference_model(&model, nn_matrix_get_row(&rows, row));

			for (int k = 0; k < OUT_DIMS; k++)
			{
				CHECK_NEAR(nn_matrix_get_row(&single, row)[k], expected.values[k], expected.tolerances[k]);
				CHECK_NEAR(nn_matrix_get_row(&batch, row)[k], expected.values[k], expected.tolerances[k]);
			}
		}
	}
	nn_arena_free(&arena);
}

TEST(model_is_bitwise_identical_at_every_level_and_for_doubles)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_normal(&arena, 200, IN_DIMS, 1.5, 5);

	for (int metric = NN_MODEL_L2; metric <= NN_MODEL_COSINE; metric++)
	{
		NnModel model = create_random_model(&arena, metric);
		NnMatrix expected = sample_reduce_rows(&arena, &model, &rows);
		double doubles[IN_DIMS];
		float out[OUT_DIMS];

		for (int level = 0; level < NN_SIMD_LEVEL_COUNT; level++)
		{
			nn_kernels_select_level(level);
			CHECK_BYTES_EQUAL(sample_reduce_rows(&arena, &model, &rows).values, expected.values,
			                  sizeof(out) * rows.rows);
		}
		for (int i = 0; i < IN_DIMS; i++)
			doubles[i] = rows.values[i];
		nn_model_apply(&model, (NnVector){doubles, IN_DIMS, true},
		               NN_NEW(&arena, float, nn_model_count_scratch_floats(&model)), out);
		CHECK_BYTES_EQUAL(out, expected.values, sizeof(out));
	}
	nn_arena_free(&arena);
}

TEST(model_handles_outliers_and_stays_finite)
{
	NnArena arena = {.env = &check_env};
	NnModel model = create_random_model(&arena, NN_MODEL_L2);
	NnMatrix rows = sample_generate_normal(&arena, 2, IN_DIMS, 1, 5);

	for (int i = 0; i < IN_DIMS; i++)
	{
		rows.values[i] *= 1e33F;
		rows.values[IN_DIMS + i] = i % 2 ? FLT_MAX : -FLT_MAX;
	}

	NnMatrix reduced = sample_reduce_rows(&arena, &model, &rows);

	const Activations expected = apply_reference_model(&model, rows.values);

	for (int k = 0; k < OUT_DIMS; k++)
	{
		CHECK_NEAR(reduced.values[k], expected.values[k], expected.tolerances[k]);
		CHECK_COMPARE(fabsf(reduced.values[OUT_DIMS + k]), <=, FLT_MAX);
	}
	nn_arena_free(&arena);
}

TEST(model_outputs_can_be_transformed)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_normal(&arena, 20, 300, 1, 5);
	NnMatrix components = sample_generate_normal(&arena, OUT_DIMS, 300, 1, 6);
	NnMatrix transform = sample_generate_normal(&arena, OUT_DIMS, OUT_DIMS, 1, 7);
	NnModel models[2] = {create_random_model(&arena, NN_MODEL_L2)};

	CHECK_EQUAL(nn_model_create_from_components(&arena, rows.values, &components, &models[1]), NN_OK);
	for (int i = 0; i < 2; i++)
	{
		NnMatrix in = {rows.values, rows.rows, models[i].in_dims};
		NnMatrix original = sample_reduce_rows(&arena, &models[i], &in);

		CHECK_EQUAL(nn_model_transform_outputs(&check_env, &models[i], &transform), NN_OK);

		NnMatrix difference = sample_reduce_rows(&arena, &models[i], &in);

		nn_gemm(1, &original, NN_NO_TRANSPOSE, &transform, NN_NO_TRANSPOSE, -1, &difference);
		for (int j = 0; j < rows.rows * OUT_DIMS; j++)
			CHECK_NEAR(difference.values[j], 0, 2e-4);
	}
	nn_arena_free(&arena);
}

typedef struct Bytes
{
	uint8_t *values;
	size_t size;
} Bytes;

static Bytes
encode_model(NnArena *arena, const NnModel *model)
{
	Bytes bytes = {NN_NEW(arena, uint8_t, nn_model_get_encoded_size(model)),
	               nn_model_get_encoded_size(model)};

	nn_model_encode(model, bytes.values);
	return bytes;
}

static Bytes
encode_example_model(NnArena *arena)
{
	NnModel model = create_random_model(arena, NN_MODEL_COSINE);

	return encode_model(arena, &model);
}

static void
store_little_endian(uint8_t *destination, uint64_t value, int size)
{
	for (int i = 0; i < size; i++)
		destination[i] = (uint8_t) (value >> (8 * i));
}

/* Returns a copy of the first `size` bytes with one word replaced and a valid checksum. */
static Bytes
copy_with_word(NnArena *arena, Bytes bytes, size_t size, size_t offset, uint32_t word)
{
	Bytes copy = {memcpy(NN_NEW(arena, uint8_t, size), bytes.values, NN_MIN(size, bytes.size)), size};

	store_little_endian(copy.values + offset, word, 4);
	store_little_endian(copy.values + size - 8, nn_model_compute_checksum(copy.values, size - 8), 8);
	return copy;
}

/*
 * Returns the status of decoding. A model that decodes must also give finite results and encode to the same
 * bytes.
 */
static NnStatus
try_decode(Bytes bytes)
{
	NnArena arena = {.env = &check_env};
	NnModel model;
	NnStatus status = nn_model_decode(&arena, bytes.values, bytes.size, &model);

	if (status == NN_OK)
	{
		NnMatrix row = sample_generate_normal(&arena, 1, model.in_dims, 1, 1);
		NnMatrix reduced = sample_reduce_rows(&arena, &model, &row);
		Bytes reencoded = encode_model(&arena, &model);

		for (int k = 0; k < model.out_dims; k++)
			CHECK_COMPARE(fabsf(reduced.values[k]), <=, FLT_MAX);
		CHECK_EQUAL(reencoded.size, bytes.size);
		CHECK_BYTES_EQUAL(reencoded.values, bytes.values, NN_MIN(reencoded.size, bytes.size));
	}
	nn_arena_free(&arena);
	return status;
}

TEST(codec_round_trip)
{
	NnArena arena = {.env = &check_env};
	NnModel model = create_random_model(&arena, NN_MODEL_COSINE);
	NnMatrix rows = sample_generate_normal(&arena, 10, IN_DIMS, 1, 5);
	Bytes bytes = encode_model(&arena, &model);
	NnModel copy;

	CHECK_BYTES_EQUAL(bytes.values, "NNEM\1\0\0\0\3\0\0\0\1\0\0\0\7\0\0\0\3\0\0\0\0\0\0\0\0\0\4\x40", 32);
	CHECK_EQUAL(try_decode(bytes), NN_OK);
	CHECK_EQUAL(nn_model_decode(&arena, bytes.values, bytes.size, &copy), NN_OK);
	memset(bytes.values, 0, bytes.size);
	CHECK_EQUAL(copy.record.row_count, 1234);
	CHECK_COMPARE(copy.record.recall, ==, 0.5);
	CHECK(isnan(copy.record.pca_recall));
	CHECK_EQUAL(copy.record.history_count, 1);
	CHECK_EQUAL(copy.record.history[0].step, 40);
	CHECK_BYTES_EQUAL(sample_reduce_rows(&arena, &copy, &rows).values,
	                  sample_reduce_rows(&arena, &model, &rows).values, sizeof(float) * rows.rows * OUT_DIMS);
	nn_arena_free(&arena);
}

TEST(codec_rejects_every_truncation_and_bit_flip)
{
	NnArena arena = {.env = &check_env};
	Bytes bytes = encode_example_model(&arena);

	for (size_t size = 0; size < bytes.size; size++)
		CHECK_EQUAL(try_decode((Bytes){bytes.values, size}), NN_CORRUPT);
	for (size_t size = 16; size < bytes.size + 16; size += 4)
		CHECK_EQUAL(try_decode(copy_with_word(&arena, bytes, size, 4, 1)),
		            size == bytes.size ? NN_OK : NN_CORRUPT);
	for (size_t bit = 0; bit < 8 * bytes.size; bit++)
	{
		bytes.values[bit / 8] ^= 1 << bit % 8;
		CHECK_EQUAL(try_decode(bytes), bit / 32 == 1 ? NN_UNKNOWN_VERSION : NN_CORRUPT);
		bytes.values[bit / 8] ^= 1 << bit % 8;
	}
	nn_arena_free(&arena);
}

TEST(codec_validates_fields_despite_a_valid_checksum)
{
	const uint32_t nan_bits = 0x7FC00000;
	const size_t layer_offset = 52 + 32 + 4 * IN_DIMS;
	const struct
	{
		size_t offset;
		uint32_t word;
		NnStatus status;
	} cases[] = {
	    {8, NN_METHOD_AUTO, NN_UNKNOWN_VERSION},
	    {8, 99, NN_UNKNOWN_VERSION},
	    {8, NN_METHOD_LINEAR, NN_CORRUPT}, /* with four layers */
	    {12, 2, NN_UNKNOWN_VERSION},
	    {16, NN_MAX_DIMS + 1, NN_CORRUPT},
	    {20, OUT_DIMS + 1, NN_CORRUPT},
	    {28, 0, NN_CORRUPT}, /* a scale of zero */
	    {32, NN_MODEL_MAX_LAYERS + 1, NN_CORRUPT},
	    {36, UINT32_MAX, NN_CORRUPT},
	    {44, 0x40000000, NN_CORRUPT}, /* a recall of 2 */
	    {layer_offset - 4, nan_bits, NN_CORRUPT},
	    {layer_offset, 1, NN_CORRUPT}, /* reads itself */
	    {layer_offset + 4, 3, NN_UNKNOWN_VERSION},
	    {layer_offset + 8, 99, NN_UNKNOWN_VERSION},
	    {layer_offset + 16, 0x7F800000, NN_CORRUPT}, /* an infinite weight */
	};
	const uint32_t words[] = {0,  1,           2,          3,        5,          16,
	                          17, NN_MAX_DIMS, 0x7F7FFFFF, nan_bits, 0x80000000, UINT32_MAX};
	NnArena arena = {.env = &check_env};
	Bytes bytes = encode_example_model(&arena);

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++)
		CHECK_EQUAL(try_decode(copy_with_word(&arena, bytes, bytes.size, cases[i].offset, cases[i].word)),
		            cases[i].status);
	for (size_t offset = 0; offset < bytes.size - 8; offset += 4)
		for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++)
			CHECK_COMPARE(try_decode(copy_with_word(&arena, bytes, bytes.size, offset, words[i])), !=,
			              NN_NO_MEMORY);
	nn_arena_free(&arena);
}

static NnStatus
decode_transform_and_apply(NnArena *arena, void *context)
{
	const Bytes *bytes = context;
	float zeros[OUT_DIMS * OUT_DIMS] = {0};
	float out[OUT_DIMS];
	NnModel model;

	NN_TRY(nn_model_decode(arena, bytes->values, bytes->size, &model));
	NN_TRY(nn_model_transform_outputs(arena->env, &model, &(NnMatrix){zeros, OUT_DIMS, OUT_DIMS}));
	return nn_model_apply_batch(arena->env, &model, &(NnMatrix){zeros, 1, IN_DIMS},
	                            &(NnMatrix){out, 1, OUT_DIMS});
}

TEST(model_reports_allocation_failure_and_cancellation)
{
	NnArena arena = {.env = &check_env};
	Bytes bytes = encode_example_model(&arena);

	CHECK_COMPARE(check_every_failure(decode_transform_and_apply, &bytes), >, 10);
	nn_arena_free(&arena);
}
