/* Principal component analysis. */
#ifndef NN_MATH_PCA_H
#define NN_MATH_PCA_H

#include "core/base/env.h"
#include "core/base/vector.h"

#define NN_PCA_MAX_COMPONENTS 1024

typedef struct NnPca
{
	float *mean;
	NnMatrix components;    /* orthonormal rows, by descending variance */
	float *variances;       /* of each component; clamped to FLT_MAX for data beyond 1e19 */
	float *variance_ratios; /* variances / total_variance, accurate at any scale */
	double total_variance;  /* over all input dimensions */
} NnPca;

/*
 * Computes component_count >= 1 components of data of any rank, and allocates them in result_arena. Does not
 * modify `rows`. Loads OpenBLAS. Not for use in a task.
 *
 * Returns NN_TOO_FEW_ROWS if there is no row, NN_TOO_LARGE if component_count exceeds rows->cols or
 * NN_PCA_MAX_COMPONENTS, NN_DIVERGED if a value is not finite or LAPACK fails, or NN_NO_BLAS, NN_NO_MEMORY or
 * NN_CANCELED.
 */
NnStatus nn_pca_fit(NnArena *result_arena, const NnMatrix *rows, int component_count, uint64_t seed,
                    NnPca *pca);

#endif
