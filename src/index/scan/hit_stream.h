/* The rows that have a distance, in order: from an approximate search where one applies, else from an exact
 * one. */
#ifndef NN_INDEX_SCAN_HIT_STREAM_H
#define NN_INDEX_SCAN_HIT_STREAM_H

#include "index/scan/exact.h"

typedef struct NnHitStream
{
	NnSearch *search;
	const NnSearchRequest *request;
	const NnHit *hits; /* the remaining approximate hits; NULL if the search must be exact */
	int hit_count;
	NnExactScan *exact; /* NULL until the exact search starts */
} NnHitStream;

/* Sets stream->hits to approximately the k nearest rows, or to NULL. shared_topk may be NULL. */
void nn_hit_stream_search(NnHitStream *stream, double k, const NnSharedTopK *shared_topk);

/* Returns the next hit, or false at the end. Starts the exact search if stream->hits is NULL. */
bool nn_hit_stream_next(NnHitStream *stream, NnHit *hit);

#endif
