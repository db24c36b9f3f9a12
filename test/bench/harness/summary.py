"""The summary table: a row for each measure, and a column for each dataset and storage mode."""

from collections.abc import Mapping, Sequence

from .measure import Result
from .report import find_best_baseline, format_table
from .systems import Nnembed, System
from .workloads import WORKLOADS, Workload
from .writes import WriteResult

# Maps each measure to its cell's text.
Column = dict[str, str]


def format_ratio(ratio: float) -> str:
    return f"{ratio:.1f}x"


def format_caveats(nnembed: Result, baseline: Result) -> str:
    notes = [
        f"{result.system.label} at {result.recall:.3f}"
        for result in (nnembed, baseline)
        if result.misses_target
    ]
    if nnembed.is_forced:
        notes.append("forced")
    return f" ({', '.join(notes)})" if notes else ""


def format_search_cells(results: Sequence[Result], workload: Workload) -> Column:
    cells = {}
    for nnembed in results:
        baseline = find_best_baseline(results, nnembed.target)
        if not isinstance(nnembed.system, Nnembed) or baseline is None:
            continue
        target_suffix = "" if nnembed.target == 1 else f" at {nnembed.target}"
        speed = format_ratio(nnembed.queries_per_second / baseline.queries_per_second)
        cells[f"{workload.title}, queries/s{target_suffix}"] = speed + format_caveats(nnembed, baseline)
        if workload is WORKLOADS["search"]:
            cells[f"{workload.title}, p99{target_suffix}"] = format_ratio(
                baseline.p99_seconds / nnembed.p99_seconds
            )
    return cells


def format_write_cells(writes: Mapping[System, WriteResult]) -> Column:
    """Compare the first system, which is nnembed if there are two, with the second."""
    if len(writes) < 2:
        return {}
    nnembed, baseline = writes.values()
    return {
        "Build speed": format_ratio(baseline.build.seconds / nnembed.build.seconds),
        "Smaller on disk": format_ratio(baseline.build.size_bytes / nnembed.build.size_bytes),
        "Inserts/s": format_ratio(nnembed.inserts_per_second / baseline.inserts_per_second),
    }


def format_summary_table(columns: Sequence[tuple[str, Column]]) -> str:
    measures = dict.fromkeys(measure for _, cells in columns for measure in cells)
    return format_table(
        ["Times better than pgvector", *(name for name, _ in columns)],
        ([measure, *(cells.get(measure, "") for _, cells in columns)] for measure in measures),
    )
