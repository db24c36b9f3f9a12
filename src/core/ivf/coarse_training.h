/* Trains the coarse quantizer: k-means on a sample, then one Lloyd iteration over all vectors. */
#ifndef NN_IVF_COARSE_TRAINING_H
#define NN_IVF_COARSE_TRAINING_H

#include "core/ivf/coarse_quantizer.h"

/*
 * Trains a quantizer with about list_count lists, allocated in result_arena. `sample` holds at least
 * list_count reduced vectors in random order, and is not modified. Requires nn_linalg_load_blas. Returns
 * NN_OK, NN_NO_MEMORY or NN_CANCELED.
 */
NnStatus nn_coarse_train(NnArena *result_arena, const NnMatrix *sample, int list_count, uint64_t seed,
                         NnCoarseQuantizer *quantizer);

/* One iteration of Lloyd's algorithm over a stream of vectors. Not thread-safe. */
typedef struct NnLloydPass
{
	NnCoarseQuantizer *coarse_quantizer;
	bool train_biases;    /* if false, the biases stay 0 */
	float *residual_sums; /* by list, of vector - top-level centroid */
	double *bias_sums;
	int64_t *counts;
} NnLloydPass;

/* Starts an iteration that will update `quantizer`. Returns NN_OK or NN_NO_MEMORY. */
NnStatus nn_lloyd_pass_init(NnArena *result_arena, NnCoarseQuantizer *quantizer, bool train_biases,
                            NnLloydPass *pass);

/*
 * Adds a reduced vector to its assigned list. `bias` is the term that the vector's distance estimate adds to
 * its squared distance from a query.
 */
void nn_lloyd_pass_add_vector(NnLloydPass *pass, const NnProbe *assignment, const float *vector, double bias);

/* Moves each list's centroid to the mean of its vectors, sets the biases, and marks empty lists unused. */
void nn_lloyd_pass_finish(NnLloydPass *pass);

#endif
