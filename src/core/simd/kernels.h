/*
 * The inner loops, as a table of functions that is selected once for this CPU.
 *
 * Kernels marked "reproducible" use a fixed summation order and no fused multiply-add, so their results are
 * bitwise identical at every SIMD level. The IMMUTABLE SQL functions depend on that. All kernels are
 * thread-safe, and none requires aligned memory.
 */
#ifndef NN_SIMD_KERNELS_H
#define NN_SIMD_KERNELS_H

#include <stdbool.h>
#include <stdint.h>

#include "core/base/env.h"
#include "core/base/vector.h"

/* The number of codes in a block, and the multiple to which dense layers pad their outputs. */
#define NN_LANES 16

typedef enum NnSimdLevel
{
	NN_SIMD_PORTABLE,
	NN_SIMD_NEON,
	NN_SIMD_AVX2,
	NN_SIMD_AVX512,
	NN_SIMD_LEVEL_COUNT
} NnSimdLevel;

/*
 * RaBitQ codes are scanned in blocks of NN_LANES, with 1, 2, 4 or 8 bits per dimension. A block contains:
 *
 *   uint32 words[word_count][NN_LANES]   dimension w * 32/bits + f * 4 + b is field f of byte b of word w
 *   float  offsets[NN_LANES]             +infinity in an unused lane
 *   float  scales[NN_LANES]
 *   uint32 ids[NN_LANES]
 */
typedef struct NnCodeFormat
{
	int bits;
	int word_count;
} NnCodeFormat;

#define NN_CODE_BLOCK_BYTES(format) ((size_t) ((format).word_count + 3) * NN_LANES * 4)

/* A query for code blocks. A code's key is base + offset + scale * (dot_scale * (values . code) + bias). */
typedef struct NnCodeQuery
{
	const int8_t *values; /* -127 to 127; word_count * 32 / bits of them */
	float base;
	float dot_scale;
	float bias;
} NnCodeQuery;

/*
 * SQ codes of 2, 4 or 8 bits per dimension, each in code_size contiguous bytes. Field f of byte b is
 * dimension f * code_size + b. A query is zero-padded after every code_size values to a multiple of
 * NN_PACKED_ALIGNMENT, and that many bytes must be readable from the start of each code.
 */
typedef struct NnPackedCodes
{
	const uint8_t *data;
	size_t stride; /* bytes from one code to the next */
	int count;
	int code_size;
	int bits;
	const uint8_t *prefetch_address; /* if not NULL, `stride` bytes are prefetched from here per code */
} NnPackedCodes;

/* The size of the widest register, in bytes. */
#define NN_PACKED_ALIGNMENT 64

/* A vector quantized to int8. It represents scale * values. */
typedef struct NnInt8Vector
{
	int8_t *values; /* -127 to 127 */
	float scale;
	int32_t sum;     /* of the values */
	int32_t sq_norm; /* of the values, before scaling */
} NnInt8Vector;

/* Weights quantized to 8 bits. A byte represents (byte - NN_WEIGHT_ZERO_POINT) * scales[output]. */
typedef struct NnQuantizedWeights
{
	int in_dims;
	int padded_out_dims; /* a multiple of NN_LANES */
	uint8_t *values;     /* see nn_kernels_locate_weight; inputs are padded to a multiple of NN_LANES */
	float *scales;
} NnQuantizedWeights;

#define NN_WEIGHT_ZERO_POINT 128

/* The maximum number of 16-bit inputs whose products with quantized weights can be summed in 32 bits. */
#define NN_INPUT_CHUNK_SIZE 512

/* The number of outputs whose weights are interleaved, so that the widest registers read sequentially. */
#define NN_PANEL_WIDTH 64

/*
 * Returns the address of a weight. Weights are ordered by input chunk, then panel, then group of four inputs,
 * then output. A group's four bytes hold its inputs in the order 0, 2, 1, 3.
 */
static inline uint8_t *
nn_kernels_locate_weight(const NnQuantizedWeights *weights, int input, int output)
{
	const size_t chunk_start = input - input % NN_INPUT_CHUNK_SIZE;
	const size_t chunk_length =
	    NN_MIN(NN_ROUND_UP(weights->in_dims, NN_LANES) - chunk_start, NN_INPUT_CHUNK_SIZE);
	const size_t panel_start = output - output % NN_PANEL_WIDTH;
	const size_t word =
	    (input - chunk_start) / 4 * NN_MIN(weights->padded_out_dims - panel_start, NN_PANEL_WIDTH) +
	    (output - panel_start);

	return weights->values + chunk_start * weights->padded_out_dims + panel_start * chunk_length + word * 4 +
	       input % 2 * 2 + input / 2 % 2;
}

/* The maximum item count for sort_small, which takes quadratic time. */
#define NN_SMALL_SORT_MAX 48

typedef struct NnKernels
{
	/*
	 * Return the squared Euclidean distance and the dot product of vectors of equal dimensions, summed in
	 * double precision. Reproducible, also with the operands swapped.
	 */
	double (*squared_l2)(NnVector a, NnVector b);
	double (*dot)(NnVector a, NnVector b);

	/*
	 * out[j] += sum over i of in[i] * weights[i * padded_out_dims + j]. padded_out_dims is a multiple of
	 * NN_LANES. Reproducible.
	 */
	void (*dense)(const float *weights, int in_dims, int padded_out_dims, const float *in, float *out);

	/*
	 * As `dense`, with quantized weights. Each chunk of NN_INPUT_CHUNK_SIZE inputs is quantized to 16 bits,
	 * scaled by its largest magnitude. Reproducible.
	 */
	void (*dense_quantized)(const NnQuantizedWeights *weights, const float *in, float *out);

	/* Replaces each value x with x / (1 + exp(-x)). `count` is a multiple of NN_LANES. Reproducible. */
	void (*silu)(float *values, int count);

	/* Writes the keys and ids of block_count * NN_LANES codes. */
	void (*scan_codes)(NnCodeFormat format, const uint8_t *blocks, int block_count, const NnCodeQuery *query,
	                   float *keys, uint32_t *ids);

	/* Writes the dot product of each code with the query. */
	void (*dot_packed)(const NnPackedCodes *codes, const int8_t *query, int32_t *dots);

	/* Quantizes vector - origin. The caller provides out->values, for `dims` values. Reproducible. */
	void (*quantize_int8)(const float *vector, const float *origin, int dims, NnInt8Vector *out);

	/*
	 * Writes the positions of the keys less than `threshold` in ascending order, and returns their number.
	 * `count` is a multiple of NN_LANES, and `positions` has capacity for `count` elements.
	 */
	int (*find_below)(const float *keys, int count, float threshold, uint32_t *positions);

	/*
	 * Sets minima[i] to the minimum of the keys[j] with j % stride == i, ignoring NaN. `count` and `stride`
	 * are multiples of NN_LANES.
	 */
	void (*compute_strided_minima)(const float *keys, int count, float *minima, int stride);

	/* Sorts at most NN_SMALL_SORT_MAX distinct integers in ascending order. */
	void (*sort_small)(uint64_t *items, int count);
} NnKernels;

/* The table in use. It holds the portable kernels until nn_kernels_select_level is called. */
extern NnKernels nn_kernels;

/* Returns the table of a level, or NULL if this CPU does not support it. */
const NnKernels *nn_kernels_get_table(NnSimdLevel level);

/* Returns a level's lowercase name, a static string. */
const char *nn_simd_get_level_name(NnSimdLevel level);

/*
 * Copies the best supported table up to max_level into nn_kernels, and returns its level. No other thread may
 * be using nn_kernels.
 */
NnSimdLevel nn_kernels_select_level(NnSimdLevel max_level);

#endif
