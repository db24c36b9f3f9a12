/* The dot product of two float arrays. */
#ifndef NN_MATH_DOT_H
#define NN_MATH_DOT_H

#include "core/simd/kernels.h"

/* Returns a.b over `dims` elements, summed in double precision. Thread-safe. */
static inline double
nn_dot(const float *a, const float *b, int dims)
{
	return nn_kernels.dot((NnVector){a, dims, false}, (NnVector){b, dims, false});
}

#endif
