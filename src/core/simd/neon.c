/* Kernels for 64-bit Arm, with only the NEON instructions that every such CPU has. */
#ifdef __aarch64__
#include <arm_neon.h>

#define REGISTER_BYTES 16
#define TARGET
#include "core/simd/types.h"

INLINE DoubleVector
widen_floats(const float *values)
{
	return (DoubleVector) vcvt_f64_f32(vld1_f32(values));
}

INLINE int32_t
sum_lanes(Ints values)
{
	return vaddvq_s32((int32x4_t) values);
}

INLINE uint32_t
compute_less_mask(FloatVector values, float threshold)
{
	return vaddvq_s32((int32x4_t) ((values < threshold) & (Ints){1, 2, 4, 8}));
}

/* Multiplies one bit field of each byte by the query, and sums adjacent products. */
INLINE int16x8_t
multiply_fields(Ints codes, int shift, int bits, Ints query)
{
	const int8x16_t fields = (int8x16_t) (((uint8x16_t) codes >> shift) & vdupq_n_u8((1 << bits) - 1));

	return vpaddq_s16(vmull_s8(vget_low_s8(fields), vget_low_s8((int8x16_t) query)),
	                  vmull_high_s8(fields, (int8x16_t) query));
}

INLINE Ints
add_byte_products(Ints sums, Ints codes, int shift, int bits, Ints query)
{
	/* The multiplications are signed, so 8-bit codes are split into two 4-bit fields. */
	if (bits == 8)
		sums += 16 * (Ints) vpaddlq_s16(multiply_fields(codes, 4, 4, query));
	return (Ints) vpadalq_s16((int32x4_t) sums, multiply_fields(codes, shift, bits == 8 ? 4 : bits, query));
}

INLINE Ints
add_short_products(Ints sums, Shorts a, Shorts b)
{
	return sums + (Ints) vpaddq_s32(vmull_s16(vget_low_s16((int16x8_t) a), vget_low_s16((int16x8_t) b)),
	                                vmull_high_s16((int16x8_t) a, (int16x8_t) b));
}

#include "core/simd/generic.h"

const NnKernels nn_kernels_neon = KERNEL_TABLE;
#endif
