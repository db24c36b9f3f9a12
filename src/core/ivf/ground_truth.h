/* The exact nearest neighbors of a fixed set of queries among a stream of vectors. */
#ifndef NN_IVF_GROUND_TRUTH_H
#define NN_IVF_GROUND_TRUTH_H

#include "core/math/knn_scan.h"
#include "core/math/topk.h"
#include "core/quant/preprocessor.h"

typedef struct NnGroundTruth
{
	const NnEnv *env;
	const NnPreprocessor *preprocessor;
	NnMatrix queries;
	NnTopK *nearest;   /* by query; a key is nn_preprocessor_compute_bias(x) - 2 q.x */
	int64_t row_count; /* added so far */
	float *row_terms;  /* the biases of the current block of rows */
	NnKnnScan scan;
} NnGroundTruth;

/*
 * Prepares to find neighbor_counts[i] neighbors of preprocessed query i. The preprocessor and the queries'
 * values must outlive the result. Returns NN_OK or NN_NO_MEMORY.
 */
NnStatus nn_ground_truth_create(NnArena *result_arena, const NnPreprocessor *preprocessor,
                                const NnMatrix *queries, const int *neighbor_counts,
                                NnGroundTruth *ground_truth);

/*
 * Compares every query with preprocessed rows, whose ids ascend from first_id. Skips outliers. Requires
 * nn_linalg_load_blas. Returns NN_OK or NN_CANCELED.
 */
NnStatus nn_ground_truth_add_rows(NnGroundTruth *ground_truth, const NnMatrix *rows, uint32_t first_id);

/*
 * Returns one query's neighbors in ascending order of distance, without the row self_id. Call it once per
 * query, after all rows are added.
 */
const NnTopK *nn_ground_truth_finish_query(const NnGroundTruth *ground_truth, int query, uint32_t self_id);

#endif
