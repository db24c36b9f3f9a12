"""Measures nnembed_map against other tools. `make bench-maps` starts the server and then runs this."""

import argparse
import os
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from harness import log_info, report, run_main
from harness.database import drop_table, load_table, run_sql
from harness.dataset import Dataset, Vectors
from harness.options import make_subset_parser, parse_row_counts
from harness.resized import ResizedDataset
from harness.vecs import read_fvecs

TABLE = "bench_map_rows"
MAP_TABLE = "bench_map"
METHODS = ["auto", "ms_jse", "ms_sne", "ms_tsne", "jse", "nerv", "sne", "tsne", "pca"]


@dataclass(frozen=True)
class Peer:
    module: str
    fit: Callable[[Any, Vectors], Any]
    # The peer is skipped on larger datasets, where it would need too much time or memory.
    max_rows: int
    # Rows to fit untimed first, for a peer with JIT compilation.
    warm_up_rows: int = 0


# Keyed by package name. Each runs with its default settings, on every core that it can use.
PEERS = {
    "openTSNE": Peer("openTSNE", lambda tsne, rows: tsne.TSNE(n_jobs=-1).fit(rows), sys.maxsize),
    "umap-learn": Peer("umap", lambda umap, rows: umap.UMAP().fit_transform(rows), sys.maxsize, 5000),
    "scikit-learn": Peer("sklearn.manifold", lambda sk, rows: sk.TSNE(n_jobs=-1).fit_transform(rows), 20000),
    "fmsne": Peer(
        "fmsne",
        lambda fmsne, rows: fmsne.mssne(rows.astype(np.float64), rand_state=np.random.RandomState(0)),
        5000,
    ),
}
PEER_METHODS = {"scikit-learn": " t-SNE", "fmsne": " exact Ms.SNE"}


@dataclass(frozen=True)
class Result:
    label: str
    auc: float
    seconds: float
    cpu_seconds: float
    peak_megabytes: float | None


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, nargs="+", required=True, help="datasets, or directories of datasets"
    )
    parser.add_argument("--methods", type=make_subset_parser(METHODS), default=["auto"])
    parser.add_argument("--peers", type=make_subset_parser([*PEERS, "none"]), default=list(PEERS))
    parser.add_argument("--rows", type=parse_row_counts, help="row counts to resize each dataset to")
    parser.add_argument("--check", action="store_true", help="only check the options and the files")
    return parser.parse_args()


def read_map_datasets(directory: Path, sizes: list[int] | None) -> list[Dataset]:
    """Read the dataset in `directory`, or the one in each subdirectory. A map needs no queries."""
    datasets: list[Dataset] = []
    for path in sorted(directory.glob("*/base.fvecs")) or [directory / "base.fvecs"]:
        base = read_fvecs(path)
        parts = (path.resolve().parent.name, "l2", base, base[:0], None)
        datasets += [ResizedDataset(*parts, size) for size in sizes] if sizes else [Dataset(*parts)]
    return datasets


def score_and_drop_map() -> float:
    """Return the map's AUC, and drop it. The row order is fixed, so every map is scored on one sample."""
    auc = run_sql(
        "SELECT (nnembed_quality(embedding, xy)).auc FROM (SELECT rows.embedding, map.xy "
        f"FROM {TABLE} AS rows JOIN {MAP_TABLE} AS map (id, xy) USING (id) ORDER BY id) AS pairs"
    )
    drop_table(MAP_TABLE)
    return float(auc)


def run_nnembed(method: str) -> Result:
    start = time.monotonic()
    usage = run_sql(
        f"CREATE UNLOGGED TABLE {MAP_TABLE} AS "
        f"SELECT id, nnembed_map(embedding, method => '{method}') OVER () FROM {TABLE}",
        "SELECT pg_read_file('/proc/self/status') || pg_read_file('/proc/self/stat')",
    )
    seconds = time.monotonic() - start
    ticks = sum(map(int, usage.rpartition(")")[2].split()[11:13]))
    peak_megabytes = int(re.findall(r"VmHWM:\s*(\d+)", usage)[0]) * 1024 / 1e6
    return Result(
        f"`{method}`", score_and_drop_map(), seconds, ticks / os.sysconf("SC_CLK_TCK"), peak_megabytes
    )


def run_peer(name: str, data: Dataset) -> Result:
    peer = PEERS[name]
    module = import_module(peer.module)
    rows = np.concatenate([block for _, block in data.iter_blocks()])
    if peer.warm_up_rows:
        peer.fit(module, rows[: peer.warm_up_rows])
    start, cpu_start = time.monotonic(), time.process_time()
    xy = np.asarray(peer.fit(module, rows), dtype=np.float32)
    seconds, cpu_seconds = time.monotonic() - start, time.process_time() - cpu_start
    load_table(MAP_TABLE, "real[]", "PLAIN", Dataset(name, "l2", xy, xy[:0], None))
    return Result(
        f"{name} {version(name)}{PEER_METHODS.get(name, '')}",
        score_and_drop_map(),
        seconds,
        cpu_seconds,
        None,
    )


def bench_dataset(data: Dataset, options: argparse.Namespace) -> list[list[str]]:
    row_count = data.row_count if isinstance(data, ResizedDataset) else len(data.base)
    load_table(TABLE, "real[]", "EXTENDED", data)
    run_sql("CHECKPOINT")
    results = []
    for name in options.methods + [
        name for name in options.peers if name in PEERS and row_count <= PEERS[name].max_rows
    ]:
        log_info(f"{data.name}: mapping with {name}")
        results.append(run_peer(name, data) if name in PEERS else run_nnembed(name))
    drop_table(TABLE)
    return [
        [
            f"{data.name}, {row_count:,} x {data.dims:,}",
            result.label,
            f"{100 * result.auc:.1f}",
            f"{result.seconds:.1f}",
            f"{result.seconds / results[0].seconds:.1f}x",
            f"{result.cpu_seconds:.1f}",
            f"{result.peak_megabytes:,.0f}" if result.peak_megabytes else "",
        ]
        for result in results
    ]


def main() -> None:
    options = parse_options()
    datasets = [data for directory in options.data for data in read_map_datasets(directory, options.rows)]
    if options.check:
        return
    run_sql("SET client_min_messages = warning", "CREATE EXTENSION IF NOT EXISTS nnembed")
    rows = [row for data in datasets for row in bench_dataset(data, options)]
    header = [
        "Set",
        "Method",
        "100 x AUC",
        "Time (s)",
        f"Against `{options.methods[0]}`",
        "CPU (s)",
        "Peak (MB)",
    ]
    print(f"# Map benchmark\n\nPostgreSQL {run_sql('SHOW server_version')}; {report.describe_machine()}.\n")
    print(report.format_table(header, rows))


if __name__ == "__main__":
    run_main(main)
