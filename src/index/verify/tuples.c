/* Compares each visible heap tuple with its entries in the index. */
#include "postgres.h"

#include <math.h>

#include "access/tableam.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/storage/sq_layout.h"
#include "index/verify/verify_state.h"
#include "pg/compat.h"
#include "pg/vector_arg.h"

/*
 * A build reduces vectors with OpenBLAS, whose sums round differently from those here. This fraction of a
 * vector's norm is well above that difference.
 */
#define RELATIVE_TOLERANCE 1e-4

/* A tuple has at most one SQ entry and one list entry. Each of these may be NULL. */
typedef struct TupleEntries
{
	const NnVerifyEntry *sq_entry;
	const NnVerifyEntry *list_entry;
	const NnVerifyEntry *duplicate; /* one of those two, if there is a second of its kind */
} TupleEntries;

typedef struct TupleCheckState
{
	const NnVerifyState *verify;
	NnWorkspace *workspace; /* NULL if the index is untrained */
	MemoryContext tuple_context;
	ItemPointer tid; /* of the current tuple */
	int64 tuple_count;

	/* The scan reports a HOT-updated tuple under its root TID, so only its blocks are in order. */
	MemoryContext block_context;
	BlockNumber heap_block;
	TupleEntries entries_by_offset[MaxOffsetNumber + 1];
	NnVerifyEntry next_entry; /* the sort's next entry, if has_next_entry */
	bool has_next_entry;
} TupleCheckState;

/* `entry`, which may be NULL, gives the block to report. `predicate` completes a sentence about the row. */
static void
check_condition(const TupleCheckState *state, bool condition, const NnVerifyEntry *entry,
                const char *predicate)
{
	if (!condition)
		nn_page_report_corruption_detail(
		    state->verify->index, entry != NULL ? entry->block : InvalidBlockNumber,
		    psprintf("The row with ctid (%u,%u) %s.", ItemPointerGetBlockNumber(state->tid),
		             ItemPointerGetOffsetNumber(state->tid), predicate));
}

static void
read_next_entry(TupleCheckState *state)
{
	Datum value;
	bool is_null;

	CHECK_FOR_INTERRUPTS();
	state->has_next_entry = nn_tuplesort_copy_datum(state->verify->entry_sort, &value, &is_null);
	if (!state->has_next_entry)
		return;
	memcpy(&state->next_entry, DatumGetPointer(value), VARSIZE(DatumGetPointer(value)));
	pfree(DatumGetPointer(value));
}

/* Fills entries_by_offset for this heap block, and discards the entries of earlier blocks. */
static void
load_block_entries(TupleCheckState *state, BlockNumber heap_block)
{
	const NnVerifyEntry *next = &state->next_entry;

	if (state->heap_block != InvalidBlockNumber && heap_block < state->heap_block)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("cannot verify an index on a table that is not scanned in order"));
	MemoryContextReset(state->block_context);
	memset(state->entries_by_offset, 0, sizeof(state->entries_by_offset));
	state->heap_block = heap_block;
	for (; state->has_next_entry && pg_ntoh32(next->heap_block) <= heap_block; read_next_entry(state))
	{
		if (pg_ntoh32(next->heap_block) < heap_block)
			continue;
		Assert(OffsetNumberIsValid(next->heap_offset));

		TupleEntries *entries = &state->entries_by_offset[next->heap_offset];
		const NnVerifyEntry **target = next->is_sq_entry ? &entries->sq_entry : &entries->list_entry;

		if (*target != NULL)
			entries->duplicate = *target;
		else
			*target = memcpy(MemoryContextAlloc(state->block_context, VARSIZE(next)), next, VARSIZE(next));
	}
}

static uint32
get_sq_id(const TupleCheckState *state, const NnVerifyEntry *entry)
{
	return nn_list_entry_get_factors(nn_verify_get_code_format(state->verify, entry), &entry->entry)->sq_id;
}

/* SQ codes are bitwise identical on every CPU, so this comparison is exact. */
static bool
is_matching_sq_code(const TupleCheckState *state, const NnVerifyEntry *sq_entry,
                    const NnPreprocessor *preprocessor, const float *preprocessed, NnPreprocessStatus status)
{
	const NnSqLayout layout = nn_sq_layout_make(preprocessor->dims, preprocessor->sq_bits);
	const size_t code_size = nn_sq_code_size(layout.format);
	NnSqCode *expected = palloc(code_size);

	nn_sq_encode(layout.format, preprocessed, status, expected);

	const Buffer buffer = nn_block_read(&state->verify->reader, sq_entry->block);
	Page page = BufferGetPage(buffer);
	const uint32 slot = get_sq_id(state, sq_entry) % layout.slots_per_page;
	const bool is_match = nn_sq_page_has_format(page, layout.format) &&
	                      memcmp(expected, nn_sq_slot_get_code(layout, page, slot), code_size) == 0;

	UnlockReleaseBuffer(buffer);
	return is_match;
}

/* The distance between the residuals that two RaBitQ codes decode to. */
static double
compute_code_distance(NnCodeFormat format, const NnListEntry *a, const NnListEntry *b)
{
	const uint32 max_level = (1U << format.bits) - 1;
	const float a_scale = nn_list_entry_get_factors(format, a)->scale;
	const float b_scale = nn_list_entry_get_factors(format, b)->scale;
	double sq_dist = 0;

	for (int word = 0; word < format.word_count; word++)
		for (int shift = 0; shift < 32; shift += format.bits)
		{
			const double difference = ((a->code[word] >> shift & max_level) - max_level / 2.0) * a_scale -
			                          ((b->code[word] >> shift & max_level) - max_level / 2.0) * b_scale;

			sq_dist += difference * difference;
		}
	return sqrt(sq_dist);
}

static NnProbe
make_assignment(const NnCoarseQuantizer *quantizer, int list)
{
	Assert(list >= 0 && list < quantizer->list_count);

	NnProbe assignment = {.list = list};

	while (quantizer->list_offsets[assignment.cluster + 1] <= list)
		assignment.cluster++;
	return assignment;
}

/* Rounding differences can move a few coordinates to the next level, and that changes the offset too. */
static bool
is_matching_rabitq_code(const TupleCheckState *state, const NnVerifyEntry *list_entry,
                        const float *preprocessed)
{
	const NnCodebook *codebook = &state->verify->cache->codebook;
	const NnIvfScan *scan = &state->workspace->ivf_scan;
	const NnProbe assignment = make_assignment(&codebook->coarse_quantizer, list_entry->list_id);
	const int dims = codebook->coarse_quantizer.dims;
	NnListEntry expected;
	float centroid[NN_MAX_CODE_DIMS];

	nn_codebook_reduce_vector(codebook, preprocessed, scan->scratch, scan->reduced);
	nn_codebook_encode_vector(codebook, &assignment, scan->reduced, 0, expected.code);
	nn_coarse_decode_centroid(&codebook->coarse_quantizer, assignment.list, centroid);

	const NnCodeFactors *expected_factors = nn_list_entry_get_factors(codebook->format, &expected);
	const NnCodeFactors *stored_factors = nn_list_entry_get_factors(codebook->format, &list_entry->entry);
	const double scale = expected_factors->scale;
	const double norm = sqrt(1 + nn_dot(preprocessed, preprocessed, codebook->preprocessor.dims) +
	                         nn_dot(scan->reduced, scan->reduced, dims));
	const double tolerance = RELATIVE_TOLERANCE * norm;
	const double code_distance = compute_code_distance(codebook->format, &expected, &list_entry->entry);
	const double offset_difference = fabsf(expected_factors->offset - stored_factors->offset);

	return code_distance <= 2 * (scale + sqrt(sqrt(dims) * tolerance * scale) + tolerance) &&
	       offset_difference <= 2 * code_distance * sqrt(nn_dot(centroid, centroid, dims)) +
	                                4 * tolerance * norm +
	                                RELATIVE_TOLERANCE * fabsf(expected_factors->offset);
}

/* For a value that has no distance, and belongs in the NULL or the NaN list. */
static void
check_special_value(const TupleCheckState *state, const TupleEntries *entries, NnListId expected_list_id)
{
	check_condition(state, entries->sq_entry == NULL, entries->sq_entry,
	                "has no distance, but has an SQ code");
	check_condition(state, entries->list_entry != NULL, NULL, "is missing");
	check_condition(state, entries->list_entry->list_id == expected_list_id, entries->list_entry,
	                "is in the wrong list");
}

/*
 * Preprocesses a vector as it was when its entries were written. An index that 0.1.0 built can hold tiny
 * vectors both without rescaling and, from later inserts, with it.
 */
static NnPreprocessStatus
preprocess_as_stored(const TupleCheckState *state, const TupleEntries *entries,
                     const NnPreprocessor *preprocessor, NnVector vector, float *preprocessed)
{
	if (!state->verify->cache->meta.rescales_tiny_vectors &&
	    nn_vector_is_tiny(vector, nn_kernels.dot(vector, vector)))
	{
		const NnPreprocessStatus status = nn_preprocessor_apply_unscaled(preprocessor, vector, preprocessed);

		if (entries->sq_entry == NULL ||
		    (status != NN_PREPROCESS_ZERO_NORM &&
		     is_matching_sq_code(state, entries->sq_entry, preprocessor, preprocessed, status)))
			return status;
	}
	return nn_preprocessor_apply(preprocessor, vector, preprocessed);
}

static void
check_vector(const TupleCheckState *state, const TupleEntries *entries, NnVector vector)
{
	const NnIndexCache *cache = state->verify->cache;
	const NnPreprocessor preprocessor = nn_cache_get_preprocessor(cache, vector.dims);
	float *preprocessed = palloc(vector.dims * sizeof(float));
	const NnPreprocessStatus status =
	    preprocess_as_stored(state, entries, &preprocessor, vector, preprocessed);
	const NnVerifyEntry *sq_entry = entries->sq_entry;
	const NnVerifyEntry *list_entry = entries->list_entry;

	check_condition(state, !cache->meta.dims_fixed || vector.dims == cache->meta.dims, NULL,
	                "does not have the index's dimensions");
	if (status == NN_PREPROCESS_ZERO_NORM)
	{
		check_special_value(state, entries, NN_LIST_NAN);
		return;
	}
	check_condition(state, sq_entry != NULL, NULL, "is missing");
	check_condition(state, is_matching_sq_code(state, sq_entry, &preprocessor, preprocessed, status),
	                sq_entry, "does not match its SQ code");
	if (!cache->meta.trained)
	{
		check_condition(state, list_entry == NULL, list_entry, "is in the wrong list");
		return;
	}
	check_condition(state, list_entry != NULL, NULL, "is in no list");

	const bool is_outlier = list_entry->list_id == NN_LIST_OUTLIER;

	check_condition(state, is_outlier || !nn_list_is_special(list_entry->list_id), list_entry,
	                "is in the wrong list");
	check_condition(state, get_sq_id(state, list_entry) == get_sq_id(state, sq_entry), list_entry,
	                "is linked to another row's SQ code");
	check_condition(state, is_outlier || is_matching_rabitq_code(state, list_entry, preprocessed), list_entry,
	                "does not match its RaBitQ code");
}

/* An IndexBuildCallback. */
static void
check_tuple(Relation index, ItemPointer tid, Datum *values, bool *is_null, bool is_alive, void *callback_arg)
{
	TupleCheckState *state = callback_arg;
	const TupleEntries *entries = &state->entries_by_offset[ItemPointerGetOffsetNumber(tid)];
	MemoryContext old_context = MemoryContextSwitchTo(state->tuple_context);

	if (ItemPointerGetBlockNumber(tid) != state->heap_block)
		load_block_entries(state, ItemPointerGetBlockNumber(tid));
	state->tid = tid;
	check_condition(state, entries->duplicate == NULL, entries->duplicate, "is indexed more than once");
	if (is_null[0])
		check_special_value(state, entries, NN_LIST_NULL);
	else
		check_vector(state, entries,
		             nn_vector_from_datum_indexable(values[0], state->verify->cache->meta.metric));
	state->tuple_count++;
	MemoryContextSwitchTo(old_context);
	MemoryContextReset(state->tuple_context);
}

int64
nn_verify_tuples(NnVerifyState *verify)
{
	Assert(IsMVCCSnapshot(verify->snapshot));

	TupleCheckState *state = palloc0(sizeof(TupleCheckState));
	IndexInfo *index_info = BuildIndexInfo(verify->index);
	NnIndexCache *cache = verify->cache;

	state->verify = verify;
	if (cache->meta.trained)
		state->workspace = nn_scratch_acquire_workspace(&cache->scratch, &cache->codebook);
	state->tuple_context = AllocSetContextCreate(CurrentMemoryContext, "nnembed row", ALLOCSET_DEFAULT_SIZES);
	state->block_context =
	    AllocSetContextCreate(CurrentMemoryContext, "nnembed block", ALLOCSET_DEFAULT_SIZES);
	state->heap_block = InvalidBlockNumber;
	read_next_entry(state);

	/* Not a synchronized scan, so that it starts at block 0, as the sorted entries do. */
	TableScanDesc scan = table_beginscan_strat(verify->heap, verify->snapshot, 0, NULL, true, false);

	/*
	 * As in a concurrent build, table_index_build_scan then follows the snapshot, and it ends the scan. Given
	 * a scan, it asserts allow_sync and otherwise ignores it.
	 */
	index_info->ii_Concurrent = true;
	table_index_build_scan(verify->heap, verify->index, index_info, true, false, check_tuple, state, scan);
	return state->tuple_count;
}
