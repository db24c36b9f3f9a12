/* The aggregate nnembed_fit(vector, dims [, method [, options]]). */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"

#include "models/reducer.h"
#include "models/sampler.h"
#include "pg/aggregate.h"
#include "pg/pg_env.h"
#include "pg/sql_call.h"
#include "pg/vector_arg.h"

enum
{
	ARG_STATE,
	ARG_VECTOR,
	ARG_DIMS,
	ARG_METHOD,
	ARG_OPTIONS
};

typedef struct FitState
{
	/* The first row's arguments. */
	int dims;
	const char *method;
	Jsonb *options;

	NnSampler *sampler;
} FitState;

static int
get_dims_arg(FunctionCallInfo fcinfo)
{
	return DatumGetInt32(nn_get_required_arg(fcinfo, ARG_DIMS, "dims"));
}

static const char *
get_method_arg(FunctionCallInfo fcinfo)
{
	return PG_NARGS() > ARG_METHOD ? nn_get_required_text_arg(fcinfo, ARG_METHOD, "method") : "auto";
}

static FitState *
create_fit_state(FunctionCallInfo fcinfo)
{
	MemoryContext context = nn_aggregate_get_context(fcinfo);
	FitState *state = MemoryContextAlloc(context, sizeof(FitState));

	state->dims = get_dims_arg(fcinfo);
	state->method = MemoryContextStrdup(context, get_method_arg(fcinfo));
	state->options = nn_aggregate_copy_options(fcinfo, ARG_OPTIONS);

	NnFitOptions options = nn_fit_options_parse(state->dims, state->method, state->options);

	state->sampler = nn_sampler_create(&options, context);
	return state;
}

PG_FUNCTION_INFO_V1(nn_fit_step);
Datum
nn_fit_step(PG_FUNCTION_ARGS)
{
	nn_vector_check_arg_type(fcinfo, ARG_VECTOR);

	FitState *state =
	    PG_ARGISNULL(ARG_STATE) ? create_fit_state(fcinfo) : (FitState *) PG_GETARG_POINTER(ARG_STATE);

	if (get_dims_arg(fcinfo) != state->dims || strcmp(get_method_arg(fcinfo), state->method) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("dims and method must be the same for every row of a model"));
	nn_aggregate_check_options(fcinfo, ARG_OPTIONS, state->options);
	if (!PG_ARGISNULL(ARG_VECTOR))
		nn_sampler_add_vector(state->sampler, PG_GETARG_DATUM(ARG_VECTOR));
	PG_RETURN_POINTER(state);
}

/* Like other aggregates, returns NULL if there was no input. */
PG_FUNCTION_INFO_V1(nn_fit_final);
Datum
nn_fit_final(PG_FUNCTION_ARGS)
{
	NnSampler *sampler = ((FitState *) PG_GETARG_POINTER(ARG_STATE))->sampler;

	if (sampler->rows_seen == 0)
		PG_RETURN_NULL();

	NnModel model = nn_sampler_train_model(sampler, nn_pg_env_create(CurrentMemoryContext));

	return nn_reducer_serialize(&model);
}
