/* Views of vectors and matrices, which do not own their values. All functions are thread-safe. */
#ifndef NN_BASE_VECTOR_H
#define NN_BASE_VECTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/base/assertion.h"

/* A vector in the element type in which the user stored it. */
typedef struct NnVector
{
	const void *values; /* double if is_float8, otherwise float */
	int dims;
	bool is_float8;
} NnVector;

/* Returns element i, counting from 0. */
static inline double
nn_vector_get_element(NnVector vector, int i)
{
	return vector.is_float8 ? ((const double *) vector.values)[i] : ((const float *) vector.values)[i];
}

/* Writes the elements to `out`, rounded to float. One beyond the range of float becomes infinite. */
static inline void
nn_vector_to_floats(NnVector vector, float *out)
{
	for (int i = 0; i < vector.dims; i++)
		out[i] = (float) nn_vector_get_element(vector, i);
}

/* Returns whether every element is 0. */
bool nn_vector_is_zero(NnVector vector);

/* A double-precision sum of products of at most this magnitude may have lost digits to underflow. */
#define NN_MAX_INACCURATE_SUM 1e-280

/*
 * Returns whether a nonzero vector must be rescaled before its norm is computed. sq_norm is its dot product
 * with itself.
 */
static inline bool
nn_vector_is_tiny(NnVector vector, double sq_norm)
{
	return sq_norm <= NN_MAX_INACCURATE_SUM && vector.is_float8 && !nn_vector_is_zero(vector);
}

/* Returns the largest absolute value of the elements, ignoring NaN. */
double nn_vector_compute_max_magnitude(NnVector vector);

/* Returns the binary exponent (ilogb) of the largest magnitude in a finite, nonzero vector. */
int nn_vector_compute_max_exponent(NnVector vector);

/*
 * Divides a finite, nonzero vector by the power of 2 that brings its largest magnitude into [1, 2), and
 * returns that exponent. `out` may be the vector's own values.
 */
int nn_vector_rescale(NnVector vector, double *out);

/* Converts `count` finite IEEE half-precision numbers to floats, exactly. The arrays must not overlap. */
void nn_float16_to_floats(const uint16_t *float16_values, int count, float *floats);

/* Returns the size of the elements in bytes. */
static inline size_t
nn_vector_get_byte_size(NnVector vector)
{
	return vector.dims * (vector.is_float8 ? sizeof(double) : sizeof(float));
}

/* A row-major matrix with no gaps between rows. */
typedef struct NnMatrix
{
	float *values;
	int rows;
	int cols;
} NnMatrix;

/* Returns the address of a row. `row` may be matrix->rows, for the end of the values. */
static inline float *
nn_matrix_get_row(const NnMatrix *matrix, int row)
{
	return matrix->values + (size_t) row * matrix->cols;
}

/* Returns a view of row_count rows from first_row. It may extend beyond matrix->rows if the memory does. */
static inline NnMatrix
nn_matrix_slice_rows(const NnMatrix *matrix, int first_row, int row_count)
{
	NN_ASSERT(first_row >= 0 && row_count >= 0);

	return (NnMatrix){nn_matrix_get_row(matrix, first_row), row_count, matrix->cols};
}

#endif
