/* Order statistics. */
#include "core/math/quantile.h"

#include <stdlib.h>

#include "core/base/assertion.h"

static int
compare_doubles(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) - (*(const double *) a < *(const double *) b);
}

void
nn_sort_doubles(double *values, int count)
{
	qsort(values, count, sizeof(double), compare_doubles);
}

double
nn_compute_quantile(double *values, int count, double fraction)
{
	NN_ASSERT(count > 0 && fraction >= 0 && fraction < 1);

	nn_sort_doubles(values, count);
	return values[(int) (fraction * count)];
}
