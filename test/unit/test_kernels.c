/* Every kernel at every SIMD level that this CPU supports, against double-precision references. */
#include <string.h>

#include "check.h"
#include "core/base/rng.h"
#include "core/simd/kernels.h"

#define MAX_TEST_DIMS 1100

static void
run_at_each_level(void (*check_kernel)(const NnKernels *kernels, NnRng *rng))
{
	for (int level = 0; level < NN_SIMD_LEVEL_COUNT; level++)
		if (nn_kernels_get_table(level) != NULL)
			check_kernel(nn_kernels_get_table(level), &(NnRng){1});
}

static void
fill_normal(NnRng *rng, float *values, int count, double deviation)
{
	for (int i = 0; i < count; i++)
		values[i] = (float) (deviation * nn_rng_next_normal(rng));
}

TEST(kernel_selection)
{
#ifdef __aarch64__
	CHECK_EQUAL(nn_kernels_select_level(NN_SIMD_AVX512), NN_SIMD_NEON);
#else
	CHECK_EQUAL(nn_kernels_select_level(NN_SIMD_NEON), NN_SIMD_PORTABLE);
#endif
	CHECK_EQUAL(nn_kernels_select_level(NN_SIMD_PORTABLE), NN_SIMD_PORTABLE);
	CHECK(nn_kernels.dot == nn_kernels_get_table(NN_SIMD_PORTABLE)->dot);
}

static void
check_sums(const NnKernels *kernels, NnRng *rng)
{
	const NnKernels *portable = nn_kernels_get_table(NN_SIMD_PORTABLE);
	float a[MAX_TEST_DIMS + 1];
	float b[MAX_TEST_DIMS];
	double a_doubles[MAX_TEST_DIMS];
	double b_doubles[MAX_TEST_DIMS];

	for (int dims = 1; dims < MAX_TEST_DIMS; dims += 1 + dims / 20)
	{
		double sq_dist = 0;
		double dot = 0;

		fill_normal(rng, a + 1, dims, 1e20);
		fill_normal(rng, b, dims, 1e20);
		for (int i = 0; i < dims; i++)
		{
			a_doubles[i] = a[i + 1];
			b_doubles[i] = b[i];
			sq_dist += (a_doubles[i] - b_doubles[i]) * (a_doubles[i] - b_doubles[i]);
			dot += a_doubles[i] * b_doubles[i];
		}

		NnVector xs[] = {{a + 1, dims, false}, {a_doubles, dims, true}};
		NnVector ys[] = {{b, dims, false}, {b_doubles, dims, true}};

		CHECK_NEAR(kernels->squared_l2(xs[0], ys[0]), sq_dist, 1e-13 * sq_dist);
		CHECK_NEAR(kernels->dot(xs[0], ys[0]), dot, 1e-13 * 1e40 * dims);
		for (int type_mask = 0; type_mask < 4; type_mask++)
		{
			CHECK_COMPARE(kernels->squared_l2(ys[type_mask / 2], xs[type_mask % 2]), ==,
			              portable->squared_l2(xs[0], ys[0]));
			CHECK_COMPARE(kernels->dot(ys[type_mask / 2], xs[type_mask % 2]), ==,
			              portable->dot(xs[0], ys[0]));
		}
	}
}

TEST(kernel_sums)
{
	run_at_each_level(check_sums);
}

static void
check_dense(const NnKernels *kernels, NnRng *rng)
{
	enum
	{
		IN_DIMS = 37,
		MAX_OUT_DIMS = 272
	};
	static float weights[IN_DIMS * MAX_OUT_DIMS];
	float in[IN_DIMS];
	float bias[MAX_OUT_DIMS];
	float out[MAX_OUT_DIMS];
	float portable[MAX_OUT_DIMS];

	for (int out_dims = NN_LANES; out_dims <= MAX_OUT_DIMS; out_dims += NN_LANES)
	{
		fill_normal(rng, weights, IN_DIMS * out_dims, 1);
		fill_normal(rng, in, IN_DIMS, 1);
		fill_normal(rng, bias, MAX_OUT_DIMS, 1);
		memcpy(out, bias, sizeof(out));
		memcpy(portable, bias, sizeof(out));
		kernels->dense(weights, IN_DIMS, out_dims, in, out);
		nn_kernels_get_table(NN_SIMD_PORTABLE)->dense(weights, IN_DIMS, out_dims, in, portable);
		CHECK_BYTES_EQUAL(out, portable, sizeof(out));
		for (int j = 0; j < MAX_OUT_DIMS; j++)
		{
			double sum = bias[j];

			for (int i = 0; i < IN_DIMS && j < out_dims; i++)
				sum += (double) in[i] * weights[i * out_dims + j];
			CHECK_NEAR(out[j], sum, 2e-5);
		}
	}
}

TEST(kernel_dense)
{
	run_at_each_level(check_dense);
}

/* With is_extreme, every product has the largest possible magnitude. */
static void
check_quantized_shape(const NnKernels *kernels, NnRng *rng, int in_dims, int out_dims, bool is_extreme)
{
	NnArena arena = {.env = &check_env};
	const NnQuantizedWeights weights = {
	    in_dims, out_dims, NN_NEW(&arena, uint8_t, (size_t) NN_ROUND_UP(in_dims, NN_LANES) * out_dims),
	    NN_NEW(&arena, float, out_dims)};
	float *in = NN_NEW(&arena, float, in_dims);
	float *out = NN_NEW(&arena, float, out_dims);
	float *portable = NN_NEW(&arena, float, out_dims);
	double max_magnitude = 0;

	fill_normal(rng, in, in_dims, 1);
	fill_normal(rng, weights.scales, out_dims, 1);
	for (int i = 0; i < in_dims; i++)
	{
		in[i] = is_extreme ? -3 : in[i];
		max_magnitude = fmax(max_magnitude, fabsf(in[i]));
		for (int j = 0; j < out_dims; j++)
			*nn_kernels_locate_weight(&weights, i, j) =
			    (uint8_t) (is_extreme ? j % 2 * UINT8_MAX : nn_rng_next_below(rng, 256));
	}
	for (int j = 0; j < out_dims; j++)
		out[j] = portable[j] = weights.scales[j];
	kernels->dense_quantized(&weights, in, out);
	nn_kernels_get_table(NN_SIMD_PORTABLE)->dense_quantized(&weights, in, portable);
	CHECK_BYTES_EQUAL(out, portable, out_dims * sizeof(float));
	for (int j = 0; j < out_dims; j++)
	{
		double sum = 1;

		for (int i = 0; i < in_dims; i++)
			sum += (double) in[i] * (*nn_kernels_locate_weight(&weights, i, j) - NN_WEIGHT_ZERO_POINT);

		/* Each input's error is at most half a quantization step, and the errors are independent. */
		CHECK_NEAR(out[j] / weights.scales[j], sum, 128 * max_magnitude / INT16_MAX * sqrt(in_dims));
	}
	nn_arena_free(&arena);
}

static void
check_dense_quantized(const NnKernels *kernels, NnRng *rng)
{
	const int input_counts[] = {1, 7, 16, 37, NN_INPUT_CHUNK_SIZE, 2 * NN_INPUT_CHUNK_SIZE + 3};

	for (size_t i = 0; i < sizeof(input_counts) / sizeof(input_counts[0]); i++)
		for (int out_dims = NN_LANES; out_dims <= 2 * NN_PANEL_WIDTH; out_dims += NN_LANES)
			check_quantized_shape(kernels, rng, input_counts[i], out_dims, false);
	check_quantized_shape(kernels, rng, 2 * NN_INPUT_CHUNK_SIZE, NN_LANES, true);
}

TEST(kernel_dense_quantized)
{
	run_at_each_level(check_dense_quantized);
}

static void
check_silu(const NnKernels *kernels, NnRng *rng)
{
	float in[1024] = {0, 3e38F, -3e38F, 87, -87, 100, -100, 1e-30F};
	float out[1024];
	float portable[1024];

	fill_normal(rng, in + 8, 1016, 10);
	memcpy(out, in, sizeof(in));
	memcpy(portable, in, sizeof(in));
	kernels->silu(out, 1024);
	nn_kernels_get_table(NN_SIMD_PORTABLE)->silu(portable, 1024);
	CHECK_BYTES_EQUAL(out, portable, sizeof(out));
	for (int i = 0; i < 1024; i++)
	{
		double expected = in[i] / (1 + exp(-(double) in[i]));

		CHECK_NEAR(out[i], expected, 5e-7 * fabs(expected) + 1e-35);
	}
}

TEST(kernel_silu)
{
	run_at_each_level(check_silu);
}

static uint32_t
hash_floats(const float *values, int count)
{
	uint32_t hash = 0;

	for (int i = 0; i < count; i++)
	{
		uint32_t word;

		memcpy(&word, &values[i], sizeof(word));
		hash = hash * 31 + word;
	}
	return hash;
}

/* Stored reductions depend on these results being bitwise identical across architectures and releases. */
TEST(kernel_results_match_recorded_hashes)
{
	NnRng rng = {7};
	float weights[40 * 32];
	uint8_t bytes[48 * 32] = {0};
	const NnQuantizedWeights quantized = {40, 32, bytes, weights};
	float out[32] = {0};

	for (int i = 0; i < 40 * 32; i++)
	{
		weights[i] = (float) (nn_rng_next_uniform(&rng) - 0.5);
		*nn_kernels_locate_weight(&quantized, i / 32, i % 32) =
		    (uint8_t) (NN_WEIGHT_ZERO_POINT + (int) (weights[i] * 255));
	}
	nn_kernels.dense(weights, 40, 32, weights + 100, out);
	nn_kernels.silu(out, 32);
	CHECK_EQUAL(hash_floats(out, 32), 1330676659U);
	nn_kernels.dense_quantized(&quantized, weights + 100, out);
	CHECK_EQUAL(hash_floats(out, 32), 462261246U);
}

static double
compute_reference_dot(NnCodeFormat format, const uint8_t *block, int lane, const int8_t *query)
{
	const int dims_per_word = 32 / format.bits;
	double sum = 0;

	for (int dim = 0; dim < format.word_count * dims_per_word; dim++)
	{
		int byte = block[(dim / dims_per_word * NN_LANES + lane) * 4 + dim % 4];

		sum += query[dim] * ((byte >> (dim % dims_per_word / 4 * format.bits)) & ((1 << format.bits) - 1));
	}
	return sum;
}

static void
check_code_format(const NnKernels *kernels, NnRng *rng, NnCodeFormat format, bool is_extreme)
{
	static float storage[2 * (24 + 3) * NN_LANES];
	uint8_t *blocks = (uint8_t *) storage;
	int8_t values[24 * 32];
	NnCodeQuery query = {values, 3, 0.25F, -2};
	float keys[2 * NN_LANES];
	uint32_t ids[2 * NN_LANES];

	for (size_t i = 0; i < sizeof(storage); i++)
		blocks[i] = is_extreme ? 255 : nn_rng_next(rng);
	for (size_t i = 0; i < sizeof(values); i++)
		values[i] = (int8_t) (is_extreme ? -127 : (int) nn_rng_next_below(rng, 255) - 127);
	for (size_t block = 0; block < 2; block++)
		fill_normal(rng, storage + (block * (format.word_count + 3) + format.word_count) * NN_LANES,
		            3 * NN_LANES, 1);
	kernels->scan_codes(format, blocks, 2, &query, keys, ids);
	for (int row = 0; row < 2 * NN_LANES; row++)
	{
		const uint8_t *block = blocks + row / NN_LANES * NN_CODE_BLOCK_BYTES(format);
		const float *offset = (const float *) block + (size_t) format.word_count * NN_LANES + row % NN_LANES;
		double dot = compute_reference_dot(format, block, row % NN_LANES, values);
		double expected = 3.0 + offset[0] + offset[NN_LANES] * (0.25 * dot - 2);

		CHECK_NEAR(keys[row], expected, 1e-6 * (fabs(expected) + 5));
		CHECK_BYTES_EQUAL(&ids[row], (const char *) (offset + (size_t) 2 * NN_LANES), 4);
	}
}

static void
check_scan_codes(const NnKernels *kernels, NnRng *rng)
{
	for (int bits = 1; bits <= 8; bits *= 2)
		for (int word_count = 1; word_count <= 24; word_count++)
			check_code_format(kernels, rng, (NnCodeFormat){bits, word_count}, word_count == 24);
}

TEST(kernel_scan_codes)
{
	run_at_each_level(check_scan_codes);
}

static void
check_packed_format(const NnKernels *kernels, NnRng *rng, int code_size, int bits, bool is_extreme)
{
	const int padded_size = NN_ROUND_UP(code_size, NN_PACKED_ALIGNMENT);
	uint8_t code[3 * 200];
	int8_t query[4 * 3 * NN_PACKED_ALIGNMENT] = {0};
	int32_t dots[2];

	for (size_t i = 0; i < sizeof(code); i++)
		code[i] = is_extreme ? 255 : nn_rng_next(rng);
	for (int dim = 0; dim < code_size * 8 / bits; dim++)
		query[dim / code_size * padded_size + dim % code_size] =
		    (int8_t) (is_extreme ? -127 : (int) nn_rng_next_below(rng, 255) - 127);
	kernels->dot_packed(&(NnPackedCodes){code + 1, 200, 2, code_size, bits, code}, query, dots);
	for (int row = 0; row < 2; row++)
	{
		int32_t sum = 0;

		for (int dim = 0; dim < code_size * 8 / bits; dim++)
			sum += query[dim / code_size * padded_size + dim % code_size] *
			       ((code[1 + row * 200 + dim % code_size] >> (dim / code_size * bits)) & ((1 << bits) - 1));
		CHECK_EQUAL(dots[row], sum);
	}
}

static void
check_dot_packed(const NnKernels *kernels, NnRng *rng)
{
	for (int bits = 2; bits <= 8; bits *= 2)
		for (int code_size = 4; code_size <= 192; code_size += 4)
			check_packed_format(kernels, rng, code_size, bits, code_size == 192);
}

TEST(kernel_dot_packed)
{
	run_at_each_level(check_dot_packed);
}

static void
check_find_below(const NnKernels *kernels, NnRng *rng)
{
	float keys[320] = {NAN, INFINITY, -INFINITY, 0.5F};
	uint32_t positions[320];
	int expected_count = 0;

	fill_normal(rng, keys + 4, 316, 1);

	int actual_count = kernels->find_below(keys, 320, 0.5F, positions);

	for (uint32_t i = 0; i < 320; i++)
		if (keys[i] < 0.5)
			CHECK_EQUAL(positions[expected_count++], i);
	CHECK_EQUAL(actual_count, expected_count);
}

TEST(kernel_find_below)
{
	run_at_each_level(check_find_below);
}

static void
check_quantize_int8(const NnKernels *kernels, NnRng *rng)
{
	float vector[100];
	float origin[100];
	int8_t values[100];

	for (int dims = 1; dims <= 100; dims++)
	{
		NnInt8Vector out = {.values = values};
		int max_sq_value = 0;

		fill_normal(rng, vector, dims, 1e6);
		fill_normal(rng, origin, dims, 1e6);
		kernels->quantize_int8(vector, origin, dims, &out);
		for (int i = 0; i < dims; i++)
		{
			CHECK_NEAR((double) out.scale * values[i], (double) vector[i] - origin[i], 0.5001 * out.scale);
			max_sq_value = NN_MAX(max_sq_value, values[i] * values[i]);
			out.sum -= values[i];
			out.sq_norm -= values[i] * values[i];
		}
		CHECK_EQUAL(max_sq_value, 127 * 127);
		CHECK_EQUAL(out.sum, 0);
		CHECK_EQUAL(out.sq_norm, 0);
	}
}

TEST(kernel_quantize_int8)
{
	run_at_each_level(check_quantize_int8);
}

static void
check_strided_minima(const NnKernels *kernels, NnRng *rng)
{
	float keys[320] = {NAN, INFINITY, -INFINITY};
	float minima[48];

	fill_normal(rng, keys + 3, 317, 1);
	kernels->compute_strided_minima(keys, 320, minima, 48);
	for (int bucket = 0; bucket < 48; bucket++)
	{
		double expected = INFINITY;

		for (int i = bucket; i < 320; i += 48)
			expected = fmin(expected, keys[i]);
		CHECK_COMPARE(minima[bucket], ==, expected);
	}
}

TEST(kernel_strided_minima)
{
	run_at_each_level(check_strided_minima);
}

static void
check_sort_small(const NnKernels *kernels, NnRng *rng)
{
	for (int count = 0; count <= NN_SMALL_SORT_MAX; count++)
	{
		uint64_t items[NN_SMALL_SORT_MAX];
		uint64_t sum = 0;

		for (int i = 0; i < count; i++)
			sum += items[i] = nn_rng_next(rng);
		kernels->sort_small(items, count);
		for (int i = 0; i < count; i++)
		{
			if (i > 0 && items[i - 1] >= items[i])
				check_fail(__FILE__, __LINE__, "items[%d] is %llu, expected more than %llu", i,
				           (unsigned long long) items[i], (unsigned long long) items[i - 1]);
			sum -= items[i];
		}
		CHECK_EQUAL(sum, 0);
	}
}

TEST(kernel_sort_small)
{
	run_at_each_level(check_sort_small);
}
