/*
 * Pairs of a float key and an id, packed into integers, with sorting and selection. Tasks may call all of
 * these functions.
 */
#ifndef NN_MATH_KEYID_H
#define NN_MATH_KEYID_H

#include <stdint.h>
#include <string.h>

#include "core/base/rng.h"

/* A key in the high 32 bits and an id in the low 32, such that integer order is by key and then by id. */
typedef uint64_t NnKeyId;

/* Returns the packed pair. A key of -0 becomes 0. NaN sorts first or last, depending on its sign bit. */
static inline NnKeyId
nn_keyid_pack(float key, uint32_t id)
{
	uint32_t bits;

	key += 0.0F; /* -0 + 0 is 0 */
	memcpy(&bits, &key, sizeof(bits));
	return (uint64_t) (bits ^ (-(bits >> 31) | 0x80000000U)) << 32 | id;
}

/* Returns the key of a packed pair. */
static inline float
nn_keyid_get_key(NnKeyId item)
{
	uint32_t bits = item >> 32;
	float key;

	bits ^= ((bits >> 31) - 1) | 0x80000000U;
	memcpy(&key, &bits, sizeof(key));
	return key;
}

/* Returns the id of a packed pair. */
static inline uint32_t
nn_keyid_get_id(NnKeyId item)
{
	return (uint32_t) item;
}

/* Returns whether the items are sorted and distinct. */
static inline bool
nn_keyid_is_strictly_ascending(const NnKeyId *items, int count)
{
	for (int i = 1; i < count; i++)
		if (items[i - 1] >= items[i])
			return false;
	return true;
}

/* Sets items[i] to key 0 and id i. */
void nn_keyid_fill_sequence(NnKeyId *items, int count);

/* Sorts distinct items in ascending order. */
void nn_keyid_sort(NnKeyId *items, int count);

/* Reorders distinct items so that items[rank] is as if sorted, with the smaller items before it. */
void nn_keyid_select_nth(NnKeyId *items, int count, int rank);

/*
 * As nn_keyid_select_nth, but draws its pivots from `rng` and compares keys only, so ids do not break ties.
 * The two leave different permutations, and seeded results depend on which one a caller uses.
 */
void nn_keyid_select_nth_randomized(NnRng *rng, NnKeyId *items, int count, int rank);

#endif
