/* The SQL functions that fetch, drop and describe named models. */
#include "postgres.h"

#include <math.h>

#include "common/shortest_dec.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "models/catalog.h"
#include "models/options.h"
#include "models/reducer.h"
#include "pg/compat.h"
#include "pg/metric.h"
#include "pg/sql_call.h"

/* Detoasts, because the value may outlive the table in a variable or a cursor. */
PG_FUNCTION_INFO_V1(nn_model);
Datum
nn_model(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(PG_DETOAST_DATUM(nn_catalog_get_model(text_to_cstring(PG_GETARG_TEXT_PP(0))).reducer));
}

PG_FUNCTION_INFO_V1(nn_drop);
Datum
nn_drop(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("nnembed_drop()");
	nn_catalog_drop_model(nn_get_required_text_arg(fcinfo, 0, "model name"));
	PG_RETURN_VOID();
}

static void
push_key(NnJsonbState *state, char *key)
{
	JsonbValue value = {.type = jbvString, .val.string = {.len = (int) strlen(key), .val = key}};

	nn_jsonb_push(state, WJB_KEY, &value);
}

static void
push_int_field(NnJsonbState *state, char *key, int number)
{
	JsonbValue value = {.type = jbvNumeric, .val.numeric = int64_to_numeric(number)};

	push_key(state, key);
	nn_jsonb_push(state, WJB_VALUE, &value);
}

/* Converts through the shortest round-trip decimal, because float4_numeric keeps only 6 digits. */
static void
push_float_field(NnJsonbState *state, char *key, float number)
{
	JsonbValue value = {.type = isfinite(number) ? jbvNumeric : jbvNull};

	if (value.type == jbvNumeric)
		value.val.numeric = DatumGetNumeric(
		    DirectFunctionCall3(numeric_in, CStringGetDatum(float_to_shortest_decimal(number)),
		                        ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	push_key(state, key);
	nn_jsonb_push(state, WJB_VALUE, &value);
}

static Datum
build_history_jsonb(const NnTrainRecord *record)
{
	NnJsonbState state = {0};

	nn_jsonb_push(&state, WJB_BEGIN_ARRAY, NULL);
	for (int i = 0; i < record->history_count; i++)
	{
		const NnEpochRecord *epoch = &record->history[i];

		nn_jsonb_push(&state, WJB_BEGIN_OBJECT, NULL);
		push_int_field(&state, "epoch", epoch->epoch);
		push_int_field(&state, "step", epoch->step);
		push_float_field(&state, "loss", epoch->loss);
		push_float_field(&state, "recall", epoch->recall);
		for (int rank = 0; rank < NN_HIT_RATE_COUNT; rank++)
			push_float_field(&state, psprintf("top%d", nn_hit_rate_ranks[rank]), epoch->hit_rates[rank]);
		nn_jsonb_push(&state, WJB_END_OBJECT, NULL);
	}
	nn_jsonb_push(&state, WJB_END_ARRAY, NULL);
	return JsonbPGetDatum(JsonbValueToJsonb(state.result));
}

/* One row of nnembed_models, or none if the table is not a model that the current user may read. */
PG_FUNCTION_INFO_V1(nn_describe);
Datum
nn_describe(PG_FUNCTION_ARGS)
{
	NnStoredModel stored;
	NnModel model;

	InitMaterializedSRF(fcinfo, 0);
	if (!nn_catalog_try_get_model(PG_GETARG_OID(0), &stored))
		return (Datum) 0;
	nn_reducer_deserialize(stored.reducer, CurrentMemoryContext, &model);

	NullableDatum row[] = {
	    {CStringGetTextDatum(nn_model_get_method_name(model.method))},
	    {CStringGetTextDatum(nn_metric_get_name(nn_metric_from_model_metric(model.metric)))},
	    {Int32GetDatum(model.in_dims)},
	    {Int32GetDatum(model.out_dims)},
	    {Int32GetDatum(model.record.row_count)},
	    {Float4GetDatum(model.record.recall), isnan(model.record.recall)},
	    {Float4GetDatum(model.record.pca_recall), isnan(model.record.pca_recall)},
	    {TimestampTzGetDatum(stored.saved_at)},
	    {build_history_jsonb(&model.record)}};

	nn_return_row(fcinfo, row, lengthof(row));
	return (Datum) 0;
}
