"""Loads tables and builds indexes, in the server that libpq's environment variables identify."""

import contextlib
import json
import os
import subprocess
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from . import BenchError, log_info, wire
from .dataset import Dataset, Vectors

EXTENSIONS = {"nnembed": "nnembed", "pgvector": "vector"}
PSQL = ["psql", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"]


def run_sql(*statements: str, copy_input: Iterable[bytes] = ()) -> str:
    """Run the statements on a new connection and return their output."""
    command = [*PSQL, *(f"--command={statement}" for statement in statements)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as psql:
        assert psql.stdin
        # If psql stops reading, it has already printed the error.
        with contextlib.suppress(BrokenPipeError):
            psql.stdin.writelines(copy_input)
        output = psql.communicate()[0]
    if psql.returncode != 0:
        raise BenchError(f"psql failed to run: {'; '.join(statements)}")
    return output.decode().strip()


def create_extensions(systems: Iterable[str]) -> None:
    # A reused cluster may contain objects and indexes of another build, whose code must not be called.
    run_sql(
        "SET client_min_messages = warning",
        "SET event_triggers = off",
        "DROP EXTENSION IF EXISTS nnembed CASCADE",
    )
    for name in ["pg_prewarm", *(EXTENSIONS.get(system, system) for system in systems)]:
        run_sql("SET client_min_messages = warning", f"CREATE EXTENSION IF NOT EXISTS {name}")


def load_table(table: str, sql_type: str, storage: str, data: Dataset, partition_count: int = 0) -> None:
    """Create and fill the table, unless it exists from an earlier run."""
    if run_sql(f"SELECT to_regclass('{table}')"):
        return
    log_info(f"{data.name}: loading {table}")
    column_type = sql_type if sql_type == "real[]" else f"{sql_type}({data.dims})"
    run_sql(
        "BEGIN",
        f"CREATE TABLE {table} (id integer NOT NULL, embedding {column_type})"
        + (" PARTITION BY HASH (id)" if partition_count else ""),
        f"ALTER TABLE {table} ALTER embedding SET STORAGE {storage}",
        *(
            f"CREATE TABLE {table}_{i} PARTITION OF {table} "
            f"FOR VALUES WITH (MODULUS {partition_count}, REMAINDER {i})"
            for i in range(partition_count)
        ),
        f"COPY {table} FROM STDIN (FORMAT binary, FREEZE {not partition_count})",
        f"ANALYZE {table}",
        "COMMIT",
        copy_input=wire.generate_copy_input(sql_type, data),
    )
    if partition_count:
        run_sql(f"VACUUM FREEZE {table}")


def drop_table(table: str) -> None:
    run_sql("SET client_min_messages = warning", f"DROP TABLE IF EXISTS {table}")


def prewarm_table(table: str) -> None:
    """Read the table or its partitions, their TOAST tables and their indexes into shared buffers."""
    run_sql(
        "WITH heaps AS (SELECT unnest(ARRAY[oid, reltoastrelid]) AS id "
        f"FROM pg_class WHERE relname ~ '^{table}(_[0-9]+)?$' AND relkind = 'r') "
        "SELECT pg_prewarm(oid) FROM pg_class WHERE oid IN "
        "(TABLE heaps UNION SELECT indexrelid FROM pg_index JOIN heaps ON indrelid = id)"
    )


def has_toasted_rows(table: str) -> bool:
    """Return whether any vector is compressed or stored out of line."""
    toasted = (
        "pg_column_compression(embedding) IS NOT NULL OR pg_column_toast_chunk_id(embedding) IS NOT NULL"
    )
    return run_sql(f"SELECT EXISTS (SELECT FROM {table} WHERE {toasted})") == "t"


@dataclass(frozen=True)
class BuildResult:
    seconds: float
    cpu_seconds: float
    size_bytes: int
    is_cached: bool


def _get_exited_backend_cpu_seconds() -> float:
    postmaster = run_sql("SELECT pg_read_file('postmaster.pid')").split()[0]
    stat_fields = Path(f"/proc/{postmaster}/stat").read_text().rpartition(")")[2].split()
    return (int(stat_fields[13]) + int(stat_fields[14])) / os.sysconf("SC_CLK_TCK")


def build_index(index: str, definition: str, maintenance_work_mem: str | None) -> BuildResult:
    """Build the index on all cores, unless it exists. Its SQL comment caches the measurements."""
    comment = run_sql(f"SELECT obj_description(to_regclass('{index}'), 'pg_class')")
    if comment:
        return BuildResult(**json.loads(comment), is_cached=True)

    log_info(f"CREATE INDEX {index} {definition}")
    run_sql("SET client_min_messages = warning", f"DROP INDEX IF EXISTS {index}", "CHECKPOINT")
    cpu_before = _get_exited_backend_cpu_seconds()
    start = time.monotonic()
    run_sql(
        f"SET maintenance_work_mem = '{maintenance_work_mem}'"
        if maintenance_work_mem
        else "RESET maintenance_work_mem",
        # Otherwise the heap of a table with TOASTed rows is too small to get parallel workers.
        "SET min_parallel_table_scan_size = 0",
        f"SET max_parallel_maintenance_workers = {len(os.sched_getaffinity(0)) - 1}",
        f"CREATE INDEX {index} {definition}",
    )
    seconds = time.monotonic() - start
    size_bytes = int(run_sql("CHECKPOINT", f"SELECT pg_table_size('{index}')"))
    cpu_seconds = _get_exited_backend_cpu_seconds() - cpu_before
    record = json.dumps({"seconds": seconds, "cpu_seconds": cpu_seconds, "size_bytes": size_bytes})
    run_sql(f"COMMENT ON INDEX {index} IS '{record}'")
    return BuildResult(seconds, cpu_seconds, size_bytes, is_cached=False)


class RecallCache:
    """Caches in the cluster the recall of one index build and query set under each group of settings."""

    def __init__(self, index: str, statement: str, queries: Vectors) -> None:
        filenode = run_sql(f"SELECT pg_relation_filenode('{index}')")
        self._cache_key = f"{filenode} {zlib.crc32(queries.tobytes())} {statement}"
        cached_json = run_sql(
            "SET client_min_messages = warning",
            "CREATE TABLE IF NOT EXISTS known_recalls (search text, settings text, recall float8)",
            f"SELECT json_object_agg(settings, recall) FROM known_recalls WHERE search = '{self._cache_key}'",
        )
        self._recalls: dict[str, float] = json.loads(cached_json or "{}")

    def get_or_measure(self, settings: str, measure: Callable[[], float]) -> float:
        if settings not in self._recalls:
            recall = self._recalls[settings] = measure()
            run_sql(f"INSERT INTO known_recalls VALUES ('{self._cache_key}', '{settings}', {recall})")
        return self._recalls[settings]
