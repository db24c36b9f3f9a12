"""Reference implementation of the quality measures, from their definitions and independent of the extension.

Reads a JSON object from standard input and prints the measures as a JSON object. `x` holds the rows and `y`
their reductions. `query_x` and `query_y` hold the queries; without them, each row is a query against the
others. With `pca_dims`, the reductions are projections on the principal components of `pca_x`.
"""

import json
import sys

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]


def compute_distances(queries: Matrix, rows: Matrix, metric: str) -> Matrix:
    if metric == "cosine":
        return np.asarray(1 - normalize_rows(queries) @ normalize_rows(rows).T)
    return np.array([np.sqrt(((rows - query) ** 2).sum(axis=1)) for query in queries])


def normalize_rows(rows: Matrix) -> Matrix:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def remove_diagonal(square: Matrix) -> Matrix:
    return square[~np.eye(len(square), dtype=bool)].reshape(len(square), -1)


def compute_measures(original: Matrix, reduced: Matrix) -> dict[str, object]:
    """Both matrices have one row of distances per query. A tie with the Kth exact neighbor is a hit."""
    queries, candidates = original.shape
    exact = np.sort(original, axis=1)
    found = np.take_along_axis(original, np.argsort(reduced, axis=1), axis=1)
    k = np.arange(1, candidates)
    q_nx = np.array([(found[:, :size] <= exact[:, size - 1 : size]).mean() for size in k])
    chance = np.mean([np.searchsorted(row, row[:-1], side="right") for row in exact], axis=0) / candidates
    r_nx = np.divide(q_nx - chance, 1 - chance, out=np.ones(len(k)), where=chance < 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(found[:, 0] == exact[:, 0], 0, found[:, 0] / exact[:, 0] - 1)
    ratios = np.sort(ratios[np.isfinite(ratios)])
    hit_rates = {f"top{size}": (found[:, :size].min(axis=1) == exact[:, 0]).mean() for size in (1, 5, 10, 20)}
    return {
        "queries": queries,
        "auc": (r_nx / k).sum() / (1 / k).sum(),
        "recall": q_nx[9] if len(k) > 9 else 1,
        **hit_rates,
        "ratio_mean": ratios.mean(),
        "ratio_median": np.percentile(ratios, 50, method="inverted_cdf"),
        "ratio_p90": np.percentile(ratios, 90, method="inverted_cdf"),
        "k": k.tolist(),
        "q_nx": q_nx.tolist(),
        "r_nx": r_nx.tolist(),
        "ratios": ratios.tolist(),
    }


def main() -> None:
    request = json.load(sys.stdin)
    data = {
        name: np.array(rows, dtype=np.float64) for name, rows in request.items() if isinstance(rows, list)
    }
    if "pca_dims" in request:
        components = np.linalg.svd(data["pca_x"] - data["pca_x"].mean(axis=0), full_matrices=False)[2]
        data["y"] = data["x"] @ components[: request["pca_dims"]].T
        data["query_y"] = data.get("query_x", data["x"]) @ components[: request["pca_dims"]].T
    original = compute_distances(data.get("query_x", data["x"]), data["x"], request.get("metric", "l2"))
    reduced = compute_distances(data.get("query_y", data["y"]), data["y"], "l2")
    if "query_x" not in data:
        original, reduced = remove_diagonal(original), remove_diagonal(reduced)
    json.dump(compute_measures(original, reduced), sys.stdout)


if __name__ == "__main__":
    main()
