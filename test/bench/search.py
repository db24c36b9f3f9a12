"""Measures nnembed against pgvector's HNSW. `make bench` starts the server and then runs this."""

import argparse
from collections.abc import Iterator

from harness import report, run_main
from harness.database import EXTENSIONS, create_extensions, has_toasted_rows, prewarm_table
from harness.dataset import Dataset
from harness.measure import TimingConfig, measure_workload
from harness.options import create_search_parser, make_subset_parser, read_data
from harness.summary import Column, format_search_cells, format_summary_table, format_write_cells
from harness.systems import Hnsw, Nnembed, SeqScan, System
from harness.workloads import WORKLOADS, Workload
from harness.writes import measure_writes

MEASURES = [*WORKLOADS, "writes"]
DEFAULT_M = 16


def parse_options() -> argparse.Namespace:
    parser = create_search_parser(__doc__)
    parser.add_argument("--systems", type=make_subset_parser(EXTENSIONS), default=list(EXTENSIONS))
    parser.add_argument("--measures", type=make_subset_parser(MEASURES), default=MEASURES)
    return parser.parse_args()


def load_systems(data: Dataset, storage: str, names: list[str]) -> list[System]:
    systems: list[System] = []
    if "nnembed" in names:
        systems.append(Nnembed(data, storage))
    if "pgvector" in names and data.dims <= Hnsw.MAX_HALFVEC_DIMS:
        systems += [Hnsw(data, storage, m) for m in (DEFAULT_M, 2 * DEFAULT_M)]
    for system in systems:
        system.load()
    return systems


def select_systems(systems: list[System], workload: Workload) -> list[System]:
    scans = [
        SeqScan(system.data, system.storage, system.m) for system in systems if isinstance(system, Hnsw)
    ][:1]
    if workload.targets == (1.0,):
        return [*(system for system in systems if isinstance(system, Nnembed)), *scans]
    # With a filter, a sequential scan may beat HNSW. It is reported, but is never the baseline of a ratio.
    return [*systems, *scans] if workload.filter_modulus > 1 else systems


def compare_searches(systems: list[System], workloads: list[Workload], timing: TimingConfig) -> Column:
    print(report.format_build_table({system: system.build() for system in systems}), flush=True)
    for system in systems:
        prewarm_table(system.table)
    cells: Column = {}
    for workload in workloads:
        if skip_reason := workload.get_skip_reason(systems[0].data):
            print(f"{workload.title}: {skip_reason}.\n")
            continue
        results = measure_workload(select_systems(systems, workload), workload, timing)
        print(report.format_search_table(results, workload), flush=True)
        cells |= format_search_cells(results, workload)
    return cells


def compare_systems(systems: list[System], options: argparse.Namespace) -> Column:
    cells: Column = {}
    if workloads := [workload for name, workload in WORKLOADS.items() if name in options.measures]:
        cells |= compare_searches(
            systems, workloads, TimingConfig(options.client, options.passes, options.budget)
        )
    if "writes" in options.measures:
        writers = [system for system in systems if not isinstance(system, Hnsw) or system.m == DEFAULT_M]
        writes = {system: measure_writes(options.client, system) for system in writers}
        print(report.format_write_table(writes), flush=True)
        cells |= format_write_cells(writes)
    return cells


def bench_dataset(data: Dataset, options: argparse.Namespace) -> Iterator[tuple[str, Column]]:
    print(report.format_heading(data))
    if "pgvector" in options.systems and data.dims > Hnsw.MAX_HALFVEC_DIMS:
        print(f"pgvector cannot index more than {Hnsw.MAX_HALFVEC_DIMS:,} dimensions.\n")

    systems = load_systems(data, "DEFAULT", options.systems)
    if not systems:
        return
    if not any(has_toasted_rows(system.table) for system in systems):
        print("### Default and PLAIN storage\n")
        print("No row is toasted or compressed, so the two are the same tables.\n")
        yield data.name, compare_systems(systems, options)
        return

    print("### Default storage\n")
    yield data.name, compare_systems(systems, options)
    print("### PLAIN storage\n")
    if data.dims > Nnembed.MAX_PLAIN_DIMS:
        print("A real[] of this length does not fit in a page.\n")
    else:
        yield f"{data.name} PLAIN", compare_systems(load_systems(data, "PLAIN", options.systems), options)


def main() -> None:
    options = parse_options()
    datasets = read_data(options, options.metric)
    create_extensions(options.systems)
    print(f"# Search benchmark\n\n{report.describe_setup()}")
    print("Ratios are to the better HNSW index, whose speed is interpolated at exactly the target recall.\n")
    columns = [column for data in datasets for column in bench_dataset(data, options)]
    if any(cells for _, cells in columns):
        print(f"## Summary\n\n{format_summary_table(columns)}")


if __name__ == "__main__":
    run_main(main)
