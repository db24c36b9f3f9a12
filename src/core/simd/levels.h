/* The kernel table of each SIMD level. A table is defined only on the architecture that can run it. */
#ifndef NN_SIMD_LEVELS_H
#define NN_SIMD_LEVELS_H

#include "core/simd/kernels.h"

extern const NnKernels nn_kernels_portable;
extern const NnKernels nn_kernels_neon;
extern const NnKernels nn_kernels_avx2;
extern const NnKernels nn_kernels_avx512;

#endif
