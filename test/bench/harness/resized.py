"""A dataset resized to another row count, generated block by block so that it need not fit in memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .dataset import BLOCK_ROWS, Dataset, Vectors

ROWS_PER_CLUSTER = 1000


@dataclass(frozen=True, eq=False)
class ResizedDataset(Dataset):
    """A random sample of `base`, or all of it followed by synthetic rows. Only `iter_blocks` yields them.

    Noisy copies would be each other's nearest neighbors, which would make search too easy. So `base` is
    clustered, and a synthetic row is a cluster's mean plus the sum of two of its rows' offsets divided by
    sqrt(2), which preserves the cluster's mean and covariance.
    """

    row_count: int

    @cached_property
    def checksum(self) -> str:
        original = Dataset(self.name, self.metric, self.base, self.queries, None)
        return f"{original.checksum} {self.row_count}"

    def iter_blocks(self) -> Iterator[tuple[int, Vectors]]:
        rng = np.random.default_rng(0)
        sampled_ids = np.sort(rng.permutation(len(self.base))[: self.row_count])
        for start in range(0, len(sampled_ids), BLOCK_ROWS):
            yield start, self.base[sampled_ids[start : start + BLOCK_ROWS]]
        if self.row_count > len(sampled_ids):
            yield from self._generate_blocks(rng)

    def _generate_blocks(self, rng: np.random.Generator) -> Iterator[tuple[int, Vectors]]:
        base = self.base
        centroids = base[rng.choice(len(base), math.ceil(len(base) / ROWS_PER_CLUSTER), replace=False)]
        half_sq_norms = (centroids * centroids).sum(axis=1) / 2
        nearest = [(block @ centroids.T - half_sq_norms).argmax(axis=1) for _, block in super().iter_blocks()]
        _, assignments, sizes = np.unique(np.concatenate(nearest), return_inverse=True, return_counts=True)
        ids_by_cluster = np.argsort(assignments, kind="stable")
        starts = np.cumsum(sizes) - sizes
        means = np.array([base[members].mean(axis=0) for members in np.split(ids_by_cluster, starts[1:])])

        for start in range(len(base), self.row_count, BLOCK_ROWS):
            first = rng.integers(len(base), size=min(BLOCK_ROWS, self.row_count - start))
            cluster = assignments[first]
            second = ids_by_cluster[starts[cluster] + rng.integers(sizes[cluster])]
            yield start, means[cluster] + (base[first] + base[second] - 2 * means[cluster]) / math.sqrt(2)
