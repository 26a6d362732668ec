"""Converts between Arrow and NumPy through buffers, because pyarrow's own converters import pandas, which is slow."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gaussmix.compute.threads import map_in_threads

type Column = pa.Array | pa.ChunkedArray

_MIN_THREADED_ROWS = 10_000
_CAST_PROBE_CELLS = 64


def from_strings(cells: Sequence[str | None]) -> pa.Array:
    """Return a string array, with null for None."""
    encoded = [cell.encode(errors="replace") if cell else b"" for cell in cells]
    offsets = np.zeros(len(encoded) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, encoded), np.int32, len(encoded)), out=offsets[1:])
    validity = _pack_validity(np.array([cell is None for cell in cells])) if None in cells else None
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def make_string_scalar(text: str) -> pa.Scalar:
    return from_strings([text])[0]


def from_numpy(values: np.ndarray, null_mask: np.ndarray | None = None) -> pa.Array:
    """Convert a one-dimensional array of numbers, times or booleans, with nulls where `null_mask` is true."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values.view(np.uint8)
    validity = None if null_mask is None else _pack_validity(null_mask)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, pa.py_buffer(data)])


def _pack_validity(null_mask: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(~null_mask, bitorder="little"))


def from_floats(values: np.ndarray) -> pa.Array:
    """Convert floats, with null for NaN."""
    return from_numpy(values, np.isnan(values))


def to_matrix(columns: Sequence[Column]) -> np.ndarray:
    """Return float64 columns as an array of shape (n_samples, n_features), with NaN for null."""
    batches = make_unnamed_table(columns).to_batches()
    matrices = [np.asarray(batch.to_tensor(null_to_nan=True)) for batch in batches if len(batch)]
    return np.concatenate(matrices or [np.empty((0, len(columns)))])


def to_floats(column: Column) -> np.ndarray:
    return to_matrix([column.cast(pa.float64(), safe=False)])[:, 0]


def to_mask(flags: Column) -> np.ndarray:
    """Return a boolean array, with False for null."""
    return to_floats(flags) == 1


def try_cast(text: Column, data_type: pa.DataType | None = None) -> Column | None:
    """Cast text to `data_type`, by default float64. Return None if a cell does not parse."""
    data_type = data_type or pa.float64()
    try:
        text[:_CAST_PROBE_CELLS].cast(data_type)  # a failing cast is slow, so fail early
        return text.cast(data_type)
    except pa.ArrowInvalid:
        return None


def map_columns[Result](function: Callable[[int], Result], indices: Sequence[int], row_count: int) -> list[Result]:
    """Apply `function` to each column index, in threads if the columns are long enough for Arrow to do the work."""
    return map_in_threads(function, indices) if row_count >= _MIN_THREADED_ROWS else list(map(function, indices))


def to_contiguous(column: Column) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def count_true(flags: Column) -> int:
    return pc.sum(flags).as_py() or 0


def count_matches(text: Column, pattern: str) -> int:
    return count_true(pc.match_substring_regex(text, pattern))


def set_null_where(flags: Column, column: Column) -> Column:
    return pc.if_else(flags, pa.nulls(1, column.type)[0], column)


def is_text(column: Column) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_numeric(column: Column) -> bool:
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)


def make_unnamed_table(columns: Sequence[Column]) -> pa.Table:
    return pa.Table.from_arrays(list(columns), names=[str(index) for index in range(len(columns))])


def make_text_table(rows: Sequence[Sequence[str | None]], column_count: int) -> pa.Table:
    return make_unnamed_table([from_strings([row[j] for row in rows]) for j in range(column_count)])
