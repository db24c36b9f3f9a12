/* PCA coordinates: the result of the `pca` method, and the initialization of every other method. */
#ifndef NN_EMBED_INIT_H
#define NN_EMBED_INIT_H

#include "core/base/env.h"
#include "core/base/vector.h"

/*
 * Fits PCA to `points`, and writes each point's coordinates to its row of `out`. Columns of `out` beyond
 * points->cols are left unchanged. Loads OpenBLAS and uses the thread pool. Returns nn_pca_fit's errors.
 */
NnStatus nn_embed_compute_pca(const NnEnv *env, const NnMatrix *points, uint64_t seed, const NnMatrix *out);

/*
 * Like nn_embed_compute_pca, but fits a sample and clips outliers, so that they dominate no component.
 * `points` must be scaled as by nn_points_read.
 */
NnStatus nn_embed_compute_robust_pca(const NnEnv *env, const NnMatrix *points, uint64_t seed,
                                     const NnMatrix *out);

/*
 * Fills `embedding` with the leading columns of `pca_coordinates`, scaled to a mean variance of 1, plus
 * jitter so that no two points coincide.
 */
void nn_embed_init_coordinates(const NnMatrix *pca_coordinates, uint64_t seed, const NnMatrix *embedding);

#endif
