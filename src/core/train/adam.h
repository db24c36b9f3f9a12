/* The Adam optimizer (Kingma and Ba, 2015). */
#ifndef NN_TRAIN_ADAM_H
#define NN_TRAIN_ADAM_H

#include "core/base/env.h"

typedef struct NnAdamHyperparams
{
	float beta1;        /* decay rate of the first moment */
	float beta2;        /* decay rate of the second moment */
	bool clips_updates; /* limits the magnitude of each update to the learning rate */
} NnAdamHyperparams;

/* The paper's values, which are also PyTorch's defaults. */
#define NN_ADAM_DEFAULT ((NnAdamHyperparams){0.9F, 0.999F, false})

/*
 * For short runs. Clipping matters when SOAP has just rotated the first moment onto a coordinate with a small
 * second moment.
 */
#define NN_ADAM_SHORT_RUN ((NnAdamHyperparams){0.85F, 0.99F, true})

typedef struct NnAdam
{
	NnAdamHyperparams hyperparams;
	int step_count;       /* includes the current step */
	float *first_moment;  /* exponential moving average of each gradient */
	float *second_moment; /* exponential moving average of each squared gradient */
} NnAdam;

/* Creates an optimizer with zero moments in `arena`. The caller checks arena->failed. */
NnAdam nn_adam_create(NnArena *arena, NnAdamHyperparams hyperparams, size_t parameter_count);

/*
 * Updates the moments of parameters [first, first + count), and replaces gradients[0, count) with the
 * increments to add to those parameters. The caller must already have incremented step_count. Threads may
 * process disjoint ranges concurrently.
 */
void nn_adam_compute_updates(const NnAdam *adam, float learning_rate, size_t first, int count,
                             float *gradients);

/* Increments step_count and updates all `count` parameters. Overwrites `gradients`. */
void nn_adam_step(NnAdam *adam, float learning_rate, float *parameters, float *gradients, int count);

#endif
