/* Element-wise operations that the backward passes and the optimizers share. */
#include "core/train/elementwise.h"

#include <string.h>

#include "core/simd/vector_math.h"

NN_VECTORIZED static void
add_values(float *restrict sums, const float *restrict values, int count)
{
	for (int i = 0; i < count; i++)
		sums[i] += values[i];
}

void
nn_elementwise_add(float *restrict sums, const float *restrict values, int count)
{
	add_values(sums, values, count);
}

void
nn_elementwise_sum_rows(const NnMatrix *matrix, float *sums)
{
	memset(sums, 0, sizeof(float) * matrix->cols);
	for (int row = 0; row < matrix->rows; row++)
		add_values(sums, nn_matrix_get_row(matrix, row), matrix->cols);
}
