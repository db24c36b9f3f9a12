/* Chooses the number of principal components in an index's RaBitQ codes, and the bits for each. */
#ifndef NN_IVF_CODE_CONFIG_H
#define NN_IVF_CODE_CONFIG_H

#include "core/ivf/sample_knn.h"

/*
 * A distance estimate includes this fraction of the vector's squared norm that the reducer loses. It is below
 * 1 because the lost parts of neighbors are correlated. Empirical. With 0, the clustered set of stop_rule.c
 * reads 4% to 19% more SQ codes, and fashion probes up to 4% more lists.
 */
#define NN_RESIDUAL_SQ_NORM_WEIGHT 0.5

typedef struct NnCodeConfig
{
	int dims;
	int bits;
} NnCodeConfig;

/*
 * Sets `config` to minimize the estimated search time in row_count vectors distributed like sample_knn's
 * centered sample. `components` has the principal components as rows, by descending variance. Requires
 * nn_linalg_load_blas. Returns NN_OK, NN_NO_MEMORY or NN_CANCELED.
 */
NnStatus nn_code_config_choose(const NnEnv *env, const NnSampleKnn *sample_knn, const NnMatrix *components,
                               double row_count, NnCodeConfig *config);

#endif
