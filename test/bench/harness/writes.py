"""Times an index build and inserts, on a copy of the table so that a cached index is not modified."""

import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from .client import Client, get_cores
from .database import BuildResult, drop_table, prewarm_table
from .systems import System


@dataclass(frozen=True)
class WriteResult:
    build: BuildResult
    inserts_per_second: float


def time_inserts(client_program: Path, system: System) -> float:
    """Insert the query vectors, which resemble the rows, singly in one transaction. Return inserts/s."""
    with closing(Client(client_program, get_cores()[0])) as client:
        client.load(system.sql_type, system.data.queries)
        client.prepare(f"INSERT INTO {system.table} VALUES (-1, $1)")
        client.run_sql("BEGIN")
        seconds = client.run().seconds
        start = time.monotonic()
        client.run_sql("COMMIT")
        return len(seconds) / (sum(seconds) + time.monotonic() - start)


def measure_writes(client_program: Path, system: System) -> WriteResult:
    copy = replace(system, is_copy=True)
    drop_table(copy.table)  # an interrupted run may have left it
    copy.load()
    prewarm_table(copy.table)
    build = copy.build()
    prewarm_table(copy.table)
    writes = WriteResult(build, time_inserts(client_program, copy))
    drop_table(copy.table)
    return writes
