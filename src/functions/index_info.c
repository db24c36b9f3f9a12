/* nnembed_index_info, which returns one row of the view nnembed_indexes. */
#include "postgres.h"

#include <math.h>

#include "access/relation.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rls.h"
#include "utils/timestamp.h"

#include "index/storage/index_stats.h"
#include "index/storage/list.h"
#include "index/storage/open.h"
#include "index/storage/options.h"
#include "index/storage/sq_page.h"
#include "maintenance/orphaned_index.h"
#include "maintenance/queue.h"
#include "maintenance/rebuild_policy.h"
#include "models/options.h"
#include "pg/metric.h"
#include "pg/sql_call.h"

/* Up to this size, rows are counted exactly: the sampled estimate is coarse, and counting is cheap. */
#define MAX_COUNTED_BLOCKS 256

enum
{
	COLUMN_METRIC,
	COLUMN_STATE,
	COLUMN_ROWS,
	COLUMN_BUILT_ROWS,
	COLUMN_BUILT_AT,
	COLUMN_MODEL,
	COLUMN_MODEL_MISSING,

	/* These depend on row values, so, as in pg_stats, only roles that can read every row see them. */
	COLUMN_REASON,
	COLUMN_DRIFT,
	COLUMN_REDUCER,
	COLUMN_DIMS,
	COLUMN_REDUCED_DIMS,
	COLUMN_CODE_BITS,
	COLUMN_LISTS,

	/* Those roles and members of pg_read_all_stats see these. */
	COLUMN_FAILURES,
	COLUMN_LAST_SQLSTATE,
	COLUMN_RETRY_AT,
	COLUMN_COUNT
};

static void
set_column(NullableDatum *row, int column, Datum value)
{
	row[column] = (NullableDatum){value, false};
}

static double
estimate_row_count(Relation index, const NnMeta *meta)
{
	NnSqIterator iterator = nn_sq_iterator_begin(index, meta);

	if (iterator.end_block > MAX_COUNTED_BLOCKS)
		return meta->stats.vector_count + meta->stats.null_count;

	double row_count = nn_list_get_entry_count(index, nn_list_get_special(NN_LIST_NAN), INFINITY) +
	                   nn_list_get_entry_count(index, nn_list_get_special(NN_LIST_NULL), INFINITY);

	while (nn_sq_iterator_next(&iterator))
		row_count += iterator.entry_count;
	return row_count;
}

static const char *
get_state_name(const NnMeta *meta, bool is_retraining)
{
	if (is_retraining)
		return "retraining";
	if (nn_policy_get_rebuild_reason(meta) != NN_REBUILD_NONE)
		return "due";
	return meta->trained ? "trained" : "untrained";
}

static void
set_public_columns(Relation index, const NnMeta *meta, bool is_retraining, NullableDatum *row)
{
	const char *model = pnstrdup(NameStr(meta->model), NAMEDATALEN);
	const char *requested_model = nn_index_get_model_option(index);

	set_column(row, COLUMN_METRIC, CStringGetTextDatum(nn_metric_get_name(meta->metric)));
	set_column(row, COLUMN_STATE, CStringGetTextDatum(get_state_name(meta, is_retraining)));
	set_column(row, COLUMN_ROWS, Int64GetDatum((int64) estimate_row_count(index, meta)));
	set_column(row, COLUMN_BUILT_ROWS, Int64GetDatum((int64) meta->built_row_count));
	if (meta->stats.built_at != 0)
		set_column(row, COLUMN_BUILT_AT, TimestampTzGetDatum(meta->stats.built_at));
	if (model[0] != '\0')
		set_column(row, COLUMN_MODEL, CStringGetTextDatum(model));
	set_column(row, COLUMN_MODEL_MISSING,
	           BoolGetDatum(requested_model != NULL && strcmp(requested_model, model) != 0));
}

static void
set_failure_columns(const NnMeta *meta, bool is_retraining, NullableDatum *row)
{
	/* An attempt counts as a failure until it ends. */
	const int failure_count = Max(0, meta->rebuild_state.failure_count - is_retraining);

	set_column(row, COLUMN_FAILURES, Int32GetDatum(failure_count));
	if (failure_count > 0 && !is_retraining)
	{
		set_column(row, COLUMN_LAST_SQLSTATE,
		           CStringGetTextDatum(unpack_sql_state(meta->rebuild_state.sqlstate)));
		set_column(row, COLUMN_RETRY_AT, TimestampTzGetDatum(meta->rebuild_state.retry_at));
	}
}

static void
set_restricted_columns(const NnMeta *meta, NullableDatum *row)
{
	const NnRebuildReason reason = nn_policy_get_rebuild_reason(meta);

	if (reason != NN_REBUILD_NONE)
		set_column(row, COLUMN_REASON, CStringGetTextDatum(nn_policy_get_reason_name(reason)));
	if (meta->dims != 0)
		set_column(row, COLUMN_DIMS, Int32GetDatum(meta->dims));
	if (!meta->trained)
		return;
	set_column(row, COLUMN_DRIFT,
	           Float4GetDatum((float) (rint(nn_stats_estimate_drift(meta) * 1000) / 1000)));
	set_column(row, COLUMN_REDUCER, CStringGetTextDatum(nn_model_get_method_name(meta->method)));
	set_column(row, COLUMN_REDUCED_DIMS, Int32GetDatum(meta->reduced_dims));
	set_column(row, COLUMN_CODE_BITS, Int32GetDatum(meta->code_bits));
	set_column(row, COLUMN_LISTS, Int32GetDatum(meta->stats.list_count));
}

static void
describe_index(Relation index, NullableDatum *row)
{
	const Oid table = index->rd_index->indrelid;
	const bool is_retraining = nn_queue_is_retraining(RelationGetRelid(index));
	const bool can_read_all_rows = pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
	                               check_enable_rls(table, InvalidOid, true) != RLS_ENABLED;
	NnMeta meta;

	nn_meta_read(index, &meta);
	for (int column = 0; column < COLUMN_COUNT; column++)
		row[column] = (NullableDatum){.isnull = true};
	set_public_columns(index, &meta, is_retraining, row);
	if (can_read_all_rows)
		set_restricted_columns(&meta, row);
	if (can_read_all_rows || has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS))
		set_failure_columns(&meta, is_retraining, row);
	nn_maintenance_request_if_needed(index, &meta, false);
}

PG_FUNCTION_INFO_V1(nnembed_index_info);

/*
 * Returns NULL unless the OID is a readable nnembed index; it may have been dropped since the view listed it.
 */
Datum
nnembed_index_info(PG_FUNCTION_ARGS)
{
	Relation index = try_relation_open(PG_GETARG_OID(0), AccessShareLock);
	NullableDatum row[COLUMN_COUNT];

	if (index == NULL)
		PG_RETURN_NULL();

	const bool is_nnembed =
	    index->rd_rel->relkind == RELKIND_INDEX && nn_index_is_nnembed(index->rd_rel->relam);
	const bool is_readable = is_nnembed && index->rd_index->indisready && !nn_is_orphaned_index(index) &&
	                         !RELATION_IS_OTHER_TEMP(index) &&
	                         (RelationIsPermanent(index) || !RecoveryInProgress());

	if (is_readable)
		describe_index(index, row);
	else if (is_nnembed && nn_is_orphaned_index(index))
		nn_maintenance_request_if_needed(index, &(NnMeta){0}, false);
	relation_close(index, AccessShareLock);
	if (!is_readable)
		PG_RETURN_NULL();
	return nn_return_composite(fcinfo, row, COLUMN_COUNT);
}
