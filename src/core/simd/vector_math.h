/*
 * Element-wise arithmetic without branches or library calls, so that the compiler vectorizes the loops that
 * use it. All functions are thread-safe.
 */
#ifndef NN_SIMD_VECTOR_MATH_H
#define NN_SIMD_VECTOR_MATH_H

#include <math.h>
#include <stdint.h>

#include "core/base/env.h"

/*
 * Compiles a function for each vector width, and the loader selects one. Their results are bitwise identical.
 */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define NN_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define NN_VECTORIZED
#endif

#define NN_INLINE static inline __attribute__((always_inline))

/* Keeps a rare path and its stack frame out of its caller. */
#define NN_COLD __attribute__((cold, noinline))

/* The number of partial sums in nn_dot_inline. Changing it changes the rounding. */
#define NN_SUM_LANES 32

typedef union NnFloatBits
{
	float value;
	int32_t bits;
} NnFloatBits;

/* Returns max(x, 0), by comparing the bits as an integer. */
NN_INLINE float
nn_relu(float x)
{
	int32_t bits = (NnFloatBits){.value = x}.bits;

	return (NnFloatBits){.bits = NN_MAX(bits, 0)}.value;
}

/* Returns ln(x) for a positive, normal x. The error is about 1e-6. */
NN_INLINE float
nn_log(float x)
{
	const int32_t sqrt_half_bits = 0x3F3504F3;
	int32_t offset = (int32_t) ((uint32_t) (NnFloatBits){.value = x}.bits - sqrt_half_bits);
	float mantissa = (NnFloatBits){.bits = (offset & 0x7FFFFF) + sqrt_half_bits}.value;
	float s = (mantissa - 1) / (mantissa + 1);
	float s2 = s * s;

	return (float) (offset >> 23) * (float) M_LN2 + s * (2 + s2 * (0.66655F + s2 * 0.41202F));
}

/*
 * Returns exp(x), clamped to about [2^-40, 2^40] so that later products avoid slow subnormal numbers. The
 * relative error is about 1e-5.
 */
NN_INLINE float
nn_exp(float x)
{
	const int32_t max_power_bits = 0x42200000; /* 40.0F */
	const float rounding_constant = 0x1.8p23F;
	int32_t bits = (NnFloatBits){.value = x * (float) M_LOG2E}.bits;
	float power = (NnFloatBits){.bits = (bits & INT32_MIN) | NN_MIN(bits & INT32_MAX, max_power_bits)}.value;
	NnFloatBits rounded_power = {.value = power + rounding_constant};
	float fraction = power - (rounded_power.value - rounding_constant);
	float series = 1 + fraction * (0.6931242F +
	                               fraction * (0.2402235F + fraction * (0.0559064F + fraction * 0.0096663F)));

	return series * (NnFloatBits){.bits = ((rounded_power.bits + 127) & 0xFF) << 23}.value;
}

/* Returns tanh(x), computed from nn_exp. */
NN_INLINE float
nn_tanh(float x)
{
	return 1 - 2 / (1 + nn_exp(2 * x));
}

/* Returns the dot product of `count` floats, summed in single precision in a fixed order. */
NN_INLINE float
nn_dot_inline(const float *a, const float *b, int count)
{
	float lanes[NN_SUM_LANES] = {0};
	int i = 0;

	for (; i + NN_SUM_LANES <= count; i += NN_SUM_LANES)
		for (int lane = 0; lane < NN_SUM_LANES; lane++)
			lanes[lane] += a[i + lane] * b[i + lane];

	float sum = 0;

	for (; i < count; i++)
		sum += a[i] * b[i];
	for (int lane = 0; lane < NN_SUM_LANES / 4; lane++)
		sum += (lanes[lane] + lanes[lane + NN_SUM_LANES / 2]) +
		       (lanes[lane + NN_SUM_LANES / 4] + lanes[lane + NN_SUM_LANES / 4 * 3]);
	return sum;
}

#endif
