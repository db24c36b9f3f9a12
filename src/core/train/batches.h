/* Samples training batches, each made of a few groups of nearby rows. */
#ifndef NN_TRAIN_BATCHES_H
#define NN_TRAIN_BATCHES_H

#include "core/base/env.h"
#include "core/base/rng.h"
#include "core/base/vector.h"
#include "core/math/keyid.h"

/* Rows per batch. The loss takes time quadratic in this. */
#define NN_TRAIN_BATCH_SIZE 1024

typedef struct NnBatchSampler
{
	NnMatrix features;
	NnRng rng;
	int batch_size;
	int remaining_count; /* rows still to be returned in this epoch */
	NnKeyId *order;      /* a permutation of the rows; the ids are row indexes */
} NnBatchSampler;

/*
 * Creates a sampler in `arena`, with batches of NN_TRAIN_BATCH_SIZE rows, or of all rows if there are fewer.
 * `features` must outlive it. The caller checks arena->failed.
 */
NnBatchSampler nn_batch_sampler_create(NnArena *arena, NnMatrix features, uint64_t seed);

/* Returns batch_size items whose ids are distinct row indexes. They are valid until the next call. */
const NnKeyId *nn_batch_sampler_next(NnBatchSampler *sampler);

#endif
