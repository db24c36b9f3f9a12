/* Chooses between an approximate and an exact search. */
#include "postgres.h"

#include "index/scan/approximate.h"
#include "index/scan/hit_stream.h"

void
nn_hit_stream_search(NnHitStream *stream, double k, const NnSharedTopK *shared_topk)
{
	NnSearch *search = stream->search;
	const double recall = stream->request->recall;

	stream->hits = NULL;
	if (nn_approximate_can_search(&search->cache->meta, k, recall) && search->tiny_vectors.count == 0)
		stream->hits = nn_approximate_search(search, (int) k, shared_topk, recall, &stream->hit_count);
}

bool
nn_hit_stream_next(NnHitStream *stream, NnHit *hit)
{
	if (stream->hits == NULL)
	{
		if (stream->exact == NULL)
			stream->exact = nn_exact_begin(stream->search, stream->request);
		return nn_exact_next(stream->exact, hit);
	}
	Assert(stream->exact == NULL);
	if (stream->hit_count == 0)
		return false;
	stream->hit_count--;
	*hit = *stream->hits++;
	return true;
}
