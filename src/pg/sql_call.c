/* Arguments and results of SQL functions. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
#include "utils/tuplestore.h"

#include "pg/compat.h"
#include "pg/sql_call.h"

Datum
nn_get_required_arg(FunctionCallInfo fcinfo, int position, const char *arg_name)
{
	if (PG_ARGISNULL(position))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be NULL", arg_name));
	return PG_GETARG_DATUM(position);
}

char *
nn_get_required_text_arg(FunctionCallInfo fcinfo, int position, const char *arg_name)
{
	return TextDatumGetCString(nn_get_required_arg(fcinfo, position, arg_name));
}

Jsonb *
nn_get_optional_jsonb_arg(FunctionCallInfo fcinfo, int position)
{
	return PG_NARGS() > position && !PG_ARGISNULL(position) ? PG_GETARG_JSONB_P(position) : NULL;
}

static HeapTuple
form_row(TupleDesc tuple_desc, const NullableDatum *row, int column_count)
{
	Datum *values = palloc(column_count * sizeof(Datum));
	bool *nulls = palloc(column_count * sizeof(bool));

	if (column_count != tuple_desc->natts)
		elog(ERROR, "the function's SQL declaration does not match the library");
	for (int i = 0; i < column_count; i++)
	{
		values[i] = row[i].value;
		nulls[i] = row[i].isnull;
	}
	return heap_form_tuple(tuple_desc, values, nulls);
}

void
nn_return_row(FunctionCallInfo fcinfo, const NullableDatum *row, int column_count)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	Assert(result->returnMode == SFRM_Materialize);
	tuplestore_puttuple(result->setResult, form_row(result->setDesc, row, column_count));
}

Datum
nn_return_composite(FunctionCallInfo fcinfo, const NullableDatum *row, int column_count)
{
	TupleDesc tuple_desc;

	if (get_call_result_type(fcinfo, NULL, &tuple_desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "the function is not declared to return a composite type");
	return HeapTupleGetDatum(form_row(tuple_desc, row, column_count));
}

ArrayType *
nn_array_create(Oid element_type, size_t element_size, int count)
{
	Assert(count >= 1);

	size_t bytes = ARR_OVERHEAD_NONULLS(1) + element_size * count;
	ArrayType *array = palloc(bytes);

	memset(array, 0, ARR_OVERHEAD_NONULLS(1));
	SET_VARSIZE(array, bytes);
	array->ndim = 1;
	array->elemtype = element_type;
	ARR_DIMS(array)[0] = count;
	ARR_LBOUND(array)[0] = 1;
	return array;
}

Oid
nn_find_function(Oid schema, const char *name, const Oid *arg_types, int arg_count)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
	                       PointerGetDatum(buildoidvector(arg_types, arg_count)), ObjectIdGetDatum(schema));
}
