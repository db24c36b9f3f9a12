/* The aggregate nnembed_quality(vector, reduced [, options]). */
#include "postgres.h"

#include "functions/quality/measures.h"
#include "functions/quality/row_store.h"
#include "pg/aggregate.h"
#include "pg/options.h"
#include "pg/sql_call.h"
#include "pg/vector_arg.h"

enum
{
	ARG_STATE,
	ARG_VECTOR,
	ARG_REDUCED,
	ARG_OPTIONS
};

typedef struct QualityState
{
	Jsonb *options; /* those of the group's first row */
	NnModelMetric metric;
	int sample_size; /* the maximum number of query rows; 0 for the default */
	uint64 seed;
	NnRowStore stores[NN_SPACE_COUNT];
} QualityState;

static const NnOption option_specs[] = {
    {"metric", NN_OPTION_METRIC, offsetof(QualityState, metric)},
    {"sample", NN_OPTION_INT, offsetof(QualityState, sample_size), 1, NN_QUALITY_MAX_QUERIES},
    {"seed", NN_OPTION_SEED, offsetof(QualityState, seed)},
};

/* Closes the temporary files. It is also the aggregate's shutdown callback, so it may run twice. */
static void
clear_stores(Datum state)
{
	for (NnSpace space = 0; space < NN_SPACE_COUNT; space++)
		nn_row_store_clear(&((QualityState *) DatumGetPointer(state))->stores[space]);
}

static QualityState *
create_state(FunctionCallInfo fcinfo)
{
	MemoryContext context = nn_aggregate_get_context(fcinfo);
	QualityState *state = MemoryContextAlloc(context, sizeof(QualityState));

	nn_vector_check_arg_type(fcinfo, ARG_VECTOR);
	nn_vector_check_arg_type(fcinfo, ARG_REDUCED);
	*state = (QualityState){.options = nn_aggregate_copy_options(fcinfo, ARG_OPTIONS),
	                        .stores = {{.context = context}, {.context = context}}};
	nn_options_parse_jsonb(&(NnOptionTable){option_specs, lengthof(option_specs)}, 0, state->options, state);
	AggRegisterCallback(fcinfo, clear_stores, PointerGetDatum(state));
	return state;
}

/*
 * The transition function. Skips a row if either vector is NULL, or if `vector` has zero norm under cosine.
 */
PG_FUNCTION_INFO_V1(nn_quality_step);
Datum
nn_quality_step(PG_FUNCTION_ARGS)
{
	QualityState *state =
	    PG_ARGISNULL(ARG_STATE) ? create_state(fcinfo) : (QualityState *) PG_GETARG_POINTER(ARG_STATE);

	nn_aggregate_check_options(fcinfo, ARG_OPTIONS, state->options);
	if (PG_ARGISNULL(ARG_VECTOR) || PG_ARGISNULL(ARG_REDUCED))
		PG_RETURN_POINTER(state);

	NnVector vector = nn_vector_from_datum(PG_GETARG_DATUM(ARG_VECTOR));
	NnVector reduced = nn_vector_from_datum(PG_GETARG_DATUM(ARG_REDUCED));

	if (nn_measures_check_vector(reduced, NN_MODEL_L2) && nn_measures_check_vector(vector, state->metric))
	{
		nn_row_store_add(&state->stores[NN_SPACE_ORIGINAL], vector);
		nn_row_store_add(&state->stores[NN_SPACE_REDUCED], reduced);
	}
	PG_RETURN_POINTER(state);
}

/* The final function. Like corr(), returns NULL for too few rows, so that a small group is no error. */
PG_FUNCTION_INFO_V1(nn_quality_final);
Datum
nn_quality_final(PG_FUNCTION_ARGS)
{
	QualityState *state = (QualityState *) PG_GETARG_POINTER(ARG_STATE);
	NullableDatum columns[NN_MEASURE_COLUMN_COUNT];

	if (state->stores[NN_SPACE_ORIGINAL].count < NN_QUALITY_MIN_ROWS)
		PG_RETURN_NULL();
	nn_measures_compute_columns(&(NnQualityRequest){.rows = nn_row_store_get_paired_rows(state->stores),
	                                                .max_queries = state->sample_size,
	                                                .cosine = state->metric == NN_MODEL_COSINE,
	                                                .seed = state->seed},
	                            columns);
	clear_stores(PointerGetDatum(state));
	return nn_return_composite(fcinfo, columns, lengthof(columns));
}
