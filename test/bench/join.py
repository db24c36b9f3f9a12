"""Times the LATERAL join that finds every row's 10 nearest others: `make bench STUDY=join`."""

import json
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from harness import BenchError, log_info, report, run_main
from harness.client import get_cores
from harness.database import create_extensions, drop_table, prewarm_table, run_sql
from harness.dataset import OPERATORS, Dataset, RecallScorer
from harness.options import create_search_parser, read_data
from harness.systems import Hnsw, Nnembed, NnembedOnPgvector, Settings, System

K = 10
TARGET_RECALL = 0.95
SCORED_ROWS = 1000
# pgvector is timed on this many times the scored rows, and its time is scaled up to the whole table.
SAMPLE_FACTOR = 5
MAX_PASSES = 3


class JoinScorer:
    """Computes the recall of the last join's neighbors, for every `step`-th row."""

    def __init__(self, data: Dataset) -> None:
        self.sample_step = max(1, len(data.base) // (SCORED_ROWS * SAMPLE_FACTOR))
        self.step = self.sample_step * SAMPLE_FACTOR
        self._scorer = RecallScorer(replace(data, queries=data.base[:: self.step], ground_truth=None), K + 1)

    def compute_recall(self) -> float:
        """Score each row's neighbors plus the row itself, and then subtract that one hit."""
        result_ids = run_sql(
            "SELECT json_agg(ids ORDER BY id) FROM (SELECT id, id || array_agg(neighbor) AS ids "
            f"FROM neighbors WHERE id % {self.step} = 0 GROUP BY id) AS lists"
        )
        return (self._scorer.compute_recall(json.loads(result_ids)) * (K + 1) - 1) / K


@dataclass(frozen=True)
class Join:
    system: System
    workers: int
    # The join searches for one row in this many.
    step: int

    def run(self, settings: Settings) -> float:
        """Store the neighbors in a table, and return the time in seconds, extrapolated to all rows."""
        table, operator = self.system.table, OPERATORS[self.system.data.metric]
        search = f"SELECT id FROM {table} WHERE id <> $1 ORDER BY embedding {operator} $2 LIMIT {K}"
        setup = [f"SET {name} = {value}" for name, value in settings.items()]
        setup += ["LOAD 'vector'", f"SET max_parallel_workers_per_gather = {self.workers}"]
        inner = f"({search})".replace("$1", "a.id").replace("$2", "a.embedding")
        if isinstance(self.system, Hnsw) and self.workers > 0:
            inner = "search(a.id, a.embedding)"
            setup += [
                "SET min_parallel_table_scan_size = 0",
                "SET parallel_setup_cost = 0",
                "SET parallel_tuple_cost = 0",
                f"CREATE OR REPLACE FUNCTION search(integer, {self.system.sql_type}) RETURNS SETOF integer "
                f"LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS {K} "
                f"AS 'BEGIN RETURN QUERY {search}; END'",
            ]
        statement = (
            "CREATE UNLOGGED TABLE neighbors AS SELECT a.id, n.id AS neighbor "
            f"FROM {table} AS a, LATERAL {inner} AS n (id)"
        ) + (f" WHERE a.id % {self.step} = 0" if self.step > 1 else "")
        drop_table("neighbors")
        plan = run_sql(*setup, f"EXPLAIN {statement}")
        if ("Gather" in plan) != (self.workers > 0) or not (
            "search" in plan or self.system.find_scan_node(plan)
        ):
            raise BenchError(f"unexpected plan for the join:\n{plan}")
        start = time.monotonic()
        run_sql(*setup, statement)
        return (time.monotonic() - start) * self.step


def measure_recall(join: Join, scorer: JoinScorer, settings: Settings) -> float:
    join.run(settings)
    return scorer.compute_recall()


def prepare_joins(data: Dataset, scorer: JoinScorer) -> Iterator[tuple[Join, Settings]]:
    baseline = Hnsw(data, "DEFAULT", 16)
    nnembed_on_pgvector = NnembedOnPgvector(data, "DEFAULT", column_type=baseline.sql_type)
    for system in (baseline, Nnembed(data, "DEFAULT"), nnembed_on_pgvector):
        system.load()
        system.build()
        prewarm_table(system.table)
        recall_function = partial(measure_recall, Join(system, 0, scorer.step), scorer)
        settings = system.choose_settings(TARGET_RECALL, recall_function, is_filtered=False)[-1]
        for workers in sorted({0, len(get_cores()) - 1}):
            yield Join(system, workers, scorer.sample_step if system is baseline else 1), settings


def measure_dataset(data: Dataset, passes: int) -> list[list[str]]:
    scorer = JoinScorer(data)
    joins = dict(prepare_joins(data, scorer))
    seconds: dict[Join, list[float]] = {join: [] for join in joins}
    recalls = {}
    for pass_index in range(passes):
        log_info(f"{data.name}: pass {pass_index + 1}")
        for join, settings in joins.items():
            seconds[join].append(join.run(settings))
            recalls[join] = scorer.compute_recall()
    drop_table("neighbors")
    medians = {join: statistics.median(times) for join, times in seconds.items()}
    baselines = [medians[join] for join in joins if isinstance(join.system, Hnsw)]
    return [
        [
            join.system.label,
            ", ".join(
                f"{name} = {value}" for name, value in settings.items() if name in report.SHOWN_SETTINGS
            ),
            str(join.workers + 1),
            f"{recalls[join]:.4f}",
            f"{medians[join]:.1f}",
            f"{baselines[0] / medians[join]:.1f}x",
            f"{min(baselines) / medians[join]:.1f}x",
        ]
        for join, settings in joins.items()
    ]


def main() -> None:
    options = create_search_parser(__doc__).parse_args()
    datasets = read_data(options, options.metric)
    create_extensions(["nnembed", "pgvector", "nnembed_vector"])
    print(f"# Neighbours of every row\n\n{report.describe_setup()}")
    print("PostgreSQL runs pgvector's join in one process. For more, its search is wrapped in a function.\n")
    header = [
        "Index",
        "Setting",
        "Processes",
        f"Recall@{K}",
        "Seconds",
        "Against the same query",
        "Against the function",
    ]
    for data in datasets:
        rows = measure_dataset(data, min(options.passes, MAX_PASSES))
        print(report.format_heading(data))
        print(report.format_table(header, rows), flush=True)


if __name__ == "__main__":
    run_main(main)
