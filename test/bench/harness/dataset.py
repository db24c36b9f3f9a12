"""Datasets of base rows and queries, their ground truth, and the recall of search results."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import BenchError, log_info
from .vecs import read_fvecs, read_ivecs

Vectors = NDArray[np.float32]
Distances = NDArray[np.float64]

OPERATORS = {"l2": "<->", "cosine": "<=>", "ip": "<#>"}
QUERY_COUNT = 1000
BLOCK_ROWS = 8192
GROUND_TRUTH_CHECK_COUNT = 10
# Distances within this relative difference are indistinguishable in float32, and count as ties.
TIE_TOLERANCE = 1e-6


def compute_distances(metric: str, queries: Vectors, rows: Vectors) -> Distances:
    """Return, for each query and row, a float64 value that sorts as the metric's operator does."""
    q, x = queries.astype(np.float64), rows.astype(np.float64)
    if metric == "l2":
        # Far from the origin, the expansion below would suffer catastrophic cancellation.
        center = q.mean(axis=0)
        q, x = q - center, x - center
        return np.asarray((q * q).sum(axis=1)[:, None] - 2 * q @ x.T + (x * x).sum(axis=1))
    if metric == "ip":
        return np.asarray(-q @ x.T)
    with np.errstate(invalid="ignore"):
        cosines = q @ x.T / np.outer(np.linalg.norm(q, axis=1), np.linalg.norm(x, axis=1))
    # A zero vector has no cosine, and sorts last.
    return np.asarray(np.nan_to_num(1 - cosines, nan=3.0))


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    metric: str
    base: Vectors
    queries: Vectors
    # The supplied neighbors of each query, nearest first, if they are for this metric.
    ground_truth: NDArray[np.int32] | None

    @property
    def dims(self) -> int:
        return int(self.base.shape[1])

    @cached_property
    def checksum(self) -> str:
        """Identifies the rows, so that a cached table is never reused for other data of the same name."""
        crc = 0
        for _, block in self.iter_blocks():
            crc = zlib.crc32(block.tobytes(), crc)
        return f"{crc:08x}"

    def iter_blocks(self) -> Iterator[tuple[int, Vectors]]:
        """Yield the rows in blocks, each with the id of its first row."""
        for start in range(0, len(self.base), BLOCK_ROWS):
            yield start, self.base[start : start + BLOCK_ROWS]

    def compute_distances_to(self, query: int, ids: Sequence[int]) -> Distances:
        return np.asarray(
            compute_distances(self.metric, self.queries[query : query + 1], self.base[list(ids)])[0]
        )

    def find_exact_neighbors(self, queries: Vectors, k: int) -> NDArray[np.int64]:
        """Return the ids of each query's k nearest rows, unordered."""
        best_distances = np.empty((len(queries), 0))
        best_ids = np.empty((len(queries), 0), dtype=np.int64)
        for start, block in self.iter_blocks():
            ids = np.broadcast_to(np.arange(start, start + len(block)), (len(queries), len(block)))
            best_distances = np.hstack([best_distances, compute_distances(self.metric, queries, block)])
            top_indexes = np.argpartition(best_distances, min(k, best_distances.shape[1]) - 1, axis=1)[:, :k]
            best_distances = np.take_along_axis(best_distances, top_indexes, axis=1)
            best_ids = np.take_along_axis(np.hstack([best_ids, ids]), top_indexes, axis=1)
        return best_ids


class RecallScorer:
    """Computes recall@k. A hit is any row no farther than the query's exact k-th neighbor."""

    def __init__(self, data: Dataset, k: int) -> None:
        if len(data.base) < k:
            raise BenchError(f"{data.name} has {len(data.base)} rows, and LIMIT {k} needs at least as many")
        self.data = data
        self.k = k
        kth_distances = self._get_supplied_kth_distances()
        if kth_distances is None:
            log_info(f"{data.name}: computing the ground truth")
            kth_distances = self._compute_max_distances(data.find_exact_neighbors(data.queries, k).tolist())
        self.max_hit_distances = kth_distances + TIE_TOLERANCE * np.abs(kth_distances)

    def compute_recall(self, result_ids: Sequence[Sequence[int]]) -> float:
        hit_count = sum(
            int(
                (self.data.compute_distances_to(query, list(set(ids))) <= self.max_hit_distances[query]).sum()
            )
            for query, ids in enumerate(result_ids)
        )
        return hit_count / (self.k * len(result_ids))

    def _compute_max_distances(self, neighbors: Sequence[Sequence[int]]) -> Distances:
        return np.array(
            [self.data.compute_distances_to(query, ids).max() for query, ids in enumerate(neighbors)]
        )

    def _get_supplied_kth_distances(self) -> Distances | None:
        data = self.data
        if data.ground_truth is None or data.ground_truth.shape[1] < self.k:
            return None
        supplied = self._compute_max_distances(data.ground_truth[:, : self.k].tolist())
        exact = self._compute_max_distances(
            data.find_exact_neighbors(data.queries[:GROUND_TRUTH_CHECK_COUNT], self.k).tolist()
        )
        if np.allclose(supplied[: len(exact)], exact, rtol=1e-4, atol=0):
            return supplied
        log_info(f"{data.name}: truth.ivecs does not contain the nearest rows by {data.metric}; ignoring it")
        return None


class FilteredRecallScorer(RecallScorer):
    """Computes recall@k for queries whose filter passes only ids that are multiples of `filter_modulus`."""

    def __init__(self, data: Dataset, k: int, filter_modulus: int) -> None:
        super().__init__(replace(data, base=data.base[::filter_modulus], ground_truth=None), k)
        self._filter_modulus = filter_modulus

    def compute_recall(self, result_ids: Sequence[Sequence[int]]) -> float:
        return super().compute_recall(
            [
                [row // self._filter_modulus for row in ids if row % self._filter_modulus == 0]
                for ids in result_ids
            ]
        )


def read_ground_truth(path: Path, query_count: int, row_count: int) -> NDArray[np.int32]:
    ground_truth = read_ivecs(path)
    if len(ground_truth) != query_count:
        raise BenchError(
            f"{path} has {len(ground_truth)} rows for {query_count} queries; remove it to have it computed"
        )
    if ground_truth.min() < 0 or ground_truth.max() >= row_count:
        raise BenchError(f"{path} has row ids outside 0 to {row_count - 1}; remove it to have it computed")
    return ground_truth


def read_dataset(directory: Path, metric: str | None) -> Dataset:
    base, queries = read_fvecs(directory / "base.fvecs"), read_fvecs(directory / "query.fvecs")
    if queries.shape[1] != base.shape[1]:
        raise BenchError(
            f"{directory}: query.fvecs has {queries.shape[1]} dimensions, but base.fvecs {base.shape[1]}"
        )
    distinct_indexes = np.sort(np.unique(queries, axis=0, return_index=True)[1])[:QUERY_COUNT]

    is_unit_norm = np.allclose(np.einsum("ij,ij->i", base, base), 1, rtol=0, atol=2e-3)
    default_metric = "cosine" if is_unit_norm else "l2"
    ground_truth = None
    if (directory / "truth.ivecs").exists() and metric in (None, default_metric):
        ground_truth = read_ground_truth(directory / "truth.ivecs", len(queries), len(base))[distinct_indexes]
    return Dataset(
        directory.resolve().name, metric or default_metric, base, queries[distinct_indexes], ground_truth
    )


def read_datasets(directory: Path, metric: str | None) -> list[Dataset]:
    """Read the dataset in `directory`, or else the one in each of its subdirectories."""
    if not directory.is_dir():
        raise BenchError(f"{directory} is not a directory")
    if (directory / "base.fvecs").exists():
        return [read_dataset(directory, metric)]
    dataset_directories = sorted(path.parent for path in directory.glob("*/query.fvecs"))
    if not dataset_directories:
        raise BenchError(f"neither {directory} nor a subdirectory contains base.fvecs and query.fvecs")
    return [read_dataset(path, metric) for path in dataset_directories]
