/* Exact distances: the values of the SQL operators, by which searches order their results. */
#ifndef NN_MATH_DISTANCE_H
#define NN_MATH_DISTANCE_H

#include "core/base/vector.h"

/* These numbers are stored in indexes, and are the operator classes' strategy numbers. */
typedef enum NnMetric
{
	NN_METRIC_L2 = 1,
	NN_METRIC_COSINE = 2,
	NN_METRIC_INNER_PRODUCT = 3, /* negated, so that smaller is nearer */
} NnMetric;

/*
 * Sets *distance for two vectors of equal dimensions, bitwise identically on every CPU. Returns false if an
 * element is not finite or the distance overflows. No intermediate sum underflows or overflows. The cosine
 * distance from a zero vector is NaN. Thread-safe.
 */
bool nn_distance_compute(NnMetric metric, NnVector a, NnVector b, double *distance);

/*
 * As nn_vector_to_floats, for a caller that needs only the direction. A vector of doubles whose norm is below
 * FLT_MIN is first rescaled as by nn_vector_rescale. Returns the exponent of that rescaling, or 0.
 */
int nn_vector_copy_direction(NnVector vector, float *out);

#endif
