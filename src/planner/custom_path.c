/* Makes the custom scan's path and plan. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paramassign.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"

#include "planner/cost.h"
#include "planner/custom_path.h"
#include "planner/path_tree.h"
#include "planner/safety.h"

typedef struct ParamContext
{
	PlannerInfo *root;
	Index table;
} ParamContext;

/* The planner does this for a scan's quals and expressions, but not for its columns. */
static Node *
replace_outer_columns(Node *node, void *callback_arg)
{
	const ParamContext *context = callback_arg;

	if (node != NULL && IsA(node, Var) && ((Var *) node)->varno != (int) context->table)
		return (Node *) replace_nestloop_param_var(context->root, (Var *) node);
	return expression_tree_mutator(node, replace_outer_columns, callback_arg);
}

static List *
get_own_columns(const RelOptInfo *rel, List *expressions)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) expressions, PVC_RECURSE_PLACEHOLDERS))
		if (lfirst_node(Var, cell)->varno == (int) rel->relid)
			columns = lappend(columns, lfirst(cell));
	return columns;
}

static Plan *
create_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *clauses,
            List *children)
{
	CustomScan *plan = makeNode(CustomScan);
	List *quals = extract_actual_clauses(clauses, false);
	List *columns = list_concat(get_own_columns(rel, list_nth(path->custom_private, NN_PATH_COLUMNS)),
	                            get_own_columns(rel, quals));
	Node *distance = replace_outer_columns(list_nth(path->custom_private, NN_PATH_DISTANCE),
	                                       &(ParamContext){root, rel->relid});

	plan->methods = &nn_nearest_scan_methods;
	plan->flags = path->flags;
	plan->scan.scanrelid = rel->relid;
	plan->scan.plan.targetlist = targets;
	plan->scan.plan.qual = quals;
	plan->custom_private = list_nth(path->custom_private, NN_PATH_PLAN_PRIVATE);
	plan->custom_exprs = copyObject(list_nth(path->custom_private, NN_PATH_EXPRESSIONS));

	/* The planner points every later use of the distance at this column. */
	plan->custom_scan_tlist = add_to_flat_tlist(NIL, lappend(columns, distance));
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = NN_CUSTOM_SCAN_NAME,
                                               .PlanCustomPath = create_plan};

/* Returns the quals that bound the spec's distance, and makes the last of them the scan's radius. */
static List *
extract_radius_quals(NnPathSpec *spec, List *quals)
{
	List *radius_quals = NIL;
	ListCell *cell;

	foreach(cell, quals)
	{
		RestrictInfo *qual = lfirst(cell);
		NnDistanceMatch match;
		Expr *radius = nn_match_radius(qual->clause, spec->index, &match);

		if (radius != NULL && equal(match.distance, spec->match.distance) &&
		    restriction_is_securely_promotable(qual, spec->index->rel))
		{
			spec->expressions[NN_SCAN_RADIUS] = radius;
			radius_quals = lappend(radius_quals, qual);
		}
	}
	return radius_quals;
}

static List *
make_expression_list(NnPathSpec *spec)
{
	List *expressions = NIL;

	spec->expressions[NN_SCAN_QUERY] = spec->match.query;
	spec->expressions[NN_SCAN_SIMILARITY_OFFSET] = nn_make_float8_const(spec->match.similarity_offset);
	if (spec->expressions[NN_SCAN_GUARD] == NULL)
		spec->expressions[NN_SCAN_GUARD] = (Expr *) makeBoolConst(true, false);
	if (spec->expressions[NN_SCAN_RADIUS] == NULL)
		spec->expressions[NN_SCAN_RADIUS] = nn_make_float8_const(INFINITY);
	for (int i = 0; i < NN_SCAN_EXPRESSION_COUNT; i++)
		expressions =
		    lappend(expressions, spec->expressions[i] ? spec->expressions[i]
		                                              : (Expr *) makeNullConst(INT8OID, -1, InvalidOid));
	return expressions;
}

/* The executor parameter through which the query's partitions share a bound. The first to ask assigns it. */
static Oid
get_bound_parameter(PlannerInfo *root, const RelOptInfo *rel)
{
	ListCell *cell;

	for (Index i = rel->relid; i > 0; i--)
		foreach(cell, root->simple_rel_array[i] ? root->simple_rel_array[i]->pathlist : NIL)
			if (nn_path_is_custom_scan(lfirst(cell), NN_SCAN_SHARES_BOUND))
				return list_nth_oid(
				    list_nth(lfirst_node(CustomPath, cell)->custom_private, NN_PATH_PLAN_PRIVATE),
				    NN_PRIVATE_BOUND_PARAMETER);
	return assign_special_exec_param(root);
}

/* Of n equal partitions, the i-th supplies 1/i of the top k so far: about 1 + ln n times k in all. */
static double
estimate_limit_fraction(PlannerInfo *root, const NnPathSpec *spec)
{
	const RelOptInfo *rel = spec->index->rel;

	if (!(spec->flags & NN_SCAN_SHARES_BOUND))
		return 1;

	const double partition_count =
	    Max(1, find_base_rel(root, bms_singleton_member(rel->top_parent_relids))->rows / rel->rows);

	return (1 + log(partition_count)) / partition_count;
}

static void
set_costs(PlannerInfo *root, Path *path, const NnPathSpec *spec, List *radius_quals)
{
	const RelOptInfo *rel = path->parent;
	const double rows = path->param_info ? path->param_info->ppi_rows : rel->rows;
	const NnSearchEstimate estimate = {
	    .index = spec->index,
	    .limit = spec->limit,
	    .limit_fraction = estimate_limit_fraction(root, spec),
	    .filtered_rows =
	        rows / Max(1e-9, clauselist_selectivity(root, radius_quals, (int) rel->relid, JOIN_INNER, NULL)),
	    .radius_selectivity = radius_quals
	                              ? nn_cost_estimate_radius_selectivity(root, spec->index, spec->match.query,
	                                                                    spec->expressions[NN_SCAN_RADIUS])
	                              : 1,
	    .may_approximate = !(spec->flags & NN_SCAN_EXACT)};

	path->rows = Min(rows, spec->limit);
	path->startup_cost = path->total_cost = nn_cost_nearest_scan(root, &estimate);
	if (spec->flags & NN_SCAN_ITERATIVE)
	{
		path->rows = rows;
		path->total_cost += nn_cost_iterative_scan(spec->index);
	}
}

Cost
nn_path_add_custom_scan(PlannerInfo *root, NnPathSpec spec)
{
	RelOptInfo *rel = spec.index->rel;
	CustomPath *path = makeNode(CustomPath);
	ParamPathInfo *param_info = get_baserel_parampathinfo(root, rel, spec.required_outer);
	List *quals = list_concat_copy(rel->baserestrictinfo, param_info ? param_info->ppi_clauses : NIL);
	List *radius_quals = extract_radius_quals(&spec, quals);
	List *expressions = make_expression_list(&spec);

	if (!nn_safety_can_approximate(root, &spec, quals))
		spec.flags |= NN_SCAN_EXACT;
	if (root->qual_security_level > 0)
		spec.flags |= NN_SCAN_HIDE_INSTRUMENTATION;
	if (nn_safety_can_share_bound(root, &spec))
		spec.flags |= NN_SCAN_SHARES_BOUND;

	const Oid bound_parameter = spec.flags & NN_SCAN_SHARES_BOUND ? get_bound_parameter(root, rel) : 0;

	Assert(spec.expressions[NN_SCAN_LIMIT] != NULL || spec.pathkeys == NIL);
	Assert(spec.required_outer == NULL || (spec.pathkeys == NIL && nn_safety_can_parameterize(rel)));
	path->methods = &path_methods;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_private = list_make4(list_make3_oid(spec.index->indexoid, spec.flags, bound_parameter),
	                                  expressions, spec.match.distance, list_copy(rel->reltarget->exprs));
	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.param_info = param_info;
	path->path.pathkeys = spec.pathkeys;
	path->path.parallel_safe = nn_safety_can_scan_in_worker(
	    root, rel, spec.flags, list_make3(expressions, quals, spec.match.distance));
	set_costs(root, &path->path, &spec, radius_quals);

	const Cost cost = path->path.total_cost;

	add_path(rel, &path->path);
	return cost;
}
