/*
 * nnembed_recall: runs an ordinary top-k query both exactly and at the current recall, and compares the
 * results. It uses SPI with the caller's privileges, so grants, row-level security and partitions need no
 * code here.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "index/storage/open.h"
#include "index/storage/options.h"
#include "pg/sql_call.h"
#include "planner/index_list.h"

#define MAX_K 10000
#define MAX_QUERIES 10000

/* Names are schema-qualified: search_path stays the caller's, because row-level security may depend on it. */
#define EXCLUDE_QUERY_ROW " AND (tableoid OPERATOR(pg_catalog.<>) $2 OR ctid OPERATOR(pg_catalog.<>) $3)"

/* The SQL fragments of a query that uses an index. */
typedef struct IndexSql
{
	const char *table;
	const char *vector; /* as an array */
	const char *predicate;
	const char *distance; /* to $1 */
} IndexSql;

enum
{
	PARAM_VECTOR,
	PARAM_TABLE_OID, /* with PARAM_TID, the sampled row, which is excluded from its own result */
	PARAM_TID,
	PARAM_COUNT
};

typedef struct QuerySet
{
	Datum (*parameters)[PARAM_COUNT];
	int count;
	bool is_sampled;
} QuerySet;

static void
check_select_privilege(Oid table)
{
	if (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(table));
}

static Relation
open_index(Oid oid)
{
	Relation index = nn_index_open(oid, check_select_privilege);

	if (index == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("index with OID %u does not exist", oid));
	if (!index->rd_index->indisvalid)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		        errmsg("index \"%s\" is not valid", RelationGetRelationName(index)));
	return index;
}

/*
 * Returns whether the queries would run the index's expression or predicate, which is its owner's code, with
 * privileges that the owner lacks. Loading either could already evaluate it, so this reads only the pg_index
 * row.
 */
static bool
must_run_as_owner(Relation index)
{
	const Oid owner = index->rd_rel->relowner;

	if (has_privs_of_role(owner, GetUserId()) ||
	    (heap_attisnull(index->rd_indextuple, Anum_pg_index_indexprs, NULL) &&
	     heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL)))
		return false;

	/*
	 * Any other caller would bypass its row-level security, and run the owner's code under its own GUC
	 * values.
	 */
	if (!has_privs_of_role(GetUserId(), owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		        errmsg("only the owner can measure partial or expression index \"%s\"",
		               RelationGetRelationName(index)),
		        errhint("Call it as role \"%s\", or as a superuser.", GetUserNameFromId(owner, false)));
	return true;
}

/* The operator's types match exactly, so no other operator of that name can be chosen. */
static char *
format_index_operator(Relation index, Oid type, Oid query_type)
{
	const Oid oid = get_opfamily_member(index->rd_opfamily[0], type, query_type, nn_index_get_metric(index));
	const Oid schema = GetSysCacheOid1(OPEROID, Anum_pg_operator_oprnamespace, ObjectIdGetDatum(oid));

	if (!OidIsValid(schema))
		elog(ERROR, "operator class of index \"%s\" lacks an operator", RelationGetRelationName(index));
	return psprintf("OPERATOR(%s.%s)", quote_identifier(get_namespace_name(schema)), get_opname(oid));
}

static IndexSql
deparse_index(Relation index)
{
	const Oid table = index->rd_index->indrelid;
	const AttrNumber column = index->rd_index->indkey.values[0];
	List *context = deparse_context_for(get_rel_name(table), table);
	Node *expression = column ? NULL : linitial(RelationGetIndexExpressions(index));
	Expr *predicate = make_ands_explicit(RelationGetIndexPredicate(index));
	const Oid type = getBaseType(column ? get_atttype(table, column) : exprType(expression));
	const Oid query_type = type_is_array(type) ? FLOAT8ARRAYOID : type;
	const char *vector = column ? quote_identifier(get_attname(table, column, false))
	                            : deparse_expression(expression, context, false, false);

	return (IndexSql){
	    .table = psprintf(
	        "%s%s", index->rd_rel->relkind == RELKIND_INDEX ? "ONLY " : "",
	        quote_qualified_identifier(get_namespace_name(RelationGetNamespace(index)), get_rel_name(table))),
	    .vector = type_is_array(type) ? vector : psprintf("(%s)::real[]", vector),
	    .predicate = deparse_expression((Node *) predicate, context, false, false),
	    .distance = psprintf("(%s)::%s %s $1::%s", vector, format_type_be(type),
	                         format_index_operator(index, type, query_type), format_type_be(query_type))};
}

/* Ordering by a hash selects the same rows each time, so that two settings can be compared. */
static QuerySet
sample_queries(const IndexSql *index_sql, int count)
{
	const char *sql =
	    psprintf("SELECT v::double precision[], t, c FROM (SELECT %s, tableoid, ctid FROM %s"
	             " WHERE (%s) AND (%s) IS NOT NULL"
	             " ORDER BY pg_catalog.hashtid(ctid), tableoid LIMIT %d) AS s (v, t, c)",
	             index_sql->vector, index_sql->table, index_sql->predicate, index_sql->vector, count);

	if (SPI_execute(sql, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not sample the table");

	QuerySet queries = {palloc(SPI_processed * sizeof(*queries.parameters)), (int) SPI_processed, true};
	bool nulls[PARAM_COUNT];

	for (int i = 0; i < queries.count; i++)
		heap_deform_tuple(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, queries.parameters[i], nulls);
	return queries;
}

/* Takes one vector, or a two-dimensional array with one per row. The operator checks their values. */
static QuerySet
split_query_array(ArrayType *array)
{
	const int ndim = ARR_NDIM(array);

	if (ndim < 1 || ndim > 2 || array_contains_nulls(array))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("queries must be a vector or an array of vectors, without NULLs"));

	const int count = ndim == 1 ? 1 : ARR_DIMS(array)[0];
	const int dims = ARR_DIMS(array)[ndim - 1];

	if (count > MAX_QUERIES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("cannot measure more than %d queries", MAX_QUERIES));

	QuerySet queries = {palloc0(count * sizeof(*queries.parameters)), count, false};
	const double *values = (const double *) ARR_DATA_PTR(array);
	Datum *elements = palloc(dims * sizeof(Datum));

	for (int query = 0; query < count; query++)
	{
		for (int i = 0; i < dims; i++)
			elements[i] = Float8GetDatum(*values++);
		queries.parameters[query][PARAM_VECTOR] = PointerGetDatum(
		    construct_array(elements, dims, FLOAT8OID, sizeof(double), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
	}
	return queries;
}

static SPIPlanPtr
prepare_search(const IndexSql *index_sql, int k, bool is_sampled)
{
	Oid types[] = {[PARAM_VECTOR] = FLOAT8ARRAYOID, [PARAM_TABLE_OID] = OIDOID, [PARAM_TID] = TIDOID};
	const char *sql =
	    psprintf("SELECT %s FROM %s WHERE (%s)%s ORDER BY 1 LIMIT %d", index_sql->distance, index_sql->table,
	             index_sql->predicate, is_sampled ? EXCLUDE_QUERY_ROW : "", k);
	SPIPlanPtr plan = SPI_prepare_cursor(sql, is_sampled ? PARAM_COUNT : 1, types, CURSOR_OPT_GENERIC_PLAN);

	if (plan == NULL)
		elog(ERROR, "could not prepare the search: %s", SPI_result_code_string(SPI_result));
	return plan;
}

/*
 * Runs one search and counts the rows within `*kth_distance`, which it then sets to the largest of their
 * distances.
 */
static int
run_search(SPIPlanPtr plan, Datum *parameters, double *kth_distance)
{
	const double max_distance = *kth_distance;
	int hit_count = 0;

	if (SPI_execute_plan(plan, parameters, NULL, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not search the table");
	for (uint64 row = 0; row < SPI_processed; row++)
	{
		bool is_null;
		const Datum distance = SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1, &is_null);

		if (!is_null && DatumGetFloat8(distance) <= max_distance)
		{
			*kth_distance = DatumGetFloat8(distance);
			hit_count++;
		}
	}
	SPI_freetuptable(SPI_tuptable);
	return hit_count;
}

static void
set_local_guc(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/* Returns NaN if no query has a neighbor. Rows whose distance is NULL or NaN are not neighbors. */
static double
measure_recall(const IndexSql *index_sql, const QuerySet *queries, int k)
{
	double *kth_distances = palloc(queries->count * sizeof(double));
	double expected_count = 0;
	double hit_count = 0;

	set_local_guc("enable_seqscan", "off");
	set_local_guc("enable_indexscan", "on");
	set_local_guc("jit", "off");

	const int guc_nest_level = NewGUCNestLevel();
	SPIPlanPtr plan = prepare_search(index_sql, k, queries->is_sampled);

	set_local_guc("nnembed.recall", "1");
	for (int i = 0; i < queries->count; i++)
	{
		kth_distances[i] = get_float8_infinity();
		expected_count += run_search(plan, queries->parameters[i], &kth_distances[i]);
	}
	AtEOXact_GUC(false, guc_nest_level);

	plan = prepare_search(index_sql, k, queries->is_sampled);
	for (int i = 0; i < queries->count; i++)
		hit_count += run_search(plan, queries->parameters[i], &kth_distances[i]);
	return expected_count > 0 ? hit_count / expected_count : get_float8_nan();
}

static double
measure_recall_with_index(Oid index, const IndexSql *index_sql, const QuerySet *queries, int k)
{
	/* The planner might prefer any of the table's other indexes. */
	List *previous_indexes = nn_index_list_force(find_all_inheritors(index, NoLock, NULL));
	volatile double recall;

	PG_TRY();
	{
		recall = measure_recall(index_sql, queries, k);
	}
	PG_FINALLY();
	{
		nn_index_list_force(previous_indexes);
	}
	PG_END_TRY();
	return recall;
}

static int
get_count_arg(FunctionCallInfo fcinfo, int position, const char *name, int max_value)
{
	const int count = DatumGetInt32(nn_get_required_arg(fcinfo, position, name));

	if (count < 1 || count > max_value)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("%s must be between 1 and %d", name, max_value));
	return count;
}

PG_FUNCTION_INFO_V1(nnembed_recall);

Datum
nnembed_recall(PG_FUNCTION_ARGS)
{
	const Oid oid = DatumGetObjectId(nn_get_required_arg(fcinfo, 0, "index"));
	const int k = get_count_arg(fcinfo, 1, "k", MAX_K);
	const int sample_count = get_count_arg(fcinfo, 2, "samples", MAX_QUERIES);
	ArrayType *query_array = PG_ARGISNULL(3) ? NULL : PG_GETARG_ARRAYTYPE_P(3);
	Relation index = open_index(oid);
	const bool as_owner = must_run_as_owner(index);
	const NnSavedUserContext saved_context =
	    as_owner ? nn_index_switch_to_owner(index) : (NnSavedUserContext){0};
	const int guc_nest_level = NewGUCNestLevel();

	/* The index's expression is deparsed and parsed again, so its float constants must round-trip. */
	set_local_guc("extra_float_digits", "3");
	SPI_connect();

	const IndexSql index_sql = deparse_index(index);
	const QuerySet queries =
	    query_array == NULL ? sample_queries(&index_sql, sample_count) : split_query_array(query_array);
	const double recall = measure_recall_with_index(oid, &index_sql, &queries, k);

	SPI_finish();
	AtEOXact_GUC(false, guc_nest_level);
	if (as_owner)
		nn_restricted_end_operation(saved_context);
	relation_close(index, NoLock);
	if (isnan(recall))
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(recall);
}
