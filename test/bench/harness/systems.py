"""The indexes under test: how each is stored, built, recognized in a plan and tuned to a recall."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from .database import BuildResult, build_index, load_table
from .dataset import Dataset

Settings = Mapping[str, str]
# Runs every query under the settings and returns the recall.
RecallFunction = Callable[[Settings], float]

NO_SEQSCAN = {"enable_seqscan": "off"}
# Strict order does the same work and then discards out-of-order rows. Neither limit is ever reached.
ITERATIVE_SCAN = {
    "hnsw.iterative_scan": "relaxed_order",
    "hnsw.max_scan_tuples": "1000000",
    "hnsw.scan_mem_multiplier": "64",
}


@dataclass(frozen=True)
class System(ABC):
    """One index type on one dataset, with its own table so that the planner sees no other index."""

    data: Dataset
    storage: str
    # A copy uses a separate table, which may be modified and dropped.
    is_copy: bool = field(default=False, kw_only=True)

    # maintenance_work_mem, if not the server's.
    BUILD_MEMORY: ClassVar[str | None] = None

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    @abstractmethod
    def sql_type(self) -> str: ...

    @abstractmethod
    def get_index_definition(self) -> str:
        """Return what follows the index's name in CREATE INDEX."""

    def find_scan_node(self, plan: str) -> str | None:
        """Return the type of the plan node that reads the index, or None if there is none."""
        return "Index Scan" if f"Index Scan using {self.index}" in plan else None

    def load(self) -> None:
        load_table(self.table, self.sql_type, self.storage, self.data)

    def build(self) -> BuildResult:
        return build_index(self.index, self.get_index_definition(), self.BUILD_MEMORY)

    @abstractmethod
    def choose_settings(
        self, target: float, measure_recall: RecallFunction, is_filtered: bool
    ) -> list[Settings]:
        """Return the settings to time: one group, or two whose recalls bracket the target."""

    @property
    def table(self) -> str:
        description = f"{self.label} {self.data.name[:16]} {self.data.checksum} {self.storage}"
        return re.sub(r"[^a-z0-9]+", "_", description.lower().replace("=", "")) + (
            "_copy" if self.is_copy else ""
        )

    @property
    def index(self) -> str:
        return f"{self.table}_{self.data.metric}"


@dataclass(frozen=True)
class Nnembed(System):
    model: str | None = None

    # PostgreSQL's default. The benchmark's server has far more, which pgvector needs.
    BUILD_MEMORY = "64MB"
    # With its headers, a wider real[] does not fit in a page.
    MAX_PLAIN_DIMS = 2027

    @property
    def label(self) -> str:
        return f"nnembed {self.model}" if self.model else "nnembed"

    @property
    def sql_type(self) -> str:
        return "real[]"

    def get_index_definition(self) -> str:
        operator_class = "" if self.data.metric == "l2" else f" nnembed_{self.data.metric}_ops"
        options = f" WITH (model = '{self.model}')" if self.model else ""
        return f"ON {self.table} USING nnembed (embedding{operator_class}){options}"

    def find_scan_node(self, plan: str) -> str | None:
        if "Custom Scan (nnembed)" in plan and self.index in plan:
            return "Custom Scan"
        return super().find_scan_node(plan)

    def choose_settings(
        self, target: float, measure_recall: RecallFunction, is_filtered: bool
    ) -> list[Settings]:
        # The setting is not tuned: any recall above the request counts against nnembed's speed.
        return [{"nnembed.recall": str(target)}]


@dataclass(frozen=True)
class NnembedOnPgvector(Nnembed):
    """nnembed_vector's index, on a column of one of pgvector's types."""

    column_type: str = "vector"

    @property
    def label(self) -> str:
        return f"nnembed {self.column_type}"

    @property
    def sql_type(self) -> str:
        return self.column_type

    def get_index_definition(self) -> str:
        return f"ON {self.table} USING nnembed (embedding {self.sql_type}_{self.data.metric}_ops)"


@dataclass(frozen=True)
class Partitioned(Nnembed):
    """Rows are hash-partitioned by id, so any partition may contain a query's neighbors."""

    partition_count: int = 16

    @property
    def label(self) -> str:
        return f"partitions={self.partition_count}"

    def load(self) -> None:
        load_table(self.table, self.sql_type, self.storage, self.data, self.partition_count)

    def find_scan_node(self, plan: str) -> str | None:
        return "Custom Scan" if plan.count("Custom Scan (nnembed)") == self.partition_count else None


@dataclass(frozen=True)
class Hnsw(System):
    m: int

    MAX_VECTOR_DIMS = 2000
    MAX_HALFVEC_DIMS = 4000
    MAX_EF_SEARCH = 1000

    @property
    def label(self) -> str:
        return f"HNSW m={self.m}"

    @property
    def sql_type(self) -> str:
        return "vector" if self.data.dims <= self.MAX_VECTOR_DIMS else "halfvec"

    def get_index_definition(self) -> str:
        # At m=16 this ef_construction is pgvector's default.
        return (
            f"ON {self.table} USING hnsw (embedding {self.sql_type}_{self.data.metric}_ops) "
            f"WITH (m = {self.m}, ef_construction = {4 * self.m})"
        )

    def choose_settings(
        self, target: float, measure_recall: RecallFunction, is_filtered: bool
    ) -> list[Settings]:
        def make_settings(ef_search: int) -> Settings:
            return {"hnsw.ef_search": str(ef_search), **NO_SEQSCAN, **(ITERATIVE_SCAN if is_filtered else {})}

        # Double and then bisect, until `lower` misses the target and a close `upper` reaches it.
        lower, upper = 0, 16
        while measure_recall(make_settings(upper)) < target:
            if upper == self.MAX_EF_SEARCH:
                return [make_settings(upper)]
            lower, upper = upper, min(2 * upper, self.MAX_EF_SEARCH)
        if is_filtered and lower == 0:
            # An iterative scan continues until it has enough rows, so a smaller ef_search saves nothing.
            return [make_settings(upper)]
        while upper - lower > max(1, lower // 32):
            middle = (lower + upper) // 2
            if measure_recall(make_settings(middle)) < target:
                lower = middle
            else:
                upper = middle
        return [make_settings(ef_search) for ef_search in (lower, upper) if ef_search > 0]


@dataclass(frozen=True)
class SeqScan(Hnsw):
    """pgvector's exact search, on the table of the HNSW index with this m."""

    @property
    def label(self) -> str:
        return "pgvector, no index"

    @property
    def table(self) -> str:
        return Hnsw(self.data, self.storage, self.m).table

    def find_scan_node(self, plan: str) -> str | None:
        return "Seq Scan" if f"Seq Scan on {self.table}" in plan else None

    def choose_settings(
        self, target: float, measure_recall: RecallFunction, is_filtered: bool
    ) -> list[Settings]:
        return [{"enable_indexscan": "off"}]
