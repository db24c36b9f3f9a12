"""Compares other table layouts with one table of real[]: `make bench STUDY=columns` or `partitions`."""

from harness import report, run_main
from harness.database import create_extensions, has_toasted_rows, prewarm_table
from harness.dataset import Dataset
from harness.measure import TimingConfig, measure_workload
from harness.options import create_search_parser, read_data
from harness.systems import Nnembed, NnembedOnPgvector, Partitioned
from harness.workloads import WORKLOADS, Workload

STUDY_WORKLOADS = {
    "columns": [Workload("LIMIT 10"), WORKLOADS["exact"]],
    "partitions": [Workload("LIMIT 10")],
}


def create_systems(study: str, data: Dataset, storage: str) -> list[Nnembed]:
    if study == "partitions":
        return [Nnembed(data, storage), Partitioned(data, storage)]
    types = ("vector", "halfvec")
    return [Nnembed(data, storage), *(NnembedOnPgvector(data, storage, column_type=name) for name in types)]


def compare_systems(systems: list[Nnembed], workloads: list[Workload], timing: TimingConfig) -> None:
    for system in systems:
        system.load()
        system.build()
        prewarm_table(system.table)
    rows = []
    for workload in workloads:
        results = measure_workload(systems, workload, timing)
        baseline_speeds = {
            result.target: result.queries_per_second for result in results if result.system is systems[0]
        }
        rows += [
            [
                f"{result.target:g}",
                result.system.label,
                f"{result.recall:.4f}",
                f"{result.queries_per_second:,.0f}",
                f"{baseline_speeds[result.target] / result.queries_per_second:.2f}"
                + (" (forced)" if result.is_forced else ""),
            ]
            for result in sorted(results, key=lambda item: item.target or 0)
        ]
    print(f"{systems[0].storage} storage.\n")
    print(
        report.format_table(["Asking", "Table", "Recall@10", "Queries/s", "Time / real[]"], rows), flush=True
    )


def main() -> None:
    parser = create_search_parser(__doc__)
    parser.add_argument("--study", choices=STUDY_WORKLOADS, required=True)
    options = parser.parse_args()
    datasets = read_data(options, options.metric)
    timing = TimingConfig(options.client, options.passes, options.budget)
    create_extensions(["nnembed", "pgvector", "nnembed_vector"])
    print(f"# {options.study.title()}\n\n{report.describe_setup()}")
    for data in datasets:
        print(report.format_heading(data))
        systems = create_systems(options.study, data, "DEFAULT")
        compare_systems(systems, STUDY_WORKLOADS[options.study], timing)
        if has_toasted_rows(systems[0].table) and data.dims <= Nnembed.MAX_PLAIN_DIMS:
            compare_systems(
                create_systems(options.study, data, "PLAIN"), STUDY_WORKLOADS[options.study], timing
            )


if __name__ == "__main__":
    run_main(main)
