/* The cost of a plain index scan. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/spccache.h"

#include "index/cost.h"
#include "pg/compat.h"

/* Bounding the distance of one SQ code, in units of cpu_operator_cost. */
#define SQ_CODE_COST 2

double
nn_cost_get_discount(const IndexOptInfo *index)
{
	const Cost seq_scan_cost =
	    (index->rel->pages + 1) * seq_page_cost + index->tuples * (cpu_tuple_cost + cpu_operator_cost);

	if (index->opcintype[0] == ANYARRAYOID || seq_scan_cost <= 0)
		return 1;
	return seq_scan_cost / (seq_scan_cost + index->tuples * NN_DISTANCE_COST * cpu_operator_cost);
}

/* The pages are read in order, and usually from memory. */
Cost
nn_cost_sq_pass(const IndexOptInfo *index)
{
	double page_cost;

	get_tablespace_page_costs(index->reltablespace, NULL, &page_cost);
	return nn_cost_get_discount(index) *
	       (index->pages * page_cost / 2 + index->tuples * SQ_CODE_COST * cpu_operator_cost);
}

/*
 * The planner builds index paths that the access method could not run, and shows them to it only here. Each
 * becomes one that it can run, so that no result depends on a cost.
 */
static void
restrict_index_path(PlannerInfo *root, IndexPath *path)
{
	/* The index yields the order of the first distance only. */
	if (list_length(path->indexorderbys) > 1)
	{
		path->indexorderbys = list_make1(linitial(path->indexorderbys));
		path->indexorderbycols = list_make1_int(linitial_int(path->indexorderbycols));
		path->path.pathkeys = list_make1(linitial(path->path.pathkeys));
	}

	/* A query that reads no column gets an index-only scan, which needs pins that the scan does not keep. */
	path->path.pathtype = T_IndexScan;

	/* The planner checks the table's quals and columns, but workers may lack a parameter of the ORDER BY. */
	path->path.parallel_safe =
	    path->path.parallel_safe && is_parallel_safe(root, (Node *) path->indexorderbys);
}

void
nn_amcostestimate(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup_cost, Cost *total_cost,
                  Selectivity *selectivity, double *correlation, double *page_count)
{
	const IndexOptInfo *index = path->indexinfo;

	restrict_index_path(root, path);
	*selectivity = Min(1, index->tuples / Max(1, index->rel->tuples));
	*correlation = 0;
	*page_count = index->pages;
	*startup_cost = nn_cost_sq_pass(index) + random_page_cost;
	*total_cost = 2 * *startup_cost +
	              index->tuples * (cpu_tuple_cost + (NN_FETCH_COST + NN_DISTANCE_COST) * cpu_operator_cost);

	/* A LIMIT is charged a fraction of a whole scan, in which heap pages repeat. Its few rows share no page.
	 */
	if (root->parse->limitCount != NULL)
		*total_cost += index->tuples * random_page_cost;

	/* With no distance to sort by, as in count(*), even a disabled sequential scan is better. */
	if (path->indexorderbys == NIL)
	{
		*startup_cost += 2 * disable_cost;
		*total_cost += 2 * disable_cost;
		nn_path_set_disabled_nodes(&path->path, 2);
	}
}
