"""Measures how nnembed's time and memory grow with the table: `make bench STUDY=growth`."""

import argparse
import math
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

from harness import log_info, report, run_main
from harness.client import Client
from harness.database import create_extensions, prewarm_table, run_sql
from harness.measure import Searcher, TimingConfig, Trial, time_trials
from harness.options import create_search_parser, parse_row_counts, read_data
from harness.resized import ResizedDataset
from harness.systems import Nnembed
from harness.workloads import Workload

WORKLOAD = Workload("LIMIT 10", query_count=300)
NEW_CONNECTION_COUNT = 5
SAMPLING_INTERVAL_SECONDS = 0.01

# The value of each measure at one size.
Measurements = dict[str, float]


def get_private_megabytes(pid: int) -> float:
    kilobytes = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes[0]) * 1024 / 1e6


def measure_build(client_program: Path, system: Nnembed) -> Measurements:
    """Build the index, sampling the memory of its backend, which runs all of the build's threads."""
    log_info(f"CREATE INDEX {system.index}")
    with closing(Client(client_program, core=None)) as client, ThreadPoolExecutor(1) as thread:
        pid = client.get_backend_pid()
        client.run_sql(f"SET maintenance_work_mem = '{system.BUILD_MEMORY}'; CHECKPOINT")
        start = time.monotonic()
        build = thread.submit(client.run_sql, f"CREATE INDEX {system.index} {system.get_index_definition()}")
        peak = get_private_megabytes(pid)
        while wait([build], SAMPLING_INTERVAL_SECONDS).not_done:
            peak = max(peak, get_private_megabytes(pid))
        build.result()
        seconds = time.monotonic() - start
    size_bytes = int(run_sql("CHECKPOINT", f"SELECT pg_table_size('{system.index}')"))
    return {"Build (s)": seconds, "Build, peak RssAnon (MB)": peak, "Index (MB)": size_bytes / 1e6}


def time_first_query(client_program: Path, system: Nnembed, query: int) -> float:
    """Time the first statement of a new connection, including its parsing."""
    with closing(Client(client_program, core=None)) as client:
        client.load(system.sql_type, system.data.queries[query : query + 1])
        start = time.monotonic()
        client.prepare(WORKLOAD.format_statement(system))
        return time.monotonic() - start + client.run().seconds[0]


def summarize_trial(trial: Trial, ground_truth: list[list[int]]) -> Measurements:
    target = trial.settings["nnembed.recall"]
    result_ids = trial.passes[-1][0].result_ids
    hit_count = sum(
        len(set(actual) & set(expected)) for actual, expected in zip(result_ids, ground_truth, strict=True)
    )
    seconds = statistics.median(statistics.fmean(parts[0].seconds) for parts in trial.passes)
    return {
        f"Query at {target} (ms)": 1000 * seconds,
        f"Recall at {target}": hit_count / sum(map(len, ground_truth)),
    }


def measure_searches(systems: list[Nnembed], timing: TimingConfig) -> list[Measurements]:
    """Time all sizes in interleaved passes, and only then run the exact searches for the ground truth."""
    searchers = [Searcher(timing.client, system, WORKLOAD) for system in systems]
    trials = [
        Trial(searcher, searcher.ensure_index_scan({"nnembed.recall": str(target)}))
        for searcher in searchers
        for target in WORKLOAD.targets
    ]
    time_trials(trials, timing)
    columns = []
    for searcher in searchers:
        with closing(searcher):
            measurements = {
                "Search, RssAnon (MB)": get_private_megabytes(searcher.clients[0].get_backend_pid())
            }
            exact = searcher.run(searcher.ensure_index_scan({"nnembed.recall": "1"}))[0]
        for trial in trials:
            if trial.searcher is searcher:
                measurements |= summarize_trial(trial, exact.result_ids)
        columns.append(measurements | {"Exact query (ms)": 1000 * statistics.fmean(exact.seconds)})
    return columns


def format_growth_table(row_counts: list[int], columns: list[Measurements]) -> str:
    def format_exponent(measure: str) -> str:
        if len(row_counts) < 2 or measure.startswith("Recall"):
            return ""
        return f"{math.log(columns[-1][measure] / columns[0][measure], row_counts[-1] / row_counts[0]):.2f}"

    return report.format_table(
        ["Rows", *(f"{count:,}" for count in row_counts), "Grows as rows to the power"],
        (
            [name, *(f"{column[name]:,.3f}" for column in columns), format_exponent(name)]
            for name in columns[0]
        ),
    )


def measure_growth(systems: list[Nnembed], options: argparse.Namespace) -> list[Measurements]:
    columns = []
    for system in systems:
        system.load()
        prewarm_table(system.table)
        columns.append(measure_build(options.client, system))
    # The largest first, since it may fill shared buffers.
    for system in reversed(systems):
        prewarm_table(system.table)
    log_info("Searching")
    searches = measure_searches(systems, TimingConfig(options.client, options.passes, options.budget))
    for system, measurements, search_measurements in zip(systems, columns, searches, strict=True):
        queries = range(min(NEW_CONNECTION_COUNT, len(system.data.queries)))
        first_query_seconds = statistics.median(
            time_first_query(options.client, system, query) for query in queries
        )
        measurements.update(search_measurements | {"First query (ms)": 1000 * first_query_seconds})
    return columns


def main() -> None:
    parser = create_search_parser(__doc__)
    parser.add_argument("--rows", type=parse_row_counts, default=[100_000, 1_000_000, 10_000_000])
    options = parser.parse_args()
    datasets = read_data(options, options.metric)
    create_extensions(["nnembed"])
    print(f"# Growth\n\n{report.describe_setup()}")
    for data in datasets:
        print(report.format_heading(data))
        resized_datasets = [
            ResizedDataset(data.name[:12], data.metric, data.base, data.queries, None, row_count)
            for row_count in options.rows
        ]
        print(
            format_growth_table(
                options.rows,
                measure_growth([Nnembed(resized, "DEFAULT") for resized in resized_datasets], options),
            )
        )


if __name__ == "__main__":
    run_main(main)
