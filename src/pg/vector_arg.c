/* Reads SQL values as vectors. */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "core/base/env.h"
#include "core/simd/kernels.h"
#include "pg/compat.h"
#include "pg/vector_arg.h"

/* The layout of pgvector's vector and halfvec: 1 to 16,000 finite float32 or float16 elements. */
typedef struct PgvectorValue
{
	int32 vl_len_;
	int16 dims;
	int16 unused;
	char values[];
} PgvectorValue;

/* Other extensions have types of these names, but only a superuser can give one these input functions. */
static bool
is_pgvector_type(Oid type)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(type, &input, &parameter);

	const char *name = get_func_name(input);

	return strcmp(name, "vector_in") == 0 || strcmp(name, "halfvec_in") == 0;
}

static void
check_type(Oid type, const char *hint)
{
	Oid base = getBaseType(type);

	if (base != FLOAT4ARRAYOID && base != FLOAT8ARRAYOID && !is_pgvector_type(base))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
		        errmsg("vector must be of type real[] or double precision[], not %s", format_type_be(type)),
		        errhint("%s", hint));
}

void
nn_vector_check_type(Oid type)
{
	check_type(type, "Cast it to real[], in a view if a column is needed.");
}

void
nn_vector_check_indexed_type(Oid type)
{
	check_type(
	    type, "Change the column with ALTER TABLE ... ALTER COLUMN ... TYPE real[], or cast the expression.");
}

void
nn_vector_check_arg_type(FunctionCallInfo fcinfo, int position)
{
	nn_vector_check_type(get_fn_expr_argtype(fcinfo->flinfo, position));
}

/*
 * Returns the element size of a pgvector value, or 0 for an array. Where pgvector stores its element count n,
 * an array has 0 or its ndim, and an array with ndim = n takes over 8n bytes. The total size therefore
 * distinguishes the three.
 */
static size_t
get_pgvector_element_size(const void *detoasted)
{
	Assert(!VARATT_IS_EXTENDED(detoasted));

	const size_t dims = ((const PgvectorValue *) detoasted)->dims;
	const size_t bytes = VARSIZE(detoasted) - sizeof(PgvectorValue);

	return bytes == dims * sizeof(float)    ? sizeof(float)
	       : bytes == dims * sizeof(uint16) ? sizeof(uint16)
	                                        : 0;
}

static NnVector
view_array(ArrayType *detoasted)
{
	Oid element_type = ARR_ELEMTYPE(detoasted);

	if (element_type != FLOAT4OID && element_type != FLOAT8OID)
		nn_vector_check_type(get_array_type(element_type));
	if (ARR_NDIM(detoasted) == 0)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR), errmsg("vector must not be empty"),
		        errhint("Use NULL for a row that has no vector."));
	if (ARR_NDIM(detoasted) > 1)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR), errmsg("vector must not be a nested array"),
		        errdetail("The array has %d levels of braces.", ARR_NDIM(detoasted)));
	if (ARR_DIMS(detoasted)[0] > NN_MAX_DIMS)
		ereport(
		    ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		    errmsg("vector has %d elements, more than the limit of %d", ARR_DIMS(detoasted)[0], NN_MAX_DIMS));
	if (ARR_HASNULL(detoasted) && array_contains_nulls(detoasted))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
		        errmsg("vector must not contain NULL elements"));
	return (NnVector){ARR_DATA_PTR(detoasted), ARR_DIMS(detoasted)[0], element_type == FLOAT8OID};
}

NnVector
nn_vector_from_datum(Datum value)
{
	void *detoasted = PG_DETOAST_DATUM(value);
	const PgvectorValue *stored = detoasted;
	const size_t element_size = get_pgvector_element_size(detoasted);

	if (element_size == 0)
		return view_array(detoasted);
	if (element_size == sizeof(float))
		return (NnVector){stored->values, stored->dims, false};

	float *floats = palloc(stored->dims * sizeof(float));

	nn_float16_to_floats((const uint16 *) stored->values, stored->dims, floats);
	return (NnVector){floats, stored->dims, false};
}

void
nn_vector_check_finite(NnVector vector)
{
	/* One SIMD pass accepts nearly every vector. */
	if (isfinite(nn_kernels.dot(vector, vector)))
		return;
	for (int i = 0; i < vector.dims; i++)
	{
		double value = nn_vector_get_element(vector, i);

		if (!isfinite(value))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			        errmsg("vector must not contain %s", isnan(value) ? "NaN" : "infinity"),
			        errdetail("Element %d is not finite.", i + 1));
	}
}

NnVector
nn_vector_from_datum_finite(Datum value)
{
	NnVector vector = nn_vector_from_datum(value);

	nn_vector_check_finite(vector);
	return vector;
}

/* Adding one to an exponent carries into the sign bit only for NaN and infinity. */
static bool
are_floats_finite(const float *values, int count)
{
	typedef uint32 Uint32x4 __attribute__((vector_size(16)));
	Uint32x4 carries = {0};
	int i = 0;

	for (; i + 4 <= count; i += 4)
	{
		Uint32x4 bits;

		memcpy(&bits, values + i, sizeof(bits));
		carries |= (bits & 0x7F800000) + 0x00800000;
	}
	for (; i < count; i++)
		if (!isfinite(values[i]))
			return false;
	return (carries[0] | carries[1] | carries[2] | carries[3]) >> 31 == 0;
}

void
nn_vector_check_float4_range(NnVector vector)
{
	if (vector.is_float8 ? nn_kernels.dot(vector, vector) < (double) FLT_MAX * FLT_MAX
	                     : are_floats_finite(vector.values, vector.dims))
		return;
	nn_vector_check_finite(vector);
	for (int i = 0; i < vector.dims; i++)
		if (fabs(nn_vector_get_element(vector, i)) > FLT_MAX)
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
			        errmsg("vector element %d is out of range for type real", i + 1),
			        errdetail("Models work in single precision."));
}

/* The range of nonzero norms for which an operator's sums neither overflow nor underflow. */
typedef struct NormLimits
{
	double min_norm;
	double max_norm;
} NormLimits;

/* Our operators sum in double precision, and pgvector's in single. */
static NormLimits
get_norm_limits(const void *detoasted, NnMetric metric)
{
	if (get_pgvector_element_size(detoasted) == 0)
		return (NormLimits){0, 1e150};
	return (NormLimits){metric == NN_METRIC_COSINE ? 1e-15 : 0, 1e18};
}

static bool
is_norm_within_limits(NnVector vector, NormLimits limits)
{
	const double norm = sqrt(nn_kernels.dot(vector, vector));

	return norm == 0 || (norm >= limits.min_norm && norm <= limits.max_norm);
}

bool
nn_vector_is_indexable(Datum value, NnMetric metric)
{
	ArrayType *detoasted = (ArrayType *) PG_DETOAST_DATUM(value);
	const bool is_well_formed = get_pgvector_element_size(detoasted) != 0 ||
	                            (ARR_NDIM(detoasted) == 1 && ARR_DIMS(detoasted)[0] <= NN_MAX_DIMS &&
	                             !array_contains_nulls(detoasted));

	return is_well_formed && is_norm_within_limits(nn_vector_from_datum(PointerGetDatum(detoasted)),
	                                               get_norm_limits(detoasted, metric));
}

NnVector
nn_vector_from_datum_indexable(Datum value, NnMetric metric)
{
	const void *detoasted = PG_DETOAST_DATUM(value);
	const NnVector vector = nn_vector_from_datum(PointerGetDatum(detoasted));
	const NormLimits limits = get_norm_limits(detoasted, metric);

	if (is_norm_within_limits(vector, limits))
		return vector;
	nn_vector_check_finite(vector);
	if (nn_kernels.dot(vector, vector) < 1)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
		        errmsg("vector is too small for an nnembed index on cosine distance"),
		        errdetail("Its Euclidean norm is not zero, and below the limit of %g.", limits.min_norm));
	ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
	        errmsg("vector is too large for an nnembed index"),
	        errdetail("Its Euclidean norm is above the limit of %g.", limits.max_norm));
}

void
nn_vector_check_index_dims(NnVector vector, int expected_dims, const char *index_name)
{
	if (vector.dims != expected_dims)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
		        errmsg("vectors differ in length: expected %d elements, not %d", expected_dims, vector.dims),
		        index_name ? errdetail("Index \"%s\" takes only vectors of that length.", index_name) : 0,
		        index_name
		            ? errhint("To change the length, drop the index, update every row, and create it again.")
		            : 0);
}

void
nn_vector_check_dims(NnVector vector, int expected_dims)
{
	nn_vector_check_index_dims(vector, expected_dims, NULL);
}

Node *
nn_vector_strip_widening_cast(Node *node)
{
	if (!IsA(node, ArrayCoerceExpr))
		return NULL;

	ArrayCoerceExpr *cast = (ArrayCoerceExpr *) node;
	Node *source = (Node *) cast->arg;

	if (cast->resulttype != FLOAT8ARRAYOID || getBaseType(exprType(source)) != FLOAT4ARRAYOID)
		return NULL;
	return applyRelabelType(source, FLOAT4ARRAYOID, -1, InvalidOid, COERCE_IMPLICIT_CAST, -1, false);
}
