"""A NumPy array file, read in blocks, because memory-mapped pages would count as resident memory."""

import io
from collections.abc import Iterator, Mapping
from tokenize import TokenError
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy_format

from gaussmix.io.tables.arrays import from_floats, from_numpy, from_strings, make_unnamed_table
from gaussmix.io.tables.inputs import InputFile
from gaussmix.io.tables.source import BLOCK_BYTES, MIN_ROW_BYTES, Block, Source


class NpySource(Source):
    def __init__(self, file: InputFile) -> None:
        super().__init__()
        self._file = file
        with file.open_cursor() as cursor:
            try:
                version = npy_format.read_magic(cursor.stream)
                read_header = (
                    npy_format.read_array_header_1_0 if version == (1, 0) else npy_format.read_array_header_2_0
                )
                shape, self._is_column_major, self._dtype = read_header(cursor.stream)
            except (ValueError, TokenError) as error:
                raise ValueError(f"This npy file is damaged ({error}).") from None
            self._data_offset = cursor.stream.tell()
            data_size = cursor.stream.seek(0, io.SEEK_END) - self._data_offset
        _check_array_type(shape, self._dtype)
        self.row_count = shape[0]
        self._items_per_row = shape[1] if len(shape) == 2 else 1
        if data_size < self.row_count * self._items_per_row * self._dtype.itemsize:
            raise ValueError(f"This npy file is truncated: it should hold {self.row_count:,} rows.")
        self._fields = self._dtype.names or ()
        if self._fields:
            # Version 3.0 is version 2.0 with a header in UTF-8, and NumPy has no public reader for it.
            self.header = [name.encode("latin-1").decode() if version >= (3, 0) else name for name in self._fields]
        self.column_count = len(self._fields) or self._items_per_row
        self.is_matrix = not self._fields

    def iterate_blocks(self, plain_columns: Mapping[int, str] | None) -> Iterator[Block]:
        row_bytes = max(MIN_ROW_BYTES, max(8, self._dtype.itemsize) * self._items_per_row)
        block_rows = max(1, 4 * BLOCK_BYTES // row_bytes)
        with self._file.open_cursor() as cursor:
            for start in range(0, self.row_count, block_rows):
                stop = min(start + block_rows, self.row_count)
                rows = self._read_rows(cursor.stream, start, stop)
                block = Block(make_unnamed_table([]), stop / self.row_count, stop == self.row_count)
                if self._fields:
                    block.cells = make_unnamed_table([_convert_column(rows[name][:, 0]) for name in self._fields])
                else:
                    block.matrix = np.ascontiguousarray(rows, np.float64)
                    if plain_columns is None:
                        block.cells = make_unnamed_table([_convert_column(column) for column in rows.T])
                yield block

    def _read_rows(self, stream: IO[bytes], start: int, stop: int) -> np.ndarray:
        rows = np.empty((stop - start, self._items_per_row), self._dtype, order="F" if self._is_column_major else "C")
        if self._is_column_major:
            runs = [(j * self.row_count + start, rows[:, j]) for j in range(self._items_per_row)]
        else:
            runs = [(start * self._items_per_row, rows.reshape(-1))]
        for first_item, run in runs:
            stream.seek(self._data_offset + first_item * self._dtype.itemsize)
            if stream.readinto(run.view(np.uint8)) != run.nbytes:  # type: ignore[attr-defined]
                raise ValueError("The file was truncated while it was being read.")
        return rows


def _check_array_type(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise ValueError("This npy file holds pickled objects, which are never loaded. Save an array of numbers.")
    has_array_fields = any(dtype[name].shape for name in dtype.names or ())
    if has_array_fields or len(shape) not in ((1,) if dtype.names else (1, 2)):
        raise ValueError(f"The array has shape {shape}, but a table has only rows and columns.")
    if not dtype.names and dtype.kind not in "fiub":
        raise ValueError(f"The array holds {dtype} values, not real numbers.")


def _convert_column(values: np.ndarray) -> pa.Array:
    if values.dtype.kind == "f":
        return from_floats(values if values.itemsize == 4 else values.astype(np.float64))
    if values.dtype.kind in "iub":
        return from_numpy(values)
    if values.dtype.kind == "S":
        return from_strings(np.strings.decode(values, errors="backslashreplace").tolist())
    return from_strings(values.astype(str).tolist())
