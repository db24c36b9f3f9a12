/* Distances over the whole range of double. */
#include <float.h>

#include "check.h"
#include "core/base/rng.h"
#include "core/math/distance.h"

#define MAX_TEST_DIMS 40
#define MAX_ELEMENT 100

/* With integer elements, scaling by these powers of 2 is exact, and so is every sum. */
#define MIN_EXPONENT (DBL_MIN_EXP - DBL_MANT_DIG)
#define MAX_EXPONENT (DBL_MAX_EXP - 8)

static NnVector
draw_integers(NnRng *rng, int dims, float *values)
{
	for (int i = 0; i < dims; i++)
		values[i] = (float) nn_rng_next_below(rng, 2 * MAX_ELEMENT + 1) - MAX_ELEMENT;
	values[0] = values[0] == 0 ? 1 : values[0];
	return (NnVector){values, dims, false};
}

static NnVector
scale_vector(NnVector vector, int exponent, double *values)
{
	for (int i = 0; i < vector.dims; i++)
		values[i] = ldexp(nn_vector_get_element(vector, i), exponent);
	return (NnVector){values, vector.dims, true};
}

/* Returns infinity for an overflow. */
static double
compute_distance(NnMetric metric, NnVector a, NnVector b)
{
	double distance;

	return nn_distance_compute(metric, a, b, &distance) ? distance : INFINITY;
}

static void
check_distance(NnMetric metric, NnVector a, NnVector b, double expected)
{
	const double actual = compute_distance(metric, a, b);

	CHECK_COMPARE(compute_distance(metric, b, a), ==, actual);
	if (isinf(expected))
		CHECK_COMPARE(fabs(actual), ==, INFINITY);
	else
		CHECK_NEAR(actual, expected, metric == NN_METRIC_COSINE ? 2 * DBL_EPSILON : 0);
}

TEST(distance_scales_with_its_operands)
{
	NnRng rng = {1};
	float floats[2][MAX_TEST_DIMS];
	double doubles[3][MAX_TEST_DIMS];

	for (int exponent = MIN_EXPONENT; exponent <= MAX_EXPONENT; exponent++)
	{
		const int dims = 1 + (int) nn_rng_next_below(&rng, MAX_TEST_DIMS);
		const int other_exponent = MIN_EXPONENT + (int) nn_rng_next_below(&rng, MAX_EXPONENT - MIN_EXPONENT);
		const NnVector a = draw_integers(&rng, dims, floats[0]);
		const NnVector b = draw_integers(&rng, dims, floats[1]);
		const NnVector scaled_a = scale_vector(a, exponent, doubles[0]);
		const NnVector scaled_b = scale_vector(b, exponent, doubles[1]);
		const NnVector other_b = scale_vector(b, other_exponent, doubles[2]);
		const double cosine = compute_distance(NN_METRIC_COSINE, a, b);
		const double inner_product = compute_distance(NN_METRIC_INNER_PRODUCT, a, b);

		check_distance(NN_METRIC_L2, scaled_a, scaled_b,
		               ldexp(compute_distance(NN_METRIC_L2, a, b), exponent));
		check_distance(NN_METRIC_L2, scaled_a, scaled_a, 0);
		check_distance(NN_METRIC_COSINE, scaled_a, scaled_a, 0);
		check_distance(NN_METRIC_COSINE, scaled_a, scaled_b, cosine);
		check_distance(NN_METRIC_COSINE, scaled_a, other_b, cosine);
		check_distance(NN_METRIC_COSINE, scaled_a, b, cosine);
		check_distance(NN_METRIC_INNER_PRODUCT, scaled_a, scaled_b, ldexp(inner_product, 2 * exponent));
		check_distance(NN_METRIC_INNER_PRODUCT, scaled_a, other_b,
		               ldexp(inner_product, exponent + other_exponent));
		check_distance(NN_METRIC_INNER_PRODUCT, scaled_a, b, ldexp(inner_product, exponent));
	}
}
