/* The description of a custom path, which paths.c fills in, safety.c checks and custom_path.c builds. */
#ifndef NN_PLANNER_PATH_SPEC_H
#define NN_PLANNER_PATH_SPEC_H

#include "executor/nearest_scan.h"
#include "planner/match.h"

typedef struct NnPathSpec
{
	IndexOptInfo *index;
	NnDistanceMatch match;
	Expr *expressions[NN_SCAN_EXPRESSION_COUNT];
	uint32 flags;
	List *pathkeys;
	Relids required_outer; /* the scan runs once for each row of these */
	double limit;          /* the estimated LIMIT + OFFSET, or infinity */
} NnPathSpec;

#endif
