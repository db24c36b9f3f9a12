"""Productions of integers, vectors and distances."""

from dataclasses import replace

from grammar import INTEGER_OPERAND, INTEGER_VALUE, QUERY, QUERY_VECTOR, Context
from model import FLOAT, INTEGER, Expression, Relation, Request, Scope, filter_by_type
from schema import CATEGORY_COUNT, DIMENSIONS, OPERATORS, PGVECTOR_TYPES

# For each operator, the thresholds that between about 0.1% and 10% of the rows pass.
THRESHOLDS = {"<->": (1.7, 2.6), "<=>": (0.3, 0.65), "<#>": (-4.0, -1.8)}


def add_parameter(context: Context, scope: Scope, value: Expression) -> Expression:
    """Returns the constant value or, in a prepared statement, often a parameter that is bound to it."""
    if not context.allows_parameters or scope.is_function_body or context.draw_boolean(0.3):
        return value
    context.parameters.append(value)
    return replace(value, sql=f"${len(context.parameters)}")


def cast_vector(vector: Expression, type_name: str) -> Expression:
    if vector.type == type_name:
        return vector
    intermediate = "::real[]" if vector.type in PGVECTOR_TYPES else ""
    return Expression(f"({vector.sql}){intermediate}::{type_name}", type_name, vector.stability)


def choose_sublink_scope(context: Context, scope: Scope) -> Scope:
    if scope.columns and context.draw_feature("correlated_sublink", 0.5):
        return scope.enter_correlated_subquery()
    return scope.enter_subquery()


def build_scalar_subquery(context: Context, scope: Scope, type_name: str) -> Expression:
    relation = QUERY.expand(context, scope, Request((type_name,), allows_ties=False, is_scalar=True))
    sql = context.keep_sql_limits(relation.sql, relation.stability)
    return replace(relation.columns[0], sql=f"({sql})", stability=relation.stability, operators=())


def build_distance(context: Context, scope: Scope) -> Expression:
    """Returns a float that reads the block's own columns: usually a distance that an index serves."""
    if scope.distances and context.draw_boolean(0.7):
        return context.random.choice(scope.distances)
    vectors = [column for column in scope.columns if column.is_vector]
    floats = filter_by_type(scope.columns, FLOAT)
    if floats and (not vectors or context.draw_boolean(0.5)):
        return context.random.choice(floats)
    if not vectors:
        value = INTEGER_VALUE.expand(context, scope)
        return Expression(f"({value.sql} / 100::float8)", FLOAT, value.stability)
    (vector,) = context.random.choices(vectors, [20 if column.operators else 1 for column in vectors])
    operator = context.random.choice(vector.operators or OPERATORS)
    if context.draw_boolean(0.02):
        operator = context.random.choice(OPERATORS)
    query = QUERY_VECTOR.expand(context, scope, vector)
    if vector.type in PGVECTOR_TYPES or query.type in PGVECTOR_TYPES:
        query = cast_vector(query, vector.type)
    left, right = (query, vector) if context.draw_feature("commuted_distance", 0.1) else (vector, query)
    stability = min(vector.stability, query.stability)
    distance = Expression(f"({left.sql} {operator} {right.sql})", FLOAT, stability, (), THRESHOLDS[operator])
    scope.distances.append(distance)
    return distance


def build_float(context: Context, scope: Scope) -> Expression:
    """Returns a distance, or a similarity that is derived from it."""
    distance = build_distance(context, scope)
    if not context.draw_feature("similarity", 0.15):
        return distance
    form, offset = context.random.choice(
        [("1 - {}", 1), ("1 - {}", 1), ("-{}", 0), ("{} * -1", 0), ("-1 * {}", 0), ("100.5 - {}", 100.5)]
    )
    low, high = distance.thresholds
    return replace(
        distance,
        sql=f"({form.format(distance.sql)})",
        thresholds=(offset - high, offset - low),
        is_similarity=not distance.is_similarity,
    )


def build_value(context: Context, scope: Scope, type_name: str) -> Expression:
    if type_name == INTEGER:
        return INTEGER_VALUE.expand(context, scope)
    if type_name == FLOAT:
        return build_float(context, scope)
    vectors = [column for column in scope.columns if column.is_vector]
    return cast_vector(context.random.choice(vectors or [Expression("make_vector(1)", "real[]")]), type_name)


def choose_integer_column(context: Context, scope: Scope) -> Expression:
    return context.random.choice(filter_by_type(scope.columns, INTEGER) or [Expression("(1 + 1)", INTEGER)])


@INTEGER_VALUE.add(85)
def generate_integer_column(context: Context, scope: Scope) -> Expression:
    return choose_integer_column(context, scope)


@INTEGER_VALUE.add(6)
def generate_arithmetic(context: Context, scope: Scope) -> Expression:
    column = choose_integer_column(context, scope)
    form = context.random.choice(["({} % 3)", "({} + 1)", "coalesce({}, 0)", "nullif({}, 2)"])
    return replace(column, sql=form.format(column.sql))


@INTEGER_VALUE.add(2)
def generate_volatile_value(context: Context, scope: Scope) -> Expression:
    column = choose_integer_column(context, scope)
    return replace(column, sql=f"volatile_mod({column.sql}, 7)")


@INTEGER_VALUE.add(1)
def generate_parallel_restricted_value(context: Context, scope: Scope) -> Expression:
    column = choose_integer_column(context, scope)
    return replace(column, sql=f"restricted_mod({column.sql}, 7)")


@INTEGER_VALUE.add(2)
def generate_whole_row(context: Context, scope: Scope) -> Expression | None:
    if not scope.source or not scope.source.tables:
        return None
    return Expression(f"({context.random.choice(scope.source.tables).alias} IS NOT NULL)::integer", INTEGER)


@INTEGER_VALUE.add(2)
def generate_system_column(context: Context, scope: Scope) -> Expression | None:
    references = scope.source.tables if scope.source else ()
    aliases = [reference.alias for reference in references if not reference.table.is_view]
    if not aliases:
        return None
    form = context.random.choice(["length({}.tableoid::regclass::text)", "pg_column_size({}.ctid)"])
    return Expression(form.format(context.random.choice(aliases)), INTEGER)


@INTEGER_VALUE.add(2)
def generate_scalar_sublink(context: Context, scope: Scope) -> Expression | None:
    if scope.depth <= 0:
        return None
    return build_scalar_subquery(context, choose_sublink_scope(context, scope), INTEGER)


@INTEGER_VALUE.add(3)
def generate_lookup_sublink(context: Context, scope: Scope) -> Expression:
    return build_correlated_lookup(context, scope)


def build_correlated_lookup(context: Context, scope: Scope) -> Expression:
    assert scope.source is not None
    column, alias = choose_integer_column(context, scope), context.create_name("m")
    context.work += scope.loop_count * scope.source.size.scale(5)
    return replace(
        column, sql=f"(SELECT {alias}.category FROM makers {alias} WHERE {alias}.id = {column.sql})"
    )


def is_sorted_ascending(relation: Relation) -> bool:
    return any(key.position == 0 and not key.is_descending for key in relation.order[:1])


@INTEGER_VALUE.add(2)
def generate_array_sublink(context: Context, scope: Scope) -> Expression | None:
    """The length and the order of a search's rows do not depend on the recall."""
    if scope.depth <= 0:
        return None
    relation = QUERY.expand(context, choose_sublink_scope(context, scope), Request((FLOAT,)))
    function = "count_inversions" if is_sorted_ascending(relation) else "cardinality"
    sql = context.keep_sql_limits(relation.sql, relation.row_stability)
    return Expression(f"{function}(ARRAY({sql}))", INTEGER, relation.row_stability)


@INTEGER_OPERAND.add(10)
def generate_integer_constant(context: Context, scope: Scope) -> Expression:
    return add_parameter(context, scope, Expression(str(context.random.randrange(CATEGORY_COUNT)), INTEGER))


@INTEGER_OPERAND.add(15)
def generate_outer_integer(context: Context, scope: Scope) -> Expression | None:
    columns = filter_by_type(scope.outer_columns, INTEGER)
    return context.random.choice(columns) if columns else None


@INTEGER_OPERAND.add(1)
def generate_stable_integer(context: Context, scope: Scope) -> Expression:
    return Expression(f"restricted_mod({context.random.randrange(100)}, {CATEGORY_COUNT})", INTEGER)


@INTEGER_OPERAND.add(3)
def generate_integer_initplan(context: Context, scope: Scope) -> Expression:
    if scope.depth > 0 and context.draw_boolean(0.3):
        return build_scalar_subquery(context, scope.enter_subquery(), INTEGER)
    return build_uncorrelated_lookup(context)


def build_uncorrelated_lookup(context: Context) -> Expression:
    suffix = context.random.choice(["", " LIMIT 1"])  # A LIMIT keeps the subplan out of parallel workers.
    return Expression(
        f"(SELECT category FROM makers WHERE id = {context.random.randint(1, 9)}{suffix})", INTEGER
    )


@QUERY_VECTOR.add(20)
def generate_stored_vector(context: Context, scope: Scope, vector: Expression) -> Expression:
    """A vector that many tables have. Those of seeds 0 to 7 have many duplicates."""
    seed = context.random.randrange(context.random.choice([8, 300]))
    return add_parameter(
        context, scope, cast_vector(Expression(f"make_vector({seed})", "real[]"), vector.type)
    )


@QUERY_VECTOR.add(20)
def generate_literal_vector(context: Context, scope: Scope, vector: Expression) -> Expression:
    elements = ",".join(str(context.random.randint(-9, 9) / 10) for _ in range(DIMENSIONS))
    if vector.type in PGVECTOR_TYPES:
        return add_parameter(context, scope, Expression(f"'[{elements}]'::{vector.type}", vector.type))
    type_name = context.random.choice([vector.type, vector.type, "real[]", "float8[]"])
    return add_parameter(context, scope, Expression(f"'{{{elements}}}'::{type_name}", type_name))


@QUERY_VECTOR.add(1)
def generate_null_vector(context: Context, scope: Scope, vector: Expression) -> Expression:
    return add_parameter(context, scope, Expression(f"NULL::{vector.type}", vector.type))


@QUERY_VECTOR.add(1)
def generate_zero_vector(context: Context, scope: Scope, vector: Expression) -> Expression:
    return add_parameter(context, scope, Expression(f"array_fill(0::real, '{{{DIMENSIONS}}}')", "real[]"))


@QUERY_VECTOR.add(150)
def generate_outer_vector(context: Context, scope: Scope, vector: Expression) -> Expression | None:
    columns = [column for column in scope.outer_columns if column.is_vector]
    return context.random.choice(columns) if columns else None


@QUERY_VECTOR.add(35)
def generate_joined_vector(context: Context, scope: Scope, vector: Expression) -> Expression | None:
    columns = [column for column in scope.columns if column.is_vector and column != vector]
    return context.random.choice(columns) if columns else None


@QUERY_VECTOR.add(4)
def generate_vector_initplan(context: Context, scope: Scope, vector: Expression) -> Expression:
    if scope.depth > 0 and context.draw_boolean(0.3):
        return build_scalar_subquery(context, choose_sublink_scope(context, scope), vector.type)
    return Expression(f"(SELECT embedding FROM queries WHERE id = {context.random.randint(1, 7)})", "real[]")


@QUERY_VECTOR.add(2)
def generate_function_vector(context: Context, scope: Scope, vector: Expression) -> Expression:
    argument = cast_vector(QUERY_VECTOR.expand(context, scope, vector), "real[]")
    function = context.random.choice(["stable_concat", "stable_concat", "volatile_concat"])
    return Expression(f"{function}({argument.sql}, NULL)", "real[]", argument.stability)
