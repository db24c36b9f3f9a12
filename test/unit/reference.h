/* Double-precision reference computations that the tests of training share. */
#ifndef NN_REFERENCE_H
#define NN_REFERENCE_H

#include "core/base/vector.h"

/* Returns the squared distance between rows i and j. */
double reference_compute_sq_dist(const NnMatrix *rows, int i, int j);

/*
 * Returns the central difference of function(context) with respect to *value, which the function reads.
 * Restores *value.
 */
double reference_compute_derivative(double (*function)(const void *context), const void *context,
                                    float *value);

#endif
