"""Productions of queries."""

from dataclasses import dataclass, replace

from expressions import build_float, build_scalar_subquery, build_value, choose_integer_column
from grammar import FROM_CLAUSE, INTEGER_OPERAND, PREDICATE, QUERY, Context, DerivationError
from model import (
    FLOAT,
    INTEGER,
    ONE,
    Expression,
    Relation,
    Request,
    Scope,
    Size,
    SortKey,
    Source,
    Stability,
    get_stability,
)
from ordering import apply_order, build_sort_key, choose_output_keys, choose_sort_expressions, finish_query
from predicates import build_predicate
from sources import build_outer_source, build_relation_source


@dataclass(frozen=True)
class Block:
    """The FROM and WHERE clauses of a query."""

    scope: Scope
    source: Source
    quals: tuple[Expression, ...]

    @property
    def row_stability(self) -> Stability:
        return min(self.source.row_stability, get_stability(self.quals))

    @property
    def where_clause(self) -> str:
        return f" WHERE {' AND '.join(qual.sql for qual in self.quals)}" if self.quals else ""

    def build_relation(self, targets: list[Expression], modifier: str = "", suffix: str = "") -> Relation:
        select_list = ", ".join(f"{target.sql} AS c{index}" for index, target in enumerate(targets))
        return Relation(
            f"SELECT {modifier}{select_list} FROM {self.source.sql}{self.where_clause}{suffix}",
            tuple(target.limit_stability(self.row_stability) for target in targets),
            self.row_stability,
            self.source.size,
        )


def build_block(context: Context, scope: Scope, source: Source | None = None) -> Block:
    source = source or FROM_CLAUSE.expand(context, scope)
    scope = scope.enter_block(source)
    # Quals on a few rows often leave none.
    weights = [8, 9, 3, 0.5] if source.size.actual > 100 else [20, 6, 1.5, 0.2]
    (qual_count,) = context.random.choices([0, 1, 2, 3], weights)
    quals = [PREDICATE.expand(context, scope) for _ in range(qual_count)]
    for reference in source.tables:
        table, alias = reference.table, reference.alias
        if table.predicate and context.draw_boolean(0.85):
            quals.append(build_predicate(table.predicate.format(f"{alias}.")))
        if table.name == "list_items" and context.draw_feature("partition_key_qual", 0.45):
            key_scope = scope.enter_block(
                replace(source, columns=(Expression(f"{alias}.category", INTEGER),))
            )
            quals.append(build_key_equality(context, key_scope))
        can_record = (
            table.operators and not scope.is_function_body and "recorded_qual" not in context.features
        )
        if can_record and context.draw_feature("recorded_qual", 0.05):
            quals.append(build_predicate(f"record_call({alias}.id)"))
    return Block(scope, source, tuple(quals))


def build_key_equality(context: Context, scope: Scope) -> Expression:
    """Prunes partitions: in the planner, at executor startup or in each loop, depending on the operand."""
    operand = INTEGER_OPERAND.expand(context, scope)
    return build_predicate(f"{scope.columns[0].sql} = {operand.sql}", operand)


def choose_types(context: Context, scope: Scope, request: Request) -> list[str]:
    if request.types:
        return list(request.types)
    vector_types = [column.type for column in scope.columns if column.is_vector] or ["real[]"]
    types = [INTEGER, *context.random.choices([INTEGER, FLOAT], k=context.random.randint(0, 2))]
    return [*types, context.random.choice(vector_types)] if context.draw_boolean(0.2) else types


def build_targets(context: Context, block: Block, request: Request) -> list[Expression]:
    targets = [
        build_value(context, block.scope, name) for name in choose_types(context, block.scope, request)
    ]
    if request.types is None and request.allows_ties:
        # Columns that depend on ties can only be passed on.
        targets += [column for column in block.source.columns if column.stability == Stability.NEVER][:2]
    return targets


def add_sort_keys(
    context: Context, block: Block, request: Request, targets: list[Expression]
) -> list[SortKey]:
    """Returns sort keys, of which it may append some to targets."""
    keys = []
    for expression in choose_sort_expressions(context, block.scope):
        if expression not in targets and request.types is None and context.draw_boolean(0.6):
            targets.append(expression)
        position = targets.index(expression) if expression in targets else None
        keys.append(build_sort_key(context, expression, position))
    return keys


def build_locking_clause(context: Context, block: Block, request: Request) -> str:
    aliases = [
        reference.alias
        for reference in block.source.tables
        if reference.table.is_lockable and not reference.is_nullable
    ]
    if not aliases or not request.allows_locking or block.scope.is_function_body:
        return ""
    if not context.draw_feature("row_locking", 0.05):
        return ""
    strength = context.random.choice(["UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE"])
    wait_policy = context.random.choice(["", "", " NOWAIT", " SKIP LOCKED"])
    return f" FOR {strength} OF {context.random.choice(aliases)}{wait_policy}"


@QUERY.add(58)
def generate_sorted_select(context: Context, scope: Scope, request: Request) -> Relation:
    block = build_block(context, scope)
    targets = build_targets(context, block, request)
    keys = add_sort_keys(context, block, request, targets)
    locking = build_locking_clause(context, block, request)
    return finish_query(context, scope, request, block.build_relation(targets), keys, locking)


@QUERY.add(10)
def generate_unsorted_select(context: Context, scope: Scope, request: Request) -> Relation:
    block = build_block(context, scope)
    relation = block.build_relation(build_targets(context, block, request))
    return finish_query(context, scope, request, relation, [], build_locking_clause(context, block, request))


@QUERY.add(5)
def generate_sublink_per_row(context: Context, scope: Scope, request: Request) -> Relation | None:
    if scope.depth <= 0 or scope.loop_count.actual > 3:
        return None
    source = build_outer_source(context, scope)
    block = Block(scope.enter_block(source), source, ())
    targets = build_targets(context, block, request)
    index = context.random.randrange(len(targets))
    targets[index] = build_scalar_subquery(
        context, block.scope.enter_correlated_subquery(), targets[index].type
    )
    relation = block.build_relation(targets)
    return finish_query(context, scope, request, relation, choose_output_keys(context, relation))


@QUERY.add(2.5)
def generate_set_returning_target(context: Context, scope: Scope, request: Request) -> Relation | None:
    if request.types:
        return None
    block = build_block(context, scope)
    column = choose_integer_column(context, block.scope)
    series = Expression(f"generate_series(1, {column.sql} % 3)", INTEGER, column.stability)
    targets = [*build_targets(context, block, request), series]
    keys = add_sort_keys(context, block, request, targets)
    # The function's argument decides the number of rows, as a qual does.
    block = replace(
        block, source=replace(block.source, row_stability=min(block.row_stability, series.stability))
    )
    return finish_query(context, scope, request, block.build_relation(targets), keys)


def build_aggregate(context: Context, scope: Scope, type_name: str) -> Expression:
    """Returns an aggregate whose result does not depend on the order of its input."""
    if type_name == FLOAT:
        # An argument that reads only outer columns, in a sublink, would move the aggregate to their query.
        value = build_float(context, replace(scope, depth=0))
        is_max = value.is_similarity != context.draw_boolean(0.15)
        context.features.add("min_max")
        return replace(value, sql=f"{'max' if is_max else 'min'}({value.sql})")
    if context.draw_boolean(0.5):
        return Expression("count(*)", INTEGER)
    column = choose_integer_column(context, scope)
    return replace(column, sql=f"{context.random.choice(['sum', 'sum', 'min', 'count'])}({column.sql})")


def narrow_integer(value: Expression) -> Expression:
    return replace(value, sql=f"({value.sql} % 100003)::integer") if value.type == INTEGER else value


def is_numeric_request(request: Request) -> bool:
    return all(name in (INTEGER, FLOAT) for name in request.types or ())


def build_aggregate_query(context: Context, block: Block, request: Request) -> Relation:
    types = request.types or context.random.choices([INTEGER, FLOAT], k=context.random.choice([1, 1, 2]))
    targets = [narrow_integer(build_aggregate(context, block.scope, name)) for name in types]
    return context.keep_relation_limits(
        replace(block.build_relation(targets), row_stability=Stability.ALWAYS, size=ONE)
    )


@QUERY.add(7)
def generate_aggregate(context: Context, scope: Scope, request: Request) -> Relation | None:
    if not is_numeric_request(request):
        return None
    return build_aggregate_query(context, build_block(context, scope), request)


@QUERY.add(5)
def generate_aggregate_of_subquery(context: Context, scope: Scope, request: Request) -> Relation | None:
    if not is_numeric_request(request):
        return None
    relation = QUERY.expand(context, scope.enter_subquery(), Request())
    source = build_relation_source(context, f"({relation.sql})", relation)
    return build_aggregate_query(context, Block(scope.enter_block(source), source, ()), request)


def limit_relation_stability(relation: Relation, stability: Stability) -> Relation:
    columns = tuple(column.limit_stability(stability) for column in relation.columns)
    return replace(relation, columns=columns, row_stability=min(relation.row_stability, stability))


@QUERY.add(4)
def generate_group_by(context: Context, scope: Scope, request: Request) -> Relation | None:
    if not is_numeric_request(request):
        return None
    block = build_block(context, scope)
    types = request.types or context.random.choices([INTEGER, FLOAT], k=context.random.randint(1, 3))
    key = build_value(context, block.scope, types[0])
    targets = [key, *(narrow_integer(build_aggregate(context, block.scope, name)) for name in types[1:])]
    has_rollup = context.draw_feature("grouping_sets", 0.15)
    suffix = " GROUP BY ROLLUP (1)" if has_rollup else " GROUP BY 1"
    if context.draw_feature("having", 0.25):
        suffix += " HAVING count(*) > 1"
    relation = limit_relation_stability(block.build_relation(targets, suffix=suffix), key.stability)
    if has_rollup:
        # PostgreSQL 15 drops a sort key that is constant in the input, although ROLLUP adds a NULL to it.
        relation = replace(relation, sql=f"SELECT * FROM ({relation.sql}) grouped")
    relation = context.keep_relation_limits(relation)
    return finish_query(context, scope, request, relation, choose_output_keys(context, relation))


@QUERY.add(2.5)
def generate_distinct(context: Context, scope: Scope, request: Request) -> Relation:
    block = build_block(context, scope)
    relation = block.build_relation(
        build_targets(context, block, replace(request, allows_ties=False)), "DISTINCT "
    )
    relation = context.keep_relation_limits(limit_relation_stability(relation, relation.stability))
    return finish_query(context, scope, request, relation, choose_output_keys(context, relation))


@QUERY.add(1.5)
def generate_distinct_on(context: Context, scope: Scope, request: Request) -> Relation | None:
    if request.types:
        return None
    block = build_block(context, scope)
    types = context.random.sample([INTEGER, FLOAT], 2)
    targets = [build_value(context, block.scope, name) for name in [*types, INTEGER]]
    relation = block.build_relation(targets, "DISTINCT ON (1) ")
    relation = context.keep_relation_limits(limit_relation_stability(relation, relation.stability))
    keys = [build_sort_key(context, column, index) for index, column in enumerate(relation.columns)]
    if context.draw_boolean(0.5):
        return apply_order(relation, keys, breaks_ties=True)
    return finish_query(context, scope, request, relation, keys)


@QUERY.add(4)
def generate_window(context: Context, scope: Scope, request: Request) -> Relation | None:
    """Peers get equal values from each of these functions, so the result does not depend on ties."""
    if request.types:
        return None
    block = build_block(context, scope)
    targets = build_targets(context, block, request)
    function = context.random.choice(
        [Expression("rank()", INTEGER), Expression("dense_rank()", INTEGER), None]
    ) or build_aggregate(context, block.scope, context.random.choice([INTEGER, FLOAT]))
    key, partition = build_float(context, block.scope), choose_integer_column(context, block.scope)
    order = f"ORDER BY {key.sql}{' DESC' if key.is_similarity else ''}"
    window = context.random.choice([order, order, f"PARTITION BY {partition.sql} {order}", ""])
    value = replace(function, sql=f"{function.sql} OVER ({window})").limit_stability(
        get_stability([key, partition])
    )
    targets.append(replace(value, sql=f"{value.sql}::{value.type}"))
    keys = add_sort_keys(context, block, request, targets) if context.draw_boolean(0.7) else []
    return finish_query(
        context, scope, request, context.keep_relation_limits(block.build_relation(targets)), keys
    )


def build_set_operation(context: Context, scope: Scope, request: Request, operator: str) -> Relation:
    is_append = operator == "UNION ALL"
    types = request.types or context.random.choice([(INTEGER, FLOAT), (INTEGER,), (INTEGER, "real[]")])
    branch_request = Request(types, allows_ties=request.allows_ties and is_append, allows_locking=False)
    left, right = (QUERY.expand(context, scope.enter_subquery(), branch_request) for _ in range(2))
    relation = Relation(
        f"({left.sql}) {operator} ({right.sql})",
        tuple(a.limit_stability(b.stability) for a, b in zip(left.columns, right.columns, strict=True)),
        min(left.row_stability, right.row_stability),
        left.size + right.size,
    )
    relation = limit_relation_stability(relation, relation.row_stability if is_append else relation.stability)
    relation = relation if is_append else context.keep_relation_limits(relation)
    return finish_query(context, scope, request, relation, choose_output_keys(context, relation))


@QUERY.add(4)
def generate_union_all(context: Context, scope: Scope, request: Request) -> Relation | None:
    return build_set_operation(context, scope, request, "UNION ALL") if scope.depth > 0 else None


@QUERY.add(2)
def generate_set_operation(context: Context, scope: Scope, request: Request) -> Relation | None:
    if scope.depth <= 0:
        return None
    operator = context.random.choice(["UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"])
    return build_set_operation(context, scope, request, operator)


@QUERY.add(4)
def generate_cte(context: Context, scope: Scope, request: Request) -> Relation | None:
    if scope.depth <= 0:
        return None
    name = context.create_name("cte")
    definition = QUERY.expand(context, scope.enter_subquery(), Request())
    # A CTE has one text, but each reference may or may not be monotonic.
    definition = context.keep_relation_limits(definition)
    body = QUERY.expand(
        context, replace(scope.enter_subquery(), ctes=(*scope.ctes, (name, definition))), request
    )
    option = context.random.choice(["", "MATERIALIZED ", "NOT MATERIALIZED "])
    prefix = f"WITH {name} AS {option}({definition.sql})"
    if body.sql.startswith("WITH "):
        raise DerivationError
    return replace(body, sql=f"{prefix} {body.sql}")


@QUERY.add(1)
def generate_recursive_cte(context: Context, scope: Scope, request: Request) -> Relation | None:
    """Starts each search from the vector that the previous one found."""
    if scope.depth <= 0 or request.types:
        return None
    name = context.create_name("walk")
    columns = (Expression(f"{name}.c0", INTEGER), Expression(f"{name}.c1", "real[]"))
    step_scope = replace(
        scope.enter_subquery(),
        loop_count=scope.loop_count * Size(3, 3),
        outer_columns=columns + scope.outer_columns,
    )
    step_request = Request((INTEGER, "real[]"), allows_ties=False, is_scalar=True, allows_locking=False)
    step = QUERY.expand(context, step_scope, step_request)
    sql = (
        f"WITH RECURSIVE {name} (c0, c1, c2) AS (SELECT 1, make_vector({context.random.randrange(50)}), 0 "
        f"UNION ALL SELECT step.c0, step.c1, {name}.c2 + 1 FROM {name}, LATERAL ({step.sql}) step "
        f"WHERE {name}.c2 < 3) SELECT c0, c1 FROM {name}"
    )
    relation = limit_relation_stability(Relation(sql, columns, Stability.ALWAYS, Size(4, 4)), step.stability)
    return context.keep_relation_limits(relation)
