/* The cost of the custom scan, in the planner's units. */
#ifndef NN_PLANNER_COST_H
#define NN_PLANNER_COST_H

#include "nodes/pathnodes.h"

typedef struct NnSearchEstimate
{
	const IndexOptInfo *index;
	double limit;
	double limit_fraction;     /* the fraction of the limit that this partition is expected to supply */
	double filtered_rows;      /* rows that pass the table's quals, apart from a radius */
	double radius_selectivity; /* 1 if there is no radius */
	bool may_approximate;
} NnSearchEstimate;

/* The total cost of one search. Reads the metapage of the index, which the planner has locked. */
Cost nn_cost_nearest_scan(PlannerInfo *root, const NnSearchEstimate *search);

/* What an iterative scan adds to that if it is read to the last row. */
Cost nn_cost_iterative_scan(const IndexOptInfo *index);

/*
 * The fraction of the index's rows within the radius: from a sample if both expressions fold to constants,
 * and otherwise a default.
 */
double nn_cost_estimate_radius_selectivity(PlannerInfo *root, const IndexOptInfo *index, Expr *query,
                                           Expr *radius);

#endif
