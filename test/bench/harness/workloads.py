"""The query shapes that are timed."""

from dataclasses import dataclass
from functools import cache

from .client import get_cores
from .dataset import OPERATORS, QUERY_COUNT, Dataset, FilteredRecallScorer, RecallScorer, Vectors
from .systems import SeqScan, System

# A sequential scan is slow, and takes the same time for any query.
SEQSCAN_QUERY_COUNT = 3


@cache
def _get_cached_scorer(data: Dataset, limit: int, filter_modulus: int) -> RecallScorer:
    return (
        RecallScorer(data, limit)
        if filter_modulus == 1
        else FilteredRecallScorer(data, limit, filter_modulus)
    )


@dataclass(frozen=True)
class Workload:
    """A query shape, and the recalls at which it is timed."""

    title: str
    limit: int = 10
    # The filter passes one row in this many.
    filter_modulus: int = 1
    targets: tuple[float, ...] = (0.95, 0.99)
    query_count: int = QUERY_COUNT
    client_count: int = 1
    # Whether nnembed is also timed with default settings.
    includes_defaults: bool = False
    # If set, the filter passes only ids below this.
    id_limit: int | None = None

    def format_statement(self, system: System) -> str:
        where = f" WHERE id % {self.filter_modulus} = 0" if self.filter_modulus > 1 else ""
        if self.id_limit is not None:
            where = f" WHERE id < {self.id_limit}"
        operator = OPERATORS[system.data.metric]
        return f"SELECT id FROM {system.table}{where} ORDER BY embedding {operator} $1 LIMIT {self.limit}"

    def get_queries(self, system: System) -> Vectors:
        return system.data.queries[: SEQSCAN_QUERY_COUNT if isinstance(system, SeqScan) else self.query_count]

    def get_scorer(self, data: Dataset) -> RecallScorer:
        return _get_cached_scorer(data, self.limit, self.filter_modulus)

    def get_skip_reason(self, data: Dataset) -> str | None:
        """Return the reason why this workload cannot run on `data`, or None if it can."""
        if len(data.base) < self.limit * self.filter_modulus:
            return f"needs {self.limit * self.filter_modulus:,} rows"
        return f"needs {self.client_count} cores" if len(get_cores()) < self.client_count else None


WORKLOADS = {
    "search": Workload("LIMIT 10", includes_defaults=True),
    "filter": Workload("1% filter", filter_modulus=100, query_count=100),
    "exact": Workload("Exact search", targets=(1.0,), query_count=100),
    "clients": Workload("Two clients", targets=(0.95,), client_count=2),
    "limit100": Workload("LIMIT 100", limit=100, query_count=100),
}
