/*
 * RaBitQ codes of residuals (Gao and Long, 2024): quantize a randomly rotated vector, and scale the result so
 * that estimated dot products are unbiased.
 *
 * An entry is one vector's code words followed by its NnCodeFactors. A block interleaves NN_LANES entries
 * word by word, as nn_kernels.scan_codes reads them. The functions allocate nothing and are thread-safe.
 */
#ifndef NN_QUANT_RABITQ_H
#define NN_QUANT_RABITQ_H

#include "core/base/env.h"
#include "core/simd/kernels.h"

/* One block of the largest codes must fit on a page. */
#define NN_MAX_CODE_DIMS 2048

/* Returns the format for `dims` dimensions at 1, 2, 4 or 8 bits each, rounded up to whole 32-bit words. */
static inline NnCodeFormat
nn_rabitq_make_format(int dims, int bits)
{
	return (NnCodeFormat){bits, (dims * bits + 31) / 32};
}

/* Returns the padded dimensions. Every vector passed to this module is zero-padded to this many. */
static inline int
nn_rabitq_get_dims(NnCodeFormat format)
{
	return format.word_count * 32 / format.bits;
}

/* The end of an entry. Part of the stored format. */
typedef struct __attribute__((may_alias)) NnCodeFactors
{
	float offset;   /* added to the distance estimate; +infinity in an unused entry */
	float scale;    /* of the decoded vector */
	uint32_t sq_id; /* the vector's SQ code; in the code of a centroid, its list number */
} NnCodeFactors;

#define NN_CODE_ENTRY_WORDS(format) ((format).word_count + 3)
#define NN_MAX_CODE_ENTRY_WORDS (NN_MAX_CODE_DIMS / 4 + 3)

/* Returns a pointer to the factors within an unpacked entry. */
static inline NnCodeFactors *
nn_rabitq_get_factors(NnCodeFormat format, uint32_t *entry)
{
	return (NnCodeFactors *) (entry + format.word_count);
}

/*
 * Sets the entry's code words and scale, and writes the vector that they represent to `decoded`. The caller
 * sets offset and sq_id.
 */
void nn_rabitq_encode(NnCodeFormat format, const float *residual, uint32_t *entry, float *decoded);

/* Writes the vector that an entry represents to `decoded`. Requires format.bits == 8. */
void nn_rabitq_decode_8bit(NnCodeFormat format, uint32_t *entry, float *decoded);

/* Copies an entry to index `position` of an array of blocks. */
void nn_rabitq_pack_entry(NnCodeFormat format, uint8_t *blocks, int position, const uint32_t *entry);

/* Copies the entry at index `position` out of an array of blocks. */
void nn_rabitq_unpack_entry(NnCodeFormat format, const uint8_t *blocks, int position, uint32_t *entry);

/* Marks the entry at `position` as unused, so that its distance estimate is +infinity. */
void nn_rabitq_clear_entry(NnCodeFormat format, uint8_t *blocks, int position);

/*
 * Returns the query for which nn_kernels.scan_codes computes base + offset - 2 * (vector . decoded entry).
 * The result points to vector->values.
 */
static inline NnCodeQuery
nn_rabitq_make_query(NnCodeFormat format, const NnInt8Vector *vector, float base)
{
	return (NnCodeQuery){vector->values, base, -2 * vector->scale,
	                     (float) (((1 << format.bits) - 1) * vector->sum) * vector->scale};
}

#endif
