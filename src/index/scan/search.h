/*
 * The state of one scan of an index, which serves any number of queries in turn. results.h runs the search.
 */
#ifndef NN_INDEX_SCAN_SEARCH_H
#define NN_INDEX_SCAN_SEARCH_H

#include "utils/float.h"

#include "index/heap/heap_fetch.h"
#include "index/scan/tiny_vectors.h"
#include "index/storage/cache.h"
#include "index/storage/sq_page.h"

typedef struct NnHit
{
	double distance; /* the operator's value; NaN where that is NULL */
	ItemPointerData tid;
	bool is_null;
} NnHit;

typedef struct NnSharedTopK NnSharedTopK;

typedef struct NnSearchRequest
{
	int64 limit; /* PG_INT64_MAX for all */
	double recall;
	bool keep_ties;           /* also return every row that ties with the last */
	bool nulls_first;         /* otherwise last */
	bool nans_first;          /* otherwise after the numbers */
	double similarity_offset; /* rows tie if similarity_offset - distance rounds to the same value */

	/*
	 * If not 0, the scan is iterative: it can return all rows, in relaxed order, and expects to be read this
	 * far.
	 */
	int64 expected_rows;

	NnSharedTopK *shared_topk; /* if the results are merged with those of other partitions */
} NnSearchRequest;

/* Widens a radius by more than the rounding error of computing it from a similarity. */
static inline double
nn_radius_add_tolerance(double radius)
{
	return isfinite(radius) ? radius + 1e-12 * (1 + fabs(radius)) : radius;
}

/* Whether the query's sort key is equal for two hits. */
static inline bool
nn_hit_is_tied(const NnSearchRequest *request, const NnHit *a, const NnHit *b)
{
	return a->is_null == b->is_null &&
	       float8_eq(request->similarity_offset - a->distance, request->similarity_offset - b->distance);
}

/* Counters for EXPLAIN ANALYZE, summed over the queries of a scan. */
typedef struct NnSearchCounters
{
	int64 exact_searches;
	int64 lists_scanned;
	int64 codes_scanned;
	int64 sq_codes_read;
	int64 rows_reranked;
} NnSearchCounters;

typedef bool (*NnFilter)(void *filter_arg, const NnHit *hit);

typedef struct NnSearch
{
	Relation index;
	NnIndexCache *cache;
	NnHeapFetch heap_fetch;
	NnTinyVectors tiny_vectors;
	NnSearchCounters counters;
	FmgrInfo *pgvector_operator; /* see nn_index_get_pgvector_operator */

	/*
	 * Only rows that pass both are returned. Either may be NULL. The row is in heap_fetch.slot, and
	 * row_filter runs first, with a NULL hit. Neither runs twice on one row for one query, since they may be
	 * volatile.
	 */
	NnFilter row_filter;
	NnFilter distance_filter; /* only in an exact search */
	void *filter_arg;

	/* The current query. `context` is reset for each query, and row_context for each row. */
	MemoryContext context;
	MemoryContext row_context;
	bool query_is_null;
	double radius; /* no row beyond it is needed; may be infinity */
	Datum query_value;
	NnVector query;
	NnSqQuery sq_query;
	NnSqLayout sq_layout;
	struct filter_results_hash *filter_results; /* of row_filter, by TID; NULL until one is recorded */
} NnSearch;

/*
 * Allocates a search in the current memory context. The snapshot must be an MVCC snapshot, and the caller
 * keeps both relations open.
 */
NnSearch *nn_search_begin(Relation index, Relation heap, Snapshot snapshot);

/* Releases the buffer pins and memory of a search. */
void nn_search_end(NnSearch *search);

/*
 * Starts a query: copies its vector, and frees all memory of the previous one. Raises an error for an invalid
 * vector.
 */
void nn_search_set_query(NnSearch *search, Datum query, bool is_null, double radius);

/*
 * Computes the exact distance of a row. Returns false if it is not visible or fails a filter. The caller must
 * hold no buffer lock.
 */
bool nn_search_rerank_tuple(NnSearch *search, NnHeapLocator locator, NnHit *hit);

/*
 * The same for an approximate search, which a wider or exact search for the same query may follow. Records
 * row_filter's result for that one to reuse.
 */
bool nn_search_rerank_candidate(NnSearch *search, NnHeapLocator locator, NnHit *hit);

/* Prefetches into the CPU cache up to NN_MAX_PREFETCH_TUPLES rows that are about to be re-ranked. */
void nn_search_prefetch_tuples(const NnSearch *search, const NnHeapLocator *locators, int count);

/*
 * Reads the heap locators of the SQ codes with these ids and, unless `estimates` is NULL, estimates their
 * sort keys. A TID is invalid where VACUUM has removed the code. Share-locks one page at a time.
 */
void nn_search_read_sq_codes(NnSearch *search, const uint32 *ids, int count, NnHeapLocator *locators,
                             float *estimates);

#endif
