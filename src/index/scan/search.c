/* What exact and approximate searches share. */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/float.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/scan/search.h"
#include "index/storage/options.h"
#include "index/storage/maintenance_hook.h"
#include "pg/distance.h"
#include "pg/vector_arg.h"

#define INITIAL_FILTER_RESULTS 256

typedef struct FilterResult
{
	ItemPointerData tid;
	bool passed;
	char status; /* for the hash table */
} FilterResult;

static inline uint32
hash_tid(ItemPointerData tid)
{
	return murmurhash32(ItemPointerGetBlockNumberNoCheck(&tid) * MaxHeapTuplesPerPage + tid.ip_posid);
}

#define SH_PREFIX filter_results
#define SH_ELEMENT_TYPE FilterResult
#define SH_KEY_TYPE ItemPointerData
#define SH_KEY tid
#define SH_HASH_KEY(table, key) hash_tid(key)
#define SH_EQUAL(table, a, b) (memcmp(&(a), &(b), sizeof(ItemPointerData)) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

NnSearch *
nn_search_begin(Relation index, Relation heap, Snapshot snapshot)
{
	/* TIDs are kept without pins, so VACUUM may recycle them. Only MVCC makes that harmless. */
	if (!IsMVCCSnapshot(snapshot))
		elog(ERROR, "an nnembed index can only be scanned with an MVCC snapshot");

	NnSearch *search = palloc0(sizeof(NnSearch));
	NnIndexCache *cache = nn_cache_get(index);

	nn_maintenance_hook(index, &cache->meta, false);

	search->index = index;
	search->cache = cache;
	search->pgvector_operator = nn_index_get_pgvector_operator(index, cache->meta.metric);
	search->context = AllocSetContextCreate(CurrentMemoryContext, "nnembed search", ALLOCSET_DEFAULT_SIZES);
	search->row_context = AllocSetContextCreate(CurrentMemoryContext, "nnembed row", ALLOCSET_DEFAULT_SIZES);
	nn_heap_fetch_begin(&search->heap_fetch, heap, index, snapshot, &cache->scratch.table_hints);
	search->tiny_vectors = nn_tiny_vectors_find(cache, &search->heap_fetch, search->row_context);
	return search;
}

void
nn_search_end(NnSearch *search)
{
	nn_tiny_vectors_free(&search->tiny_vectors);
	nn_heap_fetch_end(&search->heap_fetch);
	MemoryContextDelete(search->row_context);
	MemoryContextDelete(search->context);
	pfree(search);
}

void
nn_search_set_query(NnSearch *search, Datum query, bool is_null, double radius)
{
	MemoryContextReset(search->context);
	search->filter_results = NULL;
	pgstat_count_index_scan(search->index);
	search->query_is_null = is_null;
	search->radius = radius;
	if (is_null)
	{
		/* A NULL query has no dimensions of its own. */
		search->sq_layout = nn_sq_layout_make(Max(1, search->cache->meta.dims), search->cache->meta.sq_bits);
		search->sq_query = (NnSqQuery){.status = NN_PREPROCESS_ZERO_NORM};
		return;
	}

	MemoryContext old_context = MemoryContextSwitchTo(search->context);

	search->query_value = PointerGetDatum(PG_DETOAST_DATUM_COPY(query));
	search->query = nn_vector_from_datum_indexable(search->query_value, search->cache->meta.metric);

	const NnPreprocessor preprocessor = nn_cache_get_preprocessor(search->cache, search->query.dims);

	search->sq_layout = nn_sq_layout_make(preprocessor.dims, preprocessor.sq_bits);

	int8 *values = palloc0(nn_sq_query_buffer_size(search->sq_layout.format));

	search->sq_query = nn_sq_make_query(&preprocessor, search->query, values);
	MemoryContextSwitchTo(old_context);
}

static double
compute_distance(const NnSearch *search, Datum vector)
{
	if (search->pgvector_operator != NULL)
		return DatumGetFloat8(FunctionCall2(search->pgvector_operator, vector, search->query_value));
	return nn_distance_compute_checked(search->cache->meta.metric, nn_vector_from_datum(vector),
	                                   search->query);
}

static void
record_filter_result(NnSearch *search, ItemPointerData tid, bool passed)
{
	bool found;

	if (search->filter_results == NULL)
		search->filter_results = filter_results_create(search->context, INITIAL_FILTER_RESULTS, NULL);
	filter_results_insert(search->filter_results, tid, &found)->passed = passed;
	Assert(!found);
}

/* Fetches the row if it is visible and passes row_filter. */
static bool
fetch_filtered_row(NnSearch *search, ItemPointerData tid, bool record_result)
{
	const FilterResult *recorded =
	    search->filter_results != NULL ? filter_results_lookup(search->filter_results, tid) : NULL;

	if (!ItemPointerIsValid(&tid) || (recorded != NULL && !recorded->passed) ||
	    !nn_heap_fetch_tuple(&search->heap_fetch, tid))
		return false;
	if (search->row_filter == NULL || recorded != NULL)
		return true;

	const bool passed = search->row_filter(search->filter_arg, NULL);

	if (record_result)
		record_filter_result(search, tid, passed);
	return passed;
}

static bool
rerank_tuple(NnSearch *search, NnHeapLocator locator, bool record_result, NnHit *hit)
{
	CHECK_FOR_INTERRUPTS();
	hit->tid = locator.heap_tid;
	if (!fetch_filtered_row(search, locator.heap_tid, record_result))
		return false;

	MemoryContext old_context = MemoryContextSwitchTo(search->row_context);
	Datum vector = nn_heap_fetch_get_vector(&search->heap_fetch, locator.toast_tid, &hit->is_null);

	hit->is_null |= search->query_is_null;
	hit->distance = hit->is_null ? get_float8_nan() : compute_distance(search, vector);
	MemoryContextSwitchTo(old_context);
	MemoryContextReset(search->row_context);
	search->counters.rows_reranked++;
	return search->distance_filter == NULL || search->distance_filter(search->filter_arg, hit);
}

bool
nn_search_rerank_tuple(NnSearch *search, NnHeapLocator locator, NnHit *hit)
{
	return rerank_tuple(search, locator, false, hit);
}

bool
nn_search_rerank_candidate(NnSearch *search, NnHeapLocator locator, NnHit *hit)
{
	Assert(search->distance_filter == NULL);
	return rerank_tuple(search, locator, true, hit);
}

void
nn_search_prefetch_tuples(const NnSearch *search, const NnHeapLocator *locators, int count)
{
	/* A filter may reject the row before its vector is read. */
	nn_heap_prefetch_tuples(&search->heap_fetch, locators, count, search->row_filter == NULL);
}

void
nn_search_read_sq_codes(NnSearch *search, const uint32 *ids, int count, NnHeapLocator *locators,
                        float *estimates)
{
	const NnBlockReader reader = {.index = search->index,
	                              .buffer_hints = &search->cache->scratch.buffer_hints};

	nn_sq_read_entries(&reader, search->sq_layout, ids, count, locators, &search->sq_query, estimates);
}
