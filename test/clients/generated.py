"""Generated vectors for the benchmarks of clients."""

import numpy as np
import psycopg
from numpy.typing import NDArray

from nearest import RealArrayDumper

CLUSTER_COUNT, LATENT_DIMS = 50, 24


def generate_vectors(row_count: int, dims: int) -> NDArray[np.float32]:
    """Return unit-norm rows that, like embeddings, form clusters near a low-dimensional subspace."""
    rng = np.random.default_rng(0)
    centers = 2 * rng.standard_normal((CLUSTER_COUNT, LATENT_DIMS))
    latent = centers[np.arange(row_count) % CLUSTER_COUNT] + rng.standard_normal((row_count, LATENT_DIMS))
    data = latent @ rng.standard_normal((LATENT_DIMS, dims)) + rng.standard_normal((row_count, dims))
    return np.asarray(data / np.linalg.norm(data, axis=1, keepdims=True), dtype=np.float32)


def load_table(connection: psycopg.Connection, name: str, data: NDArray[np.float32]) -> None:
    connection.adapters.register_dumper(np.ndarray, RealArrayDumper)
    connection.execute(f"CREATE TABLE {name} (id integer PRIMARY KEY, embedding real[])")
    with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["integer", "real[]"])
        for row in enumerate(data):
            copy.write_row(row)
    connection.execute(f"VACUUM ANALYZE {name}")
