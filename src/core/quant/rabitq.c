/* Encodes, decodes and packs RaBitQ codes. */
#include "core/quant/rabitq.h"

#include <math.h>
#include <string.h>

#include "core/math/dot.h"

/* Keeps the inverse of a quantization step finite. */
#define MIN_STEP 1e-30F

/* Compares bit patterns as integers, which the compiler can vectorize. */
static float
find_max_magnitude(const float *values, int count)
{
	int32_t max_bits = 0;
	float magnitude;

	for (int i = 0; i < count; i++)
	{
		int32_t bits;

		memcpy(&bits, &values[i], sizeof(bits));
		max_bits = NN_MAX(max_bits, bits & INT32_MAX);
	}
	memcpy(&magnitude, &max_bits, sizeof(magnitude));
	return magnitude;
}

/*
 * The coordinates of a rotated vector are close to normally distributed. For 2 and 4 bits, 0.996 and 0.335
 * standard deviations are the uniform steps of minimum mean squared error (Max, 1960).
 */
static float
choose_step(int bits, const float *residual, int dims, double sq_norm)
{
	if (bits == 8)
		return find_max_magnitude(residual, dims) * 2 / 255;
	return sqrtf((float) (sq_norm / dims)) * (bits == 4 ? 0.335F : 0.996F);
}

void
nn_rabitq_encode(NnCodeFormat format, const float *residual, uint32_t *entry, float *decoded)
{
	NN_ASSERT(nn_rabitq_get_dims(format) <= NN_MAX_CODE_DIMS);

	const int dims = nn_rabitq_get_dims(format);
	const float max_level = (float) ((1 << format.bits) - 1);
	const double sq_norm = nn_dot(residual, residual, dims);
	const float inverse_step = 1 / NN_MAX(MIN_STEP, choose_step(format.bits, residual, dims, sq_norm));
	uint8_t quantized[NN_MAX_CODE_DIMS];
	const uint8_t *next_levels = quantized;

	for (int i = 0; i < dims; i++)
	{
		/* Adding 256 makes the conversion round down for negative values too. */
		int level = (int) (residual[i] * inverse_step + (max_level + 1) / 2 + 256) - 256;

		level = NN_MAX(0, NN_MIN((1 << format.bits) - 1, level));
		quantized[i] = level;
		decoded[i] = (float) level - max_level / 2;
	}
	for (int word = 0; word < format.word_count; word++)
	{
		entry[word] = 0;
		for (int shift = 0; shift < 8; shift += format.bits, next_levels += 4)
		{
			uint32_t field;

			memcpy(&field, next_levels, sizeof(field));
			entry[word] |= field << shift;
		}
	}

	double residual_dot_decoded = nn_dot(residual, decoded, dims);
	float scale = residual_dot_decoded > 0 ? (float) (sq_norm / residual_dot_decoded) : 0;

	for (int i = 0; i < dims; i++)
		decoded[i] *= scale;
	nn_rabitq_get_factors(format, entry)->scale = scale;
}

void
nn_rabitq_decode_8bit(NnCodeFormat format, uint32_t *entry, float *restrict decoded)
{
	NN_ASSERT(format.bits == 8);

	const uint8_t *quantized = (const uint8_t *) entry;
	const float scale = nn_rabitq_get_factors(format, entry)->scale;

	for (int i = 0; i < format.word_count * 4; i++)
		decoded[i] = ((float) quantized[i] - 127.5F) * scale;
}

static size_t
get_word_offset(NnCodeFormat format, int position, int word)
{
	NN_ASSERT(position >= 0 && word >= 0 && word < NN_CODE_ENTRY_WORDS(format));

	return position / NN_LANES * NN_CODE_BLOCK_BYTES(format) +
	       ((size_t) word * NN_LANES + position % NN_LANES) * 4;
}

void
nn_rabitq_pack_entry(NnCodeFormat format, uint8_t *blocks, int position, const uint32_t *entry)
{
	for (int word = 0; word < NN_CODE_ENTRY_WORDS(format); word++)
		memcpy(blocks + get_word_offset(format, position, word), &entry[word], 4);
}

void
nn_rabitq_unpack_entry(NnCodeFormat format, const uint8_t *blocks, int position, uint32_t *entry)
{
	for (int word = 0; word < NN_CODE_ENTRY_WORDS(format); word++)
		memcpy(&entry[word], blocks + get_word_offset(format, position, word), 4);
}

void
nn_rabitq_clear_entry(NnCodeFormat format, uint8_t *blocks, int position)
{
	const float offset_and_scale[] = {INFINITY, 0};

	for (int i = 0; i < 2; i++)
		memcpy(blocks + get_word_offset(format, position, format.word_count + i), &offset_and_scale[i], 4);
}
