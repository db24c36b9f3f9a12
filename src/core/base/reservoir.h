/*
 * Reservoir sampling: Algorithm R of Vitter, "Random sampling with a reservoir" (1985). The caller stores the
 * items.
 */
#ifndef NN_BASE_RESERVOIR_H
#define NN_BASE_RESERVOIR_H

#include "core/base/rng.h"

/* The order of the items in the sample. The two consume different random numbers. */
typedef enum NnReservoirOrder
{
	NN_RESERVOIR_APPEND, /* stream order until the reservoir is full */
	NN_RESERVOIR_SHUFFLE /* uniformly random at all times, so that any prefix is a uniform sample too */
} NnReservoirOrder;

typedef struct NnReservoirSlot
{
	int64_t index;   /* where to store the item, or -1 to skip it */
	bool is_growing; /* the sample gains a slot, number seen_count - 1, and no item is evicted */
} NnReservoirSlot;

/*
 * Draws the slot of a stream's next item in a uniform sample of at most `capacity` items, and increments
 * *seen_count, which starts at 0.
 *
 * While the sample grows, NN_RESERVOIR_APPEND returns the new slot. NN_RESERVOIR_SHUFFLE may return an
 * occupied one, whose item the caller must first move to the new slot.
 */
static inline NnReservoirSlot
nn_reservoir_draw_slot(NnRng *rng, int64_t *seen_count, int64_t capacity, NnReservoirOrder order)
{
	const bool is_growing = ++*seen_count <= capacity;
	const int64_t index = is_growing && order == NN_RESERVOIR_APPEND
	                          ? *seen_count - 1
	                          : (int64_t) nn_rng_next_below(rng, *seen_count);

	return (NnReservoirSlot){index < capacity ? index : -1, is_growing};
}

#endif
