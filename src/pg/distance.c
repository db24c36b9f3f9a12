/* The distance operators. An array stores its element type, so one function serves every pair of types. */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

#include "pg/distance.h"
#include "pg/repeated_arg.h"
#include "pg/vector_arg.h"

double
nn_distance_compute_checked(NnMetric metric, NnVector a, NnVector b)
{
	double distance;

	nn_vector_check_dims(b, a.dims);
	if (!nn_distance_compute(metric, a, b, &distance))
	{
		nn_vector_check_finite(a);
		nn_vector_check_finite(b);
		float_overflow_error();
	}
	return distance;
}

static Datum
compute_argument_distance(NnMetric metric, FunctionCallInfo fcinfo)
{
	PG_RETURN_FLOAT8(nn_distance_compute_checked(metric, nn_vector_from_datum(nn_get_cached_arg(fcinfo, 0)),
	                                             nn_vector_from_datum(nn_get_cached_arg(fcinfo, 1))));
}

PG_FUNCTION_INFO_V1(nnembed_l2_distance);

Datum
nnembed_l2_distance(PG_FUNCTION_ARGS)
{
	return compute_argument_distance(NN_METRIC_L2, fcinfo);
}

PG_FUNCTION_INFO_V1(nnembed_cosine_distance);

Datum
nnembed_cosine_distance(PG_FUNCTION_ARGS)
{
	return compute_argument_distance(NN_METRIC_COSINE, fcinfo);
}

PG_FUNCTION_INFO_V1(nnembed_negative_dot);

Datum
nnembed_negative_dot(PG_FUNCTION_ARGS)
{
	return compute_argument_distance(NN_METRIC_INNER_PRODUCT, fcinfo);
}

/* Returns the name of the mixed-type operator that is equivalent to `function`. */
static char *
get_mixed_operator_name(Oid function)
{
	FmgrInfo info;

	fmgr_info(function, &info);
	return info.fn_addr == nnembed_l2_distance       ? "<<->>"
	       : info.fn_addr == nnembed_cosine_distance ? "<<=>>"
	                                                 : "<<#>>";
}

PG_FUNCTION_INFO_V1(nnembed_distance_support);

/*
 * The parser casts a real[] column to double precision[] to match such a query vector, which would prevent
 * the use of its index. This removes the cast and substitutes a mixed-type operator with the same result.
 * Those operators have separate names, because under the usual names they would make untyped and numeric[]
 * query vectors ambiguous.
 */
Datum
nnembed_distance_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);

	FuncExpr *call = ((SupportRequestSimplify *) request)->fcall;
	Node *left = nn_vector_strip_widening_cast(linitial(call->args));
	Node *right = left ? NULL : nn_vector_strip_widening_cast(lsecond(call->args));

	if (left == NULL && right == NULL)
		PG_RETURN_POINTER(NULL);

	List *name = list_make2(makeString(get_namespace_name(get_func_namespace(call->funcid))),
	                        makeString(get_mixed_operator_name(call->funcid)));
	Oid mixed_operator = OpernameGetOprid(name, left ? FLOAT4ARRAYOID : FLOAT8ARRAYOID,
	                                      right ? FLOAT4ARRAYOID : FLOAT8ARRAYOID);

	if (!OidIsValid(mixed_operator))
		PG_RETURN_POINTER(NULL);

	OpExpr *replacement = (OpExpr *) make_opclause(
	    mixed_operator, FLOAT8OID, false, (Expr *) (left ? left : linitial(call->args)),
	    (Expr *) (right ? right : lsecond(call->args)), InvalidOid, InvalidOid);

	set_opfuncid(replacement);
	PG_RETURN_POINTER(replacement);
}
