/* One run of mini-batch gradient descent on a network, for any loss and optimizer. */
#ifndef NN_TRAIN_TRAINING_LOOP_H
#define NN_TRAIN_TRAINING_LOOP_H

#include "core/train/network.h"
#include "core/train/validation.h"

/* A run with more epochs records this many, evenly spaced. */
#define NN_MAX_EPOCH_RECORDS 1000

typedef struct NnTrainingRun
{
	/* Set by the caller. */
	NnNetwork network;   /* ends with the weights of the selected checkpoint */
	NnMatrix rows;       /* the training rows, then the holdout rows, in the network's input space */
	float *input_scales; /* one factor per column, applied when a row is loaded */
	const NnHoldout *holdout;

	/* Set by nn_training_run_loop. The first two describe the selected checkpoint. */
	NnValidationScore score;
	double output_variance;
	int history_count;
	NnEpochRecord *history;
} NnTrainingRun;

/* The method-specific parts of a step. Steps are numbered from 0. */
typedef struct NnStepCallbacks
{
	void *state;

	/* Fills the network's input with a batch, and returns its row count. */
	int (*load_batch)(void *state);

	/* Computes the loss of the network's output, and fills its output_gradient. */
	NnStatus (*compute_loss)(void *state, int step, double *loss);

	/* Applies one optimizer step. */
	NnStatus (*update_weights)(void *state, int step);
} NnStepCallbacks;

/* The interval of the total progress that a run reports. */
typedef struct NnProgressStage
{
	const char *phase;
	double start_fraction;
	double end_fraction;
} NnProgressStage;

typedef struct NnTrainingConfig
{
	NnStepCallbacks callbacks;
	int step_count;
	int steps_per_epoch;
	int checkpoint_count;       /* epochs, including the last, after which all rows are reduced and scored */
	bool keeps_last_checkpoint; /* instead of the best one */
	NnValidationScore baseline; /* a checkpoint that is better than this outranks all that are not */
	NnProgressStage stage;
} NnTrainingConfig;

/*
 * Writes `row` times input_scales to row batch_index of the network's input. Threads may load distinct batch
 * rows concurrently.
 */
void nn_training_load_row(const NnTrainingRun *run, const float *row, int batch_index);

/*
 * Trains run->network, and allocates run->history in result_arena. Returns NN_DIVERGED if the loss or the
 * output becomes non-finite before the first checkpoint, or at any time with keeps_last_checkpoint. Can also
 * return NN_NO_MEMORY, NN_CANCELED and the errors of the callbacks.
 */
NnStatus nn_training_run_loop(NnArena *result_arena, const NnTrainingConfig *config, NnTrainingRun *run);

#endif
