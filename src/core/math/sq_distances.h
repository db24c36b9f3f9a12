/*
 * Squared Euclidean distances in single precision, for one pair or among a set of points. Tasks may call all
 * of these functions.
 */
#ifndef NN_MATH_SQ_DISTANCES_H
#define NN_MATH_SQ_DISTANCES_H

#include "core/math/median_split.h"

/* Returns the squared distance between two points, summed in a fixed order. */
float nn_sq_distances_compute_pair(const float *a, const float *b, int dims);

/*
 * Copies into each row i of `gathered` the row of `points` that the id of items[i] names, and sets
 * sq_norms[i].
 */
void nn_sq_distances_gather_points(const NnMatrix *points, const NnKeyId *items, const NnMatrix *gathered,
                                   float *sq_norms);

/*
 * Writes the squared distances from sq_dists->rows gathered points, starting at first_row, to all of them,
 * masked as by nn_lanes_mask_self_and_padding. sq_dists has NN_PADDED_COUNT(gathered->rows) columns, and
 * `gathered` has capacity for that many rows. Requires nn_linalg_load_blas.
 */
void nn_sq_distances_compute_block(const NnMatrix *gathered, const float *sq_norms, int first_row,
                                   const NnMatrix *sq_dists);

#endif
