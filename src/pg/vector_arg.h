/*
 * Reads SQL values as vectors: real[], double precision[], and pgvector's vector and halfvec. Every path from
 * a user's value to the core goes through here. A value's own bytes identify which of the four types it has.
 */
#ifndef NN_PG_VECTOR_ARG_H
#define NN_PG_VECTOR_ARG_H

#include "fmgr.h"

#include "core/math/distance.h"

/*
 * Returns a view of `value`, which is detoasted or converted from float16 in the current memory context if
 * necessary. Raises an error unless it is one-dimensional and has 1 to NN_MAX_DIMS elements and no NULL.
 */
NnVector nn_vector_from_datum(Datum value);

/* Raises an error that names the first NaN or infinity, if there is one. */
void nn_vector_check_finite(NnVector vector);

/* nn_vector_from_datum followed by nn_vector_check_finite. */
NnVector nn_vector_from_datum_finite(Datum value);

/* Raises an error unless every element is finite and within the range of real, in which models compute. */
void nn_vector_check_float4_range(NnVector vector);

/*
 * Like nn_vector_from_datum_finite, for an indexed vector or a query vector. Also rejects a vector whose
 * distances the type's operator cannot compute: no error bound holds for those, and an overflow error would
 * reveal rows that row-level security hides.
 */
NnVector nn_vector_from_datum_indexable(Datum value, NnMetric metric);

/* Returns whether nn_vector_from_datum_indexable would accept `value`. */
bool nn_vector_is_indexable(Datum value, NnMetric metric);

/* Raises an error unless `vector` has `expected_dims` elements. */
void nn_vector_check_dims(NnVector vector, int expected_dims);

/* The same for a vector that is inserted into an index. The error names `index_name` unless that is NULL. */
void nn_vector_check_index_dims(NnVector vector, int expected_dims, const char *index_name);

/* Raises an error unless `type` is one of the four types, or a domain over one. */
void nn_vector_check_type(Oid type);

/* The same for an index's column or expression, with a different hint. */
void nn_vector_check_indexed_type(Oid type);

/* The same for the anyelement argument at `position`. Call it before any use of the value. */
void nn_vector_check_arg_type(FunctionCallInfo fcinfo, int position);

/* If `node` only casts a real[] expression to double precision[], returns that expression; otherwise NULL. */
struct Node *nn_vector_strip_widening_cast(struct Node *node);

#endif
