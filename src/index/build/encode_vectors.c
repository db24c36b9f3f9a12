/*
 * The build's second table scan, which decides what the index contains. It writes each vector's SQ code. For
 * a trained index it also spools the reduced vectors, and computes the ground truth of the calibration
 * queries.
 */
#include "postgres.h"

#include "commands/progress.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "core/base/thread_pool.h"
#include "core/math/linalg.h"
#include "index/build/build.h"
#include "index/storage/sq_page.h"
#include "pg/vector_arg.h"

#define BATCH_BYTES (4 << 20)
#define MAX_BATCH_SIZE 2048
#define ROWS_PER_TASK 16

typedef struct EncodeState
{
	NnBuildState *build;
	NnSqLayout layout;
	PGAlignedBlock page;
	BlockNumber block; /* the block number that `page` will have */

	/* A batch of vectors. Their SQ ids are consecutive from first_sq_id, as the SQ pages are contiguous. */
	int capacity;
	NnMatrix preprocessed;
	float *reduced;
	NnHeapLocator *locators;
	NnPreprocessStatus *statuses;
	char *sq_codes; /* layout.slot_size bytes apart */
	uint32 first_sq_id;
	NnSpooledRow *record;
} EncodeState;

static int
compare_tags(const void *a, const void *b)
{
	return (*(const uint64 *) a > *(const uint64 *) b) - (*(const uint64 *) a < *(const uint64 *) b);
}

static void
spool_row(EncodeState *state, int row, const float *reduced)
{
	NnBuildState *build = state->build;
	NnSpooledRow *record = state->record;
	const float *preprocessed = nn_matrix_get_row(&state->preprocessed, row);
	const uint64 tag = nn_tid_to_tag(&state->locators[row].heap_tid);
	const uint64 *query =
	    bsearch(&tag, build->query_tids, build->ground_truth.queries.rows, sizeof(uint64), compare_tags);

	record->tid = state->locators[row].heap_tid;
	record->sq_id = state->first_sq_id + row;
	record->is_training_row = query == NULL;
	if (query != NULL)
		build->query_sq_ids[query - build->query_tids] = record->sq_id;
	if (nn_preprocessor_is_outlier(&build->codebook.preprocessor, preprocessed))
	{
		nn_build_add_special_entry(build, NN_LIST_OUTLIER, record->tid, record->sq_id);
		return;
	}
	memcpy(record->reduced, reduced, nn_codebook_reduced_float_count(&build->codebook) * sizeof(float));
	BufFileWrite(build->spool, record, nn_spooled_row_size(&build->codebook));
	build->spooled_count++;

	float *sample_slot = record->is_training_row ? nn_reservoir_next_slot(&build->sample, tag) : NULL;

	if (sample_slot != NULL)
		memcpy(sample_slot, reduced, build->sample.rows.cols * sizeof(float));
}

static void
finish_page(EncodeState *state)
{
	state->block = nn_page_append_unlogged(state->build->index, MAIN_FORKNUM, state->page.data) + 1;
	nn_sq_page_init(state->build->index, state->layout, state->page.data, state->block);
}

static NnSqCode *
get_sq_code(const EncodeState *state, int row)
{
	return (NnSqCode *) (state->sq_codes + (size_t) row * state->layout.slot_size);
}

static void
encode_sq_codes(void *context, int task, int worker)
{
	const EncodeState *state = context;

	for (int row = task * ROWS_PER_TASK; row < Min(state->preprocessed.rows, (task + 1) * ROWS_PER_TASK);
	     row++)
		nn_sq_encode(state->layout.format, nn_matrix_get_row(&state->preprocessed, row), state->statuses[row],
		             get_sq_code(state, row));
}

static void
write_sq_codes(EncodeState *state)
{
	nn_parallel_for(state->build->arena.env, nn_count_row_blocks(state->preprocessed.rows, ROWS_PER_TASK),
	                encode_sq_codes, state);
	for (int row = 0; row < state->preprocessed.rows; row++)
	{
		const uint32 slot = nn_sq_page_add_entry(state->layout, state->page.data, state->locators[row],
		                                         get_sq_code(state, row));

		/* spool_row relies on this id. */
		Assert(state->block * state->layout.slots_per_page + slot == state->first_sq_id + row);
		if (slot + 1 == state->layout.slots_per_page)
			finish_page(state);
	}
}

static void
finish_batch(EncodeState *state)
{
	NnBuildState *build = state->build;

	write_sq_codes(state);
	if (build->meta.trained && state->preprocessed.rows > 0)
	{
		const NnMatrix reduced = {state->reduced, state->preprocessed.rows,
		                          nn_codebook_reduced_float_count(&build->codebook)};

		nn_build_check_status(
		    nn_ground_truth_add_rows(&build->ground_truth, &state->preprocessed, state->first_sq_id));
		nn_build_check_status(
		    nn_codebook_reduce_batch(build->arena.env, &build->codebook, &state->preprocessed, &reduced));
		for (int row = 0; row < reduced.rows; row++)
			spool_row(state, row, nn_matrix_get_row(&reduced, row));
	}
	state->first_sq_id += state->preprocessed.rows;
	state->preprocessed.rows = 0;
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, build->index_tuple_count);
}

static void
start_sq_pages(EncodeState *state, int dims)
{
	Assert(state->capacity == 0 && RelationGetNumberOfBlocks(state->build->index) == NN_FIXED_BLOCK_COUNT);

	state->build->meta.dims = state->build->codebook.preprocessor.dims = dims;
	state->layout = nn_sq_layout_make(dims, state->build->codebook.preprocessor.sq_bits);
	state->block = NN_FIXED_BLOCK_COUNT;
	state->first_sq_id = state->block * state->layout.slots_per_page;
	state->capacity = Min(MAX_BATCH_SIZE, BATCH_BYTES / (dims * (int) sizeof(float)));
	state->preprocessed = (NnMatrix){palloc((size_t) state->capacity * dims * sizeof(float)), 0, dims};
	state->locators = palloc(state->capacity * sizeof(NnHeapLocator));
	state->statuses = palloc(state->capacity * sizeof(NnPreprocessStatus));
	state->sq_codes = palloc((size_t) state->capacity * state->layout.slot_size);
	nn_sq_page_init(state->build->index, state->layout, state->page.data, state->block);
}

/* Returns false for a vector that gets no SQ code. */
static bool
add_vector(EncodeState *state, const NnBuildRow *row, NnVector vector)
{
	Assert(state->preprocessed.rows < state->capacity);

	const NnPreprocessor *preprocessor = &state->build->codebook.preprocessor;

	/*
	 * A transaction may change the dimensions of every vector and then build the index, which sees the old
	 * tuples.
	 */
	if (!row->is_alive && vector.dims != preprocessor->dims)
		return false;
	nn_vector_check_dims(vector, preprocessor->dims);

	float *preprocessed = nn_matrix_get_row(&state->preprocessed, state->preprocessed.rows);
	const NnPreprocessStatus status = nn_preprocessor_apply(preprocessor, vector, preprocessed);

	if (status == NN_PREPROCESS_ZERO_NORM)
		return false;
	state->statuses[state->preprocessed.rows] = status;
	state->locators[state->preprocessed.rows++] = row->locator;
	return true;
}

static void
add_row(void *callback_arg, const NnBuildRow *row)
{
	EncodeState *state = callback_arg;
	NnBuildState *build = state->build;

	build->index_tuple_count++;
	if (row->is_null)
	{
		nn_build_add_special_entry(build, NN_LIST_NULL, row->locator.heap_tid, 0);
		return;
	}

	MemoryContext old_context = MemoryContextSwitchTo(build->row_context);

	/* An invalid vector that has just been deleted must not fail the build. */
	const bool is_usable = row->is_alive || nn_vector_is_indexable(row->value, build->meta.metric);
	const NnVector vector =
	    is_usable ? nn_vector_from_datum_indexable(row->value, build->meta.metric) : (NnVector){0};

	MemoryContextSwitchTo(old_context);
	if (is_usable && state->capacity == 0)
		start_sq_pages(state, build->meta.dims ? build->meta.dims : vector.dims);
	if (!is_usable || !add_vector(state, row, vector))
		nn_build_add_special_entry(build, NN_LIST_NAN, row->locator.heap_tid, 0);
	MemoryContextReset(build->row_context);
	if (state->preprocessed.rows == state->capacity)
		finish_batch(state);
}

void
nn_build_encode_vectors(NnBuildState *build)
{
	EncodeState *state = palloc0(sizeof(EncodeState));

	nn_build_enter_phase(NN_PHASE_ENCODE_VECTORS, build->vector_count);
	state->build = build;
	if (build->meta.trained)
	{
		state->reduced = palloc((size_t) MAX_BATCH_SIZE * nn_codebook_reduced_float_count(&build->codebook) *
		                        sizeof(float));
		state->record = palloc0(nn_spooled_row_size(&build->codebook));
		build->spool = BufFileCreateTemp(false);
		nn_reservoir_init(&build->sample, nn_build_get_kmeans_sample_size(build),
		                  nn_rabitq_get_dims(build->codebook.format));
	}
	build->heap_tuple_count = nn_build_scan_table(build, true, add_row, state);
	finish_batch(state);
	if (nn_page_get_header(state->page.data)->entry_count > 0)
		finish_page(state);
}
