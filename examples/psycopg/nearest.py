"""Loads and searches vectors with psycopg 3. It connects as psql does, by the PG* variables."""

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg.adapt import Dumper
from psycopg.pq import Format


class RealArrayDumper(Dumper):
    """Sends a NumPy vector as a binary real[]. Lists of floats need no such class, but are slower."""

    format = Format.BINARY
    oid = psycopg.postgres.types["float4"].array_oid
    element_oid = psycopg.postgres.types["float4"].oid

    def dump(self, vector: NDArray[np.floating]) -> bytes:
        # Five words: dimensions, has NULLs, element type, length, first subscript. Then each size and value.
        words = np.full(5 + 2 * len(vector), 4, dtype=">i4")
        words[:5] = 1, 0, self.element_oid, len(vector), 1
        words.view(">f4")[6::2] = vector
        return words.tobytes()


def embed(item: int) -> NDArray[np.floating]:
    """Stand in for an embedding model."""
    return np.sin(item * np.arange(1.0, 65.0))


def main() -> None:
    with psycopg.connect() as connection:
        connection.adapters.register_dumper(np.ndarray, RealArrayDumper)
        connection.execute("CREATE EXTENSION IF NOT EXISTS nnembed")
        connection.execute("CREATE TABLE items (id integer PRIMARY KEY, shelf integer, embedding real[])")
        with connection.cursor().copy("COPY items FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["integer", "integer", "real[]"])
            for item in range(1, 5001):
                copy.write_row((item, item % 4, embed(item)))
        connection.execute("CREATE INDEX items_nearest ON items USING nnembed (embedding)")
        connection.execute("ANALYZE items")

        for item, distance in connection.execute(
            "SELECT id, embedding <-> %s AS distance FROM items WHERE shelf = %s ORDER BY distance LIMIT 5",
            (embed(7), 3),
        ):
            print(item, distance)


if __name__ == "__main__":
    main()
