/* Inspects trees of paths. */
#ifndef NN_PLANNER_PATH_TREE_H
#define NN_PLANNER_PATH_TREE_H

#include "nodes/pathnodes.h"

/* The elements of our custom path's custom_private. */
enum
{
	NN_PATH_PLAN_PRIVATE, /* the plan's custom_private */
	NN_PATH_EXPRESSIONS,  /* the plan's custom_exprs */
	NN_PATH_DISTANCE,
	NN_PATH_COLUMNS /* what later nodes read; the planner may replace the targets of the path and its table */
};

/* Whether the path is the custom scan, with all of these flags. */
bool nn_path_is_custom_scan(const Path *path, uint32 flags);

/* The paths directly under a node that can run in any process. NIL for a scan, and for any other node. */
List *nn_path_get_children(Path *path);

#endif
