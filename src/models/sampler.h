/* Keeps a seeded, uniform sample of bounded size from a stream of vectors, and trains a model on it. */
#ifndef NN_MODELS_SAMPLER_H
#define NN_MODELS_SAMPLER_H

#include "core/base/rng.h"
#include "models/options.h"

typedef struct NnSampler
{
	NnFitOptions options;
	const NnEnv *env; /* allocates the sample */
	NnRng rng;
	NnMatrix sample;
	int allocated_rows;
	int max_rows;
	int64 rows_seen;
} NnSampler;

/*
 * Creates an empty sampler. It and its sample, which counts toward nnembed.max_memory, are allocated in
 * `context`.
 */
NnSampler *nn_sampler_create(const NnFitOptions *options, MemoryContext context);

/*
 * Offers a non-NULL vector to the sample. Checks every vector, so that an invalid one raises an error whether
 * or not it is sampled.
 */
void nn_sampler_add_vector(NnSampler *sampler, Datum value);

/*
 * Trains a model and frees the sample. The model's memory comes from `env`. Raises an error for fewer than
 * NN_TRAIN_MIN_ROWS rows. Needs no transaction.
 */
NnModel nn_sampler_train_model(NnSampler *sampler, const NnEnv *env);

#endif
