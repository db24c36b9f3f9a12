/*
 * Sorts rankings. An exact evaluation ranks all rows for every row, so this uses bucket sort, which is faster
 * than a comparison sort.
 */
#include "core/quality/ranking.h"

#include <string.h>

#include "core/base/env.h"
#include "core/math/sorted_insert.h"

#define MAX_BUCKETS 2048      /* per recursion level; bounds the stack frame */
#define INSERTION_SORT_MAX 16 /* buckets of up to this many items are left to insertion sort */

/* Leaves every item within INSERTION_SORT_MAX positions of its sorted position. */
static void
sort_into_buckets(NnRankingEntry *items, int count, NnRankingEntry *scratch)
{
	uint64_t min_key = UINT64_MAX;
	uint64_t max_key = 0;

	for (int i = 0; i < count; i++)
	{
		min_key = NN_MIN(min_key, items[i].key);
		max_key = NN_MAX(max_key, items[i].key);
	}
	if (min_key >= max_key)
		return;

	int shift = 0;
	int bucket_ends[MAX_BUCKETS + 1];

	while ((max_key - min_key) >> shift >= (uint64_t) NN_MIN(2 * count, MAX_BUCKETS))
		shift++;

	int bucket_count = (int) ((max_key - min_key) >> shift) + 1;

	memset(bucket_ends, 0, sizeof(int) * (bucket_count + 1));
	for (int i = 0; i < count; i++)
		bucket_ends[((items[i].key - min_key) >> shift) + 1]++;
	for (int bucket = 1; bucket < bucket_count; bucket++)
		bucket_ends[bucket] += bucket_ends[bucket - 1];
	for (int i = 0; i < count; i++)
		scratch[bucket_ends[(items[i].key - min_key) >> shift]++] = items[i];
	memcpy(items, scratch, sizeof(NnRankingEntry) * count);
	for (int bucket = 0, first = 0; bucket < bucket_count; first = bucket_ends[bucket++])
		if (bucket_ends[bucket] - first > INSERTION_SORT_MAX)
			sort_into_buckets(items + first, bucket_ends[bucket] - first, scratch);
}

#define IS_KEY_LESS(a, b) ((a).key < (b).key)

static void
sort_by_insertion(NnRankingEntry *items, int count)
{
	for (int i = 1; i < count; i++)
		NN_SORTED_INSERT(items, i, items[i], IS_KEY_LESS);
}

void
nn_ranking_sort_and_truncate(NnRanking *ranking, NnRankingEntry *scratch)
{
	NN_ASSERT(ranking->k >= 1 && ranking->k < ranking->capacity);

	sort_into_buckets(ranking->items, ranking->count, scratch);
	sort_by_insertion(ranking->items, ranking->count);
	if (ranking->count <= ranking->k)
		return;

	uint64_t kth_key = ranking->items[ranking->k - 1].key;

	NN_ASSERT(kth_key <= ranking->threshold);
	if (kth_key != ranking->threshold)
		ranking->dropped_tie_count = 0;
	for (int i = ranking->k; i < ranking->count; i++)
		ranking->dropped_tie_count += ranking->items[i].key == kth_key;
	ranking->threshold = kth_key;
	ranking->count = ranking->k;
}
