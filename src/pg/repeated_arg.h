/* Detoasts an argument once if consecutive calls repeat it, as with a subquery or a join's outer row. */
#ifndef NN_PG_REPEATED_ARG_H
#define NN_PG_REPEATED_ARG_H

#include "fmgr.h"

/*
 * Returns the non-NULL argument at `position` (0 or 1). It may still be toasted, so the caller must detoast
 * it. The result is valid until the next call of the SQL function. Uses fn_extra.
 */
Datum nn_get_cached_arg(FunctionCallInfo fcinfo, int position);

#endif
