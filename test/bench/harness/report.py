"""Writes results as Markdown."""

import ctypes
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from .database import BuildResult, run_sql
from .dataset import Dataset
from .measure import Result
from .systems import Hnsw, Nnembed, System
from .workloads import Workload
from .writes import WriteResult

SHOWN_SETTINGS = ("nnembed.recall", "hnsw.ef_search")


def describe_machine() -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{cpu[1] if cpu else os.uname().machine}, {len(os.sched_getaffinity(0))} cores"


def get_openblas_kernel() -> str:
    """Return the kernel that OpenBLAS selects. Like nnembed, prefer a library in the server's LIBDIR."""
    bundled_library = (
        Path(run_sql("SELECT setting FROM pg_config WHERE name = 'LIBDIR'")) / "libopenblas.so.0"
    )
    corename = ctypes.CDLL(
        str(bundled_library) if bundled_library.exists() else bundled_library.name
    ).openblas_get_corename
    corename.restype = ctypes.c_char_p
    return str(corename().decode())


def describe_setup() -> str:
    versions = run_sql(
        "SELECT extname || ' ' || extversion FROM pg_extension "
        "WHERE extname IN ('nnembed', 'vector') ORDER BY 1"
    )
    return (
        f"PostgreSQL {run_sql('SHOW server_version')}, {', '.join(versions.splitlines())}; "
        f"{describe_machine()}; OpenBLAS kernel {get_openblas_kernel()}.\n"
        f"shared_buffers {run_sql('SHOW shared_buffers')}; maintenance_work_mem {Nnembed.BUILD_MEMORY} "
        f"for nnembed and {run_sql('SHOW maintenance_work_mem')} for pgvector.\n"
    )


def format_heading(data: Dataset) -> str:
    return f"## {data.name}\n\n{len(data.base):,} x {data.dims:,}, {data.metric}.\n"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [header, *rows]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    return "".join("| " + " | ".join(map(str.ljust, row, widths)) + " |\n" for row in cells)


def find_best_baseline(results: Sequence[Result], target: float | None) -> Result | None:
    """Return pgvector's fastest result that reaches the target recall, or else the one closest to it."""
    if target is None:
        return None
    baselines = [result for result in results if result.target == target and isinstance(result.system, Hnsw)]
    return max(
        baselines, key=lambda result: (min(result.recall, target), result.queries_per_second), default=None
    )


def format_search_row(result: Result, baseline: Result | None) -> list[str]:
    settings = [f"{name} = {value}" for name, value in result.settings.items() if name in SHOWN_SETTINGS]
    return [
        "none" if result.target is None else f"{result.target:g}",
        result.system.label,
        ", ".join(settings) or "nothing set",
        f"{result.recall:.4f}" + (" (short)" if result.misses_target else ""),
        f"{result.queries_per_second:,.0f}",
        f"{result.queries_per_second / baseline.queries_per_second:.2f}x" if baseline else "",
        f"{1000 * result.p99_seconds:.2f}",
        result.scan + (" (forced)" if result.is_forced else ""),
    ]


def format_search_table(results: Sequence[Result], workload: Workload) -> str:
    ordered = sorted(results, key=lambda result: (result.target is None, result.target or 0))
    query_count = len(workload.get_queries(results[0].system))
    return (
        f"{workload.title}: {query_count:,} queries, median of {results[0].passes} passes.\n\n"
        + format_table(
            [
                "Target",
                "Index",
                "Setting",
                f"Recall@{workload.limit}",
                "Queries/s",
                "Ratio",
                "p99 (ms)",
                "Plan",
            ],
            (format_search_row(result, find_best_baseline(results, result.target)) for result in ordered),
        )
    )


BUILD_HEADER = ["Index", "Column", "Build (s)", "Build CPU (s)", "Size (MB)"]


def format_build_row(system: System, build: BuildResult) -> list[str]:
    return [
        system.label,
        system.sql_type,
        f"{build.seconds:.2f}" + (" (kept)" if build.is_cached else ""),
        f"{build.cpu_seconds:.1f}",
        f"{build.size_bytes / 1e6:,.1f}",
    ]


def format_build_table(builds: Mapping[System, BuildResult]) -> str:
    return format_table(BUILD_HEADER, (format_build_row(system, build) for system, build in builds.items()))


def format_write_table(writes: Mapping[System, WriteResult]) -> str:
    return "Builds and inserts, on copies of the tables.\n\n" + format_table(
        [*BUILD_HEADER, "Inserts/s"],
        (
            [*format_build_row(system, result.build), f"{result.inserts_per_second:,.0f}"]
            for system, result in writes.items()
        ),
    )
