"""The GUI's table as plain arrays: numbers, text, and each cell's origin in a file or an image."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gaussmix.io.tables.cells import MISSING_MARKS
from gaussmix.io.tables.columns import are_default_names, make_default_name, make_unique_names
lazy from gaussmix.fitting.result import FitResult
lazy from gaussmix.inference.summary import Summary

type Box = tuple[int, int, int, int]  # left, top, right, bottom, in pixels
type CellIndex = tuple[slice | np.ndarray | Sequence[int], ...]

MAX_EXACT_DIGITS = 15
REJECTED_MARK = "?"
_MISSING_MARKS = MISSING_MARKS | {REJECTED_MARK}


class ImageOrigin(NamedTuple):
    """A cell's bounding box in the image, and the reason to check it, if there is one."""

    box: Box | None
    warning: str | None = None


@dataclass(frozen=True)
class Cells:
    """A rectangle of cells, as arrays of one shape.

    Attributes
    ----------
    numbers : ndarray of float
        NaN where a cell is empty or not numeric.
    texts : ndarray of str or None
        None where the number is the whole content. A code such as 007 has both, and is shown and copied as text.
    origins : ndarray of ImageOrigin or None
        None where a cell is not from an image.
    source_rows : ndarray of int
        The cell's row in its file's column, or -1 where it is edited or not from a file.
    """

    numbers: np.ndarray
    texts: np.ndarray
    origins: np.ndarray
    source_rows: np.ndarray

    @classmethod
    def create_empty(cls, n_rows: int, n_columns: int) -> Cells:
        shape = (n_rows, n_columns)
        return cls(np.full(shape, np.nan), np.empty(shape, object), np.empty(shape, object), np.full(shape, -1))

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape[0], self.numbers.shape[1]

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.numbers, self.texts, self.origins, self.source_rows

    def __getitem__(self, index: CellIndex) -> Cells:
        return Cells(*(array[index].copy() for array in self._arrays))

    def __setitem__(self, index: CellIndex, cells: Cells) -> None:
        for target, source in zip(self._arrays, cells._arrays, strict=True):
            target[index] = source

    def get_exported_numbers(self) -> np.ndarray:
        """Return the numbers, with NaN where a cell is exported as its text."""
        return np.where(self.texts.astype(bool), np.nan, self.numbers)

    def list_image_cells(self) -> list[tuple[int, int, ImageOrigin]]:
        """Return the row, column and origin of each cell from an image, in reading order."""
        indices = np.argwhere(self.origins.astype(bool)).tolist()
        return [(row, column, self.origins[row, column]) for row, column in indices]

    def list_flagged_cells(self) -> list[tuple[int, int, ImageOrigin]]:
        return [(row, column, origin) for row, column, origin in self.list_image_cells() if origin.warning]


@dataclass(frozen=True)
class Samples:
    """A copy of some columns' numbers, so that the table can be edited during a fit.

    `original` has unfitted columns, by which the report identifies rows.
    """

    values: np.ndarray
    columns: tuple[str, ...]
    original: pa.Table | None = None

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)


class FitRecord(NamedTuple):
    """`classes` names the first components, if the fit had known labels that are no component indices."""

    summary: Summary
    samples: Samples
    notes: tuple[str, ...]
    classes: tuple[str, ...] = ()

    @property
    def result(self) -> FitResult:
        return self.summary.result


@dataclass(eq=False)
class Document:
    """The state that a table keeps through its edits, and that undo restores with it."""

    title: str = ""
    image: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    fit: FitRecord | None = None
    path: Path | None = None
    image_region: Box | None = None
    has_byte_order_mark: bool = False


@dataclass(frozen=True)
class Sheet:
    """Named columns of cells.

    `excluded_names` are the columns that a fit skips unless they are selected. `source_columns` has, by name, the
    file's columns that unedited cells are saved from.
    """

    names: tuple[str, ...] = ()
    cells: Cells = field(default_factory=lambda: Cells.create_empty(0, 0))
    document: Document = field(default_factory=Document)
    excluded_names: frozenset[str] = frozenset()
    source_columns: dict[str, pa.ChunkedArray] = field(default_factory=dict)

    @property
    def header(self) -> tuple[str, ...]:
        """The names, or none if all are defaults such as column1."""
        return () if are_default_names(self.names) else self.names

    def grow_to(self, min_rows: int, min_columns: int) -> Sheet:
        """Return a copy with at least this many rows and columns."""
        n_rows, n_columns = self.cells.shape
        cells = Cells.create_empty(max(n_rows, min_rows), max(n_columns, min_columns))
        cells[:n_rows, :n_columns] = self.cells
        names = make_unique_names([*self.names, *map(make_default_name, range(n_columns, min_columns))])
        return replace(self, names=tuple(names), cells=cells)

    def insert_row(self, row: int) -> Sheet:
        """Return a copy with an empty row at index `row`."""
        n_rows, n_columns = self.cells.shape
        cells = Cells.create_empty(n_rows + 1, n_columns)
        cells[np.delete(np.arange(n_rows + 1), row), :] = self.cells
        return replace(self, cells=cells)

    def append_result_column(self, name: str, values: np.ndarray) -> Sheet:
        """Return a copy with one more column, which is excluded from the next fit. Objects are text."""
        sheet = self.grow_to(0, len(self.names) + 1)
        target = sheet.cells.texts if values.dtype == object else sheet.cells.numbers
        target[:, -1] = values
        names = tuple(make_unique_names([*self.names, name]))
        return replace(sheet, names=names, excluded_names=self.excluded_names | {names[-1]})

    def delete_cells(self, rows: Sequence[int] = (), columns: Sequence[int] = ()) -> Sheet:
        """Return a copy without these rows and columns."""
        n_rows, n_columns = self.cells.shape
        kept_rows = np.delete(np.arange(n_rows), list(rows))
        kept_columns = np.delete(np.arange(n_columns), list(columns))
        names = tuple(self.names[column] for column in kept_columns)
        return replace(
            self,
            names=names,
            cells=self.cells[np.ix_(kept_rows, kept_columns)],
            excluded_names=self.excluded_names.intersection(names),
            source_columns={name: source for name, source in self.source_columns.items() if name in names},
        )

    def rename_column(self, column: int, name: str) -> Sheet:
        old_name = self.names[column]
        if name != old_name and name in self.names:
            raise ValueError(f"Another column is already called {name!r}.")
        new_names = {old: old for old in self.names} | {old_name: name}
        return replace(
            self,
            names=tuple(new_names.values()),
            excluded_names=frozenset(new_names[old] for old in self.excluded_names),
            source_columns={new_names[old]: source for old, source in self.source_columns.items()},
        )

    def find_numeric_columns(self) -> list[int]:
        return np.flatnonzero(~np.isnan(self.cells.numbers).all(axis=0)).tolist()

    def find_measurement_columns(self) -> list[int]:
        """Return the columns to fit when none is selected."""
        return [column for column in self.find_numeric_columns() if self.names[column] not in self.excluded_names]

    def extract_samples(self, columns: Sequence[int]) -> Samples:
        """Return the numbers in `columns`. Empty, rejected and "NA" cells are missing; other text is an error."""
        if not columns:
            raise ValueError("There is no column of measurements to fit. Select the columns to fit.")
        for column in columns:
            name, numbers, texts = self.names[column], self.cells.numbers[:, column], self.cells.texts[:, column]
            if np.isnan(numbers).all():
                raise ValueError(f"Column {name!r} holds no numbers. Select the columns to fit.")
            if (row := _find_first_text(numbers, texts)) is not None:
                raise ValueError(f"Row {row + 1} of column {name!r} holds {texts[row][:40]!r}. Correct it or clear it.")
        return Samples(self.cells.numbers.take(columns, axis=1), tuple(self.names[column] for column in columns))

    def to_arrow(self, keep_number_text: bool = False, columns: Sequence[int] | None = None) -> pa.Table:
        """Return `columns` (by default, all) for saving.

        An unedited column from a file keeps its type and values. If that file is text, a numeric column becomes
        numbers, unless `keep_number_text` asks for it as written, such as 1.10.
        """
        indices = range(len(self.names)) if columns is None else columns
        arrays = [self._export_column(column, keep_number_text) for column in indices]
        return pa.table(arrays, names=[self.names[column] for column in indices])

    def _export_column(self, column: int, keep_number_text: bool) -> pa.Array | pa.ChunkedArray:
        cells = self.cells[:, column : column + 1]
        numbers, texts = cells.get_exported_numbers().ravel(), cells.texts.ravel()
        source, source_rows = self.source_columns.get(self.names[column]), cells.source_rows.ravel()
        is_empty = np.isnan(numbers) & ~texts.astype(bool)
        if source is not None and ((source_rows >= 0) | is_empty).all():
            is_text = pa.types.is_string(source.type) or pa.types.is_large_string(source.type)
            if keep_number_text or not is_text:
                return source.take(pa.array(source_rows, mask=source_rows < 0))
        if _find_first_text(numbers, texts) is None:
            return pa.array(numbers, mask=np.isnan(numbers))
        number_texts = [None if np.isnan(number) else format_shortest(number) for number in numbers.tolist()]
        return pc.coalesce(pa.array(texts, pa.string()), pa.array(number_texts, pa.string()))


def format_shortest(number: float) -> str:
    """Return the shortest text, with a decimal point, that parses back to `number`."""
    return repr(float(number)).removesuffix(".0")


def is_digit_code(text: str) -> bool:
    """Return whether `text` is an integer that a float would alter, by a leading zero or by its length."""
    digits = text.strip().removeprefix("-")
    return digits.isdecimal() and (len(digits) > MAX_EXACT_DIGITS or (len(digits) > 1 and digits[0] == "0"))


def _find_first_text(numbers: np.ndarray, texts: np.ndarray) -> int | None:
    """Return the first row that is neither a number nor missing."""
    rows = np.flatnonzero(np.isnan(numbers) & texts.astype(bool))
    return next((int(row) for row in rows if texts[row].strip().lower() not in _MISSING_MARKS), None)
