/*
 * Scalar-quantized (SQ) codes: a whole preprocessed vector at 2, 4 or 8 bits per dimension, with the norm of
 * its quantization error. An SQ code needs no training and does not depend on the reducer. It gives a close
 * estimate of a distance, and a lower bound on it.
 *
 * Both are returned as keys: floats that increase with the distance. nn_sq_key_to_distance converts a key to
 * the operator's units. The functions allocate nothing and are thread-safe.
 */
#ifndef NN_QUANT_SQ_CODE_H
#define NN_QUANT_SQ_CODE_H

#include <math.h>

#include "core/quant/preprocessor.h"

/*
 * Coordinate i decodes to min_value + scale * (quantized[i] + a fixed dither). `code` packs the quantized
 * values as nn_kernels.dot_packed reads them. Part of the stored format.
 */
typedef struct NnSqCode
{
	float min_value;
	float scale;
	float sq_norm;    /* of the decoded vector */
	float error_norm; /* upper bound on |decoded - original|; +infinity if unknown */
	uint8_t code[];
} NnSqCode;

typedef struct NnSqFormat
{
	int dims;
	int bits;
	int code_size; /* in bytes; a multiple of 4 */
} NnSqFormat;

/* Returns the default bits per dimension. is_toasted is whether the table stores its vectors in TOAST. */
int nn_sq_get_default_bits(int dims, bool is_toasted);

/* Returns the format for 2, 4 or 8 bits; 0 selects a default from `dims`. Part of the stored format. */
NnSqFormat nn_sq_make_format(int dims, int bits);

/*
 * The error margin is the multiple of the error norm that is subtracted from an estimate. Returns its
 * minimum: 2.5 standard deviations of an isotropic error's component in one direction.
 */
static inline double
nn_sq_min_error_margin(int dims)
{
	return NN_MIN(1, 2.5 / sqrt(dims));
}

/* Returns the size in bytes of an NnSqCode, including its header. */
static inline size_t
nn_sq_code_size(NnSqFormat format)
{
	return sizeof(NnSqCode) + format.code_size;
}

/* Comparing an SQ code with a query reads, and ignores, up to this many bytes after the code. */
#define NN_SQ_OVERREAD_BYTES (NN_PACKED_ALIGNMENT - 4)

/*
 * Writes nn_sq_code_size(format) bytes to sq_code. `status` is the result of preprocessing; unless it is
 * NN_PREPROCESS_OK, error_norm is +infinity.
 */
void nn_sq_encode(NnSqFormat format, const float *preprocessed, NnPreprocessStatus status, NnSqCode *sq_code);

/* A query quantized to int8, so that its dot product with an SQ code is an exact integer. */
typedef struct NnInt8Query
{
	const int8_t *values;
	double scale;
	double sum;        /* of the decoded query */
	double sq_norm;    /* of the decoded query */
	double dither_dot; /* decoded query . dither */
	double error_norm; /* upper bound on |decoded - original| */
} NnInt8Query;

typedef struct NnSqQuery
{
	NnSqFormat format;
	NnMetric metric;
	NnPreprocessStatus status; /* unless NN_PREPROCESS_OK, every lower bound is -infinity */
	NnInt8Query coarse;        /* the first quantization pass, which suffices for lower bounds */

	/*
	 * The second pass, for estimates. Its values add to the coarse ones; its sums and norms cover both
	 * passes.
	 */
	NnInt8Query residual;
	double error_margin;

	/* distance = distance_offset + distance_scale * key; under cosine, half the square of that. */
	double distance_scale;
	double distance_offset;
	double query_mean_norm_product; /* |query| * |mean|, under inner product */

	/* The operator's own error in a sum: relative to the terms' magnitudes, and absolute from underflow. */
	double relative_error;
	double underflow_error;
} NnSqQuery;

/* Returns the size in bytes of the buffer that nn_sq_make_query needs. */
static inline size_t
nn_sq_query_buffer_size(NnSqFormat format)
{
	return (size_t) 2 * NN_ROUND_UP(format.code_size, NN_PACKED_ALIGNMENT) * 8 / format.bits;
}

/*
 * Preprocesses and quantizes a query. `values` is a zeroed buffer of nn_sq_query_buffer_size bytes, which
 * must outlive the result.
 */
NnSqQuery nn_sq_make_query(const NnPreprocessor *preprocessor, NnVector query, int8_t *values);

/* Lowers the query's bounds so that they hold for an operator that sums in single precision, in any order. */
void nn_sq_allow_single_precision(NnSqQuery *query);

/* `count` SQ codes, `stride` bytes apart. `next` is NnPackedCodes.prefetch_address. */
typedef struct NnSqBatch
{
	const NnSqCode *first;
	size_t stride;
	int count;
	const void *next;
} NnSqBatch;

/* Writes to bounds[i] a key that does not exceed the exact key of the batch's vector i. */
void nn_sq_compute_lower_bounds(const NnSqQuery *query, NnSqBatch batch, float *bounds);

/*
 * Returns a much closer key than the lower bound, which exceeds the exact key for about 0.5% of neighbors.
 * Requires query->status == NN_PREPROCESS_OK.
 */
float nn_sq_estimate_key(const NnSqQuery *query, const NnSqCode *sq_code);

/*
 * Returns the minimum distance of a vector whose key is at least `key`; NaN for a query of zero norm under
 * cosine.
 */
double nn_sq_key_to_distance(const NnSqQuery *query, float key);

#endif
