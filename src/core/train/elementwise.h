/* Element-wise operations on float arrays. They are thread-safe, and their operands must not overlap. */
#ifndef NN_TRAIN_ELEMENTWISE_H
#define NN_TRAIN_ELEMENTWISE_H

#include "core/base/vector.h"

/* sums[i] += values[i] for each i < count. */
void nn_elementwise_add(float *restrict sums, const float *restrict values, int count);

/* Writes the sum of all rows of `matrix`, added in row order, to sums[0, matrix->cols). */
void nn_elementwise_sum_rows(const NnMatrix *matrix, float *sums);

#endif
