/* Converts a trained network into a model of the original vectors. */
#ifndef NN_TRAIN_EXPORT_H
#define NN_TRAIN_EXPORT_H

#include "core/train/features.h"
#include "core/train/training_loop.h"

/*
 * Builds `model` in result_arena from a finished run of `method` on `features`. Sets every field except
 * `metric` and `record`. Returns NN_NO_MEMORY or NN_CANCELED on failure.
 */
NnStatus nn_export_model(NnArena *result_arena, const NnFeatures *features, NnMethod method,
                         const NnTrainingRun *run, NnModel *model);

#endif
