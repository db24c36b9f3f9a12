/* Exact k-NN search with a small fixed k, within nested prefixes of the rows. */
#ifndef NN_TRAIN_EXACT_KNN_H
#define NN_TRAIN_EXACT_KNN_H

#include "core/base/env.h"
#include "core/base/vector.h"

#define NN_EXACT_KNN_K 10
#define NN_EXACT_KNN_MAX_QUERIES 512

/* Returns the offset of one neighbor list in the result of nn_exact_knn_search. */
static inline size_t
nn_exact_knn_get_list_offset(int scale_count, int query, int scale)
{
	return ((size_t) query * scale_count + scale) * NN_EXACT_KNN_K;
}

/*
 * For each query and each scale s < scale_count, writes the indexes of the NN_EXACT_KNN_K nearest of the
 * first rows->rows / 2^s rows, nearest first and padded with -1. Ties go to the lower index. All scales
 * together cost one pass over the rows.
 *
 * Takes at most NN_EXACT_KNN_MAX_QUERIES queries, and requires nn_linalg_load_blas. Runs parallel tasks.
 * Returns NN_NO_MEMORY or NN_CANCELED on failure.
 */
NnStatus nn_exact_knn_search(const NnEnv *env, const NnMatrix *queries, const NnMatrix *rows, int scale_count,
                             int *neighbors);

#endif
