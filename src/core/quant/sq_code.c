/*
 * Encodes SQ codes, and computes distance estimates and lower bounds from them.
 *
 * For a query q and a vector x that decode to q' and x', the triangle inequality gives |q - x| >= |q' - x'| -
 * |q - q'| - |x - x'|. The bounds also subtract every floating-point rounding error.
 */
#include "core/quant/sq_code.h"

#include <math.h>
#include <string.h>

#include "core/simd/vector_math.h"

/* Twice the relative rounding error of a float. */
#define FLOAT_EPSILON 0x1p-23

/* Upper bound on the norm of all that can underflow in single precision. */
#define UNDERFLOW_NORM 1e-17

/* Upper bound on the relative rounding error of the operator's double-precision sums. */
#define OPERATOR_RELATIVE_ERROR 1e-11

#define DOT_BATCH_SIZE 128

/* A real[] with more dimensions than this is usually TOASTed. */
#define MAX_INLINE_DIMS 500

/*
 * 4 bits re-rank a few more tuples than 8 bits, in half the space. 8 bits are better where the code is small
 * anyway, or where vectors are TOASTed and a page still holds several 8-bit codes.
 */
int
nn_sq_get_default_bits(int dims, bool is_toasted)
{
	return dims <= 64 || (is_toasted && dims <= 1024) ? 8 : dims <= 8000 ? 4 : 2;
}

NnSqFormat
nn_sq_make_format(int dims, int bits)
{
	NN_ASSERT(dims >= 1 && dims <= NN_MAX_DIMS);
	NN_ASSERT(bits == 0 || bits == 2 || bits == 4 || bits == 8);

	if (bits == 0)
		bits = nn_sq_get_default_bits(dims, dims > MAX_INLINE_DIMS);
	return (NnSqFormat){dims, bits, (dims * bits + 31) / 32 * 4};
}

/*
 * Returns the offset of coordinate i's quantization levels, in units of DITHER_UNIT steps. Without it, equal
 * coordinates, as in a uniform image, would all round the same way. Part of the stored format.
 */
static inline int32_t
get_dither(int i)
{
	return (int32_t) ((uint32_t) i * 0x9E3779B1U >> 24) * 2 - 255;
}

#define DITHER_UNIT (1 / 512.0F)

NN_INLINE void
find_range(const float *values, int count, float *min_value, float *max_value)
{
	float lane_minima[NN_LANES];
	float lane_maxima[NN_LANES];

	for (int lane = 0; lane < NN_LANES; lane++)
		lane_minima[lane] = lane_maxima[lane] = values[0];
	for (int offset = 0; offset < count; offset += NN_LANES)
		for (int lane = 0; lane < NN_MIN(NN_LANES, count - offset); lane++)
		{
			lane_minima[lane] = NN_MIN(lane_minima[lane], values[offset + lane]);
			lane_maxima[lane] = NN_MAX(lane_maxima[lane], values[offset + lane]);
		}
	*min_value = *max_value = values[0];
	for (int lane = 0; lane < NN_LANES; lane++)
	{
		*min_value = NN_MIN(*min_value, lane_minima[lane]);
		*max_value = NN_MAX(*max_value, lane_maxima[lane]);
	}
}

/* Returns |decoded - vector|. Exact search relies on sq_code->error_norm being at least this. */
static double
compute_decoding_error(NnSqFormat format, const float *vector, const NnSqCode *sq_code)
{
	double sq_dist = 0;

	for (int i = 0; i < format.dims; i++)
	{
		const int quantized = sq_code->code[i % format.code_size] >> i / format.code_size * format.bits &
		                      ((1 << format.bits) - 1);
		const double difference = sq_code->min_value +
		                          sq_code->scale * (quantized + (double) DITHER_UNIT * get_dither(i)) -
		                          vector[i];

		sq_dist += difference * difference;
	}
	return sqrt(sq_dist);
}

NN_VECTORIZED void
nn_sq_encode(NnSqFormat format, const float *preprocessed, NnPreprocessStatus status, NnSqCode *sq_code)
{
	const int max_level = (1 << format.bits) - 1;
	const int values_per_byte = 8 / format.bits;
	float decoded[NN_MAX_DIMS];
	uint8_t quantized[NN_MAX_DIMS];
	int32_t sum = 0;
	int32_t dither_sum = 0;
	float min_value;
	float max_value;

	find_range(preprocessed, format.dims, &min_value, &max_value);

	const float scale = (max_value - min_value) / (float) max_level;
	const float inverse_scale = scale > UNDERFLOW_NORM * UNDERFLOW_NORM ? 1 / scale : 0;

	for (int i = 0; i < format.dims; i++)
	{
		const float shift = DITHER_UNIT * (float) get_dither(i);
		const int level = (int) ((preprocessed[i] - min_value) * inverse_scale + (0.5F - shift));

		quantized[i] = level;
		sum += level;
		dither_sum += get_dither(i);
		decoded[i] = (float) level + shift;
	}

	const double quantized_sq_norm = nn_dot(decoded, decoded, format.dims);

	for (int i = 0; i < format.dims; i++)
		decoded[i] = min_value + scale * decoded[i];
	memset(quantized + format.dims, 0, (size_t) format.code_size * values_per_byte - format.dims);
	memcpy(sq_code->code, quantized, format.code_size);
	for (int field = 1; field < values_per_byte; field++)
		for (int i = 0; i < format.code_size; i++)
			sq_code->code[i] |= quantized[field * format.code_size + i] << field * format.bits;

	double error_norm = sqrt(nn_kernels.squared_l2((NnVector){preprocessed, format.dims, false},
	                                               (NnVector){decoded, format.dims, false}));

	/* Preprocessing the vector and computing `decoded` each rounded every coordinate too. */
	error_norm += 4 * FLOAT_EPSILON * sqrt(format.dims) * fmaxf(-min_value, max_value);
	sq_code->min_value = min_value;
	sq_code->scale = scale;
	sq_code->sq_norm =
	    (float) fmax(0, (double) min_value * min_value * format.dims +
	                        2.0 * min_value * scale * (sum + (double) DITHER_UNIT * dither_sum) +
	                        (double) scale * scale * quantized_sq_norm);
	sq_code->error_norm =
	    status == NN_PREPROCESS_OK ? (float) (error_norm * (1 + FLOAT_EPSILON) + UNDERFLOW_NORM) : INFINITY;
	NN_ASSERT(status != NN_PREPROCESS_OK ||
	          compute_decoding_error(format, preprocessed, sq_code) <= sq_code->error_norm);
}

/* q.x = q.mean + |q| * (q / |q|).(x - mean), so the query is normalized, but neither centered nor scaled. */
static NnPreprocessStatus
normalize_inner_product_query(const NnPreprocessor *preprocessor, NnVector query, float *preprocessed,
                              NnSqQuery *result)
{
	const NnPreprocessor normalizer = nn_preprocessor_make_identity(NN_METRIC_COSINE, query.dims);
	const double norm = sqrt(nn_kernels.dot(query, query));

	result->distance_scale *= norm;
	if (preprocessor->mean != NULL)
	{
		result->distance_offset = -nn_kernels.dot(query, (NnVector){preprocessor->mean, query.dims, false});
		result->query_mean_norm_product =
		    norm * sqrt(nn_dot(preprocessor->mean, preprocessor->mean, query.dims));
	}

	/* A tiny query gives no bounds, since its norm and its inner products underflow. */
	return nn_preprocessor_apply_unscaled(&normalizer, query, preprocessed) == NN_PREPROCESS_OK
	           ? NN_PREPROCESS_OK
	           : NN_PREPROCESS_CLIPPED;
}

/* Quantizes preprocessed - decoded into `values`, and adds the decoded result to `decoded`. */
NN_VECTORIZED static NnInt8Query
quantize_query_residual(NnSqFormat format, const float *preprocessed, float *restrict decoded, int8_t *values)
{
	const int dims = format.dims;
	int8_t quantized[NN_MAX_DIMS];
	NnInt8Vector int8_vector = {.values = quantized};
	NnInt8Query result = {.values = values};
	int32_t dither_dot = 0;

	nn_kernels.quantize_int8(preprocessed, decoded, dims, &int8_vector);
	for (int offset = 0; offset < dims;
	     offset += format.code_size, values += NN_ROUND_UP(format.code_size, NN_PACKED_ALIGNMENT))
		memcpy(values, quantized + offset, NN_MIN(format.code_size, dims - offset));
	for (int i = 0; i < dims; i++)
	{
		decoded[i] += int8_vector.scale * (float) quantized[i];
		dither_dot += quantized[i] * get_dither(i);
	}

	result.scale = int8_vector.scale;
	result.sum = result.scale * int8_vector.sum;
	result.dither_dot = result.scale * DITHER_UNIT * dither_dot;
	result.sq_norm = result.scale * result.scale * int8_vector.sq_norm;
	result.error_norm =
	    sqrt(nn_kernels.squared_l2((NnVector){preprocessed, dims, false}, (NnVector){decoded, dims, false})) +
	    4 * FLOAT_EPSILON * sqrt(result.sq_norm) + UNDERFLOW_NORM;
	return result;
}

NnSqQuery
nn_sq_make_query(const NnPreprocessor *preprocessor, NnVector query, int8_t *values)
{
	const NnSqFormat format = nn_sq_make_format(query.dims, preprocessor->sq_bits);
	NnSqQuery result = {.format = format,
	                    .metric = preprocessor->metric,
	                    .error_margin =
	                        NN_MAX(preprocessor->sq_error_margin, nn_sq_min_error_margin(query.dims)),
	                    .distance_scale = 1 / preprocessor->scale,
	                    .relative_error = OPERATOR_RELATIVE_ERROR};
	float preprocessed[NN_MAX_DIMS];
	float decoded[NN_MAX_DIMS];

	result.status = preprocessor->metric == NN_METRIC_INNER_PRODUCT
	                    ? normalize_inner_product_query(preprocessor, query, preprocessed, &result)
	                    : nn_preprocessor_apply(preprocessor, query, preprocessed);
	if (result.status != NN_PREPROCESS_OK)
		return result;
	memset(decoded, 0, query.dims * sizeof(float));
	result.coarse = quantize_query_residual(format, preprocessed, decoded, values);
	result.residual =
	    quantize_query_residual(format, preprocessed, decoded, values + nn_sq_query_buffer_size(format) / 2);
	result.residual.sum += result.coarse.sum;
	result.residual.dither_dot += result.coarse.dither_dot;
	result.residual.sq_norm = nn_dot(decoded, decoded, query.dims);
	return result;
}

/*
 * A term is rounded three times, and once more in each addition. A cosine consists of three sums, two of them
 * under a square root.
 */
void
nn_sq_allow_single_precision(NnSqQuery *query)
{
	query->relative_error =
	    (query->format.dims + 4) * FLOAT_EPSILON * (query->metric == NN_METRIC_COSINE ? 1.01 : 0.51);
	query->underflow_error = query->format.dims * 0x1p-149;
}

static inline float
compute_lower_bound(const NnInt8Query *query, bool is_inner_product, double relative_error,
                    const NnSqCode *sq_code, int32_t code_dot)
{
	const double dot =
	    sq_code->min_value * query->sum + sq_code->scale * (query->scale * code_dot + query->dither_dot);
	double key;

	if (is_inner_product)
		key = -dot - (query->error_norm + FLOAT_EPSILON + relative_error) * sqrtf(sq_code->sq_norm) -
		      relative_error * sq_code->error_norm;
	else
	{
		const double sq_dist = (query->sq_norm + sq_code->sq_norm) * (1 - 2 * FLOAT_EPSILON) - 2 * dot;

		key = sqrtf((float) NN_MAX(0, sq_dist)) - query->error_norm * (1 + 8 * FLOAT_EPSILON);
	}
	return (float) (key - 4 * FLOAT_EPSILON * fabs(key) - sq_code->error_norm * (1 + 4 * FLOAT_EPSILON));
}

void
nn_sq_compute_lower_bounds(const NnSqQuery *query, NnSqBatch batch, float *restrict bounds)
{
	NN_ASSERT(query->status != NN_PREPROCESS_OK || batch.stride >= nn_sq_code_size(query->format));

	const NnSqQuery local_query = *query; /* lets the compiler keep the fields in registers */
	NnPackedCodes codes = {batch.first->code,       batch.stride, 0, local_query.format.code_size,
	                       local_query.format.bits, batch.next};
	int32_t dots[DOT_BATCH_SIZE];

	for (int i = 0; local_query.status != NN_PREPROCESS_OK && i < batch.count; i++)
		bounds[i] = -INFINITY;
	for (int first = 0; local_query.status == NN_PREPROCESS_OK && first < batch.count; first += codes.count)
	{
		codes.count = NN_MIN(DOT_BATCH_SIZE, batch.count - first);
		nn_kernels.dot_packed(&codes, local_query.coarse.values, dots);
		for (int i = 0; i < codes.count; i++, codes.data += batch.stride)
			bounds[first + i] =
			    compute_lower_bound(&local_query.coarse, local_query.metric == NN_METRIC_INNER_PRODUCT,
			                        local_query.relative_error, (const NnSqCode *) codes.data - 1, dots[i]);
		codes.prefetch_address = NULL;
	}
}

float
nn_sq_estimate_key(const NnSqQuery *query, const NnSqCode *sq_code)
{
	NN_ASSERT(query->status == NN_PREPROCESS_OK);

	const NnPackedCodes codes = {sq_code->code, 0, 1, query->format.code_size, query->format.bits, NULL};
	const bool is_inner_product = query->metric == NN_METRIC_INNER_PRODUCT;
	int32_t coarse_dot;
	int32_t residual_dot;

	nn_kernels.dot_packed(&codes, query->coarse.values, &coarse_dot);
	nn_kernels.dot_packed(&codes, query->residual.values, &residual_dot);

	const double dot = sq_code->min_value * query->residual.sum +
	                   sq_code->scale * (query->coarse.scale * coarse_dot +
	                                     query->residual.scale * residual_dot + query->residual.dither_dot);
	const double sq_error =
	    (double) sq_code->error_norm * sq_code->error_norm +
	    query->residual.error_norm * query->residual.error_norm * (is_inner_product ? sq_code->sq_norm : 1);

	if (is_inner_product)
		return (float) (-dot - query->error_margin * sqrt(sq_error) - FLOAT_EPSILON * fabs(dot));

	/* In high dimensions the errors are orthogonal to the difference, and add to its squared norm. */
	const double sq_dist = (query->residual.sq_norm + sq_code->sq_norm) * (1 - 2 * FLOAT_EPSILON) - 2 * dot;
	const double key = sqrt(NN_MAX(0, sq_dist)) - query->error_margin * sqrt(sq_error);

	return (float) (key > 0 ? sqrt(NN_MAX(0, key * key - sq_error)) : key);
}

double
nn_sq_key_to_distance(const NnSqQuery *query, float key)
{
	if (query->status == NN_PREPROCESS_ZERO_NORM)
		return NAN;
	if (query->metric == NN_METRIC_INNER_PRODUCT)
		return isinf(key)
		           ? key
		           : query->distance_offset + query->distance_scale * key -
		                 query->relative_error * query->query_mean_norm_product - query->underflow_error;

	double l2_distance = query->distance_scale * NN_MAX(0, key) * (1 - query->relative_error);

	return query->metric == NN_METRIC_L2 ? NN_MAX(0, l2_distance - sqrt(query->underflow_error))
	                                     : NN_MAX(0, l2_distance * l2_distance / 2 - query->relative_error);
}
