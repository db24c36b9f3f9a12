/*
 * Preprocessing of an index's vectors: normalization (for cosine), centering, and scaling to a mean squared
 * norm of 1. Single precision is then sufficient, whatever the units of the data.
 *
 * All functions but nn_preprocessor_fit are thread-safe and allocate nothing. Arrays have `dims` elements.
 */
#ifndef NN_QUANT_PREPROCESSOR_H
#define NN_QUANT_PREPROCESSOR_H

#include "core/base/env.h"
#include "core/math/distance.h"
#include "core/math/dot.h"

/* preprocessed = (vector - mean) * scale, where the vector is first normalized under cosine. */
typedef struct NnPreprocessor
{
	NnMetric metric;
	int dims;
	double scale;
	double typical_norm; /* median norm of the sample's nonzero vectors, before preprocessing */
	float *mean;         /* NULL represents zero */

	/* Set by nn_sq_tune_parameters for sq_code.h. 0 selects the default. */
	int sq_bits;
	double sq_error_margin;

	double near_mean_sq_norm; /* threshold of nn_preprocessor_is_near_mean; 0 disables that test */
} NnPreprocessor;

typedef enum NnPreprocessStatus
{
	NN_PREPROCESS_OK,
	NN_PREPROCESS_CLIPPED,   /* out of range: the output is finite, but gives no distance bound */
	NN_PREPROCESS_ZERO_NORM, /* a zero vector cannot be normalized; the output is not written */
} NnPreprocessStatus;

extern const float nn_zero_vector[NN_MAX_DIMS];

/* Returns the preprocessor of an untrained index, which neither centers nor scales. */
static inline NnPreprocessor
nn_preprocessor_make_identity(NnMetric metric, int dims)
{
	return (NnPreprocessor){.metric = metric, .dims = dims, .scale = 1, .typical_norm = 1};
}

/*
 * Fits a preprocessor to `sample`, and preprocesses the sample in place. First removes zero vectors (under
 * cosine) or vectors of extreme norm (otherwise) from the sample and from the parallel array `tags`.
 * Allocates the mean in result_arena. Returns NN_TOO_FEW_ROWS if the remaining vectors are all equal, or
 * NN_NO_MEMORY.
 */
NnStatus nn_preprocessor_fit(NnArena *result_arena, NnMetric metric, NnMatrix *sample, uint64_t *tags,
                             NnPreprocessor *preprocessor);

/* Writes the preprocessed form of `vector` to `preprocessed`, which must not overlap it. */
NnPreprocessStatus nn_preprocessor_apply(const NnPreprocessor *preprocessor, NnVector vector,
                                         float *preprocessed);

/*
 * Like nn_preprocessor_apply, but does not rescale a tiny vector under cosine, whose status is then
 * NN_PREPROCESS_CLIPPED or NN_PREPROCESS_ZERO_NORM. Version 0.1.0 indexed vectors this way.
 */
NnPreprocessStatus nn_preprocessor_apply_unscaled(const NnPreprocessor *preprocessor, NnVector vector,
                                                  float *preprocessed);

/*
 * Like nn_preprocessor_apply, but first scales an inner-product query to typical_norm, which does not change
 * the order of its results.
 */
NnPreprocessStatus nn_preprocessor_apply_to_query(const NnPreprocessor *preprocessor, NnVector query,
                                                  float *preprocessed);

/*
 * Converts a preprocessed vector back to the units of the data; under cosine, with norm typical_norm.
 * `vector` may be the same array as `preprocessed`.
 */
void nn_preprocessor_invert(const NnPreprocessor *preprocessor, const float *preprocessed, float *vector);

/*
 * Returns the term b(x) of a preprocessed vector x for which b(x) - 2 q.x increases with the distance from
 * any preprocessed query q.
 */
double nn_preprocessor_compute_bias(const NnPreprocessor *preprocessor, const float *preprocessed);

#endif
