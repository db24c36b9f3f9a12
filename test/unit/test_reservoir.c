/* Reservoir sampling, against the uniform distribution. */
#include "check.h"
#include "core/base/reservoir.h"

#define CAPACITY 4
#define STREAM_LENGTH 10
#define TRIAL_COUNT 20000

static void
draw_sample(NnRng *rng, NnReservoirOrder order, int *sample)
{
	int64_t seen_count = 0;

	for (int item = 0; item < STREAM_LENGTH; item++)
	{
		const NnReservoirSlot slot = nn_reservoir_draw_slot(rng, &seen_count, CAPACITY, order);

		CHECK_EQUAL(seen_count, item + 1);
		CHECK_EQUAL(slot.is_growing, item < CAPACITY);
		if (slot.is_growing && order == NN_RESERVOIR_APPEND)
			CHECK_EQUAL(slot.index, item);
		if (slot.is_growing && slot.index >= 0)
			sample[item] = sample[slot.index];
		if (slot.index >= 0)
			sample[slot.index] = item;
	}
}

/* Checks that each item is equally likely to be in the first slot_count slots. */
static void
check_prefix_is_uniform(NnReservoirOrder order, int slot_count)
{
	NnRng rng = {1};
	int item_counts[STREAM_LENGTH] = {0};

	for (int trial = 0; trial < TRIAL_COUNT; trial++)
	{
		int sample[CAPACITY] = {0};

		draw_sample(&rng, order, sample);
		for (int i = 0; i < slot_count; i++)
			item_counts[sample[i]]++;
	}
	for (int item = 0; item < STREAM_LENGTH; item++)
		CHECK_NEAR((double) item_counts[item] / TRIAL_COUNT, (double) slot_count / STREAM_LENGTH, 0.015);
}

TEST(reservoir_sample_is_uniform)
{
	check_prefix_is_uniform(NN_RESERVOIR_APPEND, CAPACITY);
}

TEST(reservoir_shuffled_sample_has_uniform_prefixes)
{
	for (int slot_count = 1; slot_count <= CAPACITY; slot_count++)
		check_prefix_is_uniform(NN_RESERVOIR_SHUFFLE, slot_count);
}
