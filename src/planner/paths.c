/* Finds the searches in a query, and adds a custom path for each where safety.h allows it. */
#include "postgres.h"

#include <math.h>

#include "nodes/makefuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "index/storage/open.h"
#include "pg/compat.h"
#include "planner/custom_path.h"
#include "planner/joins.h"
#include "planner/parallel.h"
#include "planner/paths.h"
#include "planner/safety.h"

static set_rel_pathlist_hook_type previous_hook;

/* Whether the query sorts first by the index's distance, nearest first. If so, records that order in spec. */
static bool
match_sort_key(PlannerInfo *root, NnPathSpec *spec)
{
	RelOptInfo *rel = spec->index->rel;
	SortGroupClause *clause = linitial(root->parse->sortClause);
	Node *key = get_sortgroupclause_expr(clause, root->processed_tlist);

	/* A column that an outer join can null matches no index, and may have no translation for a child. */
	if (!bms_is_subset(pull_varnos(root, key), root->all_baserels))
		return false;
	if (IS_OTHER_REL(rel))
		key = adjust_appendrel_attrs_multilevel(root, key, nn_get_child_arg(rel), nn_get_top_parent_arg(rel));
	if (!nn_match_distance((Expr *) key, spec->index, &spec->match) ||
	    get_opcode(clause->sortop) != (spec->match.is_descending ? F_FLOAT8GT : F_FLOAT8LT))
		return false;

	/* NaN sorts above every number. */
	spec->flags |= (clause->nulls_first ? NN_SCAN_NULLS_FIRST : 0) |
	               (spec->match.is_descending ? NN_SCAN_NANS_FIRST : 0);

	/* There is no pathkey where a qual makes the key constant. */
	spec->pathkeys = make_pathkeys_for_sortclauses(root, list_make1(clause), root->processed_tlist);
	return spec->pathkeys != NIL;
}

static void
add_per_outer_row_path(PlannerInfo *root, NnPathSpec spec, Relids other_relids)
{
	spec.required_outer = other_relids;
	spec.pathkeys = NIL;
	if (nn_safety_can_truncate_per_outer_row(root, &spec))
		nn_path_add_custom_scan(root, spec);
}

static void
add_iterative_path(PlannerInfo *root, NnPathSpec spec)
{
	spec.flags |= NN_SCAN_ITERATIVE;
	if (nn_safety_can_relax_order(root, &spec))
		nn_path_add_custom_scan(root, spec);
}

static void
add_top_k_paths(PlannerInfo *root, IndexOptInfo *index)
{
	const Query *query = root->parse;
	const RelOptInfo *rel = index->rel;
	NnPathSpec spec = {
	    .index = index,
	    .expressions =
	        {[NN_SCAN_LIMIT] = (Expr *) query->limitCount, [NN_SCAN_OFFSET] = (Expr *) query->limitOffset},
	    .limit = nn_joins_estimate_limit(root)};

	if (!nn_safety_has_direct_limit(root) || !match_sort_key(root, &spec))
		return;
	if (list_length(root->sort_pathkeys) > 1 || query->limitOption == LIMIT_OPTION_WITH_TIES)
		spec.flags |= NN_SCAN_KEEP_TIES;

	Relids other_relids =
	    bms_difference(root->all_baserels, IS_OTHER_REL(rel) ? rel->top_parent_relids : rel->relids);

	if (bms_is_empty(other_relids))
		nn_path_add_custom_scan(root, spec);
	else
	{
		add_per_outer_row_path(root, spec, other_relids);
		add_iterative_path(root, spec);
	}
}

/*
 * An outer join applies a clause on the outer row alone above the scan, where it is too late to keep an
 * invalid vector or a zero divisor from the radius clause. So the scan checks such clauses first.
 */
static Expr *
make_guard(const NnPathSpec *spec, const RestrictInfo *radius_clause)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, spec->index->rel->joininfo)
		if (nn_safety_can_guard_scan(spec, radius_clause, lfirst(cell)))
			clauses = lappend(clauses, lfirst_node(RestrictInfo, cell)->clause);
	return make_ands_explicit(clauses);
}

static void
add_radius_path(PlannerInfo *root, IndexOptInfo *index, RestrictInfo *qual)
{
	NnPathSpec spec = {.index = index, .limit = INFINITY};

	if (!restriction_is_securely_promotable(qual, index->rel) ||
	    nn_match_radius(qual->clause, index, &spec.match) == NULL)
		return;
	spec.required_outer = bms_difference(qual->clause_relids, index->rel->relids);
	if (bms_is_empty(spec.required_outer))
		spec.required_outer = NULL;
	else
		spec.expressions[NN_SCAN_GUARD] = make_guard(&spec, qual);
	nn_parallel_add_outer_scan(root, spec.required_outer, nn_path_add_custom_scan(root, spec));
}

static void
add_index_paths(PlannerInfo *root, IndexOptInfo *index)
{
	RelOptInfo *rel = index->rel;
	ListCell *cell;

	add_top_k_paths(root, index);
	foreach(cell, rel->baserestrictinfo)
		add_radius_path(root, index, lfirst(cell));
	foreach(cell, rel->joininfo)
		if (nn_safety_can_parameterize(rel) && join_clause_is_movable_to(lfirst(cell), rel))
			add_radius_path(root, index, lfirst(cell));
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Index relid, RangeTblEntry *entry)
{
	ListCell *cell;

	if (previous_hook != NULL)
		previous_hook(root, rel, relid, entry);
	if (entry->rtekind == RTE_SUBQUERY)
		nn_parallel_mark_subquery_safe(root, rel);
	if (rel->indexlist == NIL || IS_DUMMY_REL(rel) || !nn_safety_can_scan_table(root, rel, entry))
		return;
	foreach(cell, rel->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		if (nn_index_is_nnembed(index->relam) && !index->hypothetical && nn_is_index_scan_enabled(index) &&
		    (index->indpred == NIL || index->predOK))
			add_index_paths(root, index);
	}
}

void
nn_paths_init(void)
{
	previous_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_paths;
	nn_joins_init();
}
