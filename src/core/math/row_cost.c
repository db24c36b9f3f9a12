/*
 * The cost of one row and its derivatives, which take nearly all the time of an exact embedding.
 *
 * Two properties avoid an exponential per pair and scale. The precisions are a geometric series, so each
 * scale's kernel is a power of the previous one. And a chunk of the row is evaluated only at the scales at
 * which its nearest entry is within EXP_CUTOFF, which are few when the rows are in spatial order.
 */
#include "core/math/row_cost.h"

#include <string.h>

/* nn_exp(-x) is clamped to EXP_FLOOR for x above EXP_FLOOR_EXPONENT. */
#define EXP_FLOOR_EXPONENT (40 * (float) M_LN2)
#define EXP_FLOOR 0x1p-40F

/* Above this exponent, a narrow scale's contribution is below the precision of a float. */
#define EXP_CUTOFF 18.0F

/* Each squaring doubles the relative error, so the kernel is recomputed with nn_exp after this many. */
#define MAX_SQUARINGS 8

/* Keeps logarithms finite. */
#define LOG_EPSILON 1e-20F

/* One row's Gaussian kernel values, ordered by chunk and then by scale. */
typedef struct KernelTable
{
	float *values;
	float *scale_counts; /* the number of scales evaluated for each chunk */
	int chunk_count;
	float precisions[NN_MAX_SCALES];
	float scale_weights[NN_MAX_SCALES]; /* converts a scale's values into its term of q */
} KernelTable;

float
nn_row_cost_get_precision_ratio(float dimension, int out_dims)
{
	float dimension_ratio = fminf(fmaxf(dimension / (float) out_dims, 1), 2);

	/* A ratio above 2^2 would exceed the precision of a float. */
	float log2_ratio = fminf(2 * dimension_ratio / (float) out_dims, 2);

	/* The dimension is only an estimate, so a ratio near 2 or 4, which are the fastest, is rounded. */
	return exp2f(fabsf(log2_ratio - roundf(log2_ratio)) < 0.1F * log2_ratio ? roundf(log2_ratio)
	                                                                        : log2_ratio);
}

NN_INLINE float
square_and_flush(float x)
{
	return nn_relu(x * x - EXP_FLOOR);
}

/* Subtracts the minimum from sq_dists and fills `table`. The widest scale is never 0, so neither is q. */
NN_VECTORIZED static void
fill_kernel_table(const NnRowCost *cost, float *restrict sq_dists, KernelTable *table)
{
	const int squarings_per_scale = cost->precision_ratio == 4 ? 2 : cost->precision_ratio == 2;
	const int recompute_interval = squarings_per_scale > 0 ? MAX_SQUARINGS / squarings_per_scale + 1 : 1;
	const float min_sq_dist = nn_lanes_find_min(sq_dists, table->chunk_count * NN_CHUNK_LANES);
	float normalizers[NN_MAX_SCALES][NN_CHUNK_LANES];
	float *restrict out = table->values;

	memset(normalizers, 0, sizeof(normalizers[0]) * cost->scale_count);
	for (int chunk = 0; chunk < table->chunk_count; chunk++, sq_dists += NN_CHUNK_LANES)
	{
		float values[NN_CHUNK_LANES];
		int scale = 0;

		NN_EACH_LANE(j)
			sq_dists[j] -= min_sq_dist;

		const float chunk_min_sq_dist = nn_lanes_find_min(sq_dists, NN_CHUNK_LANES);

		for (int scales_since_exp = 0; scale < cost->scale_count; scale++, out += NN_CHUNK_LANES)
		{
			const float precision = table->precisions[scale];
			const float kernel_floor = scale > 0 ? EXP_FLOOR : 0;

			if (scale > 0 && precision * chunk_min_sq_dist > EXP_CUTOFF)
				break;
			if (scales_since_exp == 0)
				NN_EACH_LANE(j)
					values[j] = nn_relu(nn_exp(-precision * sq_dists[j]) - kernel_floor);
			else if (squarings_per_scale == 2)
				NN_EACH_LANE(j)
					values[j] = square_and_flush(square_and_flush(values[j]));
			else
				NN_EACH_LANE(j)
					values[j] = square_and_flush(values[j]);
			scales_since_exp = scales_since_exp + 1 < recompute_interval ? scales_since_exp + 1 : 0;
			NN_EACH_LANE(j)
			{
				out[j] = values[j];
				normalizers[scale][j] += values[j];
			}
		}
		table->scale_counts[chunk] = (float) scale;
	}
	for (int scale = 0; scale < cost->scale_count; scale++)
		table->scale_weights[scale] = 1 / (nn_lanes_sum(normalizers[scale]) * (float) cost->scale_count);
}

NN_VECTORIZED static void
mix_scales(const KernelTable *table, float *restrict q)
{
	const float *values = table->values;

	for (int chunk = 0; chunk < table->chunk_count; chunk++, q += NN_CHUNK_LANES)
	{
		const int scale_count = (int) table->scale_counts[chunk];
		float sum[NN_CHUNK_LANES] = {0};

		for (int scale = 0; scale < scale_count; scale++, values += NN_CHUNK_LANES)
			NN_EACH_LANE(j)
				sum[j] += table->scale_weights[scale] * values[j];
		NN_EACH_LANE(j)
			q[j] = sum[j];
	}
}

/*
 * Each divergence returns the cost, and replaces q with the cost's derivative with respect to q, up to a
 * constant.
 */
NN_VECTORIZED static float
compute_js_divergence(float mix, const float *p, float *restrict q, int padded_count)
{
	const float p_weight = 1 / (1 - mix);
	const float q_weight = 1 / mix;
	float total[NN_CHUNK_LANES] = {0};

	for (int offset = 0; offset < padded_count;
	     offset += NN_CHUNK_LANES, p += NN_CHUNK_LANES, q += NN_CHUNK_LANES)
		NN_EACH_LANE(j)
		{
			float inverse_z = 1 / (mix * p[j] + (1 - mix) * q[j]);
			float derivative = q_weight * nn_log(q[j] * inverse_z);

			total[j] += p_weight * p[j] * nn_log(p[j] * inverse_z + LOG_EPSILON) + q[j] * derivative;
			q[j] = derivative;
		}
	return nn_lanes_sum(total);
}

NN_VECTORIZED static float
compute_kl_divergence(const NnRowCost *cost, const float *p, const float *sq_dists, float *restrict q,
                      int padded_count)
{
	const float mix = cost->mix;
	const float precision = cost->precision;
	float total[NN_CHUNK_LANES] = {0};

	for (int offset = 0; offset < padded_count;
	     offset += NN_CHUNK_LANES, p += NN_CHUNK_LANES, q += NN_CHUNK_LANES, sq_dists += NN_CHUNK_LANES)
		NN_EACH_LANE(j)
		{
			float ratio = (p[j] + LOG_EPSILON) / q[j];
			float log_ratio = nn_log(ratio);
			float clamped_part = nn_relu(precision * sq_dists[j] -
			                             EXP_FLOOR_EXPONENT); /* the part of -ln q that EXP_FLOOR removed */

			total[j] += (1 - mix) * p[j] * (log_ratio + clamped_part) - mix * q[j] * log_ratio;
			q[j] = (mix - 1) * ratio - mix * log_ratio;
		}
	return nn_lanes_sum(total);
}

/* Computes the mean of grad_q under each scale's softmax. */
NN_VECTORIZED static void
compute_scale_means(const KernelTable *table, int scale_count, const float *grad_q, float *means)
{
	const float *values = table->values;
	float sums[NN_MAX_SCALES][NN_CHUNK_LANES];

	memset(sums, 0, sizeof(sums[0]) * scale_count);
	for (int chunk = 0; chunk < table->chunk_count; chunk++, grad_q += NN_CHUNK_LANES)
		for (int scale = 0; scale < (int) table->scale_counts[chunk]; scale++, values += NN_CHUNK_LANES)
			NN_EACH_LANE(j)
				sums[scale][j] += values[j] * grad_q[j];
	for (int scale = 0; scale < scale_count; scale++)
		means[scale] = nn_lanes_sum(sums[scale]) * table->scale_weights[scale] * (float) scale_count;
}

NN_VECTORIZED static void
compute_distance_derivatives(const KernelTable *table, const float *grad_q, const float *means,
                             float *restrict derivatives)
{
	const float *values = table->values;

	for (int chunk = 0; chunk < table->chunk_count;
	     chunk++, grad_q += NN_CHUNK_LANES, derivatives += NN_CHUNK_LANES)
	{
		const int scale_count = (int) table->scale_counts[chunk];

		NN_EACH_LANE(j)
			derivatives[j] = 0;
		for (int scale = 0; scale < scale_count; scale++, values += NN_CHUNK_LANES)
		{
			const float factor = table->precisions[scale] * table->scale_weights[scale];

			NN_EACH_LANE(j)
				derivatives[j] += factor * values[j] * (means[scale] - grad_q[j]);
		}
	}
}

static float
compute_gaussian_cost(const NnRowCost *cost, const float *p, float *sq_dists, int padded_count,
                      float *scratch)
{
	KernelTable table = {.values = scratch + 2 * padded_count,
	                     .scale_counts = scratch + padded_count,
	                     .chunk_count = padded_count / NN_CHUNK_LANES};
	float means[NN_MAX_SCALES];

	table.precisions[0] = cost->precision;
	for (int scale = 1; scale < cost->scale_count; scale++)
		table.precisions[scale] = table.precisions[scale - 1] * cost->precision_ratio;
	fill_kernel_table(cost, sq_dists, &table);
	mix_scales(&table, scratch);

	float total = cost->divergence == NN_DIVERGENCE_JS
	                  ? compute_js_divergence(cost->mix, p, scratch, padded_count)
	                  : compute_kl_divergence(cost, p, sq_dists, scratch, padded_count);

	compute_scale_means(&table, cost->scale_count, scratch, means);
	compute_distance_derivatives(&table, scratch, means, sq_dists);
	return total;
}

/* Adds EXP_FLOOR so that the square of the result is not subnormal. */
NN_INLINE float
evaluate_student_kernel(float sq_dist)
{
	return 1 / (1 + sq_dist) + EXP_FLOOR;
}

NN_VECTORIZED static float
compute_student_cost(float mean_normalizer, const float *p, float *restrict sq_dists, int count)
{
	const float inverse_normalizer = 1 / mean_normalizer;
	float total[NN_CHUNK_LANES] = {0};

	for (int offset = 0; offset < count;
	     offset += NN_CHUNK_LANES, p += NN_CHUNK_LANES, sq_dists += NN_CHUNK_LANES)
		NN_EACH_LANE(j)
		{
			float kernel = evaluate_student_kernel(sq_dists[j]);

			total[j] += p[j] * nn_log((p[j] + LOG_EPSILON) * (1 + sq_dists[j]) * mean_normalizer);
			sq_dists[j] = (p[j] - kernel * inverse_normalizer) * kernel;
		}
	return nn_lanes_sum(total);
}

NN_VECTORIZED static float
sum_student_kernel(const float *sq_dists, int count)
{
	float sums[NN_CHUNK_LANES] = {0};

	for (int offset = 0; offset < count; offset += NN_CHUNK_LANES, sq_dists += NN_CHUNK_LANES)
		NN_EACH_LANE(j)
			sums[j] += evaluate_student_kernel(sq_dists[j]);
	return nn_lanes_sum(sums);
}

float
nn_row_cost_sum_student_kernel(const float *sq_dists, int count)
{
	return sum_student_kernel(sq_dists, count);
}

double
nn_row_cost_compute(const NnRowCost *cost, const float *similarities, float *sq_dists, int count,
                    float *scratch)
{
	NN_ASSERT(cost->kernel != NN_KERNEL_STUDENT || (cost->divergence == NN_DIVERGENCE_KL && cost->mix == 0));
	NN_ASSERT(cost->divergence != NN_DIVERGENCE_JS || (cost->mix > 0 && cost->mix < 1));

	return cost->kernel == NN_KERNEL_STUDENT
	           ? compute_student_cost(cost->mean_normalizer, similarities, sq_dists, count)
	           : compute_gaussian_cost(cost, similarities, sq_dists, NN_PADDED_COUNT(count), scratch);
}
