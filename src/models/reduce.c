/* Both forms of reduce(), and their planner support. */
#include "postgres.h"

#include "access/heaptoast.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/makefuncs.h"
#include "nodes/supportnodes.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "models/reduce.h"
#include "pg/compat.h"
#include "pg/sql_call.h"
#include "pg/vector_arg.h"

/*
 * A scan reads a page's tuples from the end backward, which defeats hardware prefetching, and a cache miss
 * would cost more than applying a linear model. So prefetch the likely addresses of later vectors: just
 * before this one, and at the same offset in the next buffer. Prefetching a wrong address is harmless.
 *
 * GCC removes a call to a function that only prefetches, so this must be inlined.
 */
static pg_attribute_always_inline void
prefetch_later_rows(NnVector vector)
{
	uintptr_t start = (uintptr_t) vector.values - NN_CACHE_LINE_SIZE;
	size_t bytes = nn_vector_get_byte_size(vector) + 2 * NN_CACHE_LINE_SIZE;

	for (size_t offset = 0; bytes < TOAST_TUPLE_THRESHOLD && offset < bytes; offset += NN_CACHE_LINE_SIZE)
	{
		__builtin_prefetch((const void *) (start - offset));
		__builtin_prefetch((const void *) (start + BLCKSZ + offset));
	}
}

Datum
nn_reduce_datum(const NnCachedModel *cached, Datum value)
{
	const NnModel *model = &cached->model;
	NnVector vector = nn_vector_from_datum(value);
	ArrayType *result = nn_array_create(FLOAT4OID, sizeof(float), model->out_dims);

	prefetch_later_rows(vector);
	nn_reducer_check_input_dims(model, vector);
	/* nn_model_apply detects non-finite float4 input, which saves a pass. */
	if (!nn_model_apply(model, vector, cached->scratch, (float *) ARR_DATA_PTR(result)) || vector.is_float8)
		nn_vector_check_float4_range(vector);
	PG_RETURN_ARRAYTYPE_P(result);
}

PG_FUNCTION_INFO_V1(nn_reduce_by_name);
Datum
nn_reduce_by_name(PG_FUNCTION_ARGS)
{
	return nn_reduce_datum(nn_model_cache_get_by_name(PG_GETARG_TEXT_PP(0)), PG_GETARG_DATUM(1));
}

PG_FUNCTION_INFO_V1(nn_reduce_by_value);
Datum
nn_reduce_by_value(PG_FUNCTION_ARGS)
{
	return nn_reduce_datum(nn_model_cache_get_by_value(PG_GETARG_DATUM(0)), PG_GETARG_DATUM(1));
}

/* Returns the function with this name and these argument types in the schema of `sibling`. */
static Oid
find_sibling_function(Oid sibling, const char *name, const Oid *arg_types, int arg_count)
{
	return nn_find_function(get_func_namespace(sibling), name, arg_types, arg_count);
}

/* Turns reduce(nnembed_model(name), x), which would fetch the model for each row, into reduce(name, x). */
static void
skip_model_fetch(FuncExpr *call)
{
	static const Oid arg_types[] = {TEXTOID, FLOAT8ARRAYOID};
	FuncExpr *fetch = linitial(call->args);

	if (!IsA(fetch, FuncExpr) ||
	    fetch->funcid != find_sibling_function(call->funcid, "nnembed_model", arg_types, 1))
		return;

	Oid by_name = find_sibling_function(call->funcid, "reduce", arg_types, 2);

	if (OidIsValid(by_name))
	{
		call->funcid = by_name;
		linitial(call->args) = linitial(fetch->args);
	}
}

/* reduce() is declared on double precision[] so that every array type resolves, but reads real[] as it is. */
PG_FUNCTION_INFO_V1(nn_reduce_support);
Datum
nn_reduce_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);

	FuncExpr *call = makeNode(FuncExpr);

	*call = *((SupportRequestSimplify *) request)->fcall;
	call->args = list_copy(call->args);

	Node *uncast_vector = nn_vector_strip_widening_cast(lsecond(call->args));

	if (uncast_vector != NULL)
		lsecond(call->args) = uncast_vector;
	skip_model_fetch(call);
	PG_RETURN_POINTER(call);
}
