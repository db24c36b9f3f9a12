/* Tests the encoding, packing and scanning of RaBitQ codes. */
#include "check.h"
#include "core/base/rng.h"
#include "core/math/dot.h"
#include "core/quant/rabitq.h"

#define DIMS 96
#define BLOCK_COUNT 3

static void
generate_normal(NnRng *rng, float *values, int count)
{
	for (int i = 0; i < count; i++)
		values[i] = (float) nn_rng_next_normal(rng);
}

/* Scanning packed entries must return the keys of the decoded vectors, and +infinity for unused entries. */
static void
check_round_trip(NnRng *rng, NnCodeFormat format)
{
	static const float origin[DIMS];
	static uint8_t blocks[BLOCK_COUNT * NN_LANES * (DIMS + 12)];
	float decoded[BLOCK_COUNT * NN_LANES][DIMS];
	float vector[DIMS];
	int8_t quantized[DIMS];
	NnInt8Vector int8_vector = {.values = quantized};
	float keys[BLOCK_COUNT * NN_LANES];
	uint32_t ids[BLOCK_COUNT * NN_LANES];

	for (int i = 0; i < BLOCK_COUNT * NN_LANES; i++)
	{
		uint32_t entry[NN_MAX_CODE_ENTRY_WORDS];
		uint32_t unpacked[NN_MAX_CODE_ENTRY_WORDS];

		generate_normal(rng, vector, DIMS);
		nn_rabitq_encode(format, i == 1 ? origin : vector, entry, decoded[i]);
		nn_rabitq_get_factors(format, entry)->offset = (float) i;
		nn_rabitq_get_factors(format, entry)->sq_id = UINT32_MAX - i;
		nn_rabitq_pack_entry(format, blocks, i, entry);
		nn_rabitq_unpack_entry(format, blocks, i, unpacked);
		CHECK_BYTES_EQUAL(entry, unpacked, NN_CODE_ENTRY_WORDS(format) * sizeof(uint32_t));
		if (format.bits == 8)
		{
			nn_rabitq_decode_8bit(format, unpacked, vector);
			CHECK_BYTES_EQUAL(vector, decoded[i], sizeof(vector));
		}
	}
	nn_rabitq_clear_entry(format, blocks, 20);
	generate_normal(rng, vector, DIMS);
	nn_kernels.quantize_int8(vector, origin, DIMS, &int8_vector);
	for (int i = 0; i < DIMS; i++)
		vector[i] = int8_vector.scale * (float) quantized[i];

	const NnCodeQuery query = nn_rabitq_make_query(format, &int8_vector, 5);

	nn_kernels.scan_codes(format, blocks, BLOCK_COUNT, &query, keys, ids);
	CHECK_COMPARE(keys[20], ==, INFINITY);
	CHECK_COMPARE(keys[1], ==, 6);
	for (int i = 0; i < BLOCK_COUNT * NN_LANES; i++)
		if (i != 20)
		{
			CHECK_NEAR(keys[i], 5 + i - 2 * nn_dot(vector, decoded[i], DIMS), 1e-3);
			CHECK_EQUAL(ids[i], UINT32_MAX - i);
		}
}

TEST(rabitq_round_trip)
{
	for (int bits = 1; bits <= 8; bits *= 2)
		check_round_trip(&(NnRng){bits}, nn_rabitq_make_format(DIMS, bits));
}

/*
 * The query is the vector plus noise. Without the scale factor, 1 bit would shrink its dot product by a
 * third.
 */
TEST(rabitq_dot_products_are_unbiased)
{
	static const double max_errors[] = {[1] = 0.8, [2] = 0.4, [4] = 0.12, [8] = 0.01};
	const int trial_count = 4000;
	NnRng rng = {1};

	for (int bits = 1; bits <= 8; bits *= 2)
	{
		double sum = 0;
		double sq_sum = 0;

		for (int trial = 0; trial < trial_count; trial++)
		{
			uint32_t entry[NN_MAX_CODE_ENTRY_WORDS];
			float residual[DIMS];
			float query[DIMS];
			float decoded[DIMS];

			generate_normal(&rng, residual, DIMS);
			generate_normal(&rng, query, DIMS);
			for (int i = 0; i < DIMS; i++)
				query[i] += residual[i];
			nn_rabitq_encode(nn_rabitq_make_format(DIMS, bits), residual, entry, decoded);

			const double error = (nn_dot(query, decoded, DIMS) - nn_dot(query, residual, DIMS)) / sqrt(DIMS);

			sum += error;
			sq_sum += error * error;
		}
		CHECK_COMPARE(sqrt(sq_sum / trial_count), <, max_errors[bits]);
		CHECK_NEAR(sum / trial_count, 0, 4 * max_errors[bits] / sqrt(trial_count));
	}
}
