"""Reads .fvecs and .ivecs files: each row is a little-endian 32-bit length and that many 32-bit values."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import BenchError

MAX_DIMS = 16384


def read_ivecs(path: Path) -> NDArray[np.int32]:
    """Memory-map the file's rows, after checking that they are complete and of equal length."""
    if not path.is_file():
        raise BenchError(f"{path} is missing")
    file_size = path.stat().st_size
    if file_size < 4:
        raise BenchError(f"{path} contains no rows")
    words = np.memmap(path, dtype="<i4", mode="r", shape=(file_size // 4,))
    dims = int(words[0])
    if not 1 <= dims <= MAX_DIMS:
        raise BenchError(
            f"{path} is not a {path.suffix} file: its first four bytes must be a little-endian row length "
            f"of 1 to {MAX_DIMS}, not {dims}"
        )
    lengths = words[:: dims + 1]
    invalid_rows = np.flatnonzero(lengths != dims)
    if invalid_rows.size:
        raise BenchError(
            f"{path}: row {invalid_rows[0] + 1} has length {lengths[invalid_rows[0]]}, but row 1 has {dims}"
        )
    row_count, trailing_bytes = divmod(file_size, 4 * (dims + 1))
    if trailing_bytes:
        raise BenchError(
            f"{path} is truncated: row {row_count + 1} has {trailing_bytes} of its {4 * (dims + 1)} bytes"
        )
    return np.asarray(words).reshape(row_count, dims + 1)[:, 1:]


def read_fvecs(path: Path) -> NDArray[np.float32]:
    """Like read_ivecs, for floats, which must be finite."""
    rows: NDArray[np.float32] = read_ivecs(path).view("<f4")
    max_magnitudes = np.maximum(rows.max(axis=1), -rows.min(axis=1))
    invalid_rows = np.flatnonzero(~np.isfinite(max_magnitudes))
    if invalid_rows.size:
        raise BenchError(f"{path}: row {invalid_rows[0] + 1} contains NaN or infinity")
    if 0 < max_magnitudes.max() < np.finfo(np.float32).tiny:
        raise BenchError(f"{path} appears to contain integers: as floats, all its values are below 1e-38")
    return rows
