"""A whole table in memory."""

import io
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from gaussmix.io.tables.columns import Selection
from gaussmix.io.tables.inputs import Input
from gaussmix.io.tables.reader import TableReader
from gaussmix.io.tables.source import MissingMarks, ReadOptions

_CAPACITY_MARGIN = 1.2


class Table:
    r"""The measurements of a file. It can be passed wherever an array can, and carries its column names.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features)
        float64, with NaN for a missing value.
    columns : tuple of str
        The name of each feature. A file with no header gets column1, column2, ..., by position in the file.
    has_header : bool
        Whether the names come from the file.
    has_byte_order_mark : bool
        Whether the file is text that starts with a byte-order mark.
    weights : ndarray of shape (n_samples,) or None
        The weight column, if one was named. It is the default `sample_weight` of every fit to the table.
    notes : tuple of str
        One sentence for each thing that was left out or assumed.

    Examples
    --------
    >>> import io
    >>> import gaussmix as gm
    >>> table = gm.read_table(io.StringIO("name,height,n\nIda,10,3\nRemy,14,1\n"), weights="n")
    >>> table, table.weights
    (<Table of 2 rows: 'height'>, array([3., 1.]))
    >>> gm.fit(table, 1).mixture.means
    array([[11.]])
    >>> table.original["name"].to_pylist()
    ['Ida', 'Remy']
    """

    def __init__(self, reader: TableReader, parsed: np.ndarray) -> None:
        self._reader = reader
        self.values = reader.take_measurements(parsed)
        self.columns = reader.measurement_names
        self.has_header = reader.source.header is not None
        self.has_byte_order_mark = reader.source.has_byte_order_mark
        self.weights = parsed[:, -1].copy() if reader.has_weights else None
        self.notes = reader.notes

    @cached_property
    def original(self) -> pa.Table:
        """Every column of the input, row for row with `values`. Cells of a text file are text, as written."""
        return self._reader.read_cells()

    @property
    def shape(self) -> tuple[int, ...]:
        """(n_samples, n_features)"""
        return self.values.shape

    def get_weighted_samples(self) -> tuple[Table, np.ndarray | None]:
        """Return the `X` and the `sample_weight` of a fit."""
        return self, self.weights

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows: {', '.join(map(repr, self.columns))}>"


def read_table(
    source: Input,
    columns: Selection | None = None,
    *,
    exclude: Selection | None = None,
    weights: str | int | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int = 0,
    missing: MissingMarks = (),
    encoding: str | None = None,
) -> Table:
    r"""Read the numeric columns of delimited text, a workbook, Parquet, JSON records, ARFF or npy.

    Parameters
    ----------
    source : path, file object or "-"
        A file, which may be compressed, a directory of Parquet parts, or "-" for standard input.
        The content, not the suffix, determines the format.
    columns : str, int or sequence of them, optional
        The columns to read, by name in any letter case or by index from 0. By default, every numeric column
        except row numbers, identifiers, codes and an index.
    exclude : str, int or sequence of them, optional
        Columns to leave out.
    weights : str or int, optional
        The column that holds each row's weight.
    sheet : str or int, optional
        A workbook's sheet, by name or by index from 0. By default, the first that holds a table.
    separator : str, optional
        One character, or "tab", "space" or "none".
    decimal : {"point", "comma"}, optional
        The decimal mark.
    header : bool, optional
        Whether the first row of the table holds column names.
    skip : int
        The number of lines to skip at the top.
    missing : str, float or sequence of them
        Additional marks of a missing value, such as "n.d." or -999.
    encoding : str, optional
        The text encoding, if it is detected wrongly.

    Returns
    -------
    Table

    Raises
    ------
    ValueError
        If a cell is not a number or the file is ambiguous. The message names the row, and the parameter to set.

    Examples
    --------
    >>> import io
    >>> table = read_table(io.StringIO("name;height;rate\nIda;12,5;4%\nRemy;14;5,2%\n"))
    >>> table.columns, table.values.tolist()
    (('height', 'rate'), [[12.5, 0.04], [14.0, 0.052]])
    """
    reader = TableReader(source, ReadOptions(sheet, separator, decimal, header, skip, missing, encoding))
    reader.select_columns(columns, exclude, weights)
    return Table(reader, _read_values(reader))


def parse_text(text: str, columns: Selection | None = None, **options: Any) -> Table:
    r"""Read a string as `read_table` reads a file.

    Parameters
    ----------
    text : str
    columns, **options
        As in `read_table`.

    Returns
    -------
    Table

    Examples
    --------
    >>> parse_text("x\ty\n1.5\t2\n3\tNA\n").values.tolist()
    [[1.5, 2.0], [3.0, nan]]
    """
    options["encoding"] = "utf-8"
    return read_table(io.StringIO(text), columns, **options)


def _read_values(reader: TableReader) -> np.ndarray:
    """Fill one array, because concatenating blocks would hold every row twice. Untouched capacity costs no memory."""
    buffer, row_count = np.empty((0, 0)), 0
    for block in reader.iterate_blocks():
        values = block.nonblank_values
        end = row_count + len(values)
        if block.is_whole_file:
            buffer = values
        else:
            if end > len(buffer):
                filled = buffer[:row_count].reshape(row_count, values.shape[1])
                buffer = np.empty((int(_CAPACITY_MARGIN * end / block.progress), values.shape[1]))
                buffer[:row_count] = filled
            buffer[row_count:end] = values
        row_count = end
    return buffer[:row_count]
