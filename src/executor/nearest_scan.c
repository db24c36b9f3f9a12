/* The executor methods of the custom scan. */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "executor/instrumentation.h"
#include "executor/nearest_scan.h"
#include "index/scan/results.h"
#include "index/scan/shared_topk.h"
#include "index/storage/options.h"
#include "pg/explain_compat.h"

typedef struct NearestScanState
{
	NnInstrumentedScan base;
	uint32 flags;
	Relation index;
	NnSearch *search;
	ExprState *expressions[NN_SCAN_EXPRESSION_COUNT];
	ExprState *row_quals;      /* the quals before the first that reads the distance */
	ExprState *distance_quals; /* the rest */
	ProjectionInfo *columns;   /* from the heap tuple to the scan tuple */
	NnResults *results;        /* NULL until the first row is requested */
} NearestScanState;

static Oid
get_private(const NearestScanState *scan, int position)
{
	return list_nth_oid(scan->base.plan->custom_private, position);
}

/* Fills the scan's slot from the row that the search last fetched, and its distance if that is known. */
static TupleTableSlot *
load_columns(NearestScanState *scan, const NnHit *hit)
{
	ExprContext *context = scan->base.node.ss.ps.ps_ExprContext;

	ResetExprContext(context);
	context->ecxt_scantuple = scan->search->heap_fetch.slot;

	TupleTableSlot *slot = ExecProject(scan->columns);

	if (hit != NULL)
	{
		slot->tts_values[slot->tts_nvalid - 1] = Float8GetDatum(hit->distance);
		slot->tts_isnull[slot->tts_nvalid - 1] = hit->is_null;
	}
	context->ecxt_scantuple = slot;
	return slot;
}

/* Counts what an Index Scan node would in pg_stat_user_indexes: the rows returned or removed by a qual. */
static void
count_index_tuple(const NearestScanState *scan)
{
	pgstat_count_index_tuples(scan->index, 1);
	pgstat_count_heap_fetch(scan->index);
}

static bool
check_quals(void *filter_arg, const NnHit *hit)
{
	NearestScanState *scan = filter_arg;

	load_columns(scan, hit);
	if (ExecQual(hit ? scan->distance_quals : scan->row_quals, scan->base.node.ss.ps.ps_ExprContext))
		return true;
	count_index_tuple(scan);
	if (!(scan->flags & NN_SCAN_HIDE_INSTRUMENTATION))
		InstrCountFiltered1(scan, 1);
	return false;
}

static bool
has_distance_column(const CustomScan *plan, Node *qual)
{
	Bitmapset *columns = NULL;

	pull_varattnos(qual, INDEX_VAR, &columns);
	return bms_is_member(list_length(plan->custom_scan_tlist) - FirstLowInvalidHeapAttributeNumber, columns);
}

/* Keeps the planner's order, so that a row which an earlier qual rejects never has its distance computed. */
static void
split_quals(NearestScanState *scan)
{
	PlanState *state = &scan->base.node.ss.ps;
	List *quals = state->plan->qual;
	List *subplans = list_copy(state->subPlan);
	int row_qual_count = 0;

	while (row_qual_count < list_length(quals) &&
	       !has_distance_column(scan->base.plan, list_nth(quals, row_qual_count)))
		row_qual_count++;
	scan->distance_quals = ExecInitQual(list_copy_tail(quals, row_qual_count), state);
	scan->row_quals = scan->distance_quals == NULL
	                      ? state->qual
	                      : ExecInitQual(list_truncate(list_copy(quals), row_qual_count), state);

	/* The subplans of these quals are in the list already, from the initialization of state->qual. */
	state->subPlan = subplans;
}

static void
begin_scan(CustomScanState *node, EState *estate, int flags)
{
	NearestScanState *scan = (NearestScanState *) node;

	nn_instrumentation_begin(&scan->base, flags);

	const CustomScan *plan = scan->base.plan;

	Assert(!(flags & (EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK)));
	Assert(list_length(plan->custom_exprs) == NN_SCAN_EXPRESSION_COUNT);
	scan->flags = get_private(scan, NN_PRIVATE_FLAGS);
	for (int i = 0; i < NN_SCAN_EXPRESSION_COUNT; i++)
		scan->expressions[i] = ExecInitExpr(list_nth(plan->custom_exprs, i), &node->ss.ps);
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	List *columns = list_copy(plan->custom_scan_tlist);

	llast(columns) = makeTargetEntry((Expr *) makeNullConst(FLOAT8OID, -1, InvalidOid),
	                                 (AttrNumber) list_length(columns), NULL, false);
	scan->columns =
	    ExecBuildProjectionInfo(columns, node->ss.ps.ps_ExprContext, node->ss.ss_ScanTupleSlot, NULL, NULL);
	split_quals(scan);
	Assert(scan->distance_quals == NULL || scan->flags & NN_SCAN_EXACT);
	scan->index = index_open(get_private(scan, NN_PRIVATE_INDEX),
	                         exec_rt_fetch(plan->scan.scanrelid, estate)->rellockmode);
}

static void
begin_search(NearestScanState *scan)
{
	const EState *estate = scan->base.node.ss.ps.state;

	PredicateLockRelation(scan->index, estate->es_snapshot);
	scan->search = nn_search_begin(scan->index, scan->base.node.ss.ss_currentRelation, estate->es_snapshot);
	scan->search->row_filter = scan->row_quals ? check_quals : NULL;
	scan->search->distance_filter = scan->distance_quals ? check_quals : NULL;
	scan->search->filter_arg = scan;
}

static Datum
evaluate_expression(const NearestScanState *scan, NnScanExpression position, bool *is_null)
{
	return ExecEvalExprSwitchContext(scan->expressions[position], scan->base.node.ss.ps.ps_ExprContext,
	                                 is_null);
}

static bool
check_guard(const NearestScanState *scan)
{
	bool is_null;
	const Datum result = evaluate_expression(scan, NN_SCAN_GUARD, &is_null);

	return !is_null && DatumGetBool(result);
}

/* LIMIT + OFFSET. The Limit node above has already rejected negative values. */
static int64
compute_limit(const NearestScanState *scan)
{
	bool no_limit;
	bool no_offset;
	const Datum limit = evaluate_expression(scan, NN_SCAN_LIMIT, &no_limit);
	const Datum offset = evaluate_expression(scan, NN_SCAN_OFFSET, &no_offset);
	int64 sum;

	if (no_limit || pg_add_s64_overflow(DatumGetInt64(limit), no_offset ? 0 : DatumGetInt64(offset), &sum))
		return PG_INT64_MAX;
	return Max(1, sum);
}

static double
compute_radius(const NearestScanState *scan)
{
	bool is_null;
	const Datum datum = evaluate_expression(scan, NN_SCAN_RADIUS, &is_null);
	const double bound = is_null ? -INFINITY : DatumGetFloat8(datum);

	return isnan(bound) ? INFINITY : nn_radius_add_tolerance(bound);
}

static double
get_recall(const NearestScanState *scan)
{
	return scan->flags & NN_SCAN_EXACT ? 1 : nn_index_get_recall(scan->index);
}

/*
 * The top-k distances that this query's partitions share, or NULL. Workers start partitions in no fixed
 * order.
 */
static NnSharedTopK *
attach_shared_topk(const NearestScanState *scan)
{
	const CustomScan *plan = scan->base.plan;

	if (!(scan->flags & NN_SCAN_SHARES_BOUND) || (plan->scan.plan.parallel_safe && IsInParallelMode()))
		return NULL;

	Datum *shared =
	    &scan->base.node.ss.ps.state->es_param_exec_vals[get_private(scan, NN_PRIVATE_BOUND_PARAMETER)].value;

	if (DatumGetPointer(*shared) == NULL)
		*shared = PointerGetDatum(nn_shared_topk_create());
	nn_shared_topk_begin_partition((NnSharedTopK *) DatumGetPointer(*shared), plan->scan.plan.plan_node_id);
	return (NnSharedTopK *) DatumGetPointer(*shared);
}

static void
start_query(NearestScanState *scan)
{
	bool is_null;
	const bool is_iterative = scan->flags & NN_SCAN_ITERATIVE;
	const int64 limit = compute_limit(scan);
	const NnSearchRequest request = {
	    .limit = is_iterative ? PG_INT64_MAX : limit,
	    .expected_rows = is_iterative ? limit : 0,
	    .shared_topk = attach_shared_topk(scan),
	    .similarity_offset = DatumGetFloat8(evaluate_expression(scan, NN_SCAN_SIMILARITY_OFFSET, &is_null)),
	    .recall = get_recall(scan),
	    .keep_ties = scan->flags & NN_SCAN_KEEP_TIES,
	    .nulls_first = scan->flags & NN_SCAN_NULLS_FIRST,
	    .nans_first = scan->flags & NN_SCAN_NANS_FIRST};
	const Datum query = evaluate_expression(scan, NN_SCAN_QUERY, &is_null);

	if (scan->search == NULL)
		begin_search(scan);
	nn_search_set_query(scan->search, query, is_null, compute_radius(scan));
	scan->results = nn_results_begin(scan->search, request);
}

static TupleTableSlot *
get_next_tuple(CustomScanState *node)
{
	NearestScanState *scan = (NearestScanState *) node;
	NnHit hit;

	CHECK_FOR_INTERRUPTS();
	if (scan->results == NULL && check_guard(scan))
		start_query(scan);
	if (scan->results == NULL || !nn_results_next(scan->results, &hit))
		return ExecClearTuple(node->ss.ss_ScanTupleSlot);
	if (!nn_heap_fetch_tuple(&scan->search->heap_fetch, hit.tid))
		elog(ERROR, "a row that was just found is no longer visible");

	TupleTableSlot *slot = load_columns(scan, &hit);

	count_index_tuple(scan);

	/* For WHERE CURRENT OF. */
	slot->tts_tid = scan->search->heap_fetch.slot->tts_tid;
	slot->tts_tableOid = RelationGetRelid(node->ss.ss_currentRelation);
	return node->ss.ps.ps_ProjInfo ? ExecProject(node->ss.ps.ps_ProjInfo) : slot;
}

static void
restart_scan(CustomScanState *node)
{
	((NearestScanState *) node)->results = NULL;
	ExecScanReScan(&node->ss);
}

static void
end_scan(CustomScanState *node)
{
	NearestScanState *scan = (NearestScanState *) node;

	if (scan->search != NULL)
	{
		nn_instrumentation_report(&scan->base, &scan->search->counters);
		nn_search_end(scan->search);
	}
	if (scan->index != NULL)
		index_close(scan->index, NoLock);
}

static void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *state)
{
	const NearestScanState *scan = (NearestScanState *) node;
	const CustomScan *plan = scan->base.plan;
	const char *index = get_rel_name(get_private(scan, NN_PRIVATE_INDEX));
	List *names = set_deparse_context_plan(state->deparse_cxt, node->ss.ps.plan, ancestors);
	Node *distance = (Node *) llast_node(TargetEntry, plan->custom_scan_tlist)->expr;

	ExplainPropertyText("Index Name", state->format == EXPLAIN_FORMAT_TEXT ? quote_identifier(index) : index,
	                    state);
	ExplainPropertyText("Order By", deparse_expression(distance, names, state->verbose, false), state);
	if (!state->analyze || node->ss.ps.instrument == NULL || node->ss.ps.instrument->nloops == 0 ||
	    scan->flags & NN_SCAN_HIDE_INSTRUMENTATION)
		return;
	ExplainPropertyFloat("Recall", NULL, get_recall(scan), 3, state);
	nn_instrumentation_explain(&scan->base, scan->search ? scan->search->counters : (NnSearchCounters){0},
	                           state);
}

static Node *
create_scan_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {.CustomName = NN_CUSTOM_SCAN_NAME,
	                                          .BeginCustomScan = begin_scan,
	                                          .ExecCustomScan = get_next_tuple,
	                                          .EndCustomScan = end_scan,
	                                          .ReScanCustomScan = restart_scan,
	                                          .ExplainCustomScan = explain_scan};
	NearestScanState *scan = (NearestScanState *) newNode(sizeof(NearestScanState), T_CustomScanState);

	scan->base.node.methods = &methods;
	return (Node *) scan;
}

const CustomScanMethods nn_nearest_scan_methods = {.CustomName = NN_CUSTOM_SCAN_NAME,
                                                   .CreateCustomScanState = create_scan_state};

void
nn_nearest_scan_init(void)
{
	RegisterCustomScanMethods(&nn_nearest_scan_methods);
}
