/* The cost function that a map method selects, and the two optimizers that minimize it. */
#ifndef NN_EMBED_CONFIG_H
#define NN_EMBED_CONFIG_H

#include "core/base/vector.h"
#include "core/math/row_cost.h"

typedef struct NnEmbedConfig
{
	NnScales scales;
	bool multiscale; /* if false, the larger scales only initialize the smallest */
	NnRowCost cost;  /* only its kernel, divergence and mix are set */
	uint64_t seed;
} NnEmbedConfig;

/*
 * Optimizes `embedding` in place over all pairs, in quadratic time and memory. It has one row per row of
 * `points`, and on entry a mean variance of 1 per axis.
 *
 * Allocates in `scratch`, which the caller frees. Needs OpenBLAS loaded, and uses the thread pool. Returns
 * NN_NO_MEMORY, NN_CANCELED or NN_DIVERGED on failure.
 */
NnStatus nn_embed_optimize_exact(NnArena *scratch, const NnEmbedConfig *config, const NnMatrix *points,
                                 const NnMatrix *embedding);

/*
 * Like nn_embed_optimize_exact, in O(N log N) time, but only for the Student kernel, and the caller checks
 * that the result is finite. `points` and `pca_coordinates` are as for nn_knn_graph_build.
 */
NnStatus nn_embed_optimize_approximate(NnArena *scratch, const NnEmbedConfig *config, const NnMatrix *points,
                                       const NnMatrix *pca_coordinates, const NnMatrix *embedding);

#endif
