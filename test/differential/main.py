"""Compares generated queries on databases with and without nnembed indexes. See docs/differential-test.md."""

import argparse
import sys
import time
from pathlib import Path

from case import create_candidates
from database import Database
from report import Coverage, format_failure, summarize_error
from runner import Runner
from schema import ROLE, WRITABLE_TABLES, build_setup_script, get_tables

# Further failures of one kind are only written to the output directory.
MAX_PRINTED_FAILURES = 3
# The number of queries after which the rows that rolled-back statements left are removed.
VACUUM_INTERVAL = 1000
PROGRESS_INTERVAL = 10_000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--first-query", type=int, required=True)
    parser.add_argument("--queries", type=int, required=True)
    parser.add_argument("--timeout", type=int, required=True, help="for one statement, in seconds")
    parser.add_argument("--output-directory", type=Path, required=True, help="for reproductions of failures")
    arguments = parser.parse_args()
    if arguments.queries < 1:
        parser.error(f"--queries must be at least 1, not {arguments.queries}")
    return arguments


def run_as_superuser(database_name: str, *commands: str) -> None:
    database = Database(database_name)
    for command in commands:
        database.execute(command)
    database.close()


def create_database(name: str, script: str, timeout_seconds: int) -> Database:
    run_as_superuser("postgres", f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name}")
    run_as_superuser(name, script, "ANALYZE", "CHECKPOINT")
    return Database(name, ROLE, timeout_seconds)


def vacuum_written_tables(runner: Runner) -> None:
    names = ", ".join(["results", *(table.name for table in WRITABLE_TABLES)])
    for database in (runner.indexed, runner.reference):
        run_as_superuser(database.name, f"VACUUM FULL {names}", "VACUUM pg_proc, pg_depend, pg_shdepend")


def main() -> int:
    arguments = parse_arguments()
    server = Database("postgres")
    has_pgvector = bool(server.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"))
    known_settings = {name for (name,) in server.execute("SELECT name FROM pg_settings")}
    server.close()
    tables = get_tables(has_pgvector)
    script = build_setup_script(has_pgvector, has_indexes=True)
    runner = Runner(
        create_database("differential_indexed", script, arguments.timeout),
        create_database("differential_reference", build_setup_script(has_pgvector, False), arguments.timeout),
    )
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    (arguments.output_directory / "setup.sql").write_text(f"{script}ANALYZE;\n")

    coverage = Coverage()
    start_time = time.monotonic()
    for number in range(arguments.first_query, arguments.first_query + arguments.queries):
        if number % VACUUM_INTERVAL == 0:
            vacuum_written_tables(runner)
        outcome = runner.run_case(create_candidates(arguments.seed, number, tables, known_settings))
        coverage.add_outcome(outcome)
        if outcome.error:
            reproduction = format_failure(runner, arguments.seed, outcome)
            (arguments.output_directory / f"query_{number}.sql").write_text(reproduction)
            if len(coverage.failures[summarize_error(outcome)]) <= MAX_PRINTED_FAILURES:
                print(reproduction, flush=True)
        if coverage.query_count % PROGRESS_INTERVAL == 0:
            print(f"{coverage.query_count} queries in {time.monotonic() - start_time:.0f} s", flush=True)

    print(coverage.format_report())
    gaps = coverage.find_gaps(tables)
    for gap in gaps:
        print(f"FAILED coverage: {gap}")
    failure_count = sum(map(len, coverage.failures.values()))
    print(f"SEED={arguments.seed}: {coverage.query_count} queries in {time.monotonic() - start_time:.0f} s")
    print(f"{coverage.query_count - failure_count} passed, {failure_count + len(gaps)} failed")
    return 1 if failure_count or gaps else 0


if __name__ == "__main__":
    sys.exit(main())
