"""Compares an index under background maintenance with a fresh build: `make bench STUDY=upkeep`."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness import BenchError, report, run_main
from harness.client import Client, get_cores
from harness.database import create_extensions, drop_table, run_sql
from harness.options import create_search_parser, read_data
from harness.systems import Nnembed
from harness.workloads import WORKLOADS

ROW_COUNT = 200_000
ROUND_COUNT = 10
RETRAIN_TIMEOUT_SECONDS = 120


def generate_changes(source: str, table: str) -> Iterator[tuple[str, list[str]]]:
    yield "One INSERT of all rows under an empty index", [f"INSERT INTO {table} TABLE {source}"]
    half_filters = [f"WHERE id % 2 = {round_index % 2}" for round_index in range(ROUND_COUNT)]
    vacuum = f"VACUUM {table}"
    yield (
        f"{ROUND_COUNT} rounds of deleting half, inserting them again and VACUUM",
        [
            statement
            for half_filter in half_filters
            for statement in (
                f"DELETE FROM {table} {half_filter}",
                f"INSERT INTO {table} SELECT * FROM {source} {half_filter}",
                vacuum,
            )
        ],
    )


def wait_until_trained(index: str) -> float:
    start = time.monotonic()
    while run_sql(f"SELECT state FROM nnembed_indexes WHERE index = '{index}'::regclass") != "trained":
        if time.monotonic() - start > RETRAIN_TIMEOUT_SECONDS:
            raise BenchError(f"{index} was not retrained within {RETRAIN_TIMEOUT_SECONDS} seconds")
        time.sleep(0.1)
    return time.monotonic() - start


def measure_query_time_ratio(client_program: Path, maintained: Nnembed, fresh: Nnembed, passes: int) -> float:
    clients = [Client(client_program, get_cores()[0]) for _ in range(2)]
    for client, system in zip(clients, (maintained, fresh), strict=True):
        client.load(system.sql_type, system.data.queries)
        client.prepare(WORKLOADS["search"].format_statement(system))
        client.run()
    ratios = [sum(clients[0].run().seconds) / sum(clients[1].run().seconds) for _ in range(passes)]
    for client in clients:
        client.close()
    return statistics.median(ratios)


def measure_dataset(client_program: Path, fresh: Nnembed, passes: int) -> Iterator[list[str]]:
    maintained = replace(fresh, is_copy=True)
    fresh.load()
    fresh_bytes = fresh.build().size_bytes
    drop_table(maintained.table)
    run_sql(
        f"CREATE TABLE {maintained.table} (LIKE {fresh.table})",
        f"CREATE INDEX {maintained.index} {maintained.get_index_definition()}",
    )
    for label, statements in generate_changes(fresh.table, maintained.table):
        run_sql(*statements, f"ANALYZE {maintained.table}")
        wait_seconds = wait_until_trained(maintained.index)
        size_ratio = int(run_sql(f"SELECT pg_table_size('{maintained.index}')")) / fresh_bytes
        yield [
            label,
            f"{wait_seconds:.1f}",
            f"{measure_query_time_ratio(client_program, maintained, fresh, passes):.2f}",
            f"{size_ratio:.2f}",
        ]
    drop_table(maintained.table)


def main() -> None:
    options = create_search_parser(__doc__).parse_args()
    datasets = read_data(options, options.metric)
    create_extensions(["nnembed"])
    print(f"# Upkeep\n\n{report.describe_setup()}")
    for full_data in datasets:
        data = replace(full_data, base=full_data.base[:ROW_COUNT], ground_truth=None)
        rows = list(measure_dataset(options.client, Nnembed(data, "DEFAULT"), options.passes))
        print(report.format_heading(data))
        print(
            report.format_table(["After", "Settled in (s)", "Query time / fresh", "Size / fresh"], rows),
            flush=True,
        )


if __name__ == "__main__":
    run_main(main)
