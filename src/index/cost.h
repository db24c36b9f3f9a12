/* The cost of a plain index scan, and the terms that the custom scan's cost shares with it. */
#ifndef NN_INDEX_COST_H
#define NN_INDEX_COST_H

#include "nodes/pathnodes.h"

/* In units of cpu_operator_cost. */
#define NN_DISTANCE_COST 100 /* the declared COST of the distance functions */
#define NN_FETCH_COST 100    /* locating one heap tuple and fetching it */

/*
 * The factor, at most 1, for costs that grow with the table. pgvector declares that its operators cost almost
 * nothing, so the planner underestimates a sequential scan on its types; this underestimates ours equally.
 */
double nn_cost_get_discount(const IndexOptInfo *index);

/* The cost of one pass over all the SQ codes. */
Cost nn_cost_sq_pass(const IndexOptInfo *index);

/* The amcostestimate callback. Also rewrites a `path` that the access method could not run. */
void nn_amcostestimate(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup_cost,
                       Cost *total_cost, Selectivity *selectivity, double *correlation, double *page_count);

#endif
