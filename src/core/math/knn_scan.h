/*
 * Brute-force k-NN search by blocked matrix products.
 *
 * |q - r|^2 = |q|^2 - 2 q.r + |r|^2. The scan computes the cross term, -2 q.r, for every query and row. A
 * callback adds the norms and selects the neighbors, since callers differ in metric, k and required accuracy.
 */
#ifndef NN_MATH_KNN_SCAN_H
#define NN_MATH_KNN_SCAN_H

#include "core/math/linalg.h"

/*
 * Receives one block: element (i, j) of cross_terms belongs to query first_query + i and row first_row + j.
 * Runs as a task of nn_parallel_for. Blocks of one query arrive on one thread, in ascending order of rows.
 */
typedef void (*NnKnnBlockCallback)(void *context, const NnMatrix *cross_terms, int first_query,
                                   int first_row);

/* The block sizes select BLAS kernels, so changing one can change the rounding of the cross terms. */
typedef struct NnKnnScan
{
	const NnEnv *env;
	NnMatrix queries;
	int query_block_size;
	int row_block_size;
	float *cross_terms; /* one block per worker */
} NnKnnScan;

/* Allocates scratch space in `arena`; the caller checks arena->failed. Does not copy the queries' values. */
NnKnnScan nn_knn_scan_create(NnArena *arena, const NnMatrix *queries, int query_block_size,
                             int row_block_size);

/*
 * Compares every query with `rows`, in parallel, and numbers those from first_row. Returns NN_OK or
 * NN_CANCELED. Cancellation is checked only between query blocks, so pass few enough rows that one query
 * block takes milliseconds. Requires nn_linalg_load_blas.
 */
NnStatus nn_knn_scan_rows(const NnKnnScan *scan, const NnMatrix *rows, int first_row,
                          NnKnnBlockCallback callback, void *context);

/* Computes one block on the calling thread: cross_terms = -2 queries rows^T. A task may call it. */
static inline void
nn_knn_compute_cross_terms(const NnMatrix *queries, const NnMatrix *rows, const NnMatrix *cross_terms)
{
	nn_gemm(-2, queries, NN_NO_TRANSPOSE, rows, NN_TRANSPOSE, 0, cross_terms);
}

#endif
