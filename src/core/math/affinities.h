/*
 * Input affinities: a row's Gaussian neighborhoods at several perplexities (Lee, Peluffo and Verleysen,
 * 2014). Tasks may call all of these functions.
 */
#ifndef NN_MATH_AFFINITIES_H
#define NN_MATH_AFFINITIES_H

#include "core/math/lanes.h"

/* Perplexities double, so this many cover any row count. */
#define NN_MAX_SCALES 32

/* A series of perplexities, largest first. Each is half of the previous one. */
typedef struct NnScales
{
	int count;
	float min_perplexity;
} NnScales;

/* Returns perplexities from min_perplexity up to about row_count / 2. There is always at least one. */
NnScales nn_affinities_choose_scales(int row_count, float min_perplexity);

/* One row's squared distances to the others. */
typedef struct NnDistanceRow
{
	float *sq_dists;      /* not negative; after nn_lanes_mask_self_and_padding */
	const float *weights; /* the number of rows that each entry represents; NULL for 1 each */
	int count;
} NnDistanceRow;

/*
 * Writes for each scale the precision b at which softmax(-b * sq_dists) has entropy ln(perplexity). If ties
 * for the nearest entry make that impossible, b is a value that leaves only the tied entries. Subtracts the
 * minimum from row->sq_dists, as nn_affinities_add_scale requires.
 */
void nn_affinities_fit_precisions(const NnDistanceRow *row, NnScales scales, float *precisions);

/* similarities += weight * softmax(-precision * sq_dists), over NN_PADDED_COUNT(row->count) elements. */
void nn_affinities_add_scale(const NnDistanceRow *row, float precision, float weight, float *similarities);

/*
 * Fits the precisions, and sets NN_PADDED_COUNT(row->count) similarities to the mean softmax over all scales.
 * They sum to 1.
 */
void nn_affinities_compute(const NnDistanceRow *row, NnScales scales, float *precisions, float *similarities);

/*
 * Returns a row's estimated local intrinsic dimension, at most 100, from the precisions of a scale and of the
 * next narrower one.
 */
float nn_affinities_estimate_dimension(float wide_precision, float narrow_precision);

#endif
