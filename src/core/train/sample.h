/* Operations on the raw training sample: conversion, shuffling, digests and outlier clipping. */
#ifndef NN_TRAIN_SAMPLE_H
#define NN_TRAIN_SAMPLE_H

#include "core/model/model.h"

/*
 * Converts `vector` to vector.dims floats in `row`. Under cosine, preserves the direction of a vector whose
 * norm would underflow in float.
 */
void nn_sample_convert_row(NnVector vector, NnModelMetric metric, float *row);

/*
 * Runs draw_count steps of a Fisher-Yates shuffle, so that the last draw_count rows are a uniform random
 * subset. Pass sample->rows for a full shuffle. May return NN_CANCELED.
 */
NnStatus nn_sample_shuffle(const NnEnv *env, const NnMatrix *sample, int draw_count, uint64_t seed);

/* Returns the hash of a row that NnTrainRecord.holdout_digests stores. Stored models depend on its value. */
uint32_t nn_sample_compute_row_digest(const float *values, int dims);

/*
 * Under cosine, scales each nonzero row to unit norm. Otherwise clips extreme outliers, since one of them
 * would dominate the mean and the scale, and all other rows would round to one point. Works in place, and may
 * return NN_CANCELED.
 */
NnStatus nn_sample_normalize_or_clip(const NnEnv *env, const NnMatrix *sample, NnModelMetric metric);

#endif
