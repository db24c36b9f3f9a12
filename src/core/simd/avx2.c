/* Kernels for x86-64 with AVX2. */
#ifdef __x86_64__
#include <immintrin.h>

#define REGISTER_BYTES 32
#define TARGET __attribute__((target("avx2")))
#include "core/simd/types.h"

INLINE DoubleVector
widen_floats(const float *values)
{
	return _mm256_cvtps_pd(_mm_loadu_ps(values));
}

INLINE int32_t
sum_lanes(Ints values)
{
	__m128i sums = _mm_add_epi32(_mm256_castsi256_si128((__m256i) values),
	                             _mm256_extracti128_si256((__m256i) values, 1));

	sums = _mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums));
	return _mm_cvtsi128_si32(sums) + _mm_extract_epi32(sums, 1);
}

INLINE uint32_t
compute_less_mask(FloatVector values, float threshold)
{
	return _mm256_movemask_ps(_mm256_cmp_ps(values, _mm256_set1_ps(threshold), _CMP_LT_OQ));
}

/* Multiplies one bit field of each byte by the query, and sums adjacent products. */
INLINE __m256i
multiply_fields(__m256i codes, int shift, int bits, __m256i query)
{
	return _mm256_maddubs_epi16(_mm256_srli_epi16(codes, shift) & _mm256_set1_epi8((char) ((1 << bits) - 1)),
	                            query);
}

INLINE Ints
add_byte_products(Ints sums, Ints codes, int shift, int bits, Ints query)
{
	/* 8-bit codes would saturate the 16-bit sums, so they are split into two 4-bit fields. */
	if (bits == 8)
		sums += (Ints) _mm256_madd_epi16(multiply_fields((__m256i) codes, 4, 4, (__m256i) query),
		                                 _mm256_set1_epi16(16));
	return sums + (Ints) _mm256_madd_epi16(
	                  multiply_fields((__m256i) codes, shift, bits == 8 ? 4 : bits, (__m256i) query),
	                  _mm256_set1_epi16(1));
}

INLINE Ints
compute_word_dots(__m256i codes, int bits, const int8_t *query)
{
	__m256i pair_sums = _mm256_setzero_si256();

	if (bits == 8)
		return add_byte_products((Ints){0}, (Ints) codes, 0, 8, (Ints){0} + load_word(query));
	UNROLL
	for (int shift = 0; shift < 8; shift += bits, query += 4)
		pair_sums = _mm256_add_epi16(
		    pair_sums, multiply_fields(codes, shift, bits, _mm256_set1_epi32(load_word(query))));
	return (Ints) _mm256_madd_epi16(pair_sums, _mm256_set1_epi16(1));
}

#define HAS_BLOCK_DOTS

INLINE void
compute_block_dots(NnCodeFormat format, const uint8_t *block, const int8_t *query, Ints *dots)
{
	const __m256i *codes = (const __m256i *) block;

	dots[0] = dots[1] = (Ints){0};
	for (int word = 0; word < format.word_count; word++, codes += 2, query += 32 / format.bits)
	{
		dots[0] += compute_word_dots(_mm256_loadu_si256(codes), format.bits, query);
		dots[1] += compute_word_dots(_mm256_loadu_si256(codes + 1), format.bits, query);
	}
}

INLINE Ints
add_short_products(Ints sums, Shorts a, Shorts b)
{
	return sums + (Ints) _mm256_madd_epi16((__m256i) a, (__m256i) b);
}

#include "core/simd/generic.h"

const NnKernels nn_kernels_avx2 = KERNEL_TABLE;
#endif
