/* The changes that the custom scan needs in the plan above it, when it serves a join. */
#ifndef NN_PLANNER_JOINS_H
#define NN_PLANNER_JOINS_H

#include "nodes/pathnodes.h"

/* LIMIT + OFFSET, or a default if it is not constant. Infinity if there is no LIMIT. */
double nn_joins_estimate_limit(const PlannerInfo *root);

/* Installs the planner hooks for joins and for ORDER BY. */
void nn_joins_init(void);

#endif
