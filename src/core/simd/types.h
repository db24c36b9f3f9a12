/*
 * Vector types for one SIMD level's source file. That file first defines REGISTER_BYTES, and TARGET as the
 * function attribute that enables its instructions.
 */
#ifndef NN_SIMD_TYPES_H
#define NN_SIMD_TYPES_H

#include <string.h>

#include "core/simd/levels.h"
#include "core/simd/vector_math.h"

#define INLINE static inline __attribute__((always_inline)) TARGET
#define UNROLL _Pragma("GCC unroll 16")

#define FLOATS_PER_REGISTER (REGISTER_BYTES / 4)
#define DOUBLES_PER_REGISTER (REGISTER_BYTES / 8)

/* The number of registers that hold NN_LANES 32-bit values, one for each row of a code block. */
#define REGISTERS_PER_BLOCK (NN_LANES / FLOATS_PER_REGISTER)

typedef float FloatVector __attribute__((vector_size(REGISTER_BYTES), aligned(1), may_alias));
typedef double DoubleVector __attribute__((vector_size(REGISTER_BYTES), aligned(1), may_alias));
typedef int64_t Longs __attribute__((vector_size(REGISTER_BYTES), aligned(1), may_alias));
typedef int32_t Ints __attribute__((vector_size(REGISTER_BYTES), aligned(1), may_alias));
typedef int16_t Shorts __attribute__((vector_size(REGISTER_BYTES), aligned(1), may_alias));
typedef uint16_t UnsignedShorts __attribute__((vector_size(REGISTER_BYTES), aligned(1), may_alias));
typedef uint32_t UnsignedInts __attribute__((vector_size(REGISTER_BYTES)));

/* Loads 4 bytes from an address of any alignment. */
INLINE int32_t
load_word(const void *bytes)
{
	int32_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

#endif
