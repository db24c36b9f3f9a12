"""Productions of FROM clauses."""

from dataclasses import replace

from expressions import build_value, choose_integer_column
from grammar import FROM_CLAUSE, FROM_ITEM, INTEGER_OPERAND, JOIN, PREDICATE, QUERY, QUERY_VECTOR, Context
from model import (
    INTEGER,
    ONE,
    Expression,
    Relation,
    Request,
    Scope,
    Size,
    Source,
    Stability,
    TableReference,
    build_variants,
    get_stability,
    get_usable_columns,
    has_variants,
    render_actual,
)
from predicates import build_predicate, build_threshold
from schema import MAKERS, NOTES, QUERIES, SMALL_ITEMS, Table

# The most rows that one table contributes to a statement, over all loops.
MAX_SCANNED_ROWS = 15_000


def build_table_source(context: Context, scope: Scope, table: Table) -> Source:
    alias = context.create_name("t")
    size = Size(table.row_count, table.row_count)
    context.features.add(table.feature)
    context.table_row_counts.append(table.row_count)
    context.work += scope.loop_count * size
    vector = table.vector_expression.format(f"{alias}.")
    columns = (
        *(Expression(f"{alias}.{name}", INTEGER) for name in ("id", "category", "maker_id")),
        Expression(vector, table.vector_type, operators=table.operators),
    )
    sql = f"{table.name} {alias}"
    if not table.is_view and context.draw_feature("tablesample", 0.01):
        sql += " TABLESAMPLE SYSTEM (100)"
    elif table.name == "parent_items" and context.draw_feature("only", 0.1):
        sql = f"ONLY {sql}"
    return Source(sql, columns, Stability.ALWAYS, size, (TableReference(alias, table),))


def choose_table(context: Context, scope: Scope) -> Table:
    max_row_count = max(QUERIES.row_count, MAX_SCANNED_ROWS / scope.loop_count.actual)
    tables = [table for table in context.tables if table.row_count <= max_row_count]
    return context.random.choices(tables, [table.weight for table in tables])[0]


def build_relation_source(context: Context, sql: str, relation: Relation) -> Source:
    """Returns the FROM item sql, whose rows are those of relation, under a new alias."""
    alias = context.create_name("s")
    columns = tuple(replace(column, sql=f"{alias}.c{index}") for index, column in enumerate(relation.columns))
    return Source(f"{sql} {alias}", columns, relation.row_stability, relation.size)


def add_fence(context: Context, source: Source, probability: float) -> Source:
    """May wrap a FROM item with one alias in a subquery that the planner cannot flatten."""
    if not context.draw_feature("optimization_fence", probability):
        return source
    alias = source.sql.rpartition(" ")[2]
    return replace(source, sql=f"(SELECT * FROM {source.sql} OFFSET 0) {alias}")


def build_subquery_source(context: Context, scope: Scope) -> Source:
    relation = QUERY.expand(context, scope, Request(allows_ties=context.draw_boolean(0.5)))
    return add_fence(context, build_relation_source(context, f"({relation.sql})", relation), 0.05)


def build_function_source(context: Context, scope: Scope) -> Source:
    """Creates a SQL function with a generated body. scope is that of its arguments."""
    name = context.create_name("function")
    vector = QUERY_VECTOR.expand(context, scope, Expression("", "real[]"))
    integer = INTEGER_OPERAND.expand(context, scope)
    parameters = (
        Expression("query_vector", vector.type, vector.stability),
        Expression("query_integer", INTEGER, integer.stability),
    )
    body_scope = Scope(scope.depth, scope.loop_count, outer_columns=parameters, is_function_body=True)
    relation = QUERY.expand(
        context, body_scope, Request(allows_ties=context.draw_boolean(0.5), allows_locking=False)
    )
    columns = ", ".join(f"OUT c{index} {column.type}" for index, column in enumerate(relation.columns))
    result_type = "record" if len(relation.columns) > 1 else relation.columns[0].type
    options = "STRICT" if context.draw_feature("function_not_inlined", 0.1) else "PARALLEL SAFE"
    definition = (
        f"(query_vector {vector.type}, query_integer integer, {columns}) "
        f"RETURNS SETOF {result_type} LANGUAGE sql STABLE {options} AS $body$ {relation.sql} $body$"
    )
    context.setup_commands.append(f"CREATE FUNCTION {name}{render_actual(definition)}")
    if has_variants(definition):
        context.superset_commands.append(f"CREATE FUNCTION {name}_superset{definition}")
        name = build_variants(name, f"{name}_superset", f"{name}_superset")
    if options == "STRICT":
        # A NULL argument removes every row.
        stability = get_stability(parameters)
        relation = replace(relation, row_stability=min(relation.row_stability, stability))
    return build_relation_source(context, f"{name}({vector.sql}, {integer.sql})", relation)


@FROM_ITEM.add(72)
def generate_table(context: Context, scope: Scope) -> Source:
    return build_table_source(context, scope, choose_table(context, scope))


@FROM_ITEM.add(22)
def generate_subquery(context: Context, scope: Scope) -> Source | None:
    return build_subquery_source(context, scope.enter_subquery()) if scope.depth > 0 else None


@FROM_ITEM.add(4)
def generate_sql_function(context: Context, scope: Scope) -> Source | None:
    if scope.depth <= 0 or not context.allows_functions:
        return None
    return build_function_source(context, scope.enter_subquery())


@FROM_ITEM.add(30)
def generate_correlated_sql_function(context: Context, scope: Scope) -> Source | None:
    """The planner inlines the function only when it plans the subquery that calls it."""
    if not scope.outer_columns or scope.is_function_body or not context.allows_functions:
        return None
    return build_function_source(context, replace(scope, source=None, distances=[]))


@FROM_ITEM.add(150)
def generate_cte_reference(context: Context, scope: Scope) -> Source | None:
    if not scope.ctes:
        return None
    name, relation = context.random.choice(scope.ctes)
    return build_relation_source(context, name, relation)


def build_outer_source(context: Context, scope: Scope) -> Source:
    """Returns a few rows, each of which can afford a search."""
    if context.draw_feature("values", 0.15):
        row_count = context.random.randint(1, 3)
        rows = ", ".join(
            f"({context.random.randrange(10)}, make_vector({context.random.randrange(4)}))"
            for _ in range(row_count)
        )
        alias = context.create_name("v")
        columns = (Expression(f"{alias}.c0", INTEGER), Expression(f"{alias}.c1", "real[]"))
        return Source(f"(VALUES {rows}) {alias} (c0, c1)", columns, Stability.ALWAYS, ONE.scale(row_count))
    return build_table_source(context, scope, QUERIES)


@FROM_CLAUSE.add(58)
def generate_single_item(context: Context, scope: Scope) -> Source:
    return FROM_ITEM.expand(context, scope)


@FROM_CLAUSE.add(90)
def generate_correlated_item(context: Context, scope: Scope) -> Source | None:
    """Keeps most correlated subqueries simple, since only simple ones can run in parallel workers."""
    return FROM_ITEM.expand(context, scope) if scope.outer_columns else None


@FROM_CLAUSE.add(26)
def generate_join(context: Context, scope: Scope) -> Source:
    return JOIN.expand(context, scope, FROM_CLAUSE.expand(context, scope))


@FROM_CLAUSE.add(16)
def generate_search_per_row(context: Context, scope: Scope) -> Source | None:
    if scope.depth <= 0 or scope.loop_count.actual > 3:
        return None
    return build_lateral_join(context, scope, build_outer_source(context, scope))


@FROM_CLAUSE.add(7)
def generate_join_with_query_rows(context: Context, scope: Scope) -> Source:
    left = build_outer_source(context, scope)
    return build_general_join(context, scope, left, FROM_ITEM.expand(context, scope))


def make_nullable_side(context: Context, source: Source) -> Source:
    stability = min(source.row_stability, get_stability(source.columns))
    return replace(
        source,
        sql=context.keep_sql_limits(source.sql, stability),
        size=Size(source.size.actual, source.size.actual),
        tables=tuple(replace(reference, is_nullable=True) for reference in source.tables),
    )


def combine_sources(left: Source, right: Source, size: Size) -> Source:
    """Returns the join of left and right, without its SQL."""
    row_stability = min(left.row_stability, right.row_stability)
    return Source("", left.columns + right.columns, row_stability, size, left.tables + right.tables, True)


def build_join(
    context: Context, kind: str, left: Source, right: Source, quals: list[Expression], size: Size
) -> Source:
    context.features.add(f"{kind.lower()}_join")
    if kind in ("LEFT", "FULL"):
        right = make_nullable_side(context, right)
    if kind in ("RIGHT", "FULL"):
        left = make_nullable_side(context, left)
    right_sql = f"({right.sql})" if right.is_join else right.sql
    condition = "" if kind == "CROSS" else f" ON {' AND '.join(qual.sql for qual in quals) or 'true'}"
    source = combine_sources(left, right, size)
    return replace(
        source,
        sql=f"{left.sql} {kind} JOIN {right_sql}{condition}",
        row_stability=min(source.row_stability, get_stability(quals)),
    )


def choose_join_kind(context: Context) -> str:
    return context.random.choices(["INNER", "LEFT", "RIGHT", "FULL"], [12, 5, 2, 1])[0]


def build_equijoin(
    context: Context, scope: Scope, left: Source, right: Source, equality: Expression, size: Size
) -> Source:
    kind = choose_join_kind(context)
    if kind == "FULL" and not (get_usable_columns(left.columns) and equality.sql.count(".") == 2):
        kind = "LEFT"  # A full join needs an equality between columns of its two sides.
    quals = [equality]
    if kind != "FULL" and context.draw_feature("join_filter", 0.25):
        joined = combine_sources(left, right, size)
        if kind == "LEFT":
            # PostgreSQL 18 can fail to plan min() after it removes a join whose ON reads a whole row.
            joined = replace(joined, tables=())
        quals.append(PREDICATE.expand(context, scope.enter_block(joined)))
    size += left.size if kind in ("LEFT", "FULL") and size.actual < left.size.actual else Size(0, 0)
    size += right.size if kind in ("RIGHT", "FULL") else Size(0, 0)
    context.work += scope.loop_count * (size + (left.size * right.size).scale(0.01))
    return build_join(context, kind, left, right, quals, size)


def build_general_join(context: Context, scope: Scope, left: Source, right: Source) -> Source:
    product = left.size * right.size
    if context.draw_boolean(0.35):
        columns = [choose_integer_column(context, scope.enter_block(side)) for side in (left, right)]
        equality = build_predicate(f"{columns[0].sql} = {columns[1].sql}", *columns)
        return build_equijoin(context, scope, left, right, equality, product.scale(0.1))
    context.work += scope.loop_count * product
    if context.draw_boolean(0.5):
        return build_join(context, "CROSS", left, right, [], product)
    join_scope = scope.enter_block(combine_sources(left, right, product))
    is_threshold = context.draw_feature("threshold_join", 0.7)
    qual = build_threshold(context, join_scope) if is_threshold else PREDICATE.expand(context, join_scope)
    kind = context.random.choice(["INNER", "INNER", "LEFT", "RIGHT"])
    return build_join(context, kind, left, right, [qual], product.scale(0.3 if is_threshold else 1))


def build_lateral_join(context: Context, scope: Scope, left: Source) -> Source:
    inner_scope = scope.enter_block(left).enter_correlated_subquery()
    if context.allows_functions and context.draw_feature("lateral_sql_function", 0.35):
        right = build_function_source(context, inner_scope)
        right = add_fence(context, right, 0.6)
    else:
        right = build_subquery_source(context, inner_scope)
    right = replace(right, sql=f"LATERAL {right.sql}")
    size = left.size * right.size
    kind = context.random.choice(["CROSS", "CROSS", "INNER", "LEFT"])
    quals = []
    if kind != "CROSS" and context.draw_boolean(0.4):
        quals.append(PREDICATE.expand(context, scope.enter_block(combine_sources(left, right, size))))
    context.features.add("lateral")
    return build_join(context, kind, left, right, quals, size)


@JOIN.add(10)
def generate_key_join(context: Context, scope: Scope, left: Source) -> Source:
    table = context.random.choice([MAKERS, MAKERS, NOTES, SMALL_ITEMS, choose_table(context, scope)])
    right = build_table_source(context, scope, table)
    column = choose_integer_column(context, scope.enter_block(left))
    equality = build_predicate(f"{column.sql} = {right.columns[0].sql}", column)
    return build_equijoin(context, scope, left, right, equality, left.size)


@JOIN.add(8)
def generate_removable_join(context: Context, scope: Scope, left: Source) -> Source:
    """A left join on a unique key whose columns nothing reads."""
    right = build_table_source(context, scope, context.random.choice([MAKERS, SMALL_ITEMS]))
    column = choose_integer_column(context, scope.enter_block(left))
    equality = build_predicate(f"{column.sql} = {right.columns[0].sql}", column)
    return build_join(context, "LEFT", left, replace(right, columns=(), tables=()), [equality], left.size)


@JOIN.add(2)
def generate_self_join(context: Context, scope: Scope, left: Source) -> Source | None:
    if not left.tables:
        return None
    reference = context.random.choice(left.tables)
    right = build_table_source(context, scope, reference.table)
    equality = build_predicate(f"{reference.alias}.id = {right.columns[0].sql}")
    return build_equijoin(context, scope, left, right, equality, left.size)


@JOIN.add(20)
def generate_partitionwise_join(context: Context, scope: Scope, left: Source) -> Source | None:
    aliases = [reference.alias for reference in left.tables if reference.table.name == "hash_items"]
    if not aliases:
        return None
    right = build_table_source(context, scope, NOTES)
    equality = build_predicate(f"{aliases[0]}.id = {right.columns[0].sql}")
    return build_equijoin(context, scope, left, right, equality, left.size)


@JOIN.add(6)
def generate_general_join(context: Context, scope: Scope, left: Source) -> Source:
    if left.size.actual > 100 and context.draw_boolean(0.5):
        return build_general_join(context, scope, left, build_outer_source(context, scope))
    right = (FROM_CLAUSE if context.draw_feature("bushy_join", 0.25) else FROM_ITEM).expand(context, scope)
    return build_general_join(context, scope, left, right)


@JOIN.add(3)
def generate_lateral_join(context: Context, scope: Scope, left: Source) -> Source | None:
    return build_lateral_join(context, scope, left) if scope.depth > 0 else None


@JOIN.add(1.5)
def generate_lateral_expression(context: Context, scope: Scope, left: Source) -> Source:
    """Names a value in a subquery without FROM, which the planner may wrap in a PlaceHolderVar."""
    type_name = context.random.choice([INTEGER, "float8", "float8", "real[]"])
    value = build_value(context, scope.enter_block(left), type_name)
    relation = Relation("", (value,), Stability.ALWAYS, ONE)
    right = build_relation_source(context, f"LATERAL (SELECT {value.sql} AS c0)", relation)
    return build_join(context, context.random.choice(["CROSS", "LEFT"]), left, right, [], left.size)


@JOIN.add(1)
def generate_set_returning_join(context: Context, scope: Scope, left: Source) -> Source:
    column = choose_integer_column(context, scope.enter_block(left))
    alias = context.create_name("g")
    sql = f"generate_series(1, {column.sql} % 3) {alias} (c0)"
    right = Source(sql, (Expression(f"{alias}.c0", INTEGER, column.stability),), column.stability, ONE)
    context.work += scope.loop_count * left.size.scale(3)
    return build_join(context, context.random.choice(["CROSS", "LEFT"]), left, right, [], left.size)
