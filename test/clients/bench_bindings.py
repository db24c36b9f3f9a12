"""Times one search through each binding of each driver: `make bench-clients`."""

import statistics

import psycopg
from harness import log_info, report, run_main

from drivers import BINDINGS, run_probe
from generated import generate_vectors, load_table

ROW_COUNT, DIMS, QUERY_COUNT = 20_000, 1536, 200
WARM_UP_ROUNDS, TIMED_ROUNDS = 5, 5  # for the JIT compilers of Java and Node.js
STATEMENT = "SELECT id FROM items ORDER BY embedding <-> ? LIMIT 10"


def main() -> None:
    data = generate_vectors(ROW_COUNT + QUERY_COUNT, DIMS)
    with psycopg.connect(autocommit=True) as connection:
        connection.execute("CREATE EXTENSION nnembed")
        load_table(connection, "items", data[:ROW_COUNT])
        connection.execute("CREATE INDEX ON items USING nnembed (embedding)")

    table = []
    for driver, binding in BINDINGS:
        log_info(f"{driver}: {binding}")
        row = [driver, binding]
        for prepared in (True, False):
            rounds = run_probe(
                driver,
                binding,
                STATEMENT,
                data[ROW_COUNT:],
                prepared=prepared,
                round_count=WARM_UP_ROUNDS + TIMED_ROUNDS,
            )
            nanoseconds = statistics.median(result.nanoseconds for result in rounds[WARM_UP_ROUNDS:])
            row.append(f"{nanoseconds / QUERY_COUNT / 1e3:,.0f}")
        table.append(row)

    print(
        f"# Bindings\n\n{report.describe_machine()}. {ROW_COUNT:,} x {DIMS:,}, LIMIT 10, over loopback TCP."
    )
    print(
        f"Microseconds a search, with the encoding: the median of {TIMED_ROUNDS} rounds of {QUERY_COUNT}.\n"
    )
    print(report.format_table(["Driver", "Binding", "Prepared", "Not prepared"], table))


if __name__ == "__main__":
    run_main(main)
