/* nnembed_parse: reads a vector from the JSON of an embedding service, with PostgreSQL's JSON parser. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/jsonb.h"

#include "core/base/env.h"
#include "pg/compat.h"
#include "pg/vector_arg.h"

typedef struct VectorParseState
{
	bool in_array;
	int count;
	Datum *values; /* capacity is NN_MAX_DIMS, or the most elements that the text could hold */
} VectorParseState;

static NnJsonActionResult
reject_object(void *semstate)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
	        errmsg("vector must be a JSON array of numbers, not an object"),
	        errhint("Extract the array first, as in response -> 'data' -> 0 -> 'embedding'."));
}

static NnJsonActionResult
handle_array_start(void *semstate)
{
	VectorParseState *state = semstate;

	if (state->in_array)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR), errmsg("vector must not be a nested array"),
		        errhint("Extract one vector of a batch with -> 0, or all with jsonb_array_elements."));
	state->in_array = true;
	nn_json_continue();
}

static void
check_element(JsonTokenType type, int position)
{
	if (type == JSON_TOKEN_NULL)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
		        errmsg("vector must not contain NULL elements"), errdetail("Element %d is null.", position));
	if (type != JSON_TOKEN_NUMBER)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
		        errmsg("vector element %d is a JSON %s, not a number", position,
		               type == JSON_TOKEN_STRING ? "string" : "boolean"));
	if (position > NN_MAX_DIMS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("vector has more than the limit of %d elements", NN_MAX_DIMS));
}

static void
add_element(VectorParseState *state, const char *token, JsonTokenType type)
{
	check_element(type, state->count + 1);

	/* Unlike float4in, strtof rounds an underflow to zero. A backend's LC_NUMERIC is always C. */
	float value = strtof(token, NULL);

	if (isinf(value))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
		        errmsg("vector element %d is out of range for type real", state->count + 1));
	state->values[state->count++] = Float4GetDatum(value);
}

static NnJsonActionResult
handle_scalar(void *semstate, char *token, JsonTokenType type)
{
	VectorParseState *state = semstate;

	if (state->in_array)
		add_element(state, token, type);
	else if (type != JSON_TOKEN_NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
		        errmsg("vector must be a JSON array of numbers, not a scalar"),
		        type == JSON_TOKEN_STRING
		            ? errhint("If the string holds an array, extract it with ->> and not ->. "
		                      "If it is base64, ask the service for floats.")
		            : errhint("Put square brackets around the numbers."));
	nn_json_continue();
}

static Datum
parse_json_vector(FunctionCallInfo fcinfo, char *json, int length)
{
	VectorParseState state = {.values = palloc(sizeof(Datum) * Min(length / 2 + 1, NN_MAX_DIMS))};
	JsonSemAction actions = {.semstate = &state,
	                         .object_start = reject_object,
	                         .array_start = handle_array_start,
	                         .scalar = handle_scalar};
	JsonLexContext *lexer = nn_json_make_lexer(json, length, GetDatabaseEncoding(), false);
	JsonParseErrorType error = pg_parse_json(lexer, &actions);

	if (error != JSON_SUCCESS)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
		        errmsg("vector is not valid JSON near element %d", state.count + 1),
		        errdetail_internal("%s", json_errdetail(error, lexer)),
		        errhint("Write finite numbers with commas between them, as in [0.5, -1e-3]. "
		                "For a NumPy array, use its tolist()."));
	if (!state.in_array)
		PG_RETURN_NULL();

	Datum array = PointerGetDatum(
	    construct_array(state.values, state.count, FLOAT4OID, sizeof(float4), true, TYPALIGN_INT));

	nn_vector_from_datum(array); /* rejects [] */
	return array;
}

/* Detects the form {1, 2}. A JSON object has a colon, or is empty and rejected in either form. */
static bool
is_array_literal(const char *string)
{
	return string[strspn(string, " \t\r\n")] == '{' && strchr(string, ':') == NULL;
}

PG_FUNCTION_INFO_V1(nn_parse_text);

/* Also takes json, which is stored as text. */
Datum
nn_parse_text(PG_FUNCTION_ARGS)
{
	char *string = text_to_cstring(PG_GETARG_TEXT_PP(0));

	if (!is_array_literal(string))
		return parse_json_vector(fcinfo, string, (int) strlen(string));

	Datum array = OidInputFunctionCall(F_ARRAY_IN, string, FLOAT4OID, -1);

	nn_vector_from_datum_finite(array);
	return array;
}

PG_FUNCTION_INFO_V1(nn_parse_jsonb);

/* Going through text costs nothing extra: PostgreSQL converts numeric to float that way too. */
Datum
nn_parse_jsonb(PG_FUNCTION_ARGS)
{
	Jsonb *value = PG_GETARG_JSONB_P(0);
	char *json = JsonbToCString(NULL, &value->root, (int) VARSIZE(value));

	return parse_json_vector(fcinfo, json, (int) strlen(json));
}
