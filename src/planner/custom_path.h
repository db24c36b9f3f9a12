/* The custom scan's path and plan. */
#ifndef NN_PLANNER_CUSTOM_PATH_H
#define NN_PLANNER_CUSTOM_PATH_H

#include "planner/path_spec.h"

/* Adds the path to the index's table, and returns the cost of one scan. The caller checks safety.h first. */
Cost nn_path_add_custom_scan(PlannerInfo *root, NnPathSpec spec);

#endif
