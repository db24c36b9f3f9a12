/* The iterative scan. */
#include "postgres.h"

#include "utils/hsearch.h"

#include "index/scan/iterative.h"

#define K_GROWTH_FACTOR 4

/* Past this k, the nodes above drop most rows, and one exact search is cheaper than more approximate ones. */
#define MAX_ITERATIVE_K 4096

/* Records only approximate hits, since the exact search is the last. */
static bool
is_new_hit(NnIterativeScan *scan, const NnHitStream *stream, const NnHit *hit)
{
	bool found;

	if (scan->returned_tids == NULL)
	{
		HASHCTL options = {.keysize = sizeof(ItemPointerData),
		                   .entrysize = sizeof(ItemPointerData),
		                   .hcxt = stream->search->context};

		scan->returned_tids =
		    hash_create("nnembed returned TIDs", 16, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	hash_search(scan->returned_tids, &hit->tid, stream->exact ? HASH_FIND : HASH_ENTER, &found);
	return !found;
}

bool
nn_iterative_next(NnIterativeScan *scan, NnHitStream *stream, NnHit *hit)
{
	for (;;)
	{
		if (stream->exact == NULL && stream->hit_count == 0)
		{
			const bool is_first = scan->k == 0;

			scan->k = is_first ? (double) stream->request->expected_rows : K_GROWTH_FACTOR * scan->k;
			nn_hit_stream_search(stream, is_first || scan->k <= MAX_ITERATIVE_K ? scan->k : INFINITY, NULL);
		}
		if (!nn_hit_stream_next(stream, hit))
			return false;
		if (is_new_hit(scan, stream, hit))
			return true;
	}
}
