"""Measures nnembed's reducers against UMAP and scikit-learn's PCA. `make bench-reducers` runs this."""

import argparse
import re
import timeit
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from harness import BenchError, log_info, models, report, run_main
from harness.database import drop_table, load_table, run_sql
from harness.dataset import Dataset, RecallScorer, Vectors, read_datasets
from harness.options import parse_positive_integer

K = 10
PEER_TABLE = "bench_reducer_peer"
# PCA takes a fraction of a second, so both sides get the best of this many runs.
PCA_RUNS = 3
# UMAP takes another code path below 4,096 rows, so a smaller warm-up would not compile the timed one.
UMAP_WARM_UP_ROWS = 5000


@dataclass(frozen=True)
class Result:
    label: str
    times: models.FitTimes
    recall: float
    auc_among_queries: float
    auc: float | None = None
    history: str = ""


def parse_method_names(text: str) -> list[str]:
    if not re.fullmatch(r"[a-z_]+(:\d+)?(,[a-z_]+(:\d+)?)*", text):
        raise argparse.ArgumentTypeError(f"must be like pca,auto,auto:500, not {text!r}")
    return text.split(",")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a dataset, or a directory of datasets")
    parser.add_argument("--dims", type=parse_positive_integer, default=10)
    parser.add_argument("--methods", type=parse_method_names, default="pca,sklearn,auto,auto:500,umap")
    parser.add_argument("--rows", type=parse_positive_integer, help="use only the first base rows")
    parser.add_argument("--check", action="store_true", help="only check the options and the files")
    return parser.parse_args()


def run_nnembed(data: Dataset, dims: int, name: str) -> Result:
    """`name` is a method, and may end in a colon and a number of steps."""
    method, _, steps = name.partition(":")
    options = {"metric": data.metric} | ({"steps": int(steps)} if steps else {})
    runs = [models.fit_model(dims, method, options) for _ in range(PCA_RUNS if method == "pca" else 1)]
    metrics = models.evaluate_model()
    history = run_sql(
        "SELECT format('%s at %s%% of the steps', round(h.recall, 3), "
        "100 * step / (history -> -1 -> 'step')::int) "
        "FROM nnembed_models, jsonb_to_recordset(history) AS h (step int, recall numeric) "
        f"WHERE name = '{models.MODEL}' AND h.recall IS NOT NULL ORDER BY step LIMIT 1"
    )
    return Result(
        models.get_method_label(method) + (f", {steps} steps" if steps else ""),
        min(runs, key=lambda times: times.after_reading),
        metrics["model", "query"]["recall"],
        metrics["model", "out-of-sample"]["auc"],
        metrics["model", "query"]["auc"],
        history,
    )


def score_peer(data: Dataset, label: str, seconds: float, base: Vectors, queries: Vectors) -> Result:
    reduced = Dataset(label, "l2", base, queries, None)
    load_table(PEER_TABLE, "real[]", "EXTENDED", replace(reduced, base=queries))
    auc = models.evaluate_out_of_sample(f"(SELECT embedding FROM {PEER_TABLE} WHERE id = q.id)", data.metric)[
        "auc"
    ]
    drop_table(PEER_TABLE)
    recall = RecallScorer(data, K).compute_recall(reduced.find_exact_neighbors(queries, K).tolist())
    return Result(label, models.FitTimes(seconds, seconds), recall, auc)


def run_sklearn(data: Dataset, dims: int) -> Result:
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import normalize

    rows, queries = np.array(data.base), data.queries
    if data.metric == "cosine":
        rows, queries = normalize(rows), normalize(queries)
    pca = PCA(dims)
    seconds = min(timeit.repeat(lambda: pca.fit(rows), number=1, repeat=PCA_RUNS))
    label = f"scikit-learn {version('scikit-learn')} PCA"
    return score_peer(data, label, seconds, pca.transform(rows), pca.transform(queries))


def run_umap(data: Dataset, dims: int) -> Result:
    # The import takes many seconds, so --check and runs without UMAP skip it.
    from umap import UMAP

    # No random_state, since that would confine it to one core.
    settings = {"n_components": dims, "metric": "cosine" if data.metric == "cosine" else "euclidean"}
    rows = np.array(data.base)
    UMAP(**settings).fit(rows[:UMAP_WARM_UP_ROWS])
    umap = UMAP(**settings)
    seconds = timeit.timeit(lambda: umap.fit(rows), number=1)
    return score_peer(
        data, f"UMAP {version('umap-learn')}", seconds, umap.embedding_, umap.transform(data.queries)
    )


PEERS = {"sklearn": run_sklearn, "umap": run_umap}


def bench_dataset(data: Dataset, options: argparse.Namespace) -> None:
    results: dict[str, Result] = {}
    with models.load_tables(data):
        run_sql("CHECKPOINT")
        for method in options.methods:
            log_info(f"{data.name}: fitting {method}")
            peer = PEERS.get(method)
            results[method] = peer(data, options.dims) if peer else run_nnembed(data, options.dims, method)

    umap = results.get("umap")
    rows = [
        [
            result.label,
            f"{result.recall:.3f}",
            "" if result.auc is None else f"{result.auc:.3f}",
            f"{result.auc_among_queries:.3f}",
            f"{result.times.total:.2f}",
            f"{result.times.after_reading:.2f}",
            f"{result.times.total / umap.times.total:.2f}x" if umap else "",
            result.history,
        ]
        for result in results.values()
    ]
    header = ["Method", f"Recall@{K}", "AUC", "AUC among queries", "Fit (s)", "After reading (s)"]
    print(f"## {data.name}\n")
    print(f"{len(data.base):,} x {data.dims:,}, {data.metric}, {len(data.queries):,} queries.")
    print(f"Reduced to {options.dims} dimensions.\n")
    print(report.format_table([*header, "Time against UMAP", "First recorded recall"], rows), flush=True)


def main() -> None:
    options = parse_options()
    datasets = read_datasets(options.data, None)
    for data in datasets:
        if options.dims > data.dims:
            raise BenchError(f"{data.name} has only {data.dims} dimensions, fewer than {options.dims}")
    if options.check:
        return
    run_sql("SET client_min_messages = warning", "CREATE EXTENSION IF NOT EXISTS nnembed")
    print(
        f"# Reducer benchmark\n\nPostgreSQL {run_sql('SHOW server_version')}; {report.describe_machine()}.\n"
    )
    for data in datasets:
        is_truncated = options.rows is not None and options.rows < len(data.base)
        bench_dataset(
            replace(data, base=data.base[: options.rows], ground_truth=None) if is_truncated else data,
            options,
        )


if __name__ == "__main__":
    run_main(main)
