/*
 * One row's term of an SNE cost: the divergence between its input similarities p and its output similarities
 * q. Tasks may call all of these functions.
 */
#ifndef NN_MATH_ROW_COST_H
#define NN_MATH_ROW_COST_H

#include "core/math/affinities.h"

typedef enum NnOutputKernel
{
	NN_KERNEL_GAUSSIAN, /* the mean over the scales of a softmax within the row */
	NN_KERNEL_STUDENT   /* 1 / (1 + d^2), normalized over all pairs; requires KL with mix = 0 */
} NnOutputKernel;

typedef enum NnDivergence
{
	NN_DIVERGENCE_KL, /* (1 - mix) KL(p|q) + mix KL(q|p), for 0 <= mix <= 1 */
	NN_DIVERGENCE_JS  /* KL(p|z) / (1 - mix) + KL(q|z) / mix, z = mix p + (1 - mix) q, for 0 < mix < 1 */
} NnDivergence;

typedef struct NnRowCost
{
	NnOutputKernel kernel;
	NnDivergence divergence;
	float mix;

	/* Gaussian: scale h is the softmax of -precision * ratio^h * d^2. Ratios of 2 and 4 are the fastest. */
	int scale_count;
	float precision;
	float precision_ratio;

	float mean_normalizer; /* Student: the mean over all rows of nn_row_cost_sum_student_kernel */
} NnRowCost;

/*
 * Returns the ratio of a scale's output precision to that of the next wider scale, for data whose local
 * intrinsic dimension is `dimension`.
 */
float nn_row_cost_get_precision_ratio(float dimension, int out_dims);

/* The number of floats of scratch space that nn_row_cost_compute needs. */
#define NN_ROW_COST_SCRATCH_FLOATS(count, scale_count) ((size_t) NN_PADDED_COUNT(count) * ((scale_count) + 2))

/*
 * Returns the cost, and replaces each squared output distance with the cost's derivative with respect to it.
 * Both arrays are padded rows of `count` values, and sq_dists is masked as by nn_lanes_mask_self_and_padding.
 * For the Student kernel, the derivatives are those of the total cost of all rows.
 */
double nn_row_cost_compute(const NnRowCost *cost, const float *similarities, float *sq_dists, int count,
                           float *scratch);

/* Returns the sum of the Student kernel over a padded, masked row of `count` squared distances. */
float nn_row_cost_sum_student_kernel(const float *sq_dists, int count);

#endif
