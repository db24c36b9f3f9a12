/*
 * Streaming selection of the k smallest keys. Every stage of a search uses it, so it avoids branches. Threads
 * must not share an NnTopK.
 */
#ifndef NN_MATH_TOPK_H
#define NN_MATH_TOPK_H

#include "core/math/keyid.h"

/* An unordered buffer of candidates, which is cut back to the k smallest whenever it fills. */
typedef struct NnTopK
{
	NnKeyId *items;
	int count;
	int k;
	float threshold;     /* keys at or above this are rejected */
	NnKeyId lower_bound; /* so are items at or below this; 0 unless the caller sets it */
} NnTopK;

/* The number of items in the buffer. */
#define NN_TOPK_CAPACITY(k) (2 * (size_t) (k) + 16)

/* Returns an empty selection, for k >= 1, that uses the caller's array of NN_TOPK_CAPACITY(k) items. */
NnTopK nn_topk_create(NnKeyId *items, int k);

/*
 * Adds keys with the ids first_id, first_id + 1, and so on. `count` is a multiple of NN_LANES. A key of
 * +infinity or NaN is never selected. Among equal keys, the earliest are selected.
 */
void nn_topk_push(NnTopK *topk, const float *keys, int count, uint32_t first_id);

/*
 * Leaves the k smallest items, or all if there are fewer, in ascending order. More keys may be pushed
 * afterward.
 */
void nn_topk_sort(NnTopK *topk);

#endif
