/* Kernels for x86-64 with AVX-512 and VNNI (Cascade Lake, Zen 4 and later). */
#ifdef __x86_64__
#include <immintrin.h>

#define REGISTER_BYTES 64
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")))
#include "core/simd/types.h"

INLINE DoubleVector
widen_floats(const float *values)
{
	return _mm512_cvtps_pd(_mm256_loadu_ps(values));
}

INLINE Ints
add_byte_products(Ints sums, Ints codes, int shift, int bits, Ints query)
{
	const __m512i fields =
	    _mm512_srli_epi16((__m512i) codes, shift) & _mm512_set1_epi8((char) ((1 << bits) - 1));

	return (Ints) _mm512_dpbusd_epi32((__m512i) sums, fields, (__m512i) query);
}

#define HAS_STORE_POSITIONS

INLINE int
store_positions(uint32_t mask, int first_position, uint32_t *positions)
{
	const Ints lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

	_mm512_storeu_si512(
	    positions, _mm512_mask_compress_epi32((__m512i) lanes, mask, (__m512i) (lanes + first_position)));
	return __builtin_popcount(mask);
}

INLINE int32_t
sum_lanes(Ints values)
{
	return _mm512_reduce_add_epi32((__m512i) values);
}

INLINE uint32_t
compute_less_mask(FloatVector values, float threshold)
{
	return _mm512_cmp_ps_mask(values, _mm512_set1_ps(threshold), _CMP_LT_OQ);
}

#define HAS_BLOCK_DOTS

/* Masks each bit field without shifting it. Each field has its own sum, which is shifted once at the end. */
INLINE void
compute_block_dots(NnCodeFormat format, const uint8_t *block, const int8_t *query, Ints *dots)
{
	const int field_count = 8 / format.bits;
	__m512i sums[8] = {0};

	for (int word = 0; word < format.word_count; word++, block += sizeof(__m512i))
	{
		__m512i codes = _mm512_loadu_si512(block);

		UNROLL
		for (int field = 0; field < field_count; field++, query += 4)
		{
			__m512i mask = _mm512_set1_epi8((char) (((1 << format.bits) - 1) << (field * format.bits)));

			sums[field] = _mm512_dpbusd_epi32(sums[field], codes & mask, _mm512_set1_epi32(load_word(query)));
		}
	}
	*dots = (Ints){0};
	UNROLL
	for (int field = 0; field < field_count; field++)
		*dots += (Ints) sums[field] >> (field * format.bits);
}

INLINE Ints
add_short_products(Ints sums, Shorts a, Shorts b)
{
	return (Ints) _mm512_dpwssd_epi32((__m512i) sums, (__m512i) a, (__m512i) b);
}

#include "core/simd/generic.h"

const NnKernels nn_kernels_avx512 = KERNEL_TABLE;
#endif
