/* Approximate nearest neighbors of every point, among all points or within random partitions of them. */
#ifndef NN_EMBED_RP_FOREST_H
#define NN_EMBED_RP_FOREST_H

#include "core/math/median_split.h"

/* The maximum neighbor_count, which sizes arrays on the stack. */
#define NN_RP_FOREST_MAX_NEIGHBORS 96

typedef struct NnRpForestConfig
{
	const NnMatrix *points;
	const NnMatrix *pca_coordinates; /* the trees split on these; distances use `points` */
	int partition_bits; /* 2^partition_bits partitions, each of more than neighbor_count points */
	int neighbor_count;
	int tree_count;
	int refinement_count; /* rounds of NN-descent */
	uint64_t seed;
	double progress_start; /* the progress fraction at the start of the search */
	double progress_span;  /* the fraction that the search adds */
} NnRpForestConfig;

/*
 * Writes neighbor_count neighbors for each point to `neighbor_lists`, keyed by squared distance in ascending
 * order, in O(N log N) time. Needs OpenBLAS loaded, reports progress and uses the thread pool. Returns
 * NN_NO_MEMORY or NN_CANCELED on failure.
 */
NnStatus nn_rp_forest_find_neighbors(const NnEnv *env, const NnRpForestConfig *config,
                                     NnKeyId *neighbor_lists);

#endif
