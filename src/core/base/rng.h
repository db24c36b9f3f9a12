/*
 * A seeded pseudorandom number generator whose integers are the same on every platform: SplitMix64 (Steele,
 * Lea and Flood, 2014).
 */
#ifndef NN_BASE_RNG_H
#define NN_BASE_RNG_H

#include <math.h>
#include <stdint.h>

#include "core/base/assertion.h"

/* Initialize with `NnRng rng = {seed};`. Threads must not share one. */
typedef struct NnRng
{
	uint64_t state;
} NnRng;

/* Returns 64 random bits. */
static inline uint64_t
nn_rng_next(NnRng *rng)
{
	uint64_t z = rng->state += 0x9E3779B97F4A7C15U;

	z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9U;
	z = (z ^ (z >> 27)) * 0x94D049BB133111EBU;
	return z ^ (z >> 31);
}

/* Returns a uniform integer in [0, bound), for a positive bound. */
static inline uint64_t
nn_rng_next_below(NnRng *rng, uint64_t bound)
{
	NN_ASSERT(bound > 0);

	return nn_rng_next(rng) % bound;
}

/*
 * Splits [0, bound) into stratum_count <= bound nearly equal ranges, and returns a uniform integer in range
 * number `stratum`.
 */
static inline int
nn_rng_next_in_stratum(NnRng *rng, int stratum, int stratum_count, int bound)
{
	NN_ASSERT(stratum >= 0 && stratum < stratum_count && stratum_count <= bound);

	int64_t first = (int64_t) stratum * bound / stratum_count;
	int64_t end = ((int64_t) stratum + 1) * bound / stratum_count;

	return (int) (first + nn_rng_next_below(rng, end - first));
}

/* Returns a uniform number in [0, 1). */
static inline double
nn_rng_next_uniform(NnRng *rng)
{
	return (double) (nn_rng_next(rng) >> 11) * 0x1p-53;
}

/* Returns a standard normal number, by the Box-Muller transform. */
static inline double
nn_rng_next_normal(NnRng *rng)
{
	double radius = sqrt(-2 * log(1 - nn_rng_next_uniform(rng)));

	return radius * cos(2 * M_PI * nn_rng_next_uniform(rng));
}

#endif
