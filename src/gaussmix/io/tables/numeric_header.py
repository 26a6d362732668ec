"""Distinguishes a header of numbers (years, wavelengths, size classes, 0 1 2) from a first data row."""

import re

import numpy as np

from gaussmix.io.messages import Message, Option, quote_text
from gaussmix.io.number_grammar import find_decimal_marks, parse_number
from gaussmix.io.tables.cells import CellType, classify_cell

INTEGER = re.compile(r"-?[0-9]+")

_YEAR = re.compile(r"(?:19|20)[0-9]{2}")
_MAX_COMPARED_CELLS = 20_000
_MIN_COMPARED_ROWS = 5  # fewer rows do not establish a column's range
_MIN_SORTED_LENGTH = 8  # 8 values in random order are sorted once in 20,160 times
_MIN_GRID_LENGTH = 4
_GRID_TOLERANCE = 0.02  # of a step, for rounded names


def is_numeric_header(row: list[str], rows_below: list[list[str]], numeric_columns: list[int]) -> bool:
    """Return whether `row` holds column names. Raise a ValueError if the evidence is inconclusive."""
    columns = [j for j in numeric_columns if find_decimal_marks(row[j])]
    if not columns or not rows_below:
        return False
    rows_below = rows_below[: max(_MIN_COMPARED_ROWS, _MAX_COMPARED_CELLS // len(columns))]
    values = np.array([_parse_cell(row[j]) for j in columns])
    if not np.isfinite(values).all():
        return False
    is_increasing = bool((np.diff(values) > 0).all())
    if is_increasing and _matches_known_header(row, rows_below, columns, numeric_columns[0] == 0):
        return True
    if len(columns) < 2 or len(rows_below) < 2:
        return False

    data = np.array([[_parse_cell(other[j]) for j in columns] for other in rows_below])
    data[np.isinf(data)] = np.nan
    is_outlier = _is_outlier(values, data)
    has_title_cell = 0 not in columns and _is_unlike_labels(row[0], [other[0] for other in rows_below])
    if _is_monotonic(values):
        is_only_sorted_row = len(columns) >= _MIN_SORTED_LENGTH and _is_rare([_is_monotonic(other) for other in data])
        is_only_grid = _is_grid(values) and _is_rare([_is_grid(other) for other in data])
        if is_outlier + has_title_cell + is_only_sorted_row + is_only_grid >= 2:
            return True
        is_ambiguous = is_only_sorted_row or (is_outlier and len(columns) > 2)
    else:
        is_ambiguous = is_outlier and has_title_cell
    if is_ambiguous and len(rows_below) >= _MIN_COMPARED_ROWS:
        raise ValueError(
            Message(
                t"The first row, {quote_text(', '.join(row))}, is unlike the rows below it and could be column names "
                t"or data. Set {Option('header', True)} or {Option('header', False)}."
            )
        )
    return False


def _parse_cell(cell: str) -> float:
    return parse_number(cell, find_decimal_marks(cell)[:1] or ".")


def _matches_known_header(
    row: list[str], rows_below: list[list[str]], columns: list[int], is_first_column_numeric: bool
) -> bool:
    """Recognize increasing names by their form: a named axis, years, or an integer range above fractions."""
    names = [row[j] for j in columns]
    if is_first_column_numeric and classify_cell(row[0]) is CellType.TEXT and len(names) > 3:
        return True
    cells = [other[j] for other in rows_below for j in columns if classify_cell(other[j]) is CellType.NUMBER]
    if not cells or not all(map(INTEGER.fullmatch, names)):
        return False
    if len(names) > 1 and all(map(_YEAR.fullmatch, names)):
        return _is_rare([bool(_YEAR.fullmatch(cell)) for cell in cells])
    steps = set(np.diff([float(name) for name in names]))
    if len(steps) > 1:
        return False
    counts_from_zero = names[0] == "0" and steps <= {1}
    if counts_from_zero and is_first_column_numeric and not row[0]:  # pandas, with an index
        return True
    integer_fraction = sum(bool(INTEGER.fullmatch(cell)) for cell in cells) / len(cells)
    if len(names) < 3:
        return counts_from_zero and len(names) == len(row) and integer_fraction == 0 and len(cells) >= 20
    return integer_fraction < 0.25 and len(cells) >= _MIN_COMPARED_ROWS * len(names)


def _is_rare(flags: list[bool]) -> bool:
    return sum(flags) < len(flags) / 10


def _is_monotonic(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_grid(values: np.ndarray) -> bool:
    """Whether the values form an arithmetic or geometric progression."""
    if len(values) < _MIN_GRID_LENGTH or not _is_monotonic(values):
        return False
    scales = [values, np.log(values)] if (values > 0).all() else [values]
    return any(np.ptp(steps) <= _GRID_TOLERANCE * np.abs(steps).min() for steps in map(np.diff, scales))


def _is_outlier(values: np.ndarray, data: np.ndarray) -> bool:
    """Whether most values lie outside their column's range by more than the width of that range."""
    minima, maxima = np.fmin.reduce(data), np.fmax.reduce(data)
    widths = maxima - minima
    return bool(np.mean((values < minima - widths) | (values > maxima + widths)) > 0.5)


def _is_unlike_labels(cell: str, labels: list[str]) -> bool:
    """Whether a cell stands out from the row labels below it: "Sample" or nothing above "S1" and "S2"."""
    if not cell:
        return all(labels)
    return not re.search("[0-9]", cell) and all(re.search("[0-9]", label) for label in labels)
