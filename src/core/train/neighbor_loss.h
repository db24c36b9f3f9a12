/*
 * The neighborhood loss of a batch: the mean of a row loss over all its rows, and the gradient of that mean.
 */
#ifndef NN_TRAIN_NEIGHBOR_LOSS_H
#define NN_TRAIN_NEIGHBOR_LOSS_H

#include "core/base/vector.h"
#include "core/train/row_loss.h"

typedef struct NnNeighborLoss
{
	NnRowLossFunction row_loss;
	NnLossParams params;
	NnLossSums means; /* over the rows of the last batch */

	/* Scratch space. */
	float *input_sq_norms;
	float *output_sq_norms;
	float *worker_scratch;
	struct NnLossTask *tasks;
} NnNeighborLoss;

typedef struct NnBatch
{
	NnMatrix inputs;
	const float *residual_sq_norms; /* per row, the squared norm outside the columns of `inputs` */
	NnMatrix outputs;
} NnBatch;

/*
 * Allocates scratch space in `arena` for batches of exactly batch_size rows, at least 2. The caller then sets
 * row_loss and params. Returns NN_NO_MEMORY on failure.
 */
NnStatus nn_neighbor_loss_create(NnArena *arena, int batch_size, int out_dims, NnNeighborLoss *loss);

/*
 * Sets loss->means, and writes the gradient of the mean loss with respect to batch->outputs. Runs parallel
 * tasks; `env` must have the thread count of the arena that `loss` was created in.
 */
void nn_neighbor_loss_compute(const NnEnv *env, NnNeighborLoss *loss, const NnBatch *batch,
                              const NnMatrix *output_gradient);

#endif
