/* Rescaling and conversion of vector elements. */
#include "core/base/vector.h"

#include <math.h>
#include <string.h>

#include "core/base/env.h"

bool
nn_vector_is_zero(NnVector vector)
{
	for (int i = 0; i < vector.dims; i++)
		if (nn_vector_get_element(vector, i) != 0)
			return false;
	return true;
}

double
nn_vector_compute_max_magnitude(NnVector vector)
{
	double max_magnitude = 0;

	for (int i = 0; i < vector.dims; i++)
		max_magnitude = NN_MAX(fabs(nn_vector_get_element(vector, i)), max_magnitude);
	return max_magnitude;
}

int
nn_vector_compute_max_exponent(NnVector vector)
{
	const double max_magnitude = nn_vector_compute_max_magnitude(vector);

	NN_ASSERT(max_magnitude > 0 && isfinite(max_magnitude));
	return ilogb(max_magnitude);
}

int
nn_vector_rescale(NnVector vector, double *out)
{
	const int exponent = nn_vector_compute_max_exponent(vector);

	for (int i = 0; i < vector.dims; i++)
		out[i] = ldexp(nn_vector_get_element(vector, i), -exponent);
	return exponent;
}

/*
 * Shifted into a float's bit fields, a half's bits represent its value divided by 2^112, even if it is
 * subnormal.
 */
void
nn_float16_to_floats(const uint16_t *restrict float16_values, int count, float *restrict floats)
{
	for (int i = 0; i < count; i++)
	{
		const uint32_t bits = (float16_values[i] & 0x8000U) << 16 | (float16_values[i] & 0x7FFFU) << 13;
		float scaled;

		memcpy(&scaled, &bits, sizeof(scaled));
		floats[i] = scaled * 0x1p112F;
	}
}
