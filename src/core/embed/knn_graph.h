/* Sparse input affinities for the approximate optimizer: a sample of pairs that covers every scale. */
#ifndef NN_EMBED_KNN_GRAPH_H
#define NN_EMBED_KNN_GRAPH_H

#include "core/embed/config.h"

/* The fraction of a map's progress that is complete when the graph is built. */
#define NN_PROGRESS_AFTER_KNN_GRAPH 0.35

/* A symmetric graph in compressed sparse row (CSR) form. The weights sum to the number of points. */
typedef struct NnKnnGraph
{
	int *vertex_ids;     /* each point's vertex; nearby points get nearby ids, for cache locality */
	size_t *row_offsets; /* the first edge of each vertex, and then the edge count */
	uint32_t *targets;   /* each edge's target vertex */
	float *weights;      /* each edge's affinity, then NN_CHUNK_LANES of padding */
} NnKnnGraph;

/*
 * Builds the graph of `points`, of which there are at least NN_MAP_MIN_APPROXIMATE_ROWS, in `result_arena`.
 * `pca_coordinates` has their leading PCA coordinates, in at most NN_MEDIAN_SPLIT_MAX_DIMS columns. Needs
 * OpenBLAS loaded, reports progress and uses the thread pool. Returns NN_NO_MEMORY or NN_CANCELED on failure.
 */
NnStatus nn_knn_graph_build(NnArena *result_arena, const NnEmbedConfig *config, const NnMatrix *points,
                            const NnMatrix *pca_coordinates, NnKnnGraph *graph);

#endif
