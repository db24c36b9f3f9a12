/* Tests the input affinities and the cost of a row against reference sums in double precision. */
#include <string.h>

#include "check.h"
#include "core/base/rng.h"
#include "core/math/row_cost.h"

#define POINT_COUNT 150
#define PADDED_COUNT NN_PADDED_COUNT(POINT_COUNT)
#define SELF_INDEX 7

static void
fill_random_sq_dists(float *sq_dists, double scale, uint64_t seed)
{
	NnRng rng = {seed};

	for (int j = 0; j < POINT_COUNT; j++)
		sq_dists[j] = (float) (scale * (0.01 + j / 30.0) * (0.5 + nn_rng_next_uniform(&rng)));
	nn_lanes_mask_self_and_padding(sq_dists, POINT_COUNT, SELF_INDEX);
}

/* Returns the entropy of the affinities at `precision`, where each entry represents `weight` points. */
static double
compute_entropy(const NnDistanceRow *row, float precision, double weight)
{
	float p[PADDED_COUNT] = {0};
	double entropy = 0;

	nn_affinities_add_scale(row, precision, 1, p);
	CHECK_NEAR(p[SELF_INDEX], 0, 0);
	CHECK_NEAR(p[PADDED_COUNT - 1], 0, 0);
	for (int j = 0; j < POINT_COUNT; j++)
		entropy -= p[j] > 0 ? p[j] * log(p[j] / weight) : 0;
	return entropy;
}

TEST(map_affinities_match_each_perplexity_for_any_distance_scale)
{
	const NnScales scales = nn_affinities_choose_scales(POINT_COUNT, 2);
	float sq_dists[PADDED_COUNT];
	float precisions[NN_MAX_SCALES];
	NnDistanceRow row = {sq_dists, NULL, POINT_COUNT};

	CHECK_EQUAL(scales.count, 6);
	for (int power = -12; power <= 12; power += 6)
	{
		fill_random_sq_dists(sq_dists, pow(10, power), 1);
		nn_affinities_fit_precisions(&row, scales, precisions);
		for (int h = 0; h < scales.count; h++)
			CHECK_NEAR(compute_entropy(&row, precisions[h], 1), log(64 >> h), 2e-3);
	}
}

TEST(map_affinities_handle_weights_and_ties)
{
	const NnScales scales = nn_affinities_choose_scales(3 * POINT_COUNT, 2);
	float sq_dists[PADDED_COUNT];
	float weights[PADDED_COUNT];
	float precisions[NN_MAX_SCALES];
	NnDistanceRow row = {sq_dists, weights, POINT_COUNT};

	for (int j = 0; j < PADDED_COUNT; j++)
		weights[j] = 3;
	fill_random_sq_dists(sq_dists, 1, 2);
	memset(sq_dists + 20, 0, 4 * sizeof(float));
	nn_affinities_fit_precisions(&row, scales, precisions);
	for (int h = 0; h < scales.count; h++)
		CHECK_NEAR(compute_entropy(&row, precisions[h], 3), log(NN_MAX(256 >> h, 12)), 2e-3);
}

static double
compute_reference_cost(const NnRowCost *cost, const float *p, const double *sq_dists)
{
	const double k = cost->mix;
	double q[POINT_COUNT] = {0};
	double total = 0;

	for (int h = 0; h < cost->scale_count; h++)
	{
		double precision = cost->precision * pow(cost->precision_ratio, h);
		double normalizer = 0;

		for (int j = 0; j < POINT_COUNT; j++)
			normalizer += exp(-precision * sq_dists[j]);
		for (int j = 0; j < POINT_COUNT; j++)
			q[j] += exp(-precision * sq_dists[j]) / normalizer / cost->scale_count;
	}
	for (int j = 0; j < POINT_COUNT; j++)
	{
		double z = k * p[j] + (1 - k) * q[j];

		if (j != SELF_INDEX && cost->divergence == NN_DIVERGENCE_JS)
			total += p[j] * log(p[j] / z) / (1 - k) + q[j] * log(q[j] / z) / k;
		else if (j != SELF_INDEX)
			total += ((1 - k) * p[j] - k * q[j]) * log(p[j] / q[j]);
	}
	return total;
}

static void
check_row_cost(const NnRowCost *cost)
{
	static float scratch[NN_ROW_COST_SCRATCH_FLOATS(POINT_COUNT, NN_MAX_SCALES)];
	float derivatives[PADDED_COUNT];
	float p[PADDED_COUNT];
	float precisions[NN_MAX_SCALES];
	double sq_dists[POINT_COUNT];

	fill_random_sq_dists(derivatives, 1, 3);
	nn_affinities_compute(&(NnDistanceRow){derivatives, NULL, POINT_COUNT},
	                      nn_affinities_choose_scales(POINT_COUNT, 2), precisions, p);
	fill_random_sq_dists(derivatives, 1, 4);
	for (int j = 0; j < POINT_COUNT; j++)
		sq_dists[j] = derivatives[j];

	double expected = compute_reference_cost(cost, p, sq_dists);

	CHECK_NEAR(nn_row_cost_compute(cost, p, derivatives, POINT_COUNT, scratch), expected,
	           1e-4 * (1 + expected));
	for (int j = 0; j < POINT_COUNT; j++)
	{
		sq_dists[j] += 1e-7;

		double expected_derivative = (compute_reference_cost(cost, p, sq_dists) - expected) / 1e-7;

		sq_dists[j] -= 1e-7;
		CHECK_NEAR(derivatives[j], expected_derivative, 1e-4 + 2e-3 * fabs(expected_derivative));
	}
}

TEST(map_row_cost_matches_finite_differences)
{
	const float ratios[] = {2, 2.7F, 4};

	for (int i = 0; i < 3; i++)
		for (int scale_count = 1; scale_count <= 7; scale_count += 3)
		{
			NnRowCost cost = {.scale_count = scale_count, .precision = 0.2F, .precision_ratio = ratios[i]};

			check_row_cost(&cost);
			cost.mix = 0.3F;
			check_row_cost(&cost);
			cost.divergence = NN_DIVERGENCE_JS;
			check_row_cost(&cost);
		}

	/* exp() underflows for most of this row. */
	check_row_cost(&(NnRowCost){.scale_count = 1, .precision = 30, .precision_ratio = 2});
}
