/* The cost of the custom scan. */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/spccache.h"

#include "index/cost.h"
#include "index/scan/approximate.h"
#include "index/scan/selectivity.h"
#include "index/storage/options.h"
#include "planner/cost.h"

/* Scanning one RaBitQ code, in units of cpu_operator_cost. */
#define RABITQ_CODE_COST 0.2

/* An approximate search scans about this many codes times sqrt(indexed rows * fetched rows). */
#define CODES_PER_SQRT_ROWS 6

/* The planner's default for an inequality is a third of the rows, but applications search small radii. */
#define MIN_RADIUS_SELECTIVITY 0.002

static bool
is_search_approximate(const IndexOptInfo *index, double limit)
{
	Relation relation = index_open(index->indexoid, NoLock);
	NnMeta meta;

	nn_meta_read(relation, &meta);

	const bool is_approximate = nn_approximate_can_search(&meta, limit, nn_index_get_recall(relation));

	index_close(relation, NoLock);
	return is_approximate;
}

/* As in a bitmap heap scan, a page's cost nears seq_page_cost as more of the table's pages are read. */
static Cost
compute_heap_page_cost(PlannerInfo *root, const RelOptInfo *rel, double row_count)
{
	const double page_count = index_pages_fetched(row_count, rel->pages, 0, root);
	double random_cost;
	double sequential_cost;

	get_tablespace_page_costs(rel->reltablespace, &random_cost, &sequential_cost);
	return page_count * (random_cost - Max(0, random_cost - sequential_cost) *
	                                       sqrt(Min(1, page_count / Max(1, rel->pages))));
}

Cost
nn_cost_nearest_scan(PlannerInfo *root, const NnSearchEstimate *search)
{
	const IndexOptInfo *index = search->index;
	const RelOptInfo *rel = index->rel;
	const double indexed_rows = Max(1, index->tuples);
	const double limit = Max(1, search->limit * search->limit_fraction);
	const double rows_in_radius = Max(1, indexed_rows * search->radius_selectivity);
	const double fetched_rows = Min(rows_in_radius, limit * Max(1, indexed_rows / search->filtered_rows));
	const double result_rows = Min(Min(limit, search->filtered_rows), fetched_rows);
	const Cost heap_cost =
	    compute_heap_page_cost(root, rel, fetched_rows) +
	    fetched_rows * (NN_FETCH_COST * cpu_operator_cost + rel->baserestrictcost.per_tuple) +
	    result_rows * NN_DISTANCE_COST * cpu_operator_cost;

	if (search->may_approximate && is_search_approximate(index, search->limit))
		return heap_cost + Min(indexed_rows, CODES_PER_SQRT_ROWS * sqrt(indexed_rows * fetched_rows)) *
		                       RABITQ_CODE_COST * cpu_operator_cost;
	return (search->radius_selectivity < 1 ? nn_cost_get_discount(index) : 1) * heap_cost +
	       nn_cost_sq_pass(index);
}

Cost
nn_cost_iterative_scan(const IndexOptInfo *index)
{
	return nn_cost_sq_pass(index) + index->tuples * (random_page_cost + NN_FETCH_COST * cpu_operator_cost);
}

double
nn_cost_estimate_radius_selectivity(PlannerInfo *root, const IndexOptInfo *index, Expr *query, Expr *radius)
{
	const Const *vector = (Const *) estimate_expression_value(root, (Node *) query);
	const Const *bound = (Const *) estimate_expression_value(root, (Node *) radius);

	if (!IsA(vector, Const) || !IsA(bound, Const) || vector->constisnull || bound->constisnull)
		return MIN_RADIUS_SELECTIVITY;

	Relation relation = index_open(index->indexoid, NoLock);
	const double selectivity =
	    nn_selectivity_estimate_radius(relation, vector->constvalue, DatumGetFloat8(bound->constvalue));

	index_close(relation, NoLock);
	return Max(MIN_RADIUS_SELECTIVITY, selectivity);
}
