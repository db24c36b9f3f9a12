"""Productions of quals."""

from dataclasses import replace

from expressions import (
    add_parameter,
    build_correlated_lookup,
    build_distance,
    build_float,
    build_uncorrelated_lookup,
    choose_integer_column,
    choose_sublink_scope,
)
from grammar import INTEGER_OPERAND, INTEGER_VALUE, PREDICATE, QUERY, Context
from model import FLOAT, INTEGER, Expression, Request, Scope, filter_by_type, get_stability
from schema import MAKERS, NOTES, QUERIES, SMALL_ITEMS


def build_predicate(sql: str, *operands: Expression) -> Expression:
    return Expression(sql, "boolean", get_stability(operands))


def build_radius(context: Context, scope: Scope, value: Expression) -> Expression:
    radius = Expression(f"({context.random.uniform(*value.thresholds):.2f})::float8", FLOAT)
    outer_floats = filter_by_type(scope.outer_columns, FLOAT)
    if outer_floats and context.draw_feature("outer_radius", 0.3):
        return context.random.choice(outer_floats)
    if context.draw_feature("computed_radius", 0.15):
        operand = INTEGER_OPERAND.expand(context, scope)
        return Expression(f"({radius.sql} + {operand.sql} % 10 / 50::float8)", FLOAT, operand.stability)
    if context.draw_feature("special_radius", 0.06):
        special = context.random.choice(["NULL", "'NaN'", "'Infinity'", "'-Infinity'", "0"])
        radius = Expression(f"{special}::float8", FLOAT)
    return add_parameter(context, scope, radius)


def build_threshold(context: Context, scope: Scope) -> Expression:
    value = build_float(context, scope)
    radius = build_radius(context, scope, value)
    is_lower_bound = value.is_similarity != context.draw_feature("far_threshold", 0.08)
    left, right = (radius, value) if is_lower_bound else (value, radius)
    form = context.random.choice(["{0} < {1}", "{0} <= {1}", "{1} > {0}", "{1} >= {0}"])
    return build_predicate(form.format(left.sql, right.sql), value, radius)


@PREDICATE.add(25)
def generate_threshold(context: Context, scope: Scope) -> Expression:
    return build_threshold(context, scope)


@PREDICATE.add(25)
def generate_comparison(context: Context, scope: Scope) -> Expression:
    value = INTEGER_VALUE.expand(context, scope)
    operand = INTEGER_OPERAND.expand(context, scope)
    operator = context.random.choice(["=", "=", "=", "<>", "<>", "<=", ">", ">"])
    return build_predicate(f"{value.sql} {operator} {operand.sql}", value, operand)


@PREDICATE.add(80)
def generate_sublink_in_function(context: Context, scope: Scope) -> Expression | None:
    """A sublink that the calling query does not contain until the planner inlines the function."""
    if not scope.is_function_body:
        return None
    value = choose_integer_column(context, scope)
    is_correlated = context.draw_boolean(0.4)
    lookup = build_correlated_lookup(context, scope) if is_correlated else build_uncorrelated_lookup(context)
    return build_predicate(f"{value.sql} >= {lookup.sql}", value, lookup)


@PREDICATE.add(4)
def generate_column_comparison(context: Context, scope: Scope) -> Expression:
    left, right = choose_integer_column(context, scope), choose_integer_column(context, scope)
    return build_predicate(f"{left.sql} {context.random.choice(['<>', '<=', '='])} {right.sql}", left, right)


@PREDICATE.add(8)
def generate_modulo_filter(context: Context, scope: Scope) -> Expression:
    column = choose_integer_column(context, scope)
    return build_predicate(f"{column.sql} % {context.random.choice([2, 3, 20, 200])} = 1", column)


@PREDICATE.add(4)
def generate_in_list(context: Context, scope: Scope) -> Expression:
    column = choose_integer_column(context, scope)
    operands = [INTEGER_OPERAND.expand(context, scope) for _ in range(context.random.randint(2, 3))]
    values = ", ".join(operand.sql for operand in operands)
    return build_predicate(f"{column.sql} IN ({values})", column, *operands)


@PREDICATE.add(4)
def generate_null_test(context: Context, scope: Scope) -> Expression:
    value = context.random.choice([*scope.columns, build_distance(context, scope)])
    return build_predicate(f"{value.sql} IS {context.random.choice(['', 'NOT ', 'NOT '])}NULL", value)


@PREDICATE.add(2)
def generate_distance_equality(context: Context, scope: Scope) -> Expression:
    """Makes a sort key constant, or puts it in an equivalence class with another float."""
    distance = build_distance(context, scope)
    constants = [Expression(f"{value}::float8", FLOAT) for value in ("0", "0", "'NaN'")]
    other = context.random.choice(constants + filter_by_type(scope.columns + scope.outer_columns, FLOAT))
    return build_predicate(f"{distance.sql} = {other.sql}", distance, other)


@PREDICATE.add(3)
def generate_pseudoconstant_qual(context: Context, scope: Scope) -> Expression:
    operand = INTEGER_OPERAND.expand(context, scope)
    return build_predicate(f"{operand.sql} <> 3", operand)


@PREDICATE.add(5)
def generate_volatile_qual(context: Context, scope: Scope) -> Expression:
    column = choose_integer_column(context, scope)
    form = context.random.choice(["volatile_mod({}, 3) = 1", "volatile_mod(3, 2) = 1", "random() < 2"])
    return build_predicate(form.format(column.sql), column)


@PREDICATE.add(5)
def generate_boolean_operator(context: Context, scope: Scope) -> Expression:
    left, right = PREDICATE.expand(context, scope), PREDICATE.expand(context, scope)
    form = context.random.choice(["({} OR {})", "({} OR {})", "({} AND NOT ({}))", "({} AND {}) IS NOT TRUE"])
    return build_predicate(form.format(left.sql, right.sql), left, right)


@PREDICATE.add(7)
def generate_in_sublink(context: Context, scope: Scope) -> Expression | None:
    if scope.depth <= 0:
        return None
    column = choose_integer_column(context, scope)
    is_correlated = context.draw_boolean(0.3)
    subquery_scope = choose_sublink_scope(context, scope) if is_correlated else scope.enter_subquery()
    relation = context.keep_relation_limits(
        QUERY.expand(context, subquery_scope, Request((INTEGER,), allows_ties=False))
    )
    operator = context.random.choice(["IN", "IN", "IN", "NOT IN", "> ALL"])
    if scope.source:
        context.work += (scope.loop_count * scope.source.size * relation.size).scale(0.05)
    predicate = build_predicate(f"{column.sql} {operator} ({relation.sql})", column)
    return predicate.limit_stability(relation.stability)


@PREDICATE.add(3)
def generate_exists_sublink(context: Context, scope: Scope) -> Expression | None:
    if scope.depth <= 0 or not scope.columns:
        return None
    relation = QUERY.expand(context, scope.enter_correlated_subquery(), Request())
    sql = context.keep_sql_limits(relation.sql, relation.row_stability)
    return Expression(
        f"{context.random.choice(['', 'NOT '])}EXISTS ({sql})", "boolean", relation.row_stability
    )


def build_key_sublink(context: Context, scope: Scope) -> Expression:
    """Returns an EXISTS that the planner can convert to a join."""
    column = choose_integer_column(context, scope)
    table = context.random.choice([MAKERS, NOTES, SMALL_ITEMS, QUERIES])
    context.table_row_counts.append(table.row_count)
    alias = context.create_name("e")
    qual = context.random.choice(["", f" AND {alias}.category < 5", f" AND {alias}.maker_id % 4 = 0"])
    return build_predicate(
        f"EXISTS (SELECT FROM {table.name} {alias} WHERE {alias}.id = {column.sql}{qual})", column
    )


@PREDICATE.add(5)
def generate_semi_join(context: Context, scope: Scope) -> Expression:
    return build_key_sublink(context, scope)


@PREDICATE.add(3)
def generate_anti_join(context: Context, scope: Scope) -> Expression:
    sublink = build_key_sublink(context, scope)
    return replace(sublink, sql=f"NOT {sublink.sql}")
