/* The losses of one batch row with respect to all other rows of the batch. README.md has the formulas. */
#ifndef NN_TRAIN_ROW_LOSS_H
#define NN_TRAIN_ROW_LOSS_H

#include "core/math/row_cost.h"

/*
 * Squared distances are computed from inner products of rows with norms near 1, so smaller values are
 * rounding noise.
 */
#define NN_MIN_SQ_DISTANCE 1e-6F

/* The parameters of the output kernel, which are learned as logarithms along with the weights. */
enum
{
	NN_LOG_SHARPNESS, /* the power law's exponent, or the precision of the widest scale */
	NN_LOG_SOFTENING, /* power law only: the offset added to squared distances, relative to the neighbors' */
	NN_LOSS_PARAMETER_COUNT
};

typedef struct NnLossParams
{
	float learned[NN_LOSS_PARAMETER_COUNT];
	float global_structure_weight; /* power law only; 0 omits the term */
	float scale_ratio;             /* multi-scale only: NnRowCost.precision_ratio */
} NnLossParams;

/*
 * The arrays have NN_PADDED_COUNT(count) elements, and the distances are masked by
 * nn_lanes_mask_self_and_padding.
 */
typedef struct NnLossRow
{
	int self_index;
	int count;              /* the batch size */
	float *input_sq_dists;  /* may be overwritten */
	float *output_sq_dists; /* replaced by the derivative of the loss with respect to each */
	float *scratch;         /* NN_LOSS_ROW_SCRATCH_FLOATS(count) floats */
} NnLossRow;

#define NN_LOSS_ROW_SCRATCH_FLOATS(count)                                                                    \
	(NN_PADDED_COUNT(count) + NN_ROW_COST_SCRATCH_FLOATS(count, NN_MAX_SCALES))

typedef struct NnLossSums
{
	double loss;
	double gradient[NN_LOSS_PARAMETER_COUNT]; /* with respect to NnLossParams.learned */
	double intrinsic_dims[NN_MAX_SCALES];     /* multi-scale only: from nn_affinities_estimate_dimension */
} NnLossSums;

/*
 * Adds one row's terms to `sums`, and writes its derivatives, which are zero at self_index and in the
 * padding. Thread-safe for distinct `row` and `sums`.
 */
typedef void (*NnRowLossFunction)(const NnLossParams *params, const NnLossRow *row, NnLossSums *sums);

/* The NnRowLossFunction of `linear` and `neural`. */
void nn_power_law_loss(const NnLossParams *params, const NnLossRow *row, NnLossSums *sums);

/* The NnRowLossFunction of `multiscale`. */
void nn_multiscale_loss(const NnLossParams *params, const NnLossRow *row, NnLossSums *sums);

#endif
