/* Helpers for the transition functions of aggregates. */
#include "postgres.h"

#include "pg/aggregate.h"
#include "pg/compat.h"
#include "pg/sql_call.h"

MemoryContext
nn_aggregate_get_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "a transition function was called outside an aggregate");
	return context;
}

Jsonb *
nn_aggregate_copy_options(FunctionCallInfo fcinfo, int position)
{
	const Jsonb *options = nn_get_optional_jsonb_arg(fcinfo, position);

	if (options == NULL)
		return NULL;
	return memcpy(MemoryContextAlloc(nn_aggregate_get_context(fcinfo), VARSIZE(options)), options,
	              VARSIZE(options));
}

void
nn_aggregate_check_options(FunctionCallInfo fcinfo, int position, const Jsonb *first_options)
{
	const Jsonb *options = nn_get_optional_jsonb_arg(fcinfo, position);
	bool is_equal = options == NULL || first_options == NULL
	                    ? options == first_options
	                    : VARSIZE(options) == VARSIZE(first_options) &&
	                          memcmp(options, first_options, VARSIZE(first_options)) == 0;

	if (!is_equal)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("options must be the same for every row of a group"));
}
