/* The labeled data points that a plotting aggregate collects. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "nodes/primnodes.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "functions/plot/data_points.h"
#include "pg/aggregate.h"
#include "pg/compat.h"
#include "pg/pg_env.h"

static bool
is_json_object(char *text)
{
	return text[strspn(text, " \t\r\n")] == '{' &&
	       pg_parse_json(nn_json_make_lexer(text, (int) strlen(text), GetDatabaseEncoding(), false),
	                     &(JsonSemAction){0}) == JSON_SUCCESS;
}

/* A label can have any type, so options passed one argument too early would silently become the label. */
static void
reject_options_as_label(NnDataPoints *points, FunctionCallInfo fcinfo)
{
	const Aggref *call = AggGetAggref(fcinfo);
	const Oid type = points->label_type;
	const int last_argno = PG_NARGS() - 1;

	if (call == NULL || points->label_argno != last_argno || PG_ARGISNULL(last_argno) ||
	    (type != TEXTOID && type != JSONOID && type != JSONBOID))
		return;

	/* The call's arguments do not include the state. */
	if (IsA(list_nth_node(TargetEntry, call->args, last_argno - 1)->expr, Const) &&
	    is_json_object(OutputFunctionCall(&points->label_output, PG_GETARG_DATUM(last_argno))))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("options were passed as the label argument"),
		        errhint("Pass NULL as the label or series, and then the options."));
}

void
nn_data_points_init(NnDataPoints *points, FunctionCallInfo fcinfo, int label_argno)
{
	MemoryContext context = nn_aggregate_get_context(fcinfo);
	Oid output_function;
	bool is_varlena;

	*points = (NnDataPoints){.env = nn_pg_env_create(context), .label_argno = label_argno};
	if (PG_NARGS() <= label_argno)
		return;
	points->label_type = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, label_argno));
	getTypeOutputInfo(points->label_type, &output_function, &is_varlena);
	fmgr_info_cxt(output_function, &points->label_output, context);
	reject_options_as_label(points, fcinfo);
}

static bool
is_number(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == FLOAT4OID || type == FLOAT8OID ||
	       type == NUMERICOID;
}

static bool
is_timestamp(Oid type)
{
	return type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

bool
nn_data_points_has_ordered_labels(const NnDataPoints *points)
{
	return is_number(points->label_type) || is_timestamp(points->label_type) || points->label_type == DATEOID;
}

/* Copies a label's text. Of a long label it copies both ends, which are all that a legend shows. */
static void
store_label_text(NnDataPoint *point, const char *text, int length)
{
	const int max_end_bytes = (NN_LABEL_BYTES - (int) sizeof("...") - MAX_MULTIBYTE_CHAR_LEN) / 2;

	if (length < NN_LABEL_BYTES)
	{
		memcpy(point->label, text, length);
		return;
	}

	/* Each end is cut at a character boundary, which may lengthen the second. */
	snprintf(point->label, NN_LABEL_BYTES, "%.*s...%s", pg_mbcliplen(text, length, max_end_bytes), text,
	         text + pg_mbcliplen(text, length, length - max_end_bytes));
}

static void
set_label(NnDataPoints *points, NnDataPoint *point, Datum label)
{
	Oid type = points->label_type;
	const char *text = OutputFunctionCall(&points->label_output, label);
	const double number = is_number(type) ? strtod(text, NULL) : 0;
	int length = (int) strlen(text);

	/* NaN belongs to no range of values, so it is treated as NULL. */
	if (isnan(number))
		return;
	if (type == BOOLOID)
		length = (int) strlen(text = DatumGetBool(label) ? "true" : "false");
	point->has_label = true;
	point->label_hash = hash_bytes_extended((const unsigned char *) text, length, 0);
	store_label_text(point, text, length);
	if (is_number(type))
		point->label_value = number;
	else if (is_timestamp(type))
		point->label_value = (double) DatumGetTimestamp(label);
	else if (type == DATEOID)
		point->label_value = DatumGetDateADT(label);
}

void
nn_data_points_set(NnDataPoints *points, int index, double x, double y, FunctionCallInfo fcinfo)
{
	Assert(index >= 0 && index <= points->count && points->count <= points->capacity);

	if (index == points->capacity)
	{
		int new_capacity = Max(2 * points->capacity, 64);

		points->items = nn_pg_realloc(points->env, points->items, new_capacity * sizeof(NnDataPoint));
		points->capacity = new_capacity;
	}
	points->count = Max(points->count, index + 1);
	points->items[index] = (NnDataPoint){.x = x, .y = y};
	if (OidIsValid(points->label_type) && !PG_ARGISNULL(points->label_argno))
		set_label(points, &points->items[index], PG_GETARG_DATUM(points->label_argno));
}

void
nn_data_points_sort(NnDataPoints *points, int (*compare)(const void *, const void *, void *))
{
	if (points->count > 0)
		qsort_interruptible(points->items, points->count, sizeof(NnDataPoint), compare, NULL);
}
