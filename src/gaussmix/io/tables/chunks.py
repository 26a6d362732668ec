"""A table too large for memory, as chunks that can be iterated any number of times."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Unpack

import numpy as np
import pyarrow as pa

from gaussmix.io.tables.columns import Selection
from gaussmix.io.tables.inputs import Input, report_temporary_directory
from gaussmix.io.tables.reader import TableReader
from gaussmix.io.tables.source import BLOCK_BYTES, ReadKeywords, ReadOptions
from gaussmix.io.tables.table import Table

MAX_IN_MEMORY_BYTES = 32 << 20  # a table with more values than this is streamed

_VALUE_BYTES = 8


class Chunks:
    """A re-iterable of float64 arrays of shape (n_samples_i, n_features), with NaN for a missing value.

    Attributes
    ----------
    columns, notes : tuple of str
        As in `Table`.
    n_rows : int
        The total over all chunks.
    table : Table or None
        The whole table, if it is small enough to be the only chunk.
    progress : callable or None
        If set, it is called after each chunk of each pass with the fraction of the rows done.

    Examples
    --------
    >>> import numpy as np
    >>> import gaussmix as gm
    >>> np.save("samples.npy", [[1.5, 2.5], [0.5, 4.5], [3.5, 1.5]])
    >>> with gm.open_chunks("samples.npy") as chunks:
    ...     print(chunks.n_rows, sum(chunk.sum(axis=0) for chunk in chunks), chunks.sample(2).shape)
    3 [5.5 8.5] (2, 2)
    """

    def __init__(
        self, reader: TableReader, n_rows: int, parsed: Callable[[], Iterator[np.ndarray]], table: Table | None
    ) -> None:
        self.reader, self.n_rows, self.table, self._iterate_parsed = reader, n_rows, table, parsed
        self.columns, self.notes = reader.measurement_names, reader.notes
        self.progress: Callable[[float], None] | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        return (values for values, _ in self.with_weights())

    def with_weights(self) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """Iterate over the chunks and their weights.

        Yields
        ------
        X : ndarray of shape (n_samples_i, n_features)
        weights : ndarray of shape (n_samples_i,) or None
            None if no weight column was named.
        """
        row_offset = 0
        for parsed in self._iterate_parsed():
            yield self.reader.take_measurements(parsed), parsed[:, -1].copy() if self.reader.has_weights else None
            row_offset += len(parsed)
            if self.progress:
                self.progress(row_offset / self.n_rows)

    def get_weighted_samples(self) -> tuple[Table | _WeightedChunks, np.ndarray | None]:
        """Return the `X` and the `sample_weight` of a fit. A streamed `X` carries its own weights."""
        return (_WeightedChunks(self), None) if self.table is None else self.table.get_weighted_samples()

    def sample(self, n_rows: int) -> np.ndarray:
        """Draw rows from the whole file without replacement, the same on every call.

        Parameters
        ----------
        n_rows : int

        Returns
        -------
        ndarray of shape (min(n_rows, self.n_rows), n_features)
            In the order of the file.
        """
        rng = np.random.default_rng(0)
        indices = np.sort(rng.choice(self.n_rows, min(n_rows, self.n_rows), replace=False))
        samples, row_offset = [], 0
        for chunk in self:
            is_in_chunk = (indices >= row_offset) & (indices < row_offset + len(chunk))
            samples.append(chunk[indices[is_in_chunk] - row_offset])
            row_offset += len(chunk)
        return np.concatenate(samples)


class _WeightedChunks:
    """A re-iterable of (X, sample_weight) pairs."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks, self.columns = chunks, chunks.columns

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        return self._chunks.with_weights()


@contextmanager
def open_chunks(
    path: Input,
    columns: Selection | None = None,
    *,
    exclude: Selection | None = None,
    weights: str | int | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Unpack[ReadKeywords],
) -> Iterator[Chunks]:
    """Open a table of any size in bounded memory, as a context manager, for an out-of-core fit.

    Every format but npy is parsed once, on opening, into a temporary file. That file is anonymous, so it is removed
    however the process ends.

    Parameters
    ----------
    path : path, file object or "-"
        As `source` in `read_table`.
    columns, exclude, weights : optional
        As in `read_table`.
    progress : callable, optional
        Called with the fraction of the file that has been parsed.
    **options
        The other options of `read_table`.

    Yields
    ------
    Chunks
        A re-iterable of the table's blocks, which `fit` accepts. Its values are those of `read_table`.

    Examples
    --------
    >>> import numpy as np
    >>> import gaussmix as gm
    >>> np.save("samples.npy", [[1.5, 2.5], [0.5, 4.5], [3.5, 1.5]])
    >>> with gm.open_chunks("samples.npy") as chunks:
    ...     gm.fit(chunks, 1).n_rows
    3
    """
    reader = TableReader(path, ReadOptions(**options))
    reader.select_columns(columns, exclude, weights)
    row_count = reader.source.row_count
    if reader.source.is_matrix and _VALUE_BYTES * row_count * len(reader.parsed_columns) > MAX_IN_MEMORY_BYTES:
        # Reading an npy file again is as fast as reading a temporary file.
        yield Chunks(reader, row_count, lambda: (block.values for block in reader.iterate_blocks()), None)
        return
    with ExitStack() as stack:
        buffered: list[np.ndarray] = []
        spill_file = None
        for block in reader.iterate_blocks():
            buffered.append(block.nonblank_values)
            is_too_large = sum(values.nbytes for values in buffered) > MAX_IN_MEMORY_BYTES
            if spill_file is None and is_too_large and not block.is_whole_file:
                file = stack.enter_context(tempfile.TemporaryFile(prefix="gaussmix-", buffering=0))
                spill_file = _SpillFile(file, len(reader.parsed_columns))
            while spill_file and buffered:
                spill_file.append(buffered.pop(0))
            if progress:
                progress(block.progress)
        del block
        pa.default_memory_pool().release_unused()
        if spill_file:
            yield Chunks(reader, reader.row_count, spill_file.iterate_chunks, None)
        else:
            buffered = [np.concatenate(buffered)]
            yield Chunks(reader, reader.row_count, lambda: iter(buffered), Table(reader, buffered[0]))


class _SpillFile:
    """Rows of float64 in an unbuffered temporary file. A buffer would fail again on closing a full disk."""

    def __init__(self, file: IO[bytes], column_count: int) -> None:
        self._file, self._column_count, self._row_count = file, column_count, 0
        self._lock = threading.Lock()

    def append(self, rows: np.ndarray) -> None:
        remaining = np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data
        with report_temporary_directory():
            while remaining:
                remaining = remaining[self._file.write(remaining) :]
        self._row_count += len(rows)

    def iterate_chunks(self) -> Iterator[np.ndarray]:
        row_bytes = _VALUE_BYTES * self._column_count
        chunk_rows = max(1, 4 * BLOCK_BYTES // row_bytes)
        for start in range(0, self._row_count, chunk_rows):
            rows = np.empty((min(chunk_rows, self._row_count - start), self._column_count))
            with self._lock:
                self._file.seek(row_bytes * start)
                self._file.readinto(rows.data)  # type: ignore[attr-defined]
            yield rows
