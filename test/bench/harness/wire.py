"""PostgreSQL's binary formats for vectors, used for both COPY and query parameters."""

import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .dataset import Dataset, Vectors

Bytes = NDArray[np.uint8]

FLOAT4_OID = 700
COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + struct.pack(">ii", 0, 0)
COPY_TRAILER = struct.pack(">h", -1)


def _prefix_rows(prefix: bytes, *parts: Bytes) -> Bytes:
    return np.hstack([np.tile(np.frombuffer(prefix, np.uint8), (len(parts[0]), 1)), *parts])


def encode_fields(sql_type: str, rows: Vectors) -> Bytes:
    """Encode each row as a value of `sql_type`, prefixed with its length in bytes."""
    row_count, dims = rows.shape
    if sql_type == "real[]":
        header = struct.pack(">5i", 1, 0, FLOAT4_OID, dims, 1)
        values = _prefix_rows(struct.pack(">i", 4), rows.astype(">f4").reshape(-1, 1).view(np.uint8))
    else:
        header = struct.pack(">hh", dims, 0)
        values = rows.astype(">f2" if sql_type == "halfvec" else ">f4").view(np.uint8)
    values = values.reshape(row_count, -1)
    return _prefix_rows(struct.pack(">i", len(header) + values.shape[1]) + header, values)


def format_literal(sql_type: str, row: Vectors) -> str:
    values = ",".join(map(str, row))
    return f"'{{{values}}}'" if sql_type == "real[]" else f"'[{values}]'"


def generate_copy_input(sql_type: str, data: Dataset) -> Iterator[bytes]:
    """Yield the input of a binary COPY into (id integer, embedding)."""
    yield COPY_HEADER
    for start, block in data.iter_blocks():
        ids = np.arange(start, start + len(block)).astype(">i4").reshape(-1, 1).view(np.uint8)
        yield _prefix_rows(struct.pack(">hi", 2, 4), ids, encode_fields(sql_type, block)).tobytes()
    yield COPY_TRAILER
