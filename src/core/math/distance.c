/*
 * Exact distances. A kernel's sum is used unless it underflows or overflows, which requires float8 elements.
 */
#include "core/math/distance.h"

#include <float.h>
#include <math.h>

#include "core/simd/kernels.h"
#include "core/simd/vector_math.h"

/* The exponent to which a sum's largest term is scaled. NN_MAX_DIMS such terms cannot overflow. */
#define MAX_TERM_EXPONENT 1000

/*
 * fraction * 2^exponent: a double with a wider exponent. The fraction is 0 or has a magnitude in [0.25, 1).
 */
typedef struct ScaledDouble
{
	double fraction;
	int exponent;
} ScaledDouble;

static ScaledDouble
make_scaled(double value, int exponent)
{
	ScaledDouble result;

	result.fraction = frexp(value, &result.exponent);
	result.exponent += exponent;
	return result;
}

static ScaledDouble
multiply_scaled(ScaledDouble a, ScaledDouble b)
{
	return (ScaledDouble){a.fraction * b.fraction, a.exponent + b.exponent};
}

static ScaledDouble
compute_scaled_sqrt(ScaledDouble value)
{
	return make_scaled(sqrt(ldexp(value.fraction, value.exponent % 2)), value.exponent / 2);
}

static double
round_to_double(ScaledDouble value)
{
	return ldexp(value.fraction, value.exponent);
}

/* The two factors of term `index` of a squared distance, if is_difference, or else of a dot product. */
NN_INLINE void
get_factors(NnVector a, NnVector b, bool is_difference, int index, double *x, double *y)
{
	*x = nn_vector_get_element(a, index);
	*y = nn_vector_get_element(b, index);
	if (is_difference)
		*x = *y = *x - *y;
}

/* Equal and orthogonal vectors are common, so a sum of 0 is confirmed with SIMD instructions. */
NN_VECTORIZED static bool
has_underflowing_term(NnVector a, NnVector b, bool is_difference)
{
	int64_t term_count = 0;

	for (int i = 0; i < a.dims; i++)
	{
		double x;
		double y;

		get_factors(a, b, is_difference, i, &x, &y);
		term_count += (x != 0) & (y != 0) & (fabs(x * y) < DBL_MIN);
	}
	return term_count > 0;
}

static ScaledDouble
compute_term(NnVector a, NnVector b, bool is_difference, int index)
{
	double x;
	double y;

	get_factors(a, b, is_difference, index, &x, &y);

	/* frexp gives infinity and NaN no defined exponent. */
	if (!isfinite(x) || !isfinite(y))
		return (ScaledDouble){NAN, 0};
	return multiply_scaled(make_scaled(x, 0), make_scaled(y, 0));
}

/* The sum of the terms, without underflow or overflow. The fraction is NaN if a factor is not finite. */
static ScaledDouble
sum_scaled_terms(NnVector a, NnVector b, bool is_difference)
{
	int max_exponent = 2 * (DBL_MIN_EXP - DBL_MANT_DIG);
	double sum = 0;

	for (int i = 0; i < a.dims; i++)
	{
		const ScaledDouble term = compute_term(a, b, is_difference, i);

		if (term.fraction != 0)
			max_exponent = NN_MAX(max_exponent, term.exponent);
	}
	for (int i = 0; i < a.dims; i++)
	{
		const ScaledDouble term = compute_term(a, b, is_difference, i);

		sum += ldexp(term.fraction, term.exponent - max_exponent + MAX_TERM_EXPONENT);
	}
	return isnan(sum) ? (ScaledDouble){NAN, 0} : make_scaled(sum, max_exponent - MAX_TERM_EXPONENT);
}

/* Whether a kernel's sum is finite, and too large for an underflow in its terms to matter. */
static bool
is_in_range(double sum)
{
	return fabs(sum) > NN_MAX_INACCURATE_SUM && fabs(sum) <= DBL_MAX;
}

/* Whether `sum`, a kernel's result for these operands, is free of underflow and overflow. */
static bool
is_accurate_sum(double sum, NnVector a, NnVector b, bool is_difference)
{
	return isfinite(sum) && (!(a.is_float8 || b.is_float8) || !has_underflowing_term(a, b, is_difference));
}

/* Converts a cosine, which rounding may have moved outside [-1, 1], to a distance. */
static double
convert_cosine(double cosine)
{
	return 1 - fmax(-1, fmin(1, cosine));
}

/* For squared norms that are 0 or not in range. Returns as nn_distance_compute does. */
NN_COLD static bool
compute_scaled_cosine_distance(NnVector a, NnVector b, double a_sq_norm, double b_sq_norm, double *distance)
{
	*distance = NAN;
	if (isfinite(a_sq_norm + b_sq_norm) && (nn_vector_is_zero(a) || nn_vector_is_zero(b)))
		return true;

	const ScaledDouble product =
	    multiply_scaled(sum_scaled_terms(a, a, false), sum_scaled_terms(b, b, false));

	if (product.fraction > 0)
	{
		const ScaledDouble norms = compute_scaled_sqrt(product);
		const ScaledDouble dot = sum_scaled_terms(a, b, false);

		*distance = convert_cosine(ldexp(dot.fraction / norms.fraction, dot.exponent - norms.exponent));
	}
	return !isnan(product.fraction);
}

static bool
compute_cosine_distance(NnVector a, NnVector b, double *distance)
{
	double a_sq_norm = nn_kernels.dot(a, a);
	double b_sq_norm = nn_kernels.dot(b, b);
	double product = a_sq_norm * b_sq_norm;

	if (!is_in_range(a_sq_norm) || !is_in_range(b_sq_norm))
		return compute_scaled_cosine_distance(a, b, a_sq_norm, b_sq_norm, distance);

	/* Taking one square root of the product makes a vector's distance from itself exactly 0. */
	double norm_product = isnormal(product) ? sqrt(product) : sqrt(a_sq_norm) * sqrt(b_sq_norm);

	*distance = convert_cosine(nn_kernels.dot(a, b) / norm_product);
	return true;
}

/* The Euclidean distance or the negated inner product, given a kernel's sum that is not in range. */
NN_COLD static double
compute_scaled_distance(NnMetric metric, NnVector a, NnVector b, double sum)
{
	const bool is_l2 = metric == NN_METRIC_L2;
	const ScaledDouble scaled =
	    is_accurate_sum(sum, a, b, is_l2) ? make_scaled(sum, 0) : sum_scaled_terms(a, b, is_l2);

	return is_l2 ? round_to_double(compute_scaled_sqrt(scaled)) : 0 - round_to_double(scaled);
}

bool
nn_distance_compute(NnMetric metric, NnVector a, NnVector b, double *distance)
{
	NN_ASSERT(a.dims == b.dims && a.dims <= NN_MAX_DIMS);

	if (metric == NN_METRIC_COSINE)
		return compute_cosine_distance(a, b, distance);

	const double sum = metric == NN_METRIC_L2 ? nn_kernels.squared_l2(a, b) : nn_kernels.dot(a, b);

	if (is_in_range(sum))
		*distance = metric == NN_METRIC_L2 ? sqrt(sum) : 0 - sum;
	else
		*distance = compute_scaled_distance(metric, a, b, sum);
	return isfinite(*distance);
}

int
nn_vector_copy_direction(NnVector vector, float *out)
{
	if (!vector.is_float8 || !(nn_kernels.dot(vector, vector) < (double) FLT_MIN * FLT_MIN) ||
	    nn_vector_is_zero(vector))
	{
		nn_vector_to_floats(vector, out);
		return 0;
	}

	const int exponent = nn_vector_compute_max_exponent(vector);

	for (int i = 0; i < vector.dims; i++)
		out[i] = (float) ldexp(nn_vector_get_element(vector, i), -exponent);
	return exponent;
}
