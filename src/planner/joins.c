/*
 * Sorts the output of an iterative scan, and corrects the row estimate of a scan that runs for each outer
 * row.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "utils/fmgroids.h"

#include "pg/compat.h"
#include "planner/joins.h"
#include "planner/path_tree.h"
#include "planner/safety.h"

/* For a LIMIT that is not known until the plan runs. */
#define DEFAULT_LIMIT 10

static create_upper_paths_hook_type previous_upper_hook;
static set_join_pathlist_hook_type previous_join_hook;

double
nn_joins_estimate_limit(const PlannerInfo *root)
{
	const Const *count = (const Const *) root->parse->limitCount;

	if (count == NULL || (IsA(count, Const) && count->constisnull))
		return INFINITY;
	return root->limit_tuples > 0 ? root->limit_tuples : DEFAULT_LIMIT;
}

static Node *
make_int8_const(int64 value)
{
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
	                          FLOAT8PASSBYVAL);
}

static Node *
make_int8_call(Oid function, Node *left, Node *right)
{
	return (Node *) makeFuncExpr(function, INT8OID, list_make2(left, right), InvalidOid, InvalidOid,
	                             COERCE_EXPLICIT_CALL);
}

/* LIMIT + OFFSET, with no overflow. NULL is no LIMIT, and an OFFSET of 0. */
static Node *
make_row_count_expression(PlannerInfo *root)
{
	const Query *query = root->parse;
	Node *max_count = make_int8_const(PG_INT64_MAX / 2);

	if (query->limitOffset == NULL)
		return query->limitCount;

	CoalesceExpr *offset = makeNode(CoalesceExpr);

	offset->coalescetype = INT8OID;
	offset->args = list_make2(query->limitOffset, make_int8_const(0));
	return eval_const_expressions(
	    root, make_int8_call(F_INT8PL, make_int8_call(F_INT8SMALLER, query->limitCount, max_count),
	                         make_int8_call(F_INT8SMALLER, (Node *) offset, max_count)));
}

static bool
has_iterative_scan(const PlannerInfo *root)
{
	ListCell *cell;

	for (int i = 1; i < root->simple_rel_array_size; i++)
		foreach(cell, root->simple_rel_array[i] ? root->simple_rel_array[i]->pathlist : NIL)
			if (nn_path_is_custom_scan(lfirst(cell), NN_SCAN_ITERATIVE))
				return true;
	return false;
}

static bool
is_full_sort(const Path *path)
{
	return IsA(path, ProjectionPath) ? is_full_sort(((const ProjectionPath *) path)->subpath)
	                                 : IsA(path, SortPath);
}

/*
 * An iterative scan has pathkeys that its relaxed order does not satisfy. So every path that could rely on
 * them gets a Limit node for the rows needed, and a Sort above that. This replaces the members of
 * output->pathlist in place, for which the planner has no interface.
 */
static void
sort_relaxed_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
                   void *extra)
{
	ListCell *cell;

	if (previous_upper_hook != NULL)
		previous_upper_hook(root, stage, input, output, extra);
	if (stage != UPPERREL_ORDERED || bms_membership(root->all_baserels) != BMS_MULTIPLE ||
	    !has_iterative_scan(root))
		return;
	Assert(nn_safety_has_direct_limit(root));
	foreach(cell, output->pathlist)
	{
		if (is_full_sort(lfirst(cell)))
			continue;

		const int64 estimated_limit = (int64) Min(nn_joins_estimate_limit(root), PG_INT32_MAX);
		LimitPath *limit_path =
		    create_limit_path(root, output, lfirst(cell), NULL, make_row_count_expression(root),
		                      LIMIT_OPTION_COUNT, 0, estimated_limit);

		lfirst(cell) = create_sort_path(root, output, &limit_path->path, root->sort_pathkeys, -1);
	}
}

static bool
is_parameterized_search(Path *path)
{
	List *children = IsA(path, AppendPath) ? nn_path_get_children(path) : NIL;
	ListCell *cell;

	foreach(cell, children)
		if (is_parameterized_search(lfirst(cell)))
			return true;
	return path->param_info != NULL && nn_path_is_custom_scan(path, 0);
}

/*
 * The planner assumes that all paths of a join return the same number of rows. It would discard this nested
 * loop for a cheaper path that leaves far more rows to sort, so the loop is added again with its own row
 * count.
 */
static void
add_nestloop_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner, JoinType type,
                   JoinPathExtraData *extra)
{
	Path *outer_path = outer->cheapest_total_path;
	ListCell *cell;

	if (previous_join_hook != NULL)
		previous_join_hook(root, join, outer, inner, type, extra);
	if (type != JOIN_INNER || root->join_info_list != NIL || inner->reloptkind != RELOPT_BASEREL ||
	    outer_path->param_info != NULL)
		return;
	foreach(cell, inner->pathlist)
	{
		Path *inner_path = lfirst(cell);
		JoinCostWorkspace costs;

		if (!is_parameterized_search(inner_path) || !bms_is_subset(PATH_REQ_OUTER(inner_path), outer->relids))
			continue;
		nn_initial_cost_nestloop(root, &costs, type, outer_path, inner_path, extra);

		Path *nestloop = (Path *) create_nestloop_path(root, join, type, &costs, extra, outer_path,
		                                               inner_path, extra->restrictlist, NIL, NULL);

		nestloop->rows = Min(nestloop->rows, outer_path->rows * inner_path->rows);
		add_path(join, nestloop);
	}
}

void
nn_joins_init(void)
{
	previous_upper_hook = create_upper_paths_hook;
	create_upper_paths_hook = sort_relaxed_paths;
	previous_join_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = add_nestloop_paths;
}
