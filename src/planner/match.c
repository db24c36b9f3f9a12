/* Recognizes an index's distance in a query's expressions. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "planner/match.h"

/* Subtracting from a larger constant could round away more than nn_radius_add_tolerance allows for. */
#define MAX_SIMILARITY_OFFSET 1000

bool
nn_expression_is_scan_constant(Node *expression)
{
	return !contain_var_clause(expression) && !contain_volatile_functions(expression) &&
	       !contain_subplans(expression);
}

static bool
has_column_of(Node *node, void *rel)
{
	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varno == (int) ((RelOptInfo *) rel)->relid;
	return node != NULL && (IsA(node, PlaceHolderVar) || expression_tree_walker(node, has_column_of, rel));
}

/* As nn_expression_is_scan_constant, but it may read the row of another table. */
static bool
is_constant_per_outer_row(const IndexOptInfo *index, Expr *expression)
{
	return !has_column_of((Node *) expression, index->rel) &&
	       !contain_volatile_functions((Node *) expression) && !contain_subplans((Node *) expression);
}

static bool
match_operator(Expr *expression, IndexOptInfo *index, NnDistanceMatch *match)
{
	if (!IsA(expression, OpExpr) ||
	    !get_op_opfamily_sortfamily(((OpExpr *) expression)->opno, index->opfamily[0]))
		return false;

	List *operands = ((OpExpr *) expression)->args;

	match->distance = expression;
	for (int side = 0; side < 2; side++)
	{
		match->query = list_nth(operands, 1 - side);
		if (match_index_to_operand(list_nth(operands, side), 0, index) &&
		    is_constant_per_outer_row(index, match->query))
			return true;
	}
	return false;
}

Expr *
nn_make_float8_const(double value)
{
	return (Expr *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8), Float8GetDatum(value), false,
	                          FLOAT8PASSBYVAL);
}

/* NaN unless the operand is a constant. */
static double
get_constant_value(const Node *operand)
{
	const Const *constant = (const Const *) operand;

	return IsA(operand, Const) && !constant->constisnull ? DatumGetFloat8(constant->constvalue) : NAN;
}

bool
nn_match_distance(Expr *expression, IndexOptInfo *index, NnDistanceMatch *match)
{
	*match = (NnDistanceMatch){0};
	if (!IsA(expression, OpExpr))
		return false;

	List *operands = ((OpExpr *) expression)->args;

	match->is_descending = true;
	switch (get_opcode(((OpExpr *) expression)->opno))
	{
		case F_FLOAT8UM:
			return match_operator(linitial(operands), index, match);
		case F_FLOAT8MI:
			match->similarity_offset = get_constant_value(linitial(operands));
			return fabs(match->similarity_offset) <= MAX_SIMILARITY_OFFSET &&
			       match_operator(lsecond(operands), index, match);
		case F_FLOAT8MUL:
			if (get_constant_value(linitial(operands)) == -1)
				return match_operator(lsecond(operands), index, match);
			return get_constant_value(lsecond(operands)) == -1 &&
			       match_operator(linitial(operands), index, match);
		default:
			match->is_descending = false;
			return match_operator(expression, index, match);
	}
}

Expr *
nn_match_radius(Expr *qual, IndexOptInfo *index, NnDistanceMatch *match)
{
	if (!is_opclause(qual))
		return NULL;

	List *operands = ((OpExpr *) qual)->args;
	const Oid function = get_opcode(((OpExpr *) qual)->opno);
	const bool is_commuted = function == F_FLOAT8GT || function == F_FLOAT8GE;

	if (!is_commuted && function != F_FLOAT8LT && function != F_FLOAT8LE)
		return NULL;

	Expr *lesser = list_nth(operands, is_commuted);
	Expr *greater = list_nth(operands, !is_commuted);

	if (nn_match_distance(lesser, index, match) && !match->is_descending &&
	    is_constant_per_outer_row(index, greater))
		return greater;
	if (!nn_match_distance(greater, index, match) || !match->is_descending ||
	    !is_constant_per_outer_row(index, lesser))
		return NULL;
	return (Expr *) makeFuncExpr(F_FLOAT8MI, FLOAT8OID,
	                             list_make2(nn_make_float8_const(match->similarity_offset), lesser),
	                             InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

bool
nn_expression_contains(Node *expression, void *subexpression)
{
	return expression != NULL && (equal(expression, subexpression) ||
	                              expression_tree_walker(expression, nn_expression_contains, subexpression));
}
