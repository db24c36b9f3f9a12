/* k-means clustering by Lloyd's algorithm. */
#ifndef NN_IVF_KMEANS_H
#define NN_IVF_KMEANS_H

#include "core/base/env.h"
#include "core/base/rng.h"
#include "core/base/vector.h"

/*
 * Fits centroids->rows centroids, at most points->rows, and writes each point's nearest centroid to `labels`.
 * The points must be in random order, since the first ones are the initial centroids. A cluster can be empty
 * if there are duplicate points. Requires nn_linalg_load_blas. Returns NN_OK, NN_NO_MEMORY or NN_CANCELED.
 */
NnStatus nn_kmeans_fit(const NnEnv *env, const NnMatrix *points, NnRng *rng, const NnMatrix *centroids,
                       int *labels);

#endif
