/*
 * Methods `linear`, `neural` and `multiscale`: initialized from PCA, and trained by SOAP on all pairs within
 * batches of nearby rows.
 */
#ifndef NN_TRAIN_NEIGHBORHOODS_H
#define NN_TRAIN_NEIGHBORHOODS_H

#include "core/train/features.h"
#include "core/train/training_loop.h"

typedef struct NnNeighborhoodsConfig
{
	NnMethod method;
	int out_dims;
	int step_count;
	bool preserves_global_structure; /* adds that term to the loss of `linear` and `neural` */
	uint64_t seed;
	NnValidationScore baseline; /* as in NnTrainingConfig */
	NnProgressStage stage;
} NnNeighborhoodsConfig;

/*
 * Creates a network that reads features->rows, and trains it. `run` is allocated in result_arena and points
 * into `features`. Errors are those of nn_training_run_loop.
 */
NnStatus nn_train_neighborhoods(NnArena *result_arena, const NnFeatures *features,
                                const NnNeighborhoodsConfig *config, NnTrainingRun *run);

#endif
