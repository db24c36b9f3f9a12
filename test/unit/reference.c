/* Double-precision reference computations that the tests of training share. */
#include "reference.h"

#include <math.h>

double
reference_compute_sq_dist(const NnMatrix *rows, int i, int j)
{
	double sum = 0;

	for (int col = 0; col < rows->cols; col++)
		sum += pow((double) nn_matrix_get_row(rows, i)[col] - nn_matrix_get_row(rows, j)[col], 2);
	return sum;
}

double
reference_compute_derivative(double (*function)(const void *context), const void *context, float *value)
{
	const float original = *value;
	const float upper = original + 1e-4F;
	const float lower = original - 1e-4F;

	*value = upper;

	double difference = function(context);

	*value = lower;
	difference -= function(context);
	*value = original;
	return difference / ((double) upper - lower);
}
