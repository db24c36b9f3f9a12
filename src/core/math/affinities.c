/* Input affinities. Each precision is found by Newton's method on its logarithm, safeguarded by bisection. */
#include "core/math/affinities.h"

#include <string.h>

/* The search ends when the entropy's error in nats, or the bracket on the log precision, is this small. */
#define ENTROPY_TOLERANCE 1e-3F
#define MAX_ITERATIONS 40

/* The maximum change of the log precision in one iteration. */
#define MAX_NEWTON_STEP 3.0F

/*
 * nn_exp(-x) is clamped from about x = EXP_CUTOFF. Subtracting EXP_CUTOFF_VALUE, which is slightly more than
 * exp(-EXP_CUTOFF), makes a similarity exactly 0 from there on.
 */
#define EXP_CUTOFF 27.0F
#define EXP_CUTOFF_VALUE 2e-12F

/*
 * Bounds on the log precision, within which its product with NN_MASKED_SQ_DISTANCE or an actual squared
 * distance is meaningful.
 */
#define MIN_LOG_PRECISION (-45.0F)
#define MAX_LOG_PRECISION 60.0F

/* Sums over a row of e, e * x and e * x^2, where x = precision * sq_dist and e = weight * exp(-x). */
typedef struct Moments
{
	float normalizer;
	float first;
	float second;
} Moments;

NnScales
nn_affinities_choose_scales(int row_count, float min_perplexity)
{
	NN_ASSERT(min_perplexity > 0);

	int doubling_count = (int) lround(log2(NN_MAX(row_count, 1) / 2.0 / min_perplexity));

	return (NnScales){NN_MIN(NN_MAX(doubling_count, 0) + 1, NN_MAX_SCALES), min_perplexity};
}

/*
 * Returns precision * sq_dist, at most EXP_CUTOFF. Clamps sq_dist because a constant bound makes GCC branch.
 */
NN_INLINE float
compute_exponent(float precision, float sq_dist)
{
	int32_t bits = (NnFloatBits){.value = sq_dist}.bits;
	int32_t limit = (NnFloatBits){.value = EXP_CUTOFF / precision}.bits;

	return precision * (NnFloatBits){.bits = NN_MIN(bits, limit)}.value;
}

NN_INLINE float
evaluate_gaussian(float x)
{
	return nn_relu(nn_exp(-x) - EXP_CUTOFF_VALUE);
}

/* A row without weights reads these for every chunk. */
static const float unit_weights[NN_CHUNK_LANES] = {[0 ... NN_CHUNK_LANES - 1] = 1};

NN_VECTORIZED static Moments
compute_moments(const NnDistanceRow *row, float precision)
{
	float normalizer[NN_CHUNK_LANES] = {0};
	float first[NN_CHUNK_LANES] = {0};
	float second[NN_CHUNK_LANES] = {0};
	const float *weights = row->weights != NULL ? row->weights : unit_weights;
	const int weight_stride = row->weights != NULL ? NN_CHUNK_LANES : 0;

	for (int offset = 0; offset < row->count; offset += NN_CHUNK_LANES, weights += weight_stride)
	{
		const float *sq_dists = row->sq_dists + offset;

		NN_EACH_LANE(j)
		{
			float x = compute_exponent(precision, sq_dists[j]);
			float e = weights[j] * evaluate_gaussian(x);

			normalizer[j] += e;
			first[j] += e * x;
			second[j] += e * x * x;
		}
	}
	return (Moments){nn_lanes_sum(normalizer), nn_lanes_sum(first), nn_lanes_sum(second)};
}

/* Returns the log precision, at least `low`, at which the row has this entropy. */
static float
find_log_precision(const NnDistanceRow *row, float entropy, float low, float guess)
{
	float high = MAX_LOG_PRECISION;

	for (int iteration = 0; iteration < MAX_ITERATIONS && high - low > ENTROPY_TOLERANCE; iteration++)
	{
		Moments moments = compute_moments(row, expf(guess));
		float mean = moments.first / moments.normalizer;
		float entropy_error = logf(moments.normalizer) + mean - entropy;

		/* The entropy's derivative with respect to the log precision is minus the variance of x. */
		float variance =
		    fmaxf(moments.second / moments.normalizer - mean * mean, fabsf(entropy_error) / MAX_NEWTON_STEP);

		if (fabsf(entropy_error) < ENTROPY_TOLERANCE)
			break;
		if (entropy_error > 0)
			low = guess;
		else
			high = guess;
		guess += entropy_error / variance;
		if (!(guess > low && guess < high))
			guess = (low + high) / 2;
	}
	return guess;
}

/* Subtracts the minimum from the squared distances. Returns their mean, counting masked entries as 0. */
NN_VECTORIZED static float
subtract_min_sq_dist(const NnDistanceRow *row)
{
	const int32_t masked_bits = (NnFloatBits){.value = NN_MASKED_SQ_DISTANCE / 2}.bits;
	float min_sq_dist = nn_lanes_find_min(row->sq_dists, NN_PADDED_COUNT(row->count));
	float sum[NN_CHUNK_LANES] = {0};

	for (int offset = 0; offset < row->count; offset += NN_CHUNK_LANES)
	{
		float *sq_dists = row->sq_dists + offset;

		NN_EACH_LANE(j)
		{
			int32_t bits = (NnFloatBits){.value = sq_dists[j] - min_sq_dist}.bits;

			sq_dists[j] -= min_sq_dist;
			sum[j] += (NnFloatBits){.bits = bits & -(bits < masked_bits)}.value;
		}
	}
	return nn_lanes_sum(sum) / (float) row->count;
}

void
nn_affinities_fit_precisions(const NnDistanceRow *row, NnScales scales, float *precisions)
{
	NN_ASSERT(scales.count >= 1 && scales.count <= NN_MAX_SCALES);

	float mean = subtract_min_sq_dist(row);
	float tie_count = compute_moments(row, expf(MAX_LOG_PRECISION)).normalizer;
	float low = MIN_LOG_PRECISION;
	float guess = mean > 0 ? -logf(mean) : 0;
	float log_step = 0.5F;

	for (int scale = 0; scale < scales.count; scale++)
	{
		float entropy = logf(fmaxf(ldexpf(scales.min_perplexity, scales.count - 1 - scale), tie_count));
		float log_precision =
		    find_log_precision(row, entropy, low, fminf(fmaxf(guess, low), MAX_LOG_PRECISION));

		precisions[scale] = expf(log_precision);
		log_step = scale > 0 ? log_precision - low : log_step;
		low = log_precision;
		guess = log_precision + log_step;
	}
}

NN_VECTORIZED static void
add_scaled_gaussian(const NnDistanceRow *row, float precision, float factor, float *restrict similarities)
{
	const float *weights = row->weights != NULL ? row->weights : unit_weights;
	const int weight_stride = row->weights != NULL ? NN_CHUNK_LANES : 0;

	for (int offset = 0; offset < row->count; offset += NN_CHUNK_LANES, weights += weight_stride)
	{
		const float *sq_dists = row->sq_dists + offset;
		float *out = similarities + offset;

		NN_EACH_LANE(j)
			out[j] += factor * weights[j] * evaluate_gaussian(compute_exponent(precision, sq_dists[j]));
	}
}

void
nn_affinities_add_scale(const NnDistanceRow *row, float precision, float weight, float *similarities)
{
	add_scaled_gaussian(row, precision, weight / compute_moments(row, precision).normalizer, similarities);
}

void
nn_affinities_compute(const NnDistanceRow *row, NnScales scales, float *precisions, float *similarities)
{
	nn_affinities_fit_precisions(row, scales, precisions);
	memset(similarities, 0, sizeof(float) * NN_PADDED_COUNT(row->count));
	for (int scale = 0; scale < scales.count; scale++)
		nn_affinities_add_scale(row, precisions[scale], 1 / (float) scales.count, similarities);
}

float
nn_affinities_estimate_dimension(float wide_precision, float narrow_precision)
{
	const float max_dimension = 100;

	return 2 / fmaxf(log2f(narrow_precision / wide_precision), 2 / max_dimension);
}
