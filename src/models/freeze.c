/*
 * Frozen models: functions in the language nnembed_frozen, whose body is a model's text form.
 *
 * A generated column or an index can depend on a function but not on a row, so a dump restores the function
 * first and DROP respects the dependency. A PL/pgSQL function would copy every array twice, and an SQL
 * function would parse the model for every plan.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/comment.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "models/catalog.h"
#include "models/options.h"
#include "models/reduce.h"
#include "pg/sql_call.h"
#include "pg/vector_arg.h"

enum
{
	ARG_MODEL,
	ARG_FUNCTION_NAME,
	ARG_PUBLISH,
	ARG_VECTOR_TYPE
};

/* Any role can write a function in a trusted language, with any signature. */
static void
check_signature(Form_pg_proc function)
{
	if (function->prokind != PROKIND_FUNCTION || function->pronargs != 1 || function->proretset ||
	    function->prorettype != FLOAT4ARRAYOID)
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
		        errmsg("a frozen model must be a function that takes one vector and returns real[]"));
	nn_vector_check_type(function->proargtypes.values[0]);
}

/* Stores the model's digest in fn_extra for later calls. */
static const NnCachedModel *
look_up_model(FmgrInfo *flinfo)
{
	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(flinfo->fn_oid));

	if (function == NULL)
		elog(ERROR, "cache lookup failed for function %u", flinfo->fn_oid);
	check_signature((Form_pg_proc) GETSTRUCT(function));

	const NnCachedModel *cached = nn_model_cache_get_by_function(function);

	ReleaseSysCache(function);
	if (flinfo->fn_extra == NULL)
		flinfo->fn_extra = MemoryContextAlloc(flinfo->fn_mcxt, sizeof(NnDigest));
	*(NnDigest *) flinfo->fn_extra = cached->digest;
	return cached;
}

PG_FUNCTION_INFO_V1(nn_frozen_handler);
Datum
nn_frozen_handler(PG_FUNCTION_ARGS)
{
	const NnDigest *digest = fcinfo->flinfo->fn_extra;
	const NnCachedModel *cached = digest != NULL ? nn_model_cache_find_by_digest(digest) : NULL;

	if (cached == NULL)
		cached = look_up_model(fcinfo->flinfo);
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	return nn_reduce_datum(cached, PG_GETARG_DATUM(0));
}

/* SPI would add the whole command, including the model, to the context of any error, and so to the log. */
static void
run_utility(const char *command)
{
	PlannedStmt *statement = makeNode(PlannedStmt);

	statement->commandType = CMD_UTILITY;
	statement->utilityStmt = linitial_node(RawStmt, raw_parser(command, RAW_PARSE_DEFAULT))->stmt;
	statement->stmt_location = -1;
	ProcessUtility(statement, command, false, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
	CommandCounterIncrement();
}

static void
check_publish_arg(FunctionCallInfo fcinfo)
{
	if (PG_ARGISNULL(ARG_PUBLISH) || !PG_GETARG_BOOL(ARG_PUBLISH))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("freezing a model publishes it to every role"),
		        errdetail("Any role can read a function's body, and a model reveals something of the rows "
		                  "that trained it."),
		        errhint("To accept that, pass publish => true."));
}

static Datum
freeze_model(FunctionCallInfo fcinfo, Datum reducer)
{
	List *names = textToQualifiedNameList(
	    DatumGetTextPP(nn_get_required_arg(fcinfo, ARG_FUNCTION_NAME, "function name")));
	Oid type = DatumGetObjectId(nn_get_required_arg(fcinfo, ARG_VECTOR_TYPE, "vector type"));
	char *name;
	Oid schema = QualifiedNameGetCreationNamespace(names, &name);
	const NnModel *model = &nn_model_cache_get_by_value(reducer)->model;
	const char *comment = psprintf("a frozen %s model from %d to %d dimensions, which every role can read",
	                               nn_model_get_method_name(model->method), model->in_dims, model->out_dims);

	nn_vector_check_type(type);
	check_publish_arg(fcinfo);
	run_utility(psprintf("CREATE FUNCTION %s(vector %s) RETURNS real[] LANGUAGE nnembed_frozen "
	                     "IMMUTABLE STRICT PARALLEL SAFE COST 100 AS %s",
	                     quote_qualified_identifier(get_namespace_name(schema), name),
	                     format_type_be_qualified(type),
	                     quote_literal_cstr(DatumGetCString(DirectFunctionCall1(nn_reducer_out, reducer)))));

	Oid function = nn_find_function(schema, name, &type, 1);

	CreateComments(function, ProcedureRelationId, 0, comment);
	PG_RETURN_OID(function);
}

PG_FUNCTION_INFO_V1(nn_freeze_by_name);
Datum
nn_freeze_by_name(PG_FUNCTION_ARGS)
{
	return freeze_model(
	    fcinfo, nn_catalog_get_model(nn_get_required_text_arg(fcinfo, ARG_MODEL, "model name")).reducer);
}

PG_FUNCTION_INFO_V1(nn_freeze_by_value);
Datum
nn_freeze_by_value(PG_FUNCTION_ARGS)
{
	return freeze_model(fcinfo, nn_get_required_arg(fcinfo, ARG_MODEL, "model"));
}
