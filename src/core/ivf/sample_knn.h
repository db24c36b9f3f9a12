/* The nearest neighbors of some rows of a sample, on which a build tunes its code formats. */
#ifndef NN_IVF_SAMPLE_KNN_H
#define NN_IVF_SAMPLE_KNN_H

#include "core/base/env.h"
#include "core/base/vector.h"

/* The queries are the sample's first rows. */
#define NN_SAMPLE_KNN_QUERY_COUNT 64
#define NN_SAMPLE_KNN_K 32

typedef struct NnSampleKnn
{
	const NnMatrix *sample;
	int neighbors[NN_SAMPLE_KNN_QUERY_COUNT][NN_SAMPLE_KNN_K];

	/* The number of vectors within a distance r of a query grows as (r^2)^half_intrinsic_dim. */
	double half_intrinsic_dim;
} NnSampleKnn;

/*
 * Finds the neighbors by L2 distance in a preprocessed sample, which must have at least
 * NN_SAMPLE_KNN_QUERY_COUNT rows and outlive the result. Requires nn_linalg_load_blas. Returns NN_OK,
 * NN_NO_MEMORY or NN_CANCELED.
 */
NnStatus nn_sample_knn_compute(const NnEnv *env, const NnMatrix *sample, NnSampleKnn *sample_knn);

/* Returns a view of the sample's row number `query`. */
static inline NnVector
nn_sample_knn_get_query(const NnSampleKnn *sample_knn, int query)
{
	return (NnVector){nn_matrix_get_row(sample_knn->sample, query), sample_knn->sample->cols, false};
}

/* Returns a view of a query's neighbor; rank 0 is the nearest. */
static inline NnVector
nn_sample_knn_get_neighbor(const NnSampleKnn *sample_knn, int query, int rank)
{
	return nn_sample_knn_get_query(sample_knn, sample_knn->neighbors[query][rank]);
}

#endif
