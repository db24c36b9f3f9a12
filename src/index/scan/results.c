/* Concatenates the segments of a result in the order of the query, and applies the LIMIT. */
#include "postgres.h"

#include "index/scan/iterative.h"
#include "index/scan/results.h"
#include "index/scan/shared_topk.h"

/* A result has three segments: the rows that have a distance, and the special lists of NULLs and NaNs. */
typedef enum Segment
{
	SORTED_SEGMENT,
	NULL_SEGMENT,
	NAN_SEGMENT,
	SEGMENT_COUNT
} Segment;

struct NnResults
{
	NnSearch *search;
	NnSearchRequest request;
	Segment segments[SEGMENT_COUNT];
	int segment;
	bool is_in_segment;
	int64 returned_count;
	NnHit last_hit;

	/* For the rows that have a distance. */
	NnHitStream stream;
	NnIterativeScan iterative_scan;
	bool has_shared_bound; /* other partitions fill the LIMIT with rows that precede any later segment */

	/* In a list: the position, and one page's TIDs. No page stays locked between calls. */
	NnListIterator list_iterator;
	ItemPointerData *tids;
	int tid_count;
};

NnResults *
nn_results_begin(NnSearch *search, NnSearchRequest request)
{
	NnResults *results = MemoryContextAllocZero(search->context, sizeof(NnResults));
	Segment *non_null_segments = results->segments + request.nulls_first;

	Assert(request.limit > 0 && request.recall >= 0 && request.recall <= 1);
	Assert(request.expected_rows == 0 || (request.limit == PG_INT64_MAX && request.shared_topk == NULL));
	results->search = search;
	results->request = request;
	results->stream = (NnHitStream){.search = search, .request = &results->request};
	results->segments[request.nulls_first ? 0 : SEGMENT_COUNT - 1] = NULL_SEGMENT;
	non_null_segments[!request.nans_first] = NAN_SEGMENT;
	non_null_segments[request.nans_first] = SORTED_SEGMENT;

	/* A NULL distance is within no radius. */
	if (search->query_is_null && search->radius < INFINITY)
		results->segment = SEGMENT_COUNT;
	return results;
}

static void
search_to_limit(NnResults *results)
{
	NnSearch *search = results->search;
	NnHitStream *stream = &results->stream;
	const NnSearchRequest *request = &results->request;
	const int64 remaining_count = request->limit - results->returned_count;
	const double bound =
	    request->shared_topk ? nn_shared_topk_get_bound(request->shared_topk, request) : INFINITY;

	search->radius = Min(search->radius, bound);
	results->has_shared_bound = bound < INFINITY;
	if (remaining_count <= 0)
		return;
	nn_hit_stream_search(stream, (double) remaining_count + request->keep_ties,
	                     results->has_shared_bound ? request->shared_topk : NULL);
	if (stream->hits == NULL)
		return;

	/* Only an exact search can return all the rows of a tie. */
	if (stream->hit_count > remaining_count &&
	    nn_hit_is_tied(request, &stream->hits[remaining_count], &stream->hits[remaining_count - 1]))
	{
		stream->hits = NULL;
		return;
	}
	stream->hit_count = (int) Min(stream->hit_count, remaining_count);
	if (request->shared_topk != NULL)
		nn_shared_topk_add_hits(request->shared_topk, stream->hits, stream->hit_count,
		                        (int) Min(request->limit, PG_INT32_MAX));
}

static bool
get_next_sorted_hit(NnResults *results, NnHit *hit)
{
	if (results->request.expected_rows > 0)
		return nn_iterative_next(&results->iterative_scan, &results->stream, hit);
	if (!results->is_in_segment)
		search_to_limit(results);
	return nn_hit_stream_next(&results->stream, hit);
}

/* Returns false after the list's last page. */
static bool
read_list_page(NnResults *results)
{
	if (results->tids == NULL)
		results->tids = MemoryContextAlloc(results->search->context,
		                                   NN_MAX_SPECIAL_PAGE_ENTRIES * sizeof(ItemPointerData));
	if (!nn_list_iterator_next(&results->list_iterator))
		return false;
	results->tid_count = nn_list_iterator_copy_tids(&results->list_iterator, results->tids);
	return true;
}

static bool
get_next_list_hit(NnResults *results, NnListId list_id, NnHit *hit)
{
	/* Only a NaN can pass a radius, as in 1 - distance > 0.5. */
	if (list_id == NN_LIST_NULL && results->search->radius < INFINITY)
		return false;
	if (!results->is_in_segment)
		results->list_iterator = nn_list_iterator_begin(results->search->index, nn_list_get_special(list_id));
	while (results->tid_count > 0 || read_list_page(results))
	{
		if (results->tid_count > 0 &&
		    !nn_tiny_vectors_has_tid(&results->search->tiny_vectors, results->tids[--results->tid_count]) &&
		    nn_search_rerank_tuple(results->search,
		                           (NnHeapLocator){.heap_tid = results->tids[results->tid_count]}, hit))
			return true;
	}
	return false;
}

static bool
get_next_hit(NnResults *results, NnHit *hit)
{
	for (; results->segment < SEGMENT_COUNT; results->segment++)
	{
		const Segment segment = results->segments[results->segment];

		results->is_in_segment =
		    segment == SORTED_SEGMENT
		        ? get_next_sorted_hit(results, hit)
		        : get_next_list_hit(results, segment == NULL_SEGMENT ? NN_LIST_NULL : NN_LIST_NAN, hit);
		if (results->is_in_segment)
			return true;

		/* A tie can span segments only if the query leaves every row without a distance. */
		if (results->has_shared_bound || (results->returned_count >= results->request.limit &&
		                                  results->search->sq_query.status == NN_PREPROCESS_OK))
			break;
	}
	return false;
}

bool
nn_results_next(NnResults *results, NnHit *hit)
{
	const bool is_limit_reached = results->returned_count >= results->request.limit;

	if ((is_limit_reached && !results->request.keep_ties) || !get_next_hit(results, hit) ||
	    (is_limit_reached && !nn_hit_is_tied(&results->request, hit, &results->last_hit)))
	{
		results->segment = SEGMENT_COUNT;
		return false;
	}
	results->returned_count++;
	results->last_hit = *hit;
	return true;
}
