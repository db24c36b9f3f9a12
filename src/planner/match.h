/* Recognizes an index's distance in a query's expressions. */
#ifndef NN_PLANNER_MATCH_H
#define NN_PLANNER_MATCH_H

#include "nodes/pathnodes.h"

/* An expression that is monotonic in a distance: the distance itself, or a similarity computed from it. */
typedef struct NnDistanceMatch
{
	Expr *distance;
	Expr *query;
	bool is_descending; /* the expression is similarity_offset - distance */
	double similarity_offset;
} NnDistanceMatch;

/* Whether the expression has one value for a whole scan, and can safely be evaluated again. */
bool nn_expression_is_scan_constant(Node *expression);

/*
 * Matches `d`, `-d`, `d * -1` and `constant - d`, for a distance d from the index's column to a vector that
 * is scan-constant or reads other tables. Overwrites *match, which is valid only if this returns true.
 */
bool nn_match_distance(Expr *expression, IndexOptInfo *index, NnDistanceMatch *match);

/*
 * If the qual bounds such a distance from above, fills *match and returns an expression for the radius.
 * Otherwise returns NULL.
 */
Expr *nn_match_radius(Expr *qual, IndexOptInfo *index, NnDistanceMatch *match);

/* A double precision Const, in the current memory context. */
Expr *nn_make_float8_const(double value);

/* Whether any node of the expression is equal() to the subexpression. */
bool nn_expression_contains(Node *expression, void *subexpression);

#endif
