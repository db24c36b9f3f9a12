"""Measures reduce() over a table, beside a plain read of the arrays and UMAP's transform."""

import json
import os
import time
from dataclasses import replace
from importlib.metadata import version

import numpy as np
from harness import log_info, report, run_main
from harness.database import drop_table, load_table, prewarm_table, run_sql
from harness.dataset import Dataset, read_datasets
from reducers import UMAP_WARM_UP_ROWS, parse_options

TABLE = "bench_reduce"
MAX_ELEMENTS = 32_000_000
PASSES = 5
ALL_CORES = ", all cores"
UMAP_FIT_ROWS = 30_000
UMAP_TRANSFORM_ROWS = 5000
# Inference time depends on a model's architecture, not on how well it is trained.
TRAINING_OPTIONS: dict[str, dict[str, int]] = {"pca": {}, "linear": {"steps": 10}, "neural": {"steps": 10}}


def measure_scan_speeds(expressions: dict[str, str], row_count: int) -> dict[str, float]:
    """Scan the table for each expression, in interleaved passes, and keep the fastest."""
    best_speeds = dict.fromkeys(expressions, 0.0)
    for _ in range(PASSES):
        for label, expression in expressions.items():
            workers = len(os.sched_getaffinity(0)) - 1 if label.endswith(ALL_CORES) else 0
            # The first scan maps the buffers into the new backend.
            plan = run_sql(
                f"SET max_parallel_workers_per_gather = {workers}",
                # Otherwise the heap of a table with TOASTed rows is too small to get parallel workers.
                "SET min_parallel_table_scan_size = 0",
                "SET jit = off",
                f"DO 'BEGIN PERFORM count(cardinality(embedding)) FROM {TABLE}; END'",
                f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) SELECT count({expression}) FROM {TABLE}",
            )
            best_speeds[label] = max(
                best_speeds[label], 1000 * row_count / json.loads(plan)[0]["Execution Time"]
            )
    return best_speeds


def measure_umap_speed(data: Dataset, dims: int) -> float:
    # The import takes many seconds, so --check and runs without UMAP skip it.
    from umap import UMAP

    log_info(f"{data.name}: fitting UMAP")
    test_rows = np.array(data.base[-UMAP_TRANSFORM_ROWS:])
    training_rows = np.array(
        data.base[: min(UMAP_FIT_ROWS, max(len(data.base) - len(test_rows), UMAP_WARM_UP_ROWS))]
    )
    fitted = UMAP(n_components=dims, metric="cosine" if data.metric == "cosine" else "euclidean").fit(
        training_rows
    )
    # The first call builds the search graph and compiles the code.
    fitted.transform(np.array(data.queries))
    start = time.monotonic()
    fitted.transform(test_rows)
    return len(test_rows) / (time.monotonic() - start)


def measure_nnembed(data: Dataset, dims: int) -> dict[str, float]:
    expressions = {"Length only": "cardinality(embedding)", "Plain read": f"embedding[{data.dims}]"}
    load_table(TABLE, "real[]", "EXTENDED", data)
    for method, options in TRAINING_OPTIONS.items():
        settings = json.dumps({"metric": data.metric, **options})
        model = f"nnembed_fit(embedding, {dims}, '{method}', '{settings}')"
        run_sql(f"SELECT nnembed_save('{method}', {model}) FROM {TABLE}")
        expressions[f"`{method}`"] = f"reduce('{method}', embedding)"
    expressions["`neural`" + ALL_CORES] = expressions["`neural`"]
    run_sql("SELECT nnembed_freeze('linear', 'frozen', publish => true)", "CHECKPOINT")
    expressions["`linear`, frozen"] = "frozen(embedding)"
    prewarm_table(TABLE)
    speeds = measure_scan_speeds(expressions, len(data.base))
    run_sql("DROP FUNCTION frozen")
    drop_table(TABLE)
    return speeds


def main() -> None:
    options = parse_options()
    datasets = read_datasets(options.data, None)
    if options.check:
        return
    run_sql("CREATE EXTENSION nnembed", "CREATE EXTENSION pg_prewarm")
    print(
        f"# Speed of reduce()\n\nPostgreSQL {run_sql('SHOW server_version')}; {report.describe_machine()}.\n"
    )
    for full_data in datasets:
        data = replace(
            full_data,
            base=full_data.base[: options.rows or MAX_ELEMENTS // full_data.dims],
            ground_truth=None,
        )
        speeds = measure_nnembed(data, options.dims)
        umap_speed = measure_umap_speed(data, options.dims) if "umap" in options.methods else None
        if umap_speed:
            speeds[f"UMAP {version('umap-learn')}{ALL_CORES}"] = umap_speed
        rows = [
            [
                label,
                f"{speed:,.0f}",
                f"{speeds['Plain read'] / speed:,.2f}x",
                f"{speed / umap_speed:,.0f}x" if umap_speed else "",
            ]
            for label, speed in speeds.items()
        ]
        print(
            f"{report.format_heading(data)}Reduced to {options.dims} dimensions, on one core unless stated.\n"
        )
        print(report.format_table(["Work", "Rows/s", "Time / plain read", "Speed / UMAP"], rows), flush=True)


if __name__ == "__main__":
    run_main(main)
