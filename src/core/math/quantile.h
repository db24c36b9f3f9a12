/* Order statistics of a few thousand numbers, none of them NaN. */
#ifndef NN_MATH_QUANTILE_H
#define NN_MATH_QUANTILE_H

/* Sorts the values in ascending order. */
void nn_sort_doubles(double *values, int count);

/* Sorts count > 0 values, and returns the one at index floor(fraction * count), for 0 <= fraction < 1. */
double nn_compute_quantile(double *values, int count, double fraction);

#endif
