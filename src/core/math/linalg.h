/* Dense linear algebra. linalg.c is the only caller of OpenBLAS, which it loads on first use. */
#ifndef NN_MATH_LINALG_H
#define NN_MATH_LINALG_H

#include "core/base/env.h"
#include "core/base/vector.h"

/* Returns a zero matrix allocated in `arena`. The caller checks arena->failed. */
static inline NnMatrix
nn_matrix_create(NnArena *arena, int rows, int cols)
{
	return (NnMatrix){nn_arena_alloc(arena, (size_t) rows * cols, sizeof(float)), rows, cols};
}

/* Returns the number of blocks of block_size rows that cover row_count rows. The last may be shorter. */
static inline int
nn_count_row_blocks(int row_count, int block_size)
{
	NN_ASSERT(row_count >= 0 && block_size > 0);

	return (row_count + block_size - 1) / block_size;
}

/* Returns a view of block number `block`, as counted by nn_count_row_blocks. */
static inline NnMatrix
nn_matrix_get_row_block(const NnMatrix *matrix, int block, int block_size)
{
	NN_ASSERT(block >= 0 && block < nn_count_row_blocks(matrix->rows, block_size));

	return nn_matrix_slice_rows(matrix, block * block_size,
	                            NN_MIN(block_size, matrix->rows - block * block_size));
}

/*
 * Loads OpenBLAS, which the functions below require. Returns NN_OK, NN_NO_BLAS or NN_NO_MEMORY. Returns
 * immediately after the first success. Starts no thread. Not for use in a task, since it sets environment
 * variables temporarily.
 */
NnStatus nn_linalg_load_blas(void);

typedef enum NnTranspose
{
	NN_NO_TRANSPOSE,
	NN_TRANSPOSE
} NnTranspose;

/*
 * c = alpha * op(a) * op(b) + beta * c, on the calling thread. A task of nn_parallel_for may call it. The
 * shapes of b and c determine the sizes, so the rows of `a` may end in padding.
 */
void nn_gemm(float alpha, const NnMatrix *a, NnTranspose a_transpose, const NnMatrix *b,
             NnTranspose b_transpose, float beta, const NnMatrix *c);

/*
 * The functions below use the thread pool or NnEnv's callbacks, so a task must not call them. Their results
 * do not depend on the thread count.
 */

/* As nn_gemm, in parallel tiles, for operands of any size. Returns NN_OK or NN_CANCELED. */
NnStatus nn_gemm_parallel(const NnEnv *env, float alpha, const NnMatrix *a, NnTranspose a_transpose,
                          const NnMatrix *b, NnTranspose b_transpose, float beta, const NnMatrix *c);

/*
 * sum += rows^T * rows. Only the lower triangle and the diagonal are valid. Does not check for cancellation,
 * so pass at most a few thousand rows.
 */
void nn_linalg_accumulate_gram(const NnEnv *env, const NnMatrix *rows, const NnMatrix *sum);

/*
 * The largest matrix order whose eigendecomposition takes well under a second. LAPACK cannot be interrupted.
 */
#define NN_EIGEN_MAX_SIZE 1056

/*
 * Replaces a symmetric matrix with its eigenvectors, one per row, and writes the eigenvalues in ascending
 * order. Reads only the lower triangle. The order is at most NN_EIGEN_MAX_SIZE. Returns NN_OK, NN_NO_MEMORY,
 * NN_CANCELED or, if LAPACK fails, NN_DIVERGED.
 */
NnStatus nn_linalg_eigh(const NnEnv *env, const NnMatrix *matrix, float *eigenvalues);

/*
 * Orthonormalizes linearly independent rows in place, preserving the span of the first k for every k. Returns
 * as nn_linalg_eigh does.
 */
NnStatus nn_linalg_orthonormalize_rows(const NnEnv *env, const NnMatrix *rows);

/*
 * Fills a square matrix with a random orthogonal matrix, or a wide one with the first rows of one. Loads
 * OpenBLAS. Returns a status of nn_linalg_load_blas or nn_linalg_eigh.
 */
NnStatus nn_linalg_generate_rotation(const NnEnv *env, uint64_t seed, const NnMatrix *rotation);

#endif
