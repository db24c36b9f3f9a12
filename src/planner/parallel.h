/* Spreads a join that searches once for each outer row over parallel workers. */
#ifndef NN_PLANNER_PARALLEL_H
#define NN_PLANNER_PARALLEL_H

#include "nodes/pathnodes.h"

/* If `outer` is one plain table, adds a partial path to it with workers enough for one search for each row.
 */
void nn_parallel_add_outer_scan(PlannerInfo *root, Relids outer, Cost search_cost);

/* Marks as parallel safe the paths of a LATERAL subquery that search an index, where safety.h allows it. */
void nn_parallel_mark_subquery_safe(PlannerInfo *root, RelOptInfo *rel);

#endif
