/*
 * PostgreSQL would not run a join that searches for each outer row in parallel, for two reasons. It keeps any
 * subquery with a LIMIT out of workers. And it counts workers by the outer table's pages, which are few where
 * the vectors are TOASTed.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "planner/parallel.h"
#include "planner/path_tree.h"
#include "planner/safety.h"

/* A worker must also load the index's codebook, so it needs this many times parallel_setup_cost of work. */
#define SETUP_COSTS_PER_WORKER 10

void
nn_parallel_add_outer_scan(PlannerInfo *root, Relids outer, Cost search_cost)
{
	int relid;

	if (!bms_get_singleton_member(outer, &relid))
		return;

	RelOptInfo *rel = find_base_rel(root, relid);
	const RangeTblEntry *entry = root->simple_rte_array[relid];

	if (!rel->consider_parallel || entry->rtekind != RTE_RELATION || entry->inh ||
	    entry->tablesample != NULL || !RELKIND_HAS_TABLE_AM(entry->relkind) || rel->lateral_relids != NULL ||
	    rel->rel_parallel_workers >= 0 || IS_DUMMY_REL(rel))
		return;

	const double useful_worker_count =
	    rel->rows * search_cost / Max(1, SETUP_COSTS_PER_WORKER * parallel_setup_cost);
	const int worker_count =
	    (int) Min(Min(useful_worker_count, rel->pages - 1.0), max_parallel_workers_per_gather);
	const Path *cheapest_path = rel->partial_pathlist ? linitial(rel->partial_pathlist) : NULL;

	if (worker_count <= (cheapest_path ? cheapest_path->parallel_workers : 0))
		return;

	/* add_partial_path would free the paths that this one beats, and a Gather may hold them already. */
	Path *path = create_seqscan_path(root, rel, NULL, worker_count);

	rel->partial_pathlist = cheapest_path && cheapest_path->total_cost < path->total_cost
	                            ? lappend(rel->partial_pathlist, path)
	                            : lcons(path, rel->partial_pathlist);
}

static bool
has_custom_scan(Path *path)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, nn_path_get_children(path))
		if (has_custom_scan(lfirst(cell)))
			return true;
	return nn_path_is_custom_scan(path, 0);
}

void
nn_parallel_mark_subquery_safe(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (!has_custom_scan(path) || !nn_safety_can_run_subquery_in_worker(root, path))
			continue;
		rel->consider_parallel = path->parallel_safe = true;
		nn_parallel_add_outer_scan(root, rel->lateral_relids, path->total_cost);
	}
}
