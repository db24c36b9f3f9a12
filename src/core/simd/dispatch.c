/* Run-time selection of the kernels that this CPU supports. */
#include "core/simd/levels.h"

const NnKernels *
nn_kernels_get_table(NnSimdLevel level)
{
#if defined(__x86_64__)
	/* These checks include the operating system's support for the wider registers. */
	if (level == NN_SIMD_AVX512 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
	    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni"))
		return &nn_kernels_avx512;
	if (level == NN_SIMD_AVX2 && __builtin_cpu_supports("avx2"))
		return &nn_kernels_avx2;
#elif defined(__aarch64__)
	if (level == NN_SIMD_NEON)
		return &nn_kernels_neon;
#endif
	return level == NN_SIMD_PORTABLE ? &nn_kernels_portable : NULL;
}

const char *
nn_simd_get_level_name(NnSimdLevel level)
{
	static const char *const names[NN_SIMD_LEVEL_COUNT] = {"portable", "neon", "avx2", "avx512"};

	return names[level];
}

NnSimdLevel
nn_kernels_select_level(NnSimdLevel max_level)
{
	while (nn_kernels_get_table(max_level) == NULL)
		max_level--;
	nn_kernels = *nn_kernels_get_table(max_level);
	return max_level;
}
