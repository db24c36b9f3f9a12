/* Splits the input of nnembed_evaluate into test rows and base rows, and warns of data leakage. */
#include "postgres.h"

#include "utils/builtins.h"

#include "core/base/reservoir.h"
#include "core/train/sample.h"
#include "functions/quality/data_split.h"
#include "functions/quality/duplicates.h"
#include "functions/quality/measures.h"
#include "models/reducer.h"
#include "pg/column_reader.h"
#include "pg/pg_env.h"
#include "pg/vector_arg.h"

/* The test is restricted to the model's holdout rows only if the table has at least this many of them. */
#define MIN_HOLDOUT_ROWS 20

/* A table whose row count is within this factor of the model's training sample may have trained it. */
#define SIMILAR_SIZE_FACTOR 2.0

typedef struct SplitState
{
	NnDataSplitRequest request;
	NnRowStore *base;
	NnRowStore *test;
	bool is_single_table;

	/* A reservoir sample of test rows. With a single table, the rows that it rejects or evicts are base rows.
	 */
	NnVector *reservoir;
	int64 seen_count;

	/* Whether only the model's holdout rows are sampled, and which of those the current scan has found. */
	bool is_holdout_only;
	bool is_holdout_found[NN_MODEL_MAX_HOLDOUT_ROWS];
	int holdout_found_count;
} SplitState;

/* Sets and validates *vector. Returns false if the row must be skipped. */
static bool
read_vector(const SplitState *state, Datum array, NnVector *vector)
{
	*vector = nn_vector_from_datum(array);
	nn_reducer_check_input_dims(state->request.model, *vector);
	return nn_measures_check_vector(*vector, state->request.model->metric);
}

static void
add_base_row(void *callback_arg, Datum array, double fraction)
{
	SplitState *state = callback_arg;
	NnVector vector;

	if (read_vector(state, array, &vector))
		nn_row_store_add(state->base, vector);
}

/* If `vector` is a holdout row that this scan has not yet found, marks it as found and returns true. */
static bool
mark_holdout_row(SplitState *state, NnVector vector)
{
	const NnTrainRecord *record = &state->request.model->record;
	float values[NN_MAX_DIMS];

	Assert(record->holdout_count <= NN_MODEL_MAX_HOLDOUT_ROWS);
	nn_sample_convert_row(vector, state->request.model->metric, values);

	const uint32 digest = nn_sample_compute_row_digest(values, vector.dims);
	const uint32 *match =
	    bsearch(&digest, record->holdout_digests, record->holdout_count, sizeof(uint32), oid_cmp);

	if (match == NULL || state->is_holdout_found[match - record->holdout_digests])
		return false;
	state->is_holdout_found[match - record->holdout_digests] = true;
	state->holdout_found_count++;
	return true;
}

static void
count_holdout_row(void *callback_arg, Datum array, double fraction)
{
	NnVector vector;

	if (read_vector(callback_arg, array, &vector))
		mark_holdout_row(callback_arg, vector);
}

static void
report_data_leakage(const char *detail)
{
	ereport(NOTICE, errmsg("the test rows may have trained the model, which would inflate its scores"),
	        errdetail("%s", detail),
	        errhint("Keep some rows out of training, and name them with test_table."));
}

/*
 * Scans the base table to set is_holdout_only. A table that contains the model's holdout rows trained the
 * model, so testing on any of its other rows would inflate the scores.
 */
static void
find_holdout_rows(SplitState *state)
{
	const NnTrainRecord *record = &state->request.model->record;

	qsort(record->holdout_digests, record->holdout_count, sizeof(uint32), oid_cmp);
	nn_column_read_vectors(state->request.base_table, state->request.column, count_holdout_row, state);
	state->is_holdout_only = state->holdout_found_count >= MIN_HOLDOUT_ROWS;
	if (state->holdout_found_count > 0 && !state->is_holdout_only)
		report_data_leakage(psprintf("The table has only %d of the rows that training held out.",
		                             state->holdout_found_count));
	memset(state->is_holdout_found, 0, sizeof(state->is_holdout_found));
}

static void
sample_test_row(void *callback_arg, Datum array, double fraction)
{
	SplitState *state = callback_arg;
	NnVector vector;

	if (!read_vector(state, array, &vector))
		return;

	if (state->is_holdout_only && !mark_holdout_row(state, vector))
	{
		nn_row_store_add(state->base, vector);
		return;
	}

	const size_t byte_size = nn_vector_get_byte_size(vector);
	const NnReservoirSlot slot = nn_reservoir_draw_slot(state->request.rng, &state->seen_count,
	                                                    state->request.max_test_rows, NN_RESERVOIR_APPEND);

	if (slot.is_growing)
		state->reservoir[slot.index] =
		    (NnVector){nn_pg_realloc(state->request.env, NULL, byte_size), vector.dims, vector.is_float8};
	else if (state->is_single_table)
		nn_row_store_add(state->base, slot.index >= 0 ? state->reservoir[slot.index] : vector);
	if (slot.index >= 0)
		memcpy(unconstify(void *, state->reservoir[slot.index].values), vector.values, byte_size);
}

/*
 * Moves the reservoir's rows to the test store. If they are more than half of a single table, a random excess
 * goes to the base store.
 */
static void
drain_reservoir(SplitState *state)
{
	const NnEnv *env = state->request.env;
	int remaining_count = (int) Min(state->seen_count, state->request.max_test_rows);
	int64 row_count = state->base->count + remaining_count;
	int required_count = state->is_single_table ? (int) Min(remaining_count, row_count / 2) : remaining_count;

	for (const NnVector *vector = state->reservoir; remaining_count > 0; vector++, remaining_count--)
	{
		bool is_test = (int) nn_rng_next_below(state->request.rng, remaining_count) < required_count;

		nn_row_store_add(is_test ? state->test : state->base, *vector);
		required_count -= is_test;
		env->free(env->callback_arg, unconstify(void *, vector->values));
	}
}

/* If the model records no holdout rows, the table's size is the only evidence that it trained the model. */
static void
check_table_size(const SplitState *state)
{
	const NnTrainRecord *record = &state->request.model->record;
	const double ratio = (double) state->seen_count / Max(record->row_count, 1);

	if (record->holdout_count == 0 && ratio <= SIMILAR_SIZE_FACTOR && ratio >= 1 / SIMILAR_SIZE_FACTOR)
		report_data_leakage(
		    psprintf("The model records no held-out rows. It was trained on %d rows, and the table has %lld.",
		             record->row_count, (long long) state->seen_count));
}

static void
remove_test_duplicates(NnRowStore *base, NnRowStore *test)
{
	const int duplicate_count = nn_duplicates_remove_test_rows(base, test);

	if (duplicate_count > 0)
		report_data_leakage(
		    psprintf("Of %d test rows, %d are in the table too. One copy of each is left out of it.",
		             test->count, duplicate_count));
}

void
nn_data_split_read_rows(const NnDataSplitRequest *request, NnRowStore *base, NnRowStore *test)
{
	SplitState state = {.request = *request,
	                    .base = base,
	                    .test = test,
	                    .is_single_table = request->test_table == request->base_table,
	                    .reservoir = palloc(request->max_test_rows * sizeof(NnVector))};

	if (state.is_single_table && request->model->record.holdout_count > 0)
		find_holdout_rows(&state);
	nn_column_read_vectors(request->test_table, request->column, sample_test_row, &state);
	if (!state.is_single_table)
		nn_column_read_vectors(request->base_table, request->column, add_base_row, &state);
	drain_reservoir(&state);
	if (state.is_single_table)
		check_table_size(&state);
	else
		remove_test_duplicates(base, test);
	if (Min(base->count, test->count) < NN_QUALITY_MIN_ROWS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("too few rows to evaluate a model"),
		        errdetail("The tests need %d test rows and %d others, and found %d and %d.",
		                  NN_QUALITY_MIN_ROWS, NN_QUALITY_MIN_ROWS, test->count, base->count));
}
