/* Kernels for any CPU. */
#define REGISTER_BYTES 16
#define TARGET
#include "core/simd/types.h"

/* Returns the low 16 bits of each lane, sign-extended. */
INLINE Ints
extract_low_halves(Ints values)
{
	return (Ints) ((UnsignedInts) values << 16) >> 16;
}

INLINE DoubleVector
widen_floats(const float *values)
{
	return (DoubleVector){values[0], values[1]};
}

/* Processes the even and the odd bytes separately as 16-bit lanes, which can hold a product of two bytes. */
INLINE Ints
add_byte_products(Ints sums, Ints codes, int shift, int bits, Ints query)
{
	for (int byte_shift = 0; byte_shift < 16; byte_shift += 8)
	{
		const Shorts fields = ((Shorts) codes >> (byte_shift + shift)) & (int16_t) ((1 << bits) - 1);
		const Ints products = (Ints) (fields * ((Shorts) ((UnsignedShorts) query << (8 - byte_shift)) >> 8));

		sums += (products >> 16) + extract_low_halves(products);
	}
	return sums;
}

INLINE int32_t
sum_lanes(Ints values)
{
	return values[0] + values[1] + values[2] + values[3];
}

INLINE uint32_t
compute_less_mask(FloatVector values, float threshold)
{
	Ints bits = (values < threshold) & (Ints){1, 2, 4, 8};

	return bits[0] | bits[1] | bits[2] | bits[3];
}

INLINE Ints
add_short_products(Ints sums, Shorts a, Shorts b)
{
	/* Every x86-64 CPU has this instruction, whereas some cannot multiply 32-bit lanes. */
#ifdef __x86_64__
	return sums + (Ints) __builtin_ia32_pmaddwd128(a, b);
#else
	return sums + extract_low_halves((Ints) a) * extract_low_halves((Ints) b) +
	       ((Ints) a >> 16) * ((Ints) b >> 16);
#endif
}

#include "core/simd/generic.h"

const NnKernels nn_kernels_portable = KERNEL_TABLE;

NnKernels nn_kernels = KERNEL_TABLE;
