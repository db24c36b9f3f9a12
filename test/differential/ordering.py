"""ORDER BY and LIMIT, and their effect on the stability of a query's columns."""

from dataclasses import dataclass, replace

from expressions import add_parameter, build_float, choose_integer_column
from grammar import INTEGER_OPERAND, Context
from model import (
    FLOAT,
    INTEGER,
    Expression,
    Relation,
    Request,
    Scope,
    Size,
    SortKey,
    Stability,
    build_variants,
    get_stability,
    has_variants,
)


@dataclass(frozen=True)
class Limit:
    sql: str
    row_count: int | None  # An estimate. None if the clause has no upper bound.
    stability: Stability = Stability.ALWAYS
    has_offset: bool = False
    has_ties: bool = False
    # A clause that keeps every row which some order of the ties lets this one keep.
    covering_sql: str = ""


def build_sort_key(context: Context, expression: Expression, position: int | None) -> SortKey:
    is_descending = expression.is_similarity != context.draw_feature("reversed_order", 0.04)
    nulls_first = is_descending != context.draw_feature("nulls_ordering", 0.1)
    return SortKey(expression, position, is_descending, nulls_first)


def choose_sort_expressions(context: Context, scope: Scope) -> list[Expression]:
    """Returns the leading sort keys of a block, which usually begin with a distance."""
    if context.draw_feature("integer_sort_key", 0.05):
        return [choose_integer_column(context, scope)]
    keys = [build_float(context, scope)]
    if context.draw_feature("two_distance_sort_keys", 0.12):
        keys.append(build_float(context, replace(scope, distances=[])))
    if context.draw_feature("distance_as_second_sort_key", 0.04):
        keys.insert(0, choose_integer_column(context, scope))
    return keys


def choose_output_keys(context: Context, relation: Relation) -> list[SortKey]:
    """Returns at most one sort key from the select list, for a query that cannot sort by anything else."""
    columns = [(index, column) for index, column in enumerate(relation.columns) if column.stability]
    if not columns or context.draw_boolean(0.4):
        return []
    weights = [5 if column.type == FLOAT else 1 for _, column in columns]
    ((index, column),) = context.random.choices(columns, weights)
    return [build_sort_key(context, column, index)]


def build_row_count(context: Context, scope: Scope, row_count: int) -> Expression:
    """Returns an integer of at most row_count that is neither negative nor NULL."""
    if context.draw_feature("computed_limit", 0.25 if scope.outer_columns else 0.06):
        operand = INTEGER_OPERAND.expand(context, scope.enter_subquery())
        return replace(operand, sql=f"coalesce(abs({operand.sql}) % {row_count + 1}, {row_count})")
    return add_parameter(context, scope, Expression(str(row_count), INTEGER))


def build_limit(context: Context, scope: Scope, is_sorted: bool, allows_ties: bool) -> Limit:
    offset = Expression("", INTEGER)
    if context.draw_feature("offset", 0.15):
        offset = build_row_count(context, scope, context.random.choice([0, 1, 3, 10, 40]))
    prefix = f" OFFSET ({offset.sql})" if offset.sql else ""
    if context.draw_feature("limit_null", 0.02):
        count = add_parameter(context, scope, Expression("NULL::integer", INTEGER))
        return Limit(f"{prefix} LIMIT {count.sql}", None, offset.stability, bool(prefix))
    (row_count,) = context.random.choices([1, 2, 3, 5, 10, 25, 100, 1500], [8, 5, 8, 10, 10, 4, 2, 0.3])
    if context.draw_feature("limit_zero", 0.01):
        row_count = 0
    count = build_row_count(context, scope, row_count)
    stability = get_stability([count, offset])
    limit = Limit(f"{prefix} LIMIT {count.sql}", row_count, stability, bool(prefix))
    if not is_sorted or not allows_ties:
        return limit
    limit = replace(limit, covering_sql=f" FETCH FIRST ({count.sql} + {offset.sql or 0}) ROWS WITH TIES")
    if context.draw_feature("with_ties", 0.08):
        sql = f"{prefix} FETCH FIRST ({count.sql}) ROWS WITH TIES"
        return replace(limit, sql=sql, row_count=row_count + 50, has_ties=True)
    return limit


def render_sort_key(key: SortKey) -> str:
    sql = key.expression.sql if key.position is None else str(key.position + 1)
    if key.is_descending:
        sql += " DESC"
    if key.nulls_first != key.is_descending:
        sql += " NULLS FIRST" if key.nulls_first else " NULLS LAST"
    return sql


def apply_order(relation: Relation, keys: list[SortKey], breaks_ties: bool) -> Relation:
    """Sorts relation by keys and, if breaks_ties is set, then by its other columns."""
    positions = {key.position for key in keys}
    remaining_keys = [
        SortKey(column, index)
        for index, column in enumerate(relation.columns)
        if column.stability and index not in positions
    ]
    if breaks_ties:
        keys = keys + remaining_keys
    if not keys:
        return relation
    stability = min(relation.row_stability, get_stability(key.expression for key in keys))
    return replace(
        relation,
        sql=f"{relation.sql} ORDER BY {', '.join(map(render_sort_key, keys))}",
        order=tuple(keys),
        order_stability=stability if breaks_ties or not remaining_keys else Stability.NEVER,
    )


def apply_limit(relation: Relation, limit: Limit, is_exact: bool = False) -> Relation:
    """is_exact states that the documentation guarantees an exact search, whatever the recall."""
    row_stability = min(relation.row_stability, limit.stability)
    # The stability of the sequence of sort keys that the limit keeps.
    key_stability = min(row_stability, get_stability(key.expression for key in relation.order))
    if limit.has_ties:
        row_stability = key_stability
    elif not is_exact and limit.row_count and any(key.expression.type == FLOAT for key in relation.order):
        key_stability = min(key_stability, Stability.AT_RECALL_1)
    splits_ties = limit.has_offset or not (limit.has_ties or limit.row_count is None)
    positions = {key.position for key in relation.order}
    columns = tuple(
        column.limit_stability(Stability.NEVER if splits_ties and index not in positions else key_stability)
        for index, column in enumerate(relation.columns)
    )
    row_count = min(
        relation.size.actual, relation.size.actual if limit.row_count is None else limit.row_count
    )
    is_removable = min(row_stability, get_stability(columns)) < Stability.ALWAYS
    # If the input has more rows in the superset query, they could displace the rows that the limit keeps.
    covering_sql = "" if has_variants(relation.sql) else limit.covering_sql
    return replace(
        relation,
        sql=relation.sql + (build_variants(limit.sql, covering_sql) if is_removable else limit.sql),
        columns=columns,
        row_stability=row_stability,
        size=Size(max(1, row_count), relation.size.superset if is_removable else max(1, row_count)),
        order_stability=min(relation.order_stability, key_stability),
    )


def finish_query(
    context: Context,
    scope: Scope,
    request: Request,
    relation: Relation,
    keys: list[SortKey],
    locking: str = "",
) -> Relation:
    """Appends ORDER BY keys, usually a LIMIT, and the locking clause."""
    limit = None
    if request.is_scalar:
        limit = Limit(" LIMIT 1", 1)
    elif context.draw_boolean(0.78 if keys else 0.1):
        limit = build_limit(context, scope, bool(keys), "SKIP LOCKED" not in locking)
    elif keys:
        context.features.add("order_without_limit")
    breaks_ties = bool(limit and not request.allows_ties) or bool(keys and context.draw_boolean(0.45))
    relation = apply_order(relation, keys, breaks_ties)
    if limit:
        relation = apply_limit(relation, limit, is_exact=bool(locking))
    return replace(relation, sql=relation.sql + locking)
