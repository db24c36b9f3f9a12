"""Measures the recall reached for each metric, LIMIT and kind of query: `make bench STUDY=recall`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from harness import report, run_main
from harness.client import Client
from harness.database import create_extensions, drop_table
from harness.dataset import OPERATORS, Dataset, FilteredRecallScorer, RecallScorer, Vectors, compute_distances
from harness.options import create_search_parser, read_data
from harness.systems import Nnembed
from harness.workloads import Workload

TARGETS = (0.9, 0.95, 0.99)
QUERIES_BY_LIMIT = {1: 400, 10: 200, 100: 100, 1000: 40}
HARD_QUERY_COUNT = 100
# Few, because each of these searches scans most of the table.
FAR_QUERY_COUNT = 50
# The fraction of the rows, those nearest to one query, that is removed to make out-of-distribution queries.
REMOVED_CLUSTER_FRACTION = 0.03


@dataclass(frozen=True)
class Case:
    label: str
    queries: Vectors
    k: int = 10
    # The filter passes one row in `filter_modulus`, or only ids below `id_limit`.
    filter_modulus: int = 1
    id_limit: int | None = None


def randomize_norms(data: Dataset) -> Dataset:
    norms = np.random.default_rng(0).lognormal(0, 0.4, (len(data.base), 1)).astype(np.float32)
    return replace(data, base=data.base * norms)


def remove_cluster(data: Dataset) -> tuple[Dataset, Vectors]:
    """Return the dataset without one cluster, and a sample of that cluster's rows."""
    members = data.find_exact_neighbors(data.queries[-1:], int(REMOVED_CLUSTER_FRACTION * len(data.base)))[0]
    sampled_ids = np.random.default_rng(0).permutation(members)[:HARD_QUERY_COUNT]
    return replace(data, base=np.delete(data.base, members, axis=0)), data.base[sampled_ids]


def sort_farthest_first(data: Dataset) -> tuple[Dataset, Vectors]:
    """Sort the rows by descending distance from one query. Also return the queries nearest to it."""
    pivot = data.queries[:1]
    pivot_distances = np.concatenate(
        [compute_distances(data.metric, pivot, block)[0] for _, block in data.iter_blocks()]
    )
    near_pivot = np.argsort(compute_distances(data.metric, pivot, data.queries)[0])[:FAR_QUERY_COUNT]
    return replace(data, base=data.base[np.argsort(-pivot_distances)]), data.queries[near_pivot]


def generate_cases(data: Dataset, removed_rows: Vectors, near_pivot: Vectors) -> Iterator[Case]:
    for k, query_count in QUERIES_BY_LIMIT.items():
        yield Case(f"LIMIT {k}", data.queries[:query_count], k)
    rng = np.random.default_rng(0)
    deviations = data.base[:5000].std(axis=0)
    queries = data.queries[:HARD_QUERY_COUNT]
    yield Case("noisy", (queries + deviations * rng.normal(size=queries.shape)).astype(np.float32))
    yield Case("shifted", (queries + deviations * rng.normal(size=deviations.shape)).astype(np.float32))
    yield Case("lacking class", removed_rows)
    for filter_modulus in (2, 10, 100, 10_000):
        if len(data.base) // filter_modulus >= Case.k:
            yield Case(f"{100 / filter_modulus:g}% filter", queries, filter_modulus=filter_modulus)
            yield Case(
                f"{100 / filter_modulus:g}% filter, far rows",
                near_pivot,
                id_limit=len(data.base) // filter_modulus,
            )


def measure_recalls(client_program: Path, system: Nnembed, case: Case) -> list[float]:
    data = replace(system.data, base=system.data.base[: case.id_limit], queries=case.queries)
    scorer = (
        FilteredRecallScorer(data, case.k, case.filter_modulus)
        if case.filter_modulus > 1
        else RecallScorer(data, case.k)
    )
    client = Client(client_program, None)
    client.run_sql("SET enable_seqscan = off")
    client.load(system.sql_type, case.queries)
    client.prepare(
        Workload(case.label, case.k, case.filter_modulus, id_limit=case.id_limit).format_statement(system)
    )
    recalls = []
    for target in TARGETS:
        client.run_sql(f"SET nnembed.recall = {target}")
        recalls.append(scorer.compute_recall(client.run().result_ids))
    client.close()
    return recalls


def measure_metric(client_program: Path, data: Dataset) -> dict[str, list[float]]:
    data, removed_rows = remove_cluster(randomize_norms(data) if data.metric == "ip" else data)
    data, near_pivot = sort_farthest_first(data)
    system = Nnembed(data, "DEFAULT", is_copy=True)
    system.load()
    system.build()
    results = {
        case.label: measure_recalls(client_program, system, case)
        for case in generate_cases(data, removed_rows, near_pivot)
    }
    drop_table(system.table)
    return results


def main() -> None:
    options = create_search_parser(__doc__).parse_args()
    datasets = read_data(options, None)
    create_extensions(["nnembed"])
    print(
        f"# Recall\n\n{report.describe_setup()}\nEach cell is the recall reached when asking for {TARGETS}.\n"
    )
    metrics = [options.metric] if options.metric else list(OPERATORS)
    for data in datasets:
        columns = [
            measure_metric(options.client, replace(data, metric=metric, ground_truth=None))
            for metric in metrics
        ]
        rows = [
            [label, *(" ".join(f"{recall:.3f}" for recall in column[label]) for column in columns)]
            for label in columns[0]
        ]
        print(report.format_table([data.name, *metrics], rows), flush=True)


if __name__ == "__main__":
    run_main(main)
