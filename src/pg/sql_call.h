/* Arguments and results of SQL functions. Results are allocated in the current memory context. */
#ifndef NN_PG_SQL_CALL_H
#define NN_PG_SQL_CALL_H

#include "fmgr.h"
#include "utils/array.h"
#include "utils/jsonb.h"

/*
 * Returns the argument at `position`, or raises an error that names `arg_name` if it is NULL. For functions
 * with side effects, where STRICT would turn a NULL into a silent no-op.
 */
Datum nn_get_required_arg(FunctionCallInfo fcinfo, int position, const char *arg_name);

/* The same for a text argument, returned as a C string. */
char *nn_get_required_text_arg(FunctionCallInfo fcinfo, int position, const char *arg_name);

/* Returns the detoasted jsonb argument at `position`, or NULL if it is NULL or omitted. */
Jsonb *nn_get_optional_jsonb_arg(FunctionCallInfo fcinfo, int position);

/*
 * Appends `row` to the result of a function that has called InitMaterializedSRF. Raises an error unless
 * `column_count` matches the SQL declaration.
 */
void nn_return_row(FunctionCallInfo fcinfo, const NullableDatum *row, int column_count);

/* Returns `row` as a value of the function's composite result type, with the same check. */
Datum nn_return_composite(FunctionCallInfo fcinfo, const NullableDatum *row, int column_count);

/* Allocates a one-dimensional array of `count` > 0 uninitialized elements, which start at ARR_DATA_PTR. */
ArrayType *nn_array_create(Oid element_type, size_t element_size, int count);

/* Returns the function in `schema` with exactly this name and these argument types, or InvalidOid. */
Oid nn_find_function(Oid schema, const char *name, const Oid *arg_types, int arg_count);

#endif
