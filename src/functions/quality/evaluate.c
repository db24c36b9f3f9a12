/*
 * nnembed_evaluate: scores a model and a PCA baseline by the two tests of Chachamis's thesis (2020). The
 * out-of-sample test ranks the test rows among themselves, and the query test ranks the base rows for each
 * test row.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "core/base/rng.h"
#include "core/math/linalg.h"
#include "core/train/sample.h"
#include "core/train/train.h"
#include "functions/quality/data_split.h"
#include "functions/quality/measures.h"
#include "functions/quality/row_store.h"
#include "models/catalog.h"
#include "models/reducer.h"
#include "pg/options.h"
#include "pg/pg_env.h"
#include "pg/sql_call.h"

/* The default and the maximum of the option "sample". The default is the thesis's. */
#define DEFAULT_TEST_ROWS 1000
#define MAX_TEST_ROWS 10000

enum
{
	ARG_MODEL,
	ARG_TABLE,
	ARG_COLUMN,
	ARG_OPTIONS,
	ARG_TEST_TABLE
};

typedef struct EvaluationState
{
	int max_test_rows;
	uint64 seed;
	bool has_curves;

	NnModel model;
	const NnEnv *env;
	NnRng rng;
	NnRowStore base[NN_SPACE_COUNT];
	NnRowStore test[NN_SPACE_COUNT];
} EvaluationState;

static const NnOption option_specs[] = {
    {"curves", NN_OPTION_BOOL, offsetof(EvaluationState, has_curves)},
    {"sample", NN_OPTION_INT, offsetof(EvaluationState, max_test_rows), NN_QUALITY_MIN_ROWS, MAX_TEST_ROWS},
    {"seed", NN_OPTION_SEED, offsetof(EvaluationState, seed)},
};

static void
read_rows(EvaluationState *state, FunctionCallInfo fcinfo)
{
	const Oid table = DatumGetObjectId(nn_get_required_arg(fcinfo, ARG_TABLE, "table"));
	const NnDataSplitRequest request = {
	    .model = &state->model,
	    .base_table = table,
	    .test_table = PG_ARGISNULL(ARG_TEST_TABLE) ? table : PG_GETARG_OID(ARG_TEST_TABLE),
	    .column = nn_get_required_text_arg(fcinfo, ARG_COLUMN, "column"),
	    .max_test_rows = state->max_test_rows,
	    .env = state->env,
	    .rng = &state->rng};

	nn_data_split_read_rows(&request, &state->base[NN_SPACE_ORIGINAL], &state->test[NN_SPACE_ORIGINAL]);
}

/* Fits the baseline, PCA to the model's output dimensions, on a stratified sample of the base rows. */
static NnModel
fit_pca(EvaluationState *state)
{
	const NnModel *model = &state->model;
	NnRowStore *base = &state->base[NN_SPACE_ORIGINAL];
	NnArena result_arena = {.env = state->env};
	NnArena scratch = {.env = state->env};
	NnMatrix sample = nn_matrix_create(
	    &scratch, Min(base->count, nn_train_get_sample_size(model->method, base->dims)), base->dims);
	NnTrainOptions options = {.method = NN_METHOD_PCA,
	                          .metric = model->metric,
	                          .out_dims = Min(model->out_dims, model->in_dims),
	                          .seed = state->seed};
	NnModel pca = {0};

	for (int row = 0; !scratch.failed && row < sample.rows; row++)
	{
		NnVector vector =
		    nn_row_store_get(base, nn_rng_next_in_stratum(&state->rng, row, sample.rows, base->count));

		CHECK_FOR_INTERRUPTS();
		nn_sample_convert_row(vector, model->metric, nn_matrix_get_row(&sample, row));
	}
	nn_pg_check_status(scratch.failed ? NN_NO_MEMORY : nn_train_model(&result_arena, &sample, &options, &pca),
	                   "fit PCA");
	nn_arena_free(&scratch);
	return pca;
}

/* Fills the reduced store from the original one, a row at a time like reduce(), so duplicates stay equal. */
static void
reduce_rows(const NnModel *model, NnRowStore *stores)
{
	float *scratch = palloc(nn_model_count_scratch_floats(model) * sizeof(float));
	float *reduced = palloc(model->out_dims * sizeof(float));

	nn_row_store_clear(&stores[NN_SPACE_REDUCED]);
	for (int row = 0; row < stores[NN_SPACE_ORIGINAL].count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		nn_model_apply(model, nn_row_store_get(&stores[NN_SPACE_ORIGINAL], row), scratch, reduced);
		nn_row_store_add(&stores[NN_SPACE_REDUCED], (NnVector){reduced, model->out_dims, false});
	}
}

/* Runs one test on the reduced stores, and adds its row to the result. */
static void
run_test(FunctionCallInfo fcinfo, EvaluationState *state, const char *reducer_name, bool is_query_test)
{
	NnPairedRows test = nn_row_store_get_paired_rows(state->test);
	NullableDatum row[2 + NN_MEASURE_COLUMN_COUNT] = {
	    {CStringGetTextDatum(is_query_test ? "query" : "out-of-sample")},
	    {CStringGetTextDatum(reducer_name)}};

	nn_measures_compute_columns(
	    &(NnQualityRequest){.rows = is_query_test ? nn_row_store_get_paired_rows(state->base) : test,
	                        .queries = is_query_test ? &test : NULL,
	                        .max_queries = test.count,
	                        .cosine = state->model.metric == NN_MODEL_COSINE,
	                        .seed = state->seed},
	    row + 2);
	/* The array columns are NULL by default: thousands of numbers would hide the other columns in psql. */
	for (size_t i = lengthof(row) - NN_MEASURE_ARRAY_COUNT; i < lengthof(row); i++)
		row[i].isnull = !state->has_curves;
	nn_return_row(fcinfo, row, lengthof(row));
}

static void
run_tests(FunctionCallInfo fcinfo, EvaluationState *state, const char *reducer_name, const NnModel *model)
{
	reduce_rows(model, state->test);
	reduce_rows(model, state->base);
	run_test(fcinfo, state, reducer_name, false);
	run_test(fcinfo, state, reducer_name, true);
}

static Datum
evaluate_model(FunctionCallInfo fcinfo, Datum reducer)
{
	const NnRowStore empty = {.context = CurrentMemoryContext};
	EvaluationState state = {.max_test_rows = DEFAULT_TEST_ROWS,
	                         .env = nn_pg_env_create(CurrentMemoryContext),
	                         .base = {empty, empty},
	                         .test = {empty, empty}};

	InitMaterializedSRF(fcinfo, 0);
	nn_options_parse_jsonb(&(NnOptionTable){option_specs, lengthof(option_specs)}, 0,
	                       PG_ARGISNULL(ARG_OPTIONS) ? NULL : PG_GETARG_JSONB_P(ARG_OPTIONS), &state);
	state.rng = (NnRng){state.seed};
	nn_reducer_deserialize(reducer, CurrentMemoryContext, &state.model);
	read_rows(&state, fcinfo);

	NnModel pca = fit_pca(&state);

	run_tests(fcinfo, &state, "model", &state.model);
	run_tests(fcinfo, &state, "pca", &pca);
	for (NnSpace space = 0; space < NN_SPACE_COUNT; space++)
	{
		nn_row_store_clear(&state.base[space]);
		nn_row_store_clear(&state.test[space]);
	}
	return (Datum) 0;
}

/* nnembed_evaluate for the name of a saved model. */
PG_FUNCTION_INFO_V1(nn_evaluate_by_name);
Datum
nn_evaluate_by_name(PG_FUNCTION_ARGS)
{
	return evaluate_model(
	    fcinfo, nn_catalog_get_model(nn_get_required_text_arg(fcinfo, ARG_MODEL, "model name")).reducer);
}

/* nnembed_evaluate for a `reducer` value. */
PG_FUNCTION_INFO_V1(nn_evaluate_by_value);
Datum
nn_evaluate_by_value(PG_FUNCTION_ARGS)
{
	return evaluate_model(fcinfo, nn_get_required_arg(fcinfo, ARG_MODEL, "model"));
}
