"""Productions of statements, and the entry point of the generator."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from expressions import build_float, build_scalar_subquery
from grammar import QUERY, STATEMENT, Context, DerivationError, Sampling, Statement
from model import (
    FLOAT,
    INTEGER,
    Expression,
    Relation,
    Request,
    Scope,
    Source,
    Stability,
    build_variants,
    get_stability,
)
from ordering import Limit, apply_limit, apply_order
from predicates import build_predicate, build_threshold
from queries import Block, add_sort_keys, build_block, build_targets, limit_relation_stability
from schema import WRITABLE_TABLES, Table, build_index_commands
from sources import build_relation_source, build_table_source

# Bounds on the estimates of one statement, which keep the mean time of a query at a few milliseconds.
MAX_WORK = 25_000
MAX_RESULT_ROWS = 3_000
MAX_SUPERSET_WORK = 60_000


def build_select(context: Context, scope: Scope, allows_locking: bool = True) -> Relation:
    return QUERY.expand(context, scope, Request(allows_locking=allows_locking))


@STATEMENT.add(62)
def generate_select(context: Context, scope: Scope) -> Statement:
    return Statement(build_select(context, scope))


@STATEMENT.add(14)
def generate_prepared_statement(context: Context, scope: Scope) -> Statement:
    context.allows_parameters = True
    return STATEMENT.expand(context, scope)


@STATEMENT.add(3)
def generate_cursor(context: Context, scope: Scope) -> Statement | None:
    if context.allows_parameters:
        return None
    return Statement(build_select(context, scope), cursor_options="NO SCROLL CURSOR")


@STATEMENT.add(3)
def generate_scrollable_cursor(context: Context, scope: Scope) -> Statement | None:
    if context.allows_parameters:
        return None
    return Statement(build_select(context, scope, allows_locking=False), cursor_options="SCROLL CURSOR")


@STATEMENT.add(2)
def generate_holdable_cursor(context: Context, scope: Scope) -> Statement | None:
    if context.allows_parameters:
        return None
    context.allows_functions = False  # The transaction commits, so it must not create anything.
    options = f"{context.random.choice(['SCROLL', 'NO SCROLL'])} CURSOR WITH HOLD"
    return Statement(build_select(context, scope, allows_locking=False), cursor_options=options)


@STATEMENT.add(2)
def generate_uncommitted_changes(context: Context, scope: Scope) -> Statement:
    """Changes a table, and makes the statement in the same transaction likely to read it."""
    table = context.random.choice(WRITABLE_TABLES)
    qual = f"id % 50 = {context.random.randrange(50)}"
    commands = [
        f"UPDATE {table.name} SET embedding = make_vector(id % 300), category = 9 - category WHERE {qual}",
        f"DELETE FROM {table.name} WHERE id % 5 = {context.random.randrange(5)}",
        f"INSERT INTO {table.name} SELECT id + 9000, category, maker_id, embedding FROM make_rows(1, 20)",
    ]
    context.setup_commands.append(context.random.choice(commands))
    context.tables = [replace(table, weight=150), *context.tables]
    return Statement(build_select(context, scope))


@STATEMENT.add(1)
def generate_temporary_table(context: Context, scope: Scope) -> Statement:
    """Parallel workers cannot read a temporary table."""
    table = Table("temporary_items", "temporary_table", 60, 40, ("<->",))
    context.setup_commands.append(f"CREATE TEMPORARY TABLE {table.name} AS SELECT * FROM makers")
    context.index_commands += [command.removesuffix(";") for command in build_index_commands(table)]
    context.tables = [table, *context.tables]
    return Statement(build_select(context, scope))


@STATEMENT.add(6)
def generate_random_qual(context: Context, scope: Scope) -> Statement:
    """A volatile qual that reads no column, and so keeps each joined row with a known probability."""
    block = build_block(context, scope)
    # Without a table in the FROM clause, the planner may push the qual into both branches of a set operation.
    if not block.source.tables or block.row_stability < Stability.ALWAYS:
        raise DerivationError
    targets = build_targets(context, block, Request())
    keys = add_sort_keys(context, block, Request(), targets)
    probability, row_count = context.random.choice([0.05, 0.1, 0.5]), context.random.choice([3, 10, 30])
    count_query = context.keep_sql_limits(
        block.build_relation([Expression("count(*)", INTEGER)]).sql, Stability.ALWAYS
    )
    qual = build_predicate(f"(true{build_variants(f' AND random() < {probability}')})")
    relation = replace(block, quals=(*block.quals, qual)).build_relation(targets)
    relation = limit_relation_stability(
        apply_order(relation, keys, context.draw_boolean(0.3)), Stability.NEVER
    )
    relation = apply_limit(relation, Limit(f" LIMIT {row_count}", row_count))
    return Statement(relation, sampling=Sampling(count_query, probability, row_count))


def build_write(context: Context, sql: str, columns: Sequence[Expression], source: Source) -> Relation:
    """Returns a statement that writes the rows of source, and returns columns. It has no superset query."""
    relation = Relation(
        context.keep_sql_limits(sql, Stability.NEVER), tuple(columns), source.row_stability, source.size
    )
    return limit_relation_stability(relation, relation.row_stability)


def build_target_block(context: Context, scope: Scope, keyword: str) -> tuple[Block, str]:
    """Returns the block that selects the rows of an UPDATE or DELETE, and its clauses from keyword on."""
    table = context.random.choice(WRITABLE_TABLES)
    target = build_table_source(context, scope, table)
    target = replace(target, sql=f"{table.name} {target.tables[0].alias}")
    block = build_block(context, scope, target)
    if context.draw_boolean(0.3):
        qual, clause = build_threshold(context, block.scope), ""
    else:
        relation = QUERY.expand(context, scope.enter_subquery(), Request((INTEGER,), allows_ties=False))
        if relation.size.actual > 100:
            raise DerivationError
        if context.draw_boolean(0.5):
            joined = build_relation_source(context, f"({relation.sql})", relation)
            condition, clause = f"= {joined.columns[0].sql}", f" {keyword} {joined.sql}"
        else:
            condition, clause = f"IN ({relation.sql})", ""
        qual = Expression(f"{target.columns[0].sql} {condition}", "boolean", relation.stability)
    block = replace(block, quals=(*block.quals, qual))
    return block, clause + block.where_clause


def finish_write(context: Context, block: Block, sql: str, columns: list[Expression]) -> Statement:
    sql += f" RETURNING {', '.join(f'{column.sql} AS c{index}' for index, column in enumerate(columns))}"
    if context.draw_feature("data_modifying_cte", 0.2):
        sql = f"WITH changed AS ({sql}) SELECT * FROM changed"
    return Statement(
        build_write(context, sql, columns, replace(block.source, row_stability=block.row_stability))
    )


@STATEMENT.add(2)
def generate_update(context: Context, scope: Scope) -> Statement:
    block, clauses = build_target_block(context, scope, "FROM")
    identifier, category, *_ = block.source.columns
    value = Expression(f"9 - {category.sql}", INTEGER)
    if context.draw_boolean(0.4):
        # The estimate assumes that the quals keep few rows.
        row_scope = scope.enter_block(replace(block.source, size=block.source.size.scale(0.01)))
        value = build_scalar_subquery(context, row_scope.enter_correlated_subquery(), INTEGER)
        clauses += f" AND {identifier.sql} % 20 = 1"
    assignments = f"category = {value.sql}" + context.random.choice(["", ", embedding = make_vector(3)"])
    columns = [identifier, category.limit_stability(value.stability)]
    return finish_write(context, block, f"UPDATE {block.source.sql} SET {assignments}{clauses}", columns)


@STATEMENT.add(2)
def generate_delete(context: Context, scope: Scope) -> Statement:
    block, clauses = build_target_block(context, scope, "USING")
    columns = [block.source.columns[0], build_float(context, replace(block.scope, depth=0))]
    return finish_write(context, block, f"DELETE FROM {block.source.sql}{clauses}", columns)


@STATEMENT.add(1.5)
def generate_insert(context: Context, scope: Scope) -> Statement:
    relation = QUERY.expand(context, scope, Request((INTEGER, FLOAT)))
    source = Source("", relation.columns, relation.row_stability, relation.size)
    sql = f"INSERT INTO results {relation.sql} RETURNING c0, c1"
    return Statement(build_write(context, sql, relation.columns, source))


@STATEMENT.add(1.5)
def generate_merge(context: Context, scope: Scope) -> Statement:
    table = context.random.choice(WRITABLE_TABLES)
    relation = QUERY.expand(context, scope, Request((INTEGER,), allows_ties=False))
    if relation.size.actual > 100:
        raise DerivationError
    target = build_table_source(context, scope, table)
    alias = target.tables[0].alias
    quals = [build_threshold(context, scope.enter_block(target))] if context.draw_boolean(0.4) else []
    sql = (
        f"MERGE INTO {table.name} {alias} USING (SELECT DISTINCT c0 FROM ({relation.sql}) s) source "
        f"ON {' AND '.join([f'{alias}.id = source.c0', *(qual.sql for qual in quals)])} "
        "WHEN MATCHED THEN UPDATE SET maker_id = -1 "
        "WHEN NOT MATCHED AND source.c0 >= 0 "
        "THEN INSERT VALUES (-1 - source.c0, 1, -2, make_vector(source.c0))"
    )
    source = replace(target, row_stability=min(relation.stability, get_stability(quals)), size=relation.size)
    return Statement(
        build_write(context, sql, target.columns[:2], source),
        result_query=f"SELECT id, maker_id FROM {table.name} WHERE maker_id < 0",
    )


def derive_statement(random: Random, tables: Sequence[Table]) -> tuple[Context, Statement]:
    """Returns the first derivation that is cheap enough to run."""
    while True:
        context = Context(random, tables)
        try:
            statement = STATEMENT.expand(context, Scope(depth=random.choice([1, 1, 2, 2, 3])))
        except DerivationError:
            continue
        if context.work.actual > MAX_WORK or statement.relation.size.actual > MAX_RESULT_ROWS:
            continue
        if max(context.work.superset, statement.relation.size.superset) > MAX_SUPERSET_WORK:
            context.superset_stability = Stability.NEVER
        return context, statement
