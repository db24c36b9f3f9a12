/* Helpers for the transition functions of aggregates. */
#ifndef NN_PG_AGGREGATE_H
#define NN_PG_AGGREGATE_H

#include "fmgr.h"
#include "utils/jsonb.h"

/* Returns the memory context that lasts as long as the group. Raises an error outside an aggregate. */
MemoryContext nn_aggregate_get_context(FunctionCallInfo fcinfo);

/* Copies the jsonb argument at `position` into that context. Returns NULL if it is NULL or omitted. */
Jsonb *nn_aggregate_copy_options(FunctionCallInfo fcinfo, int position);

/*
 * Raises an error unless the argument at `position` is bytewise equal to `first_options`, the result of
 * nn_aggregate_copy_options. That is far cheaper than parsing it for each row.
 */
void nn_aggregate_check_options(FunctionCallInfo fcinfo, int position, const Jsonb *first_options);

#endif
