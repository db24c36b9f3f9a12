"""The checks on a statement's rows. Each raises MismatchError if it fails."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile

from database import Row
from grammar import Sampling
from model import Relation, SortKey, Stability


class MismatchError(Exception):
    def __init__(self, message: str, expected: Sequence[Row] = (), actual: Sequence[Row] = ()) -> None:
        super().__init__(message)
        self.expected = expected
        self.actual = actual


def check_equal_rows(relation: Relation, level: Stability, expected: list[Row], actual: list[Row]) -> None:
    """Compares the row count and the columns whose stability is at least level."""
    if len(actual) != len(expected):
        raise MismatchError(f"wrong row count: {len(actual)}, expected {len(expected)}", expected, actual)
    if actual == expected:
        return
    positions = [index for index, column in enumerate(relation.columns) if column.stability >= level]
    expected_values, actual_values = (
        [tuple(row[index] for index in positions) for row in rows] for rows in (expected, actual)
    )
    if Counter(actual_values) != Counter(expected_values):
        raise MismatchError(f"wrong values: in the columns {positions}", expected, actual)
    if relation.order_stability >= level and actual_values != expected_values:
        raise MismatchError("wrong order: the sequences differ", expected, actual)


def get_sort_value(row: Row, key: SortKey) -> tuple[int, float]:
    assert key.position is not None
    value = row[key.position]
    if value is None:
        return (-1 if key.nulls_first else 1, 0)
    return (0, -value if key.is_descending else value)


def get_visible_keys(relation: Relation) -> list[SortKey]:
    """Returns the leading sort keys that are numbers in the select list."""
    return list(
        takewhile(lambda key: key.position is not None and not key.expression.is_vector, relation.order)
    )


def check_order(keys: list[SortKey], actual: list[Row]) -> None:
    values = ([get_sort_value(row, key) for key in keys] for row in actual)
    for index, (previous, current) in enumerate(pairwise(values)):
        if current < previous:
            raise MismatchError(f"wrong order: row {index + 1} sorts before row {index}", (), actual)


def is_subset(rows: list[Row], superset: list[Row]) -> bool:
    return rows == superset or not Counter(rows) - Counter(superset)


def check_membership(superset: list[Row], actual: list[Row]) -> None:
    if extra_rows := list((Counter(actual) - Counter(superset)).elements()):
        raise MismatchError(
            f"wrong row: {extra_rows[0]} is duplicated or not in the superset", superset, actual
        )


def check_sampled_count(sampling: Sampling, input_count: int, actual: list[Row]) -> None:
    """By the Chernoff and Bernstein bounds, a correct count fails with a probability below 2 exp(-24)."""
    mean = input_count * sampling.probability
    margin = math.sqrt(48 * mean)
    low, high = (min(sampling.limit, input_count, bound) for bound in (mean - margin, mean + margin + 16))
    if not low <= len(actual) <= high:
        message = f"wrong sampled count: {len(actual)} of {input_count}, expected {low:.0f} to {high:.0f}"
        raise MismatchError(message, (), actual)


def check_no_warnings(notices: Sequence[str]) -> None:
    """PostgreSQL reports a leaked buffer pin or relation as a warning."""
    for notice in notices:
        if notice.startswith("WARNING"):
            raise MismatchError(f"server warning: {notice.removeprefix('WARNING:').strip()}")


def check_call_counts(notices: Sequence[str], max_call_count: int) -> None:
    calls = Counter(notice.split()[2] for notice in notices if "record_call" in notice)
    for row_id, call_count in calls.most_common(1):
        if call_count > max_call_count:
            message = f"repeated volatile qual: {call_count} calls for id {row_id} in {max_call_count} loops"
            raise MismatchError(message)
