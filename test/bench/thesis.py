"""Replicates the experiments of Chachamis's thesis (2020), and compares `pairwise` with `auto` and PCA."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import log_info, models, report, run_main
from harness.database import run_sql
from harness.dataset import Dataset, Vectors, read_datasets
from harness.options import make_subset_parser

DIMS = 200
CLUSTER_COUNT = 10
TEST_ROWS = 1000
MAX_REAL_ROWS = 100_000
TOP_K_METRICS = ("top1", "top5", "top10", "top20")

# The thesis's percentages for TOP_K_METRICS, by its table and row.
PUBLISHED = {
    "clustered": ("5.1", "2.2 / 10.6 / 21.6 / 38.0"),
    "noisy": ("5.2", "1.8 / 9.1 / 18.7 / 32.1"),
    "uniform": ("5.3", "0.2 / 0.9 / 1.4 / 3.3"),
    "10,000 of a million": ("5.9", "1.3 / 7.0 / 14.8 / 29.4"),
    "100,000 of a million": ("5.9", "2.5 / 9.4 / 15.7 / 29.2"),
    "300,000 of a million": ("5.9", "2.2 / 8.8 / 15.7 / 29.5"),
    "600,000 of a million": ("5.9", "2.5 / 9.7 / 18.1 / 31.7"),
    "`kl`": ("6.1", "0.5 / 5.1 / 12.5 / 21.6"),
    "`kl_sse`": ("6.2", "1.1 / 7.9 / 18.7 / 25.0"),
    "`discounted`": ("6.3", "0.8 / 5.8 / 12.4 / 23.9"),
}


def generate_clusters(name: str, row_count: int, extent: int) -> Dataset:
    """Generate the data of section 3.1. The thesis gives no range for the variances; this uses 0 to 100."""
    rng = np.random.default_rng(0)
    centers = extent * rng.random((CLUSTER_COUNT, DIMS), np.float32)
    deviations = 10 * np.sqrt(rng.random((CLUSTER_COUNT, DIMS), np.float32))
    points: Vectors = rng.standard_normal((TEST_ROWS + row_count, DIMS), np.float32)
    for cluster in range(CLUSTER_COUNT):
        points[cluster::CLUSTER_COUNT] *= deviations[cluster]
        points[cluster::CLUSTER_COUNT] += centers[cluster]
    return Dataset(name, "l2", points[TEST_ROWS:], points[:TEST_ROWS], None)


def generate_datasets() -> Iterator[tuple[Dataset, int]]:
    """Yield the datasets of chapter 3, each with its output dimensions in the thesis."""
    rng = np.random.default_rng(1)
    yield generate_clusters("clustered", 90_000, 100), 10
    clean = generate_clusters("noisy", 99_000, 1000)
    yield replace(clean, base=np.vstack([clean.base, 1000 * rng.random((1000, DIMS), np.float32)])), 10
    uniform_points = rng.integers(0, 100, (TEST_ROWS + 200_000, DIMS), np.uint8, endpoint=True).astype(
        np.float32
    )
    yield Dataset("uniform", "l2", uniform_points[TEST_ROWS:], uniform_points[:TEST_ROWS], None), 20


def format_top_k(metrics: models.Metrics) -> str:
    return " / ".join(f"{100 * metrics[name]:.1f}" for name in TOP_K_METRICS)


def format_thesis_row(name: str, metrics: models.Metrics) -> list[str]:
    table, published = PUBLISHED.get(name, ("", ""))
    return [table, name, published, format_top_k(metrics), f"{metrics['auc']:.3f}"]


def compare_methods(
    data: Dataset, dims: int, methods: Sequence[str]
) -> tuple[list[list[str]], list[list[str]]]:
    """Return this dataset's rows of the comparison table and of the replication table."""
    results = []
    replicated = []
    with models.load_tables(data):
        for method in methods:
            log_info(f"{data.name}: fitting {method}")
            models.fit_model(dims, method, {"sample": len(data.base)} if method == "pairwise" else {})
            evaluation = models.evaluate_model()
            results.append((models.get_method_label(method), evaluation, "model"))
            if method == "pairwise" and data.name in PUBLISHED:
                replicated.append(format_thesis_row(data.name, evaluation["model", "out-of-sample"]))
    rows = []
    for name, evaluation, reducer in [*results, ("PCA", results[0][1], "pca")]:
        row = [data.name, name]
        for test in ("out-of-sample", "query"):
            metrics = evaluation[reducer, test]
            row += [
                format_top_k(metrics),
                f"{metrics['recall']:.3f}",
                f"{metrics['auc']:.3f}",
                f"{metrics['ratio_mean']:.3f}",
            ]
        log_info(" | ".join(row))
        rows.append(row)
    return rows, replicated


def run_variants(
    data: Dataset, dims: int, variants: Mapping[str, Mapping[str, object]]
) -> Iterator[list[str]]:
    with models.load_tables(data):
        for name, options in variants.items():
            models.fit_model(dims, "pairwise", options)
            row = format_thesis_row(
                name, models.evaluate_out_of_sample(f"reduce('{models.MODEL}', embedding)", "l2")
            )
            log_info(" | ".join(row))
            yield row


def run_all_variants() -> Iterator[list[str]]:
    losses: dict[str, Mapping[str, object]]
    losses = {f"`{loss}`": {"loss": loss} for loss in ("kl", "kl_sse", "discounted", "sse")}
    samples = {
        f"{row_count:,} of a million": {"sample": row_count}
        for row_count in (10_000, 100_000, 300_000, 600_000)
    }
    losses |= {f"`kl`, seed {seed}": {"loss": "kl", "seed": seed} for seed in range(1, 5)}
    samples |= {"10,000 of a million, a step for each pair": {"sample": 10_000, "batch": 1}}
    yield from run_variants(generate_clusters("million", 1_000_000, 100), 10, samples)
    yield from run_variants(generate_clusters("clustered", 90_000, 100), 2, losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a real dataset, or a directory of them, to add")
    parser.add_argument(
        "--methods", type=make_subset_parser(["pairwise", "auto"]), default=["pairwise", "auto"]
    )
    parser.add_argument("--check", action="store_true", help="only check the options and the files")
    options = parser.parse_args()
    real_datasets = read_datasets(options.data, "l2") if options.data else []
    if options.check:
        return
    run_sql("CREATE EXTENSION nnembed")
    compared: list[list[str]] = []
    replicated: list[list[str]] = []
    truncated = [
        (replace(data, base=data.base[:MAX_REAL_ROWS]), min(10, data.dims)) for data in real_datasets
    ]
    for data, dims in [*generate_datasets(), *truncated]:
        rows, published = compare_methods(data, dims, options.methods)
        compared += rows
        replicated += published
    print(f"# The thesis's experiments\n\n{report.describe_machine()}.\n")
    measures = ["top 1 / 5 / 10 / 20 (%)", "recall@10", "AUC", "mean R"]
    header = [f"{test}: {measure}" for test in ("Out of sample", "Query") for measure in measures]
    print(report.format_table(["Set", "Method", *header], compared), flush=True)
    if "pairwise" in options.methods:
        print(
            report.format_table(
                ["Table", "Run", "Thesis", "`pairwise`", "AUC"], [*replicated, *run_all_variants()]
            )
        )


if __name__ == "__main__":
    run_main(main)
