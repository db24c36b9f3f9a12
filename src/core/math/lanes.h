/*
 * Rows of floats that are processed in fixed-size chunks, so that loops vectorize and always sum in the same
 * order.
 */
#ifndef NN_MATH_LANES_H
#define NN_MATH_LANES_H

#include "core/simd/vector_math.h"

/* Floats per chunk. A padded row of `count` values has capacity for NN_PADDED_COUNT(count) floats. */
#define NN_CHUNK_LANES 32
#define NN_PADDED_COUNT(count) NN_ROUND_UP(count, NN_CHUNK_LANES)

#define NN_EACH_LANE(lane) for (int(lane) = 0; (lane) < NN_CHUNK_LANES; (lane)++)

/*
 * The squared distance of an entry that must not be a neighbor. It leaves a margin below FLT_MAX for
 * multiplication by a precision.
 */
#define NN_MASKED_SQ_DISTANCE 1e25F

/* Returns the sum of NN_CHUNK_LANES floats, added in a fixed order. */
NN_INLINE float
nn_lanes_sum(const float *lanes)
{
	float partial_sums[NN_CHUNK_LANES / 4];

	for (int i = 0; i < NN_CHUNK_LANES / 4; i++)
		partial_sums[i] = (lanes[i] + lanes[i + NN_CHUNK_LANES / 2]) +
		                  (lanes[i + NN_CHUNK_LANES / 4] + lanes[i + NN_CHUNK_LANES / 4 * 3]);
	return ((partial_sums[0] + partial_sums[4]) + (partial_sums[2] + partial_sums[6])) +
	       ((partial_sums[1] + partial_sums[5]) + (partial_sums[3] + partial_sums[7]));
}

/* Returns the minimum of nonnegative values. Their bits are ordered as integers, whose minimum vectorizes. */
NN_INLINE float
nn_lanes_find_min(const float *values, int count)
{
	int32_t min_bits = INT32_MAX;

	for (int i = 0; i < count; i++)
	{
		int32_t bits = (NnFloatBits){.value = values[i]}.bits;

		min_bits = NN_MIN(min_bits, bits);
	}
	return (NnFloatBits){.bits = min_bits}.value;
}

/* Sets a padded row's padding, and entry self_index unless that is negative, to NN_MASKED_SQ_DISTANCE. */
static inline void
nn_lanes_mask_self_and_padding(float *sq_dists, int count, int self_index)
{
	NN_ASSERT(self_index < count);

	if (self_index >= 0)
		sq_dists[self_index] = NN_MASKED_SQ_DISTANCE;
	for (int i = count; i < NN_PADDED_COUNT(count); i++)
		sq_dists[i] = NN_MASKED_SQ_DISTANCE;
}

#endif
