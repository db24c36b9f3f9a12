/* Streaming selection of the k smallest keys, by threshold filtering and quickselect. */
#include "core/math/topk.h"

#include <math.h>

#include "core/base/env.h"
#include "core/simd/kernels.h"

/* Keys that are filtered with one value of the threshold. */
#define KEY_BATCH_SIZE 512

/* The size of set_initial_threshold's stack buffers. */
#define MAX_BUCKETS 1024

/* Returns whether items[rank] is greater than all earlier items and less than all later ones. */
static bool
is_partitioned_at(const NnKeyId *items, int count, int rank)
{
	for (int i = 0; i < count; i++)
		if (i < rank ? items[i] >= items[rank] : i > rank && items[i] <= items[rank])
			return false;
	return true;
}

/* Keeps the first k items and tightens the threshold. The items must be partitioned at index k - 1. */
static void
truncate_to_k(NnTopK *topk)
{
	NN_ASSERT(topk->count >= topk->k && is_partitioned_at(topk->items, topk->count, topk->k - 1));

	topk->count = topk->k;
	topk->threshold = nn_keyid_get_key(topk->items[topk->k - 1]);
}

static void
discard_excess_items(NnTopK *topk)
{
	if (topk->count < topk->k)
		return;
	nn_keyid_select_nth(topk->items, topk->count, topk->k - 1);
	truncate_to_k(topk);
}

NnTopK
nn_topk_create(NnKeyId *items, int k)
{
	NN_ASSERT(k >= 1);

	return (NnTopK){.items = items, .k = k, .threshold = INFINITY};
}

/*
 * Sets a threshold that few keys pass. If the keys are distributed among buckets, at least k of them are no
 * greater than the k-th smallest of the buckets' minima.
 */
static void
set_initial_threshold(NnTopK *topk, const float *keys, int count)
{
	const int bucket_count = NN_ROUND_UP(topk->k * 3 / 2, NN_LANES);
	float minima[MAX_BUCKETS];
	NnKeyId items[MAX_BUCKETS];

	if (bucket_count > MAX_BUCKETS || count < 3 * bucket_count)
		return;
	nn_kernels.compute_strided_minima(keys, count, minima, bucket_count);
	for (int i = 0; i < bucket_count; i++)
		items[i] = nn_keyid_pack(minima[i], i);
	nn_keyid_select_nth(items, bucket_count, topk->k - 1);
	topk->threshold = nextafterf(nn_keyid_get_key(items[topk->k - 1]), INFINITY);
}

void
nn_topk_push(NnTopK *topk, const float *keys, int count, uint32_t first_id)
{
	NN_ASSERT(count % NN_LANES == 0);
	NN_ASSERT((size_t) topk->count < NN_TOPK_CAPACITY(topk->k));

	uint32_t positions[KEY_BATCH_SIZE];

	if (topk->threshold == INFINITY && topk->lower_bound == 0)
		set_initial_threshold(topk, keys, count);

	NnTopK local_topk = *topk; /* a copy that can stay in registers */

	for (int offset = 0; offset < count; offset += KEY_BATCH_SIZE)
	{
		int position_count = nn_kernels.find_below(keys + offset, NN_MIN(KEY_BATCH_SIZE, count - offset),
		                                           local_topk.threshold, positions);

		for (int i = 0; i < position_count; i++)
		{
			float key = keys[offset + positions[i]];
			NnKeyId item = nn_keyid_pack(key, first_id + offset + positions[i]);

			local_topk.items[local_topk.count] = item;
			local_topk.count += (key < local_topk.threshold) & (item > local_topk.lower_bound);
			if ((size_t) local_topk.count == NN_TOPK_CAPACITY(local_topk.k))
			{
				*topk = local_topk;
				discard_excess_items(topk);
				local_topk = *topk;
			}
		}
	}
	topk->count = local_topk.count;
}

void
nn_topk_sort(NnTopK *topk)
{
	if (topk->count > NN_SMALL_SORT_MAX)
		discard_excess_items(topk);
	nn_keyid_sort(topk->items, topk->count);
	NN_ASSERT(nn_keyid_is_strictly_ascending(topk->items, topk->count));
	if (topk->count >= topk->k)
		truncate_to_k(topk);
}
