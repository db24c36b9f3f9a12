"""The values that productions exchange: SQL text, and what is known about its result."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum

from schema import Table

INTEGER = "integer"
FLOAT = "float8"
VARIANTS = re.compile("\x01(.*?)\x02(.*?)\x02(.*?)\x03")


class Stability(IntEnum):
    """The condition under which a value, or a row count, must be equal with and without the index."""

    NEVER = 0  # It depends on which of several tied rows a LIMIT keeps.
    AT_RECALL_1 = 1  # It depends on which rows an approximate search finds.
    ALWAYS = 2


@dataclass(frozen=True)
class Size:
    """An estimated count, in the statement as written and in its superset query."""

    actual: float
    superset: float

    def __add__(self, other: "Size") -> "Size":
        return Size(self.actual + other.actual, self.superset + other.superset)

    def __mul__(self, other: "Size") -> "Size":
        return Size(self.actual * other.actual, self.superset * other.superset)

    def scale(self, factor: float) -> "Size":
        return Size(max(1, self.actual * factor), max(1, self.superset * factor))


ONE = Size(1, 1)


@dataclass(frozen=True)
class Expression:
    sql: str
    type: str
    stability: Stability = Stability.ALWAYS
    # For a vector: the operators that an index serves.
    operators: tuple[str, ...] = ()
    # For a float: the range of thresholds that few rows pass, and whether higher values are nearer.
    thresholds: tuple[float, float] = (0.0, 1.0)
    is_similarity: bool = False

    @property
    def is_vector(self) -> bool:
        return self.type not in (INTEGER, FLOAT)

    def limit_stability(self, stability: Stability) -> "Expression":
        return replace(self, stability=min(self.stability, stability))


@dataclass(frozen=True)
class SortKey:
    expression: Expression
    position: int | None  # Its index in the select list, or None if it is not selected.
    is_descending: bool = False
    nulls_first: bool = False


@dataclass(frozen=True)
class Relation:
    """A query whose columns are named c0, c1, ...

    Invariant: for each level up to row_stability, the projection on the columns of at least that stability
    is the same multiset with and without the index. Up to order_stability it is also the same sequence.
    """

    sql: str
    columns: tuple[Expression, ...]
    row_stability: Stability
    size: Size
    order: tuple[SortKey, ...] = ()
    order_stability: Stability = Stability.NEVER

    @property
    def stability(self) -> Stability:
        return min(self.row_stability, get_stability(self.columns))


@dataclass(frozen=True)
class TableReference:
    alias: str
    table: Table
    is_nullable: bool = False


@dataclass(frozen=True)
class Source:
    """An item of a FROM clause."""

    sql: str
    columns: tuple[Expression, ...]
    row_stability: Stability
    size: Size
    tables: tuple[TableReference, ...] = ()
    is_join: bool = False


@dataclass(frozen=True)
class Request:
    """What the enclosing construct requires of a query."""

    types: tuple[str, ...] | None = None
    allows_ties: bool = True  # Whether columns may have Stability.NEVER.
    is_scalar: bool = False
    allows_locking: bool = True


@dataclass(frozen=True)
class Scope:
    """The names that are visible at one point of a statement."""

    depth: int  # The remaining levels of nesting.
    loop_count: Size = ONE  # How often the current query block runs.
    source: Source | None = None
    outer_columns: tuple[Expression, ...] = ()
    ctes: tuple[tuple[str, Relation], ...] = ()
    is_function_body: bool = False
    # The distances that the block has used, so that its quals, sort keys and targets often share one.
    distances: list[Expression] = field(default_factory=list)

    @property
    def columns(self) -> tuple[Expression, ...]:
        """The block's own columns on which other values may depend."""
        return get_usable_columns(self.source.columns) if self.source else ()

    def enter_block(self, source: Source) -> "Scope":
        return replace(self, source=source, distances=[])

    def enter_subquery(self) -> "Scope":
        return replace(self, depth=self.depth - 1, source=None, distances=[])

    def enter_correlated_subquery(self) -> "Scope":
        assert self.source is not None
        return replace(
            self.enter_subquery(),
            loop_count=self.loop_count * self.source.size,
            outer_columns=self.columns + self.outer_columns,
        )


def get_stability(expressions: Iterable[Expression]) -> Stability:
    return min((expression.stability for expression in expressions), default=Stability.ALWAYS)


def get_usable_columns(columns: Iterable[Expression]) -> tuple[Expression, ...]:
    return tuple(column for column in columns if column.stability > Stability.NEVER)


def filter_by_type(columns: Iterable[Expression], type_name: str) -> list[Expression]:
    return [column for column in columns if column.type == type_name]


def build_variants(actual: str, exact_superset: str = "", approximate_superset: str = "") -> str:
    """Returns text that differs between the statement and its superset queries at and below recall 1."""
    return f"\x01{actual}\x02{exact_superset}\x02{approximate_superset}\x03"


def has_variants(sql: str) -> bool:
    return VARIANTS.search(sql) is not None


def render_actual(sql: str) -> str:
    return VARIANTS.sub(r"\1", sql)


def render_superset(sql: str, level: Stability) -> str:
    return VARIANTS.sub(r"\2" if level == Stability.AT_RECALL_1 else r"\3", sql)
