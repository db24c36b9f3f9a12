/* Trains a reducer from a sample of rows. README.md describes the methods. */
#ifndef NN_TRAIN_TRAIN_H
#define NN_TRAIN_TRAIN_H

#include "core/train/pairwise/pairwise.h"

#define NN_TRAIN_MIN_ROWS 2

/* Bounds the time of LAPACK's eigensolver, which cannot be interrupted. */
#define NN_TRAIN_MAX_OUT_DIMS 1024

/*
 * Do not change the layout: a backend that loaded an older library passes this struct through shared memory
 * to a worker that loads the current one.
 */
typedef struct NnTrainOptions
{
	NnMethod method;
	NnModelMetric metric;
	int out_dims; /* 1 to the sample's column count */
	uint64_t seed;
	int step_count;             /* 0 derives it from the sample size */
	NnPairwiseOptions pairwise; /* only for that method; initialize from nn_pairwise_defaults */
} NnTrainOptions;

/* Returns the default sample size in rows, beyond which the gain in quality does not justify the memory. */
int nn_train_get_sample_size(NnMethod method, int in_dims);

/*
 * Trains `model`, in result_arena, on a sample of finite values in any row order. Overwrites the sample, and
 * frees all working memory before it returns. The same sample and options produce a bitwise identical model
 * for any thread count. Runs parallel tasks, and reports progress through the arena's environment.
 *
 * Returns NN_TOO_FEW_ROWS below NN_TRAIN_MIN_ROWS rows, and NN_TOO_LARGE if out_dims exceeds the sample's
 * column count or NN_TRAIN_MAX_OUT_DIMS, or as nn_train_pairwise does. Can also return NN_DIVERGED,
 * NN_NO_BLAS, NN_NO_MEMORY and NN_CANCELED.
 */
NnStatus nn_train_model(NnArena *result_arena, const NnMatrix *sample, const NnTrainOptions *options,
                        NnModel *model);

#endif
