/* Method `pairwise`: a network trained on random pairs of rows (Chachamis, 2020). */
#ifndef NN_TRAIN_PAIRWISE_PAIRWISE_H
#define NN_TRAIN_PAIRWISE_PAIRWISE_H

#include "core/train/features.h"
#include "core/train/pairwise/pair_loss.h"
#include "core/train/training_loop.h"

/* Limits on the weights and on the pairs per step, which bound the time between cancellation checks. */
#define NN_PAIRWISE_MAX_WEIGHTS (1 << 24)
#define NN_PAIRWISE_MAX_BATCH 256

/* The source of each row's nearest-neighbor distance, to which its input distances are relative. */
typedef enum NnMinDistances
{
	NN_MIN_DISTANCES_RUNNING, /* the minimum over the pairs drawn so far */
	NN_MIN_DISTANCES_EXACT,   /* a brute-force search of the training rows */
	NN_MIN_DISTANCES_NONE,    /* input distances are absolute */
} NnMinDistances;

/* Part of NnTrainOptions, whose layout must not change. */
typedef struct NnPairwiseOptions
{
	int hidden_widths[NN_NETWORK_MAX_HIDDEN];
	NnActivation activation;
	int epoch_count;
	int batch_size; /* pairs per step; 0 derives it from the sample size */
	double learning_rate;
	NnMinDistances min_distances; /* ignored under cosine similarity */
	NnPairLoss loss;
} NnPairwiseOptions;

/* The settings of section 2.5 of the thesis. */
extern const NnPairwiseOptions nn_pairwise_defaults;

/* Returns the network's weight count as NN_MODEL_MAX_WEIGHTS defines it: with padding, without biases. */
int64_t nn_pairwise_count_weights(const NnPairwiseOptions *options, int in_dims, int out_dims);

typedef struct NnPairwiseConfig
{
	const NnPairwiseOptions *options;
	int out_dims;
	uint64_t seed;
	NnProgressStage stage;
} NnPairwiseConfig;

/*
 * Creates a network that reads `sample`, as nn_features_extract leaves it with keeps_sample, and trains it.
 * `run` is allocated in result_arena and points into `sample` and `features`. A network without an activation
 * ends as a single layer.
 *
 * Returns NN_TOO_LARGE if the weights exceed NN_PAIRWISE_MAX_WEIGHTS or the step count overflows. Other
 * errors are those of nn_training_run_loop.
 */
NnStatus nn_train_pairwise(NnArena *result_arena, const NnMatrix *sample, const NnFeatures *features,
                           const NnPairwiseConfig *config, NnTrainingRun *run);

#endif
