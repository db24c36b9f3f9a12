/* The conditions that safety.h lists. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "pg/compat.h"
#include "planner/path_tree.h"
#include "planner/safety.h"

/* Row locks and DML can skip rows or recheck them with EvalPlanQual, which only the index scan supports. */
bool
nn_safety_can_scan_table(const PlannerInfo *root, const RelOptInfo *rel, const RangeTblEntry *entry)
{
	return root->parse->commandType == CMD_SELECT && root->rowMarks == NIL &&
	       entry->rtekind == RTE_RELATION && !entry->inh && entry->tablesample == NULL &&
	       rel->lateral_relids == NULL;
}

/* A partitionwise join would translate the outer columns in the path's quals, but not in its query vector. */
bool
nn_safety_can_parameterize(const RelOptInfo *rel)
{
	return !rel->consider_partitionwise_join;
}

/* The scan evaluates the LIMIT and OFFSET again, and must get the values that the Limit node got. */
bool
nn_safety_has_direct_limit(const PlannerInfo *root)
{
	const Query *query = root->parse;

	return query->limitCount != NULL && root->sort_pathkeys != NIL &&
	       nn_expression_is_scan_constant(query->limitCount) &&
	       nn_expression_is_scan_constant(query->limitOffset) && !query->hasAggs && !query->hasWindowFuncs &&
	       !query->hasTargetSRFs && query->groupClause == NIL && query->groupingSets == NIL &&
	       query->distinctClause == NIL && !root->hasHavingQual;
}

/*
 * The clauses that join the scan's table to the outer ones, pseudoconstant ones aside. Joins and Memoize
 * see those of a partition's top parent, which need not all have a translation for the partition.
 */
static List *
get_join_clauses(PlannerInfo *root, const NnPathSpec *spec)
{
	RelOptInfo *rel = spec->index->rel;
	RelOptInfo *parent =
	    IS_OTHER_REL(rel) ? find_base_rel(root, bms_singleton_member(rel->top_parent_relids)) : rel;
	List *clauses = nn_generate_join_equalities(root, root->all_baserels, spec->required_outer, parent);
	ListCell *cell;

	foreach(cell, parent->joininfo)
		if (!lfirst_node(RestrictInfo, cell)->pseudoconstant)
			clauses = lappend(clauses, lfirst(cell));
	return clauses;
}

/* A star-schema plan can join the other tables to each other above the scan, and so once for each of its
 * rows. */
static bool
has_volatile_clause_among(const PlannerInfo *root, Relids relids)
{
	ListCell *cell;

	for (int relid = -1; (relid = bms_next_member(relids, relid)) >= 0;)
		foreach(cell, root->simple_rel_array[relid]->joininfo)
			if (bms_is_subset(lfirst_node(RestrictInfo, cell)->required_relids, relids) &&
			    contain_volatile_functions(lfirst(cell)))
				return true;
	return false;
}

/* Memoize assumes that a column which its cache keys read affects the scan in no other way. */
static bool
is_query_in_cache_key(const NnPathSpec *spec, const List *join_clauses)
{
	List *columns = pull_var_clause((Node *) spec->match.query, PVC_RECURSE_PLACEHOLDERS);
	ListCell *clause_cell;
	ListCell *column_cell;

	foreach(clause_cell, join_clauses)
	{
		const RestrictInfo *clause = lfirst(clause_cell);

		foreach(column_cell, clause->can_join ? columns : NIL)
			if (nn_expression_contains((Node *) clause->clause, lfirst(column_cell)))
				return true;
	}
	return false;
}

/*
 * The k nearest of all the joined rows are among the k nearest for each outer row. The scan gets at most one
 * qual for each join clause, so equal counts show that it applies them all. It gets none for a volatile
 * clause that reads no column, nor, in a partition, for an equality that has two tables on one side.
 */
bool
nn_safety_can_truncate_per_outer_row(PlannerInfo *root, const NnPathSpec *spec)
{
	RelOptInfo *rel = spec->index->rel;

	if (root->join_info_list != NIL || !nn_safety_can_parameterize(rel))
		return false;

	const List *join_clauses = get_join_clauses(root, spec);
	const List *scan_quals = get_baserel_parampathinfo(root, rel, spec->required_outer)->ppi_clauses;

	return list_length(scan_quals) == list_length(join_clauses) &&
	       !has_volatile_clause_among(root, spec->required_outer) &&
	       !is_query_in_cache_key(spec, join_clauses);
}

/* Inner joins put their equalities in the sort key's equivalence class, and outer joins in joininfo. */
static bool
is_distance_merge_key(const NnPathSpec *spec)
{
	ListCell *cell;

	foreach(cell, spec->index->rel->joininfo)
	{
		const RestrictInfo *qual = lfirst(cell);

		if (qual->mergeopfamilies != NIL &&
		    nn_expression_contains((Node *) qual->clause, spec->match.distance))
			return true;
	}
	return linitial_node(PathKey, spec->pathkeys)->pk_eclass->ec_sources != NIL;
}

/* joins.c sorts the rows again under the LIMIT. A merge join and WITH TIES would see them unsorted. */
bool
nn_safety_can_relax_order(const PlannerInfo *root, const NnPathSpec *spec)
{
	return nn_expression_is_scan_constant((Node *) spec->match.query) && isfinite(spec->limit) &&
	       root->parse->limitOption != LIMIT_OPTION_WITH_TIES && !is_distance_merge_key(spec);
}

static bool
can_vary_between_scans(Node *node, void *unused)
{
	return node != NULL &&
	       ((IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC) || IsA(node, SubPlan) ||
	        IsA(node, AlternativeSubPlan) || expression_tree_walker(node, can_vary_between_scans, NULL));
}

/*
 * The scans cannot see a rescan of their parent, and infer one when a partition starts out of turn. A qual
 * that varies could prune other partitions in each execution.
 */
bool
nn_safety_can_share_bound(const PlannerInfo *root, const NnPathSpec *spec)
{
	const RelOptInfo *rel = spec->index->rel;

	return IS_OTHER_REL(rel) && spec->pathkeys != NIL &&
	       !(spec->flags & (NN_SCAN_ITERATIVE | NN_SCAN_EXACT)) &&
	       root->simple_rte_array[bms_singleton_member(rel->top_parent_relids)]->rtekind == RTE_RELATION &&
	       !can_vary_between_scans((Node *) extract_actual_clauses(rel->baserestrictinfo, false), NULL) &&
	       !can_vary_between_scans((Node *) extract_actual_clauses(rel->baserestrictinfo, true), NULL);
}

/*
 * consider_parallel covers the table's own quals and columns, but not a sort key or a LIMIT. Gather Merge
 * would depend on an iterative scan's order.
 */
bool
nn_safety_can_scan_in_worker(PlannerInfo *root, const RelOptInfo *rel, uint32 flags, List *expressions)
{
	return rel->consider_parallel && !(flags & NN_SCAN_ITERATIVE) &&
	       is_parallel_safe(root, (Node *) expressions);
}

/* One planned query level, and the PARAM_EXEC ids that joins in the same worker set for it. */
typedef struct WorkerLevel
{
	PlannerInfo *root;
	Bitmapset *lateral_params;
} WorkerLevel;

static Node *
replace_lateral_params(Node *node, void *level)
{
	const Param *param = (const Param *) node;

	if (node != NULL && IsA(node, Param) && param->paramkind == PARAM_EXEC &&
	    bms_is_member(param->paramid, ((WorkerLevel *) level)->lateral_params))
		return (Node *) makeNullConst(param->paramtype, param->paramtypmod, param->paramcollid);
	return expression_tree_mutator(node, replace_lateral_params, level);
}

static bool
is_unsafe_in_worker(Node *expression, void *level)
{
	return contain_subplans(expression) ||
	       !is_parallel_safe(((WorkerLevel *) level)->root, replace_lateral_params(expression, level));
}

/*
 * By now the planner has inlined SQL functions and views, expanded row-level security policies and pushed
 * down outer quals, so this sees all that the level evaluates. Its subqueries are levels of their own.
 */
static bool
is_level_safe(WorkerLevel *level)
{
	PlannerInfo *root = level->root;

	return root->init_plans == NIL && !is_unsafe_in_worker((Node *) root->append_rel_list, level) &&
	       !query_tree_walker(root->parse, is_unsafe_in_worker, level,
	                          QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES);
}

static bool
is_path_safe(WorkerLevel level, Path *path)
{
	List *children = nn_path_get_children(path);
	ListCell *cell;

	check_stack_depth();
	if (children == NIL)
		return (path->pathtype == T_SeqScan || IsA(path, IndexPath) || IsA(path, BitmapHeapPath) ||
		        nn_path_is_custom_scan(path, 0)) &&
		       get_rel_persistence(level.root->simple_rte_array[path->parent->relid]->relid) !=
		           RELPERSISTENCE_TEMP;
	if (IsA(path, SubqueryScanPath))
	{
		level = (WorkerLevel){path->parent->subroot, bms_copy(level.lateral_params)};
		foreach(cell, path->parent->subplan_params)
			level.lateral_params =
			    bms_add_member(level.lateral_params, lfirst_node(PlannerParamItem, cell)->paramId);
		if (level.root == NULL || !is_level_safe(&level))
			return false;
	}
	foreach(cell, children)
		if (!is_path_safe(level, lfirst(cell)))
			return false;
	return true;
}

/*
 * PostgreSQL keeps a subquery with a LIMIT out of workers, since each might choose other rows. A LATERAL one
 * runs again for each outer row in any case.
 */
bool
nn_safety_can_run_subquery_in_worker(PlannerInfo *root, Path *path)
{
	const RelOptInfo *rel = path->parent;

	return root->glob->parallelModeOK && rel->reloptkind == RELOPT_BASEREL && rel->lateral_relids != NULL &&
	       is_parallel_safe(root, (Node *) rel->reltarget->exprs) &&
	       is_parallel_safe(root, (Node *) rel->baserestrictinfo) &&
	       is_path_safe((WorkerLevel){root, NULL}, path);
}

/*
 * Under WITH TIES, the row count depends on which rows come first. A qual on the distance defines its rows
 * exactly; so does min(distance), which the planner rewrites as IS NOT NULL and LIMIT 1.
 */
bool
nn_safety_can_approximate(const PlannerInfo *root, const NnPathSpec *spec, List *quals)
{
	return spec->expressions[NN_SCAN_LIMIT] != NULL && root->parse->limitOption != LIMIT_OPTION_WITH_TIES &&
	       !nn_expression_contains((Node *) extract_actual_clauses(quals, false), spec->match.distance);
}

/* The clauses of one outer join have its relids, and are not pushed down. The join evaluates `clause` again.
 */
bool
nn_safety_can_guard_scan(const NnPathSpec *spec, const RestrictInfo *radius_clause,
                         const RestrictInfo *clause)
{
	return !radius_clause->is_pushed_down && !clause->is_pushed_down &&
	       bms_equal(clause->required_relids, radius_clause->required_relids) &&
	       bms_is_subset(clause->clause_relids, spec->required_outer) &&
	       !contain_volatile_functions((Node *) clause->clause) && !contain_subplans((Node *) clause->clause);
}
