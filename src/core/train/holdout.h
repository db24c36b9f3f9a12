/* The holdout set: the last rows of a shuffled sample, and their true neighbors among the training rows. */
#ifndef NN_TRAIN_HOLDOUT_H
#define NN_TRAIN_HOLDOUT_H

#include "core/train/exact_knn.h"

#define NN_HOLDOUT_K NN_EXACT_KNN_K
#define NN_HOLDOUT_MAX_QUERIES NN_EXACT_KNN_MAX_QUERIES

typedef struct NnHoldout
{
	int query_count; /* the last rows of the sample; 0 if the sample is too small */
	int train_count; /* the rows before them */
	int scale_count; /* scale s searches only the first train_count / 2^s rows */

	/* Set by nn_holdout_compute_ground_truth, unless query_count is 0. */
	int *ground_truth;         /* neighbor lists, as from nn_exact_knn_search */
	float median_knn_distance; /* over queries, of the distance to neighbor number NN_HOLDOUT_K */
	float min_knn_distance;    /* a low quantile of the nonzero such distances; 0 if there is none */
	NnMatrix query_vectors;    /* a copy of the queries */
	int *nearest_queries;      /* per query, the index of the nearest other query */
} NnHoldout;

/*
 * Returns a holdout with only its counts set, for a sample of row_count rows. It has at most max_queries
 * queries, which must not exceed NN_HOLDOUT_MAX_QUERIES.
 */
NnHoldout nn_holdout_choose_split(int row_count, int max_queries);

/*
 * The functions below allocate their results in result_arena, require nn_linalg_load_blas, and run parallel
 * tasks. They return NN_NO_MEMORY or NN_CANCELED on failure.
 */

/* Completes `holdout` from the whole sample, whose rows should be centered and have norms near 1. */
NnStatus nn_holdout_compute_ground_truth(NnArena *result_arena, NnHoldout *holdout, const NnMatrix *rows);

/*
 * Finds the queries' neighbors among the training rows, in the layout of ground_truth. `rows` is the whole
 * sample, in any space.
 */
NnStatus nn_holdout_find_neighbors(NnArena *result_arena, const NnHoldout *holdout, const NnMatrix *rows,
                                   int **neighbors);

/*
 * Computes the squared distances between all pairs of `queries`. Each row of sq_dists is padded, and masked
 * by nn_lanes_mask_self_and_padding.
 */
NnStatus nn_holdout_compute_query_distances(NnArena *result_arena, const NnMatrix *queries,
                                            NnMatrix *sq_dists);

#endif
