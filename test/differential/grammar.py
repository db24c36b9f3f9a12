"""The nonterminals of the grammar, and the state of one statement's derivation.

A production is a function that a nonterminal's add() registers. Its name, without "generate_", is a feature
in the coverage report. It returns None, before it expands anything, where it does not apply.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Concatenate, Generic, ParamSpec, TypeVar

from model import Expression, Relation, Request, Scope, Size, Source, Stability, render_actual
from schema import Table

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# The features of all productions. A full run fails if one of them is never generated.
PRODUCTION_FEATURES: set[str] = set()


class DerivationError(Exception):
    """The statement cannot be completed or checked, so the generator starts another derivation."""


@dataclass
class Context:
    random: Random
    tables: Sequence[Table]
    allows_parameters: bool = False
    allows_functions: bool = True
    features: set[str] = field(default_factory=set)
    parameters: list[Expression] = field(default_factory=list)
    # Commands that run before the statement, in its transaction.
    setup_commands: list[str] = field(default_factory=list)
    # Further commands, for only the database with indexes and for only the superset query.
    index_commands: list[str] = field(default_factory=list)
    superset_commands: list[str] = field(default_factory=list)
    # The estimated number of rows that the statement reads.
    work: Size = field(default_factory=lambda: Size(0, 0))
    table_row_counts: list[int] = field(default_factory=list)
    # The level up to which the superset query returns every row that the statement may return.
    superset_stability: Stability = Stability.ALWAYS
    name_count: int = 0

    def draw_boolean(self, probability: float) -> bool:
        return self.random.random() < probability

    def draw_feature(self, feature: str, probability: float) -> bool:
        is_drawn = self.draw_boolean(probability)
        if is_drawn:
            self.features.add(feature)
        return is_drawn

    def create_name(self, prefix: str) -> str:
        self.name_count += 1
        return f"{prefix}{self.name_count}"

    def keep_sql_limits(self, sql: str, stability: Stability) -> str:
        """Keeps the LIMITs of sql in the superset query, for a consumer that is not monotonic.

        stability is that of the values which the rest of the statement takes from sql.
        """
        self.superset_stability = min(self.superset_stability, stability)
        return render_actual(sql)

    def keep_relation_limits(self, relation: Relation) -> Relation:
        size = Size(relation.size.actual, relation.size.actual)
        return replace(relation, sql=self.keep_sql_limits(relation.sql, relation.stability), size=size)


Production = Callable[Concatenate[Context, Arguments], Result | None]


class Nonterminal(Generic[Arguments, Result]):
    def __init__(self) -> None:
        self.productions: list[tuple[str, Production[Arguments, Result]]] = []
        self.weights: list[float] = []

    def add(self, weight: float) -> Callable[[Production[Arguments, Result]], Production[Arguments, Result]]:
        def register_production(production: Production[Arguments, Result]) -> Production[Arguments, Result]:
            feature = production.__name__.removeprefix("generate_")
            PRODUCTION_FEATURES.add(feature)
            self.productions.append((feature, production))
            self.weights.append(weight)
            return production

        return register_production

    def expand(self, context: Context, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        weights = list(self.weights)
        while any(weights):
            (index,) = context.random.choices(range(len(weights)), weights)
            feature, production = self.productions[index]
            result = production(context, *args, **kwargs)
            if result is not None:
                context.features.add(feature)
                return result
            weights[index] = 0
        raise DerivationError


@dataclass(frozen=True)
class Sampling:
    """A statement that keeps each row of count_query's input with this probability, up to a LIMIT."""

    count_query: str
    probability: float
    limit: int


@dataclass(frozen=True)
class Statement:
    """The statement's SQL and result, and how to run it."""

    relation: Relation
    # A query that reads the result, for a statement that returns none.
    result_query: str | None = None
    cursor_options: str | None = None
    sampling: Sampling | None = None


# An integer that reads the block's own columns, if it has any.
INTEGER_VALUE: Nonterminal[[Scope], Expression] = Nonterminal()
# An integer, or a vector, that is the other operand of a comparison or of a distance.
INTEGER_OPERAND: Nonterminal[[Scope], Expression] = Nonterminal()
QUERY_VECTOR: Nonterminal[[Scope, Expression], Expression] = Nonterminal()
PREDICATE: Nonterminal[[Scope], Expression] = Nonterminal()
FROM_ITEM: Nonterminal[[Scope], Source] = Nonterminal()
FROM_CLAUSE: Nonterminal[[Scope], Source] = Nonterminal()
JOIN: Nonterminal[[Scope, Source], Source] = Nonterminal()
QUERY: Nonterminal[[Scope, Request], Relation] = Nonterminal()
STATEMENT: Nonterminal[[Scope], Statement] = Nonterminal()
