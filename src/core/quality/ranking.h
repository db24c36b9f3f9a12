/* The k nearest rows to one query, in order, selected from a stream of any length. */
#ifndef NN_QUALITY_RANKING_H
#define NN_QUALITY_RANKING_H

#include <stdint.h>

#include "core/base/assertion.h"

typedef struct NnRankingEntry
{
	uint64_t key;   /* monotonic in the distance by which the row is ranked */
	double sq_dist; /* in the original space */
} NnRankingEntry;

typedef struct NnRanking
{
	NnRankingEntry *items; /* `capacity` elements */
	int capacity;          /* greater than k; a larger capacity makes sorting less frequent */
	int k;                 /* the number of nearest rows to retain */
	int count;
	uint64_t threshold;    /* keys from this value up are dropped; initialize to UINT64_MAX */
	int dropped_tie_count; /* dropped rows whose key equals `threshold` */
} NnRanking;

/*
 * Sorts the items by key, stably, and retains at most k. Updates `threshold` and dropped_tie_count. `scratch`
 * has `capacity` elements.
 */
void nn_ranking_sort_and_truncate(NnRanking *ranking, NnRankingEntry *scratch);

/* Adds `item` if its key is below the threshold. `scratch` is as for nn_ranking_sort_and_truncate. */
static inline void
nn_ranking_push(NnRanking *ranking, NnRankingEntry item, NnRankingEntry *scratch)
{
	NN_ASSERT(ranking->count < ranking->capacity);

	if (item.key >= ranking->threshold)
	{
		ranking->dropped_tie_count += item.key == ranking->threshold;
		return;
	}
	ranking->items[ranking->count++] = item;
	if (ranking->count == ranking->capacity)
		nn_ranking_sort_and_truncate(ranking, scratch);
}

/* Returns the number of items with a key below `key`. The ranking must be sorted, truncated and not empty. */
static inline int
nn_ranking_count_below(const NnRanking *ranking, uint64_t key)
{
	NN_ASSERT(ranking->count >= 1 && ranking->count <= ranking->k);

	int first = 0;

	for (int remaining = ranking->count; remaining > 1; remaining -= remaining / 2)
		first += ranking->items[first + remaining / 2 - 1].key < key ? remaining / 2 : 0;
	return first + (ranking->items[first].key < key);
}

#endif
