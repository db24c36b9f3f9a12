/* Finds the nonzero vectors that 0.1.0 put in the NaN list. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "index/scan/tiny_vectors.h"
#include "index/storage/list.h"
#include "pg/vector_arg.h"

static int
compare_tids(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(ItemPointerData));
}

static bool
can_have_tiny_vectors(const NnIndexCache *cache, Relation index)
{
	return !cache->meta.rescales_tiny_vectors && !cache->scratch.has_no_tiny_vectors &&
	       cache->meta.metric == NN_METRIC_COSINE &&
	       getBaseType(TupleDescAttr(RelationGetDescr(index), 0)->atttypid) == FLOAT8ARRAYOID;
}

/* Of the row last fetched. */
static bool
has_nonzero_vector(NnHeapFetch *heap_fetch, MemoryContext row_context)
{
	MemoryContext old_context = MemoryContextSwitchTo(row_context);
	bool is_null;
	const Datum value = nn_heap_fetch_get_vector(heap_fetch, (ItemPointerData){0}, &is_null);
	const bool is_nonzero = !is_null && nn_vector_is_indexable(value, NN_METRIC_COSINE) &&
	                        !nn_vector_is_zero(nn_vector_from_datum(value));

	MemoryContextSwitchTo(old_context);
	MemoryContextReset(row_context);
	return is_nonzero;
}

static void
append_tid(NnTinyVectors *tiny_vectors, ItemPointerData tid)
{
	const int count = tiny_vectors->count++;

	/* The capacity doubles whenever the count reaches a power of 2. */
	if (count == 0)
		tiny_vectors->tids = palloc(sizeof(ItemPointerData));
	else if ((count & (count - 1)) == 0)
		tiny_vectors->tids = repalloc(tiny_vectors->tids, 2 * sizeof(ItemPointerData) * count);
	tiny_vectors->tids[count] = tid;
}

NnTinyVectors
nn_tiny_vectors_find(NnIndexCache *cache, NnHeapFetch *heap_fetch, MemoryContext row_context)
{
	NnTinyVectors tiny_vectors = {0};
	bool all_visible = true;

	if (!can_have_tiny_vectors(cache, heap_fetch->index))
		return tiny_vectors;

	NnListIterator iterator = nn_list_iterator_begin(heap_fetch->index, nn_list_get_special(NN_LIST_NAN));

	while (nn_list_iterator_next(&iterator))
	{
		ItemPointerData tids[NN_MAX_SPECIAL_PAGE_ENTRIES];
		const int tid_count = nn_list_iterator_copy_tids(&iterator, tids);

		for (int i = 0; i < tid_count; i++)
		{
			CHECK_FOR_INTERRUPTS();
			if (!ItemPointerIsValid(&tids[i]) || !nn_heap_fetch_tuple(heap_fetch, tids[i]))
				all_visible = false;
			else if (has_nonzero_vector(heap_fetch, row_context))
				append_tid(&tiny_vectors, tids[i]);
		}
	}
	if (tiny_vectors.count > 0)
		qsort(tiny_vectors.tids, tiny_vectors.count, sizeof(ItemPointerData), compare_tids);

	/* An invisible row could be a tiny one that another snapshot sees. */
	cache->scratch.has_no_tiny_vectors = all_visible && tiny_vectors.count == 0;
	return tiny_vectors;
}

bool
nn_tiny_vectors_has_tid(const NnTinyVectors *tiny_vectors, ItemPointerData tid)
{
	return tiny_vectors->count > 0 && bsearch(&tid, tiny_vectors->tids, tiny_vectors->count,
	                                          sizeof(ItemPointerData), compare_tids) != NULL;
}

void
nn_tiny_vectors_free(NnTinyVectors *tiny_vectors)
{
	if (tiny_vectors->tids != NULL)
		pfree(tiny_vectors->tids);
}
