/* Minimizes a smooth function by limited-memory BFGS. */
#ifndef NN_EMBED_LBFGS_H
#define NN_EMBED_LBFGS_H

#include "core/base/env.h"

typedef struct NnObjective
{
	int variable_count;
	void *context;

	/* Writes the cost and gradient at `x`. Any status but NN_OK ends the minimization. */
	NnStatus (*evaluate)(void *context, const float *x, double *cost, float *gradient);
} NnObjective;

/*
 * Runs up to `max_iterations` iterations from `x`, and replaces it with the result, whose cost is never
 * higher. `initial_step` is the RMS change per variable that the first line search tries.
 *
 * Returns NN_DIVERGED if the initial cost is not finite, NN_NO_MEMORY, or the objective's error. Then `x` is
 * unchanged.
 */
NnStatus nn_lbfgs_minimize(const NnEnv *env, const NnObjective *objective, int max_iterations,
                           double initial_step, float *x);

#endif
