/*
 * Tests for vectors that an IVF list would serve badly. The index stores them in a special list that every
 * search checks. Both tests take a preprocessed vector, whose typical squared norm is 1.
 */
#ifndef NN_QUANT_OUTLIERS_H
#define NN_QUANT_OUTLIERS_H

#include "core/quant/preprocessor.h"

/*
 * A vector of large norm can have the largest inner product with any query, so that metric's limit is lower.
 */
#define NN_MAX_INLIER_SQ_NORM 1e6
#define NN_MAX_INLIER_SQ_NORM_INNER_PRODUCT 1e2

/* Returns whether the vector is too far from the mean for a code to rank it or a centroid to represent it. */
static inline bool
nn_preprocessor_is_outlier(const NnPreprocessor *preprocessor, const float *preprocessed)
{
	return nn_dot(preprocessed, preprocessed, preprocessor->dims) >
	       (preprocessor->metric == NN_METRIC_INNER_PRODUCT ? NN_MAX_INLIER_SQ_NORM_INNER_PRODUCT
	                                                        : NN_MAX_INLIER_SQ_NORM);
}

/*
 * Returns whether the vector is much closer to the mean than the sample was, as a placeholder or an average
 * is. It can then be a neighbor of queries in every direction, most of which would never probe its list.
 */
static inline bool
nn_preprocessor_is_near_mean(const NnPreprocessor *preprocessor, const float *preprocessed)
{
	return preprocessor->metric != NN_METRIC_INNER_PRODUCT &&
	       nn_dot(preprocessed, preprocessed, preprocessor->dims) < preprocessor->near_mean_sq_norm;
}

#endif
