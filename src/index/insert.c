/* The aminsert callback: adds one heap tuple's entries to the index. */
#include "postgres.h"

#include "common/pg_prng.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "index/am.h"
#include "index/heap/dimensions.h"
#include "index/storage/cache.h"
#include "index/storage/index_stats.h"
#include "index/storage/maintenance_hook.h"
#include "index/storage/sq_page.h"
#include "pg/vector_arg.h"

static void
record_sampled_insert(Relation index, bool is_null, bool is_drifted)
{
	NnMeta meta;

	nn_stats_record_inserts(index, is_null, is_drifted, &meta);
	nn_maintenance_hook(index, &meta, true);
}

static void
insert_special_entry(Relation index, NnListId list_id, ItemPointer tid, uint32 sq_id)
{
	NnListEntry entry;

	nn_list_entry_init_special(&entry, *tid, sq_id);
	nn_list_insert_entry(index, nn_list_get_special(list_id), &entry);
}

/* For a value that has no distance. It gets no SQ id to sample by, so it is sampled at random. */
static void
insert_without_sq_code(Relation index, NnListId list_id, ItemPointer tid)
{
	Assert(list_id == NN_LIST_NAN || list_id == NN_LIST_NULL);

	insert_special_entry(index, list_id, tid, 0);
	if (pg_prng_uint32(&pg_global_prng_state) % NN_STATS_SAMPLE_INTERVAL == 0)
		record_sampled_insert(index, list_id == NN_LIST_NULL, false);
}

/* Adds the vector's RaBitQ code to its IVF list. Returns whether it is sampled and has drifted. */
static bool
insert_ivf_entry(Relation index, NnIndexCache *cache, ItemPointer tid, const float *preprocessed,
                 uint32 sq_id, bool is_sampled)
{
	Assert(cache->meta.trained);

	NnWorkspace *workspace = nn_scratch_acquire_workspace(&cache->scratch, &cache->codebook);
	NnIvfScan *scan = &workspace->ivf_scan;
	NnListEntry entry;

	nn_codebook_reduce_vector(&cache->codebook, preprocessed, scan->scratch, scan->reduced);

	const NnProbe assignment = nn_coarse_assign_list(&scan->probe_order, scan->reduced);
	const NnList list = nn_list_directory_get_list(&cache->directory, assignment.list);

	if (list.head_block == InvalidBlockNumber)
		nn_page_report_corruption(index, cache->meta.codebook_start);
	entry.heap_tid = *tid;
	nn_codebook_encode_vector(&cache->codebook, &assignment, scan->reduced, sq_id, entry.code);

	const bool is_drifted =
	    is_sampled && nn_stats_is_drifted_vector(index, cache, &assignment, preprocessed, scan->reduced);

	nn_scratch_release_workspace(&cache->scratch, workspace);
	nn_list_insert_entry(index, list, &entry);
	return is_drifted;
}

static void
insert_vector(Relation index, NnIndexCache *cache, ItemPointer tid, NnVector vector)
{
	const NnPreprocessor preprocessor = nn_cache_get_preprocessor(cache, vector.dims);
	float *preprocessed = palloc(vector.dims * sizeof(float));
	const NnPreprocessStatus status = nn_preprocessor_apply(&preprocessor, vector, preprocessed);

	if (status == NN_PREPROCESS_ZERO_NORM)
	{
		insert_without_sq_code(index, NN_LIST_NAN, tid);
		return;
	}

	/* A crash after this leaves an SQ entry without a list entry, for a tuple that never commits. */
	const uint32 sq_id = nn_sq_insert_entry(index, nn_sq_layout_make(preprocessor.dims, preprocessor.sq_bits),
	                                        tid, preprocessed, status);
	const bool is_sampled = sq_id % NN_STATS_SAMPLE_INTERVAL == 0;
	bool is_drifted = cache->meta.trained && (nn_preprocessor_is_outlier(&preprocessor, preprocessed) ||
	                                          nn_preprocessor_is_near_mean(&preprocessor, preprocessed));

	if (is_drifted)
		insert_special_entry(index, NN_LIST_OUTLIER, tid, sq_id);
	else if (cache->meta.trained)
		is_drifted = insert_ivf_entry(index, cache, tid, preprocessed, sq_id, is_sampled);
	if (is_sampled)
		record_sampled_insert(index, false, is_drifted);
}

static void
insert_datum(Relation index, Relation heap, ItemPointer tid, Datum value)
{
	NnIndexCache *cache = nn_cache_get(index);
	const NnVector vector = nn_vector_from_datum_indexable(value, cache->meta.metric);

	if (cache->meta.dims_fixed)
	{
		nn_vector_check_index_dims(vector, cache->meta.dims, RelationGetRelationName(index));
		insert_vector(index, cache, tid, vector);
	}
	else
	{
		const LOCKMODE lock_mode = nn_dimensions_lock(index, heap, vector);

		insert_vector(index, cache, tid, vector);
		nn_dimensions_unlock(index, lock_mode);
	}
}

static void
insert_null(Relation index, ItemPointer tid)
{
	NnMeta meta;

	/* This rejects a format version that this release must not write to. */
	nn_meta_read(index, &meta);
	insert_without_sq_code(index, NN_LIST_NULL, tid);
}

static void
insert_error_callback(void *index)
{
	errcontext("inserting into index \"%s\"", RelationGetRelationName((Relation) index));
}

bool
nn_aminsert(Relation index, Datum *values, bool *is_null, ItemPointer tid, Relation heap,
            IndexUniqueCheck unique, bool unchanged, IndexInfo *info)
{
	Assert(CheckRelationLockedByMe(index, RowExclusiveLock, true));

	MemoryContext insert_context =
	    AllocSetContextCreate(CurrentMemoryContext, "nnembed insert", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(insert_context);
	ErrorContextCallback error_context = {error_context_stack, insert_error_callback, index};

	error_context_stack = &error_context;
	if (is_null[0])
		insert_null(index, tid);
	else
		insert_datum(index, heap, tid, values[0]);
	error_context_stack = error_context.previous;

	/* index_insert has checked already, but a search that began since then may have missed the new entry. */
	CheckForSerializableConflictIn(index, NULL, InvalidBlockNumber);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(insert_context);
	return false;
}
