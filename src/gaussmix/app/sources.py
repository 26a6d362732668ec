"""Reads a sheet from a file, pasted text or an image. It runs off the GUI thread."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image
from PySide6.QtGui import QImage

from gaussmix.app import clipboard
from gaussmix.app.image_cells import convert_reading
from gaussmix.app.images import convert_to_array, load_pixels
from gaussmix.app.number_format import NumberFormat
from gaussmix.app.sheet import MAX_EXACT_DIGITS, Box, Cells, Document, Sheet, format_shortest, is_digit_code
from gaussmix.io.number_grammar import normalize_text, parse_number, split_unit
from gaussmix.io.tables import Table, parse_text, read_table
from gaussmix.io.tables.columns import make_column_names
lazy from gaussmix.digits import read as read_image

_PASTED_CELLS_TITLE = "Pasted cells"
_PROBE_ROWS = 200


class ImageRegion(NamedTuple):
    """A rectangle within the image of `document`."""

    document: Document
    box: Box


type Source = Path | str | QImage | ImageRegion


class ReadOptions(TypedDict, total=False):
    """Keyword arguments of `read_table`. An image uses only `decimal`."""

    decimal: str
    header: bool
    separator: str
    sheet: str
    skip: int
    missing: str
    exclude: str
    encoding: str


def read_sheet(source: Source, options: ReadOptions | None = None) -> Sheet:
    options = options or {}
    if isinstance(source, str):
        return _read_pasted_text(source, options)
    if isinstance(source, Path) and not is_image(source):
        return convert_table(read_table(source, **options), Document(source.name, path=source))
    return _exclude_identifiers(_read_image_sheet(source, options.get("decimal")))


def is_image(source: Source) -> bool:
    if isinstance(source, Path):
        return source.suffix.lower() in Image.registered_extensions()
    return not isinstance(source, str)


def convert_table(table: Table, document: Document) -> Sheet:
    """Return every column of the input, including those that are not measurements."""
    names = tuple(table.original.column_names)
    cells = Cells.create_empty(len(table), len(names))
    cells.source_rows[:] = np.arange(len(table))[:, None]
    measurements = dict(zip(table.columns, table.values.T, strict=True))
    for index, (name, column) in enumerate(zip(names, table.original.columns, strict=True)):
        numbers = measurements[name] if name in measurements else _cast_to_numbers(column)
        if numbers is None:
            cells.texts[:, index] = _convert_to_texts(column)
        else:
            cells.numbers[:, index] = numbers
            rows, texts = _find_inexact_cells(column, numbers, is_measurement=name in measurements)
            cells.texts[rows, index] = texts
    document.notes, document.has_byte_order_mark = table.notes, table.has_byte_order_mark
    source_columns = {
        name: column
        for name, column in zip(names, table.original.columns, strict=True)
        if name not in measurements or _uses_decimal_point(column, measurements[name])
    }
    return Sheet(names, cells, document, frozenset(names) - set(table.columns), source_columns)


def _read_image_sheet(source: Path | QImage | ImageRegion, decimal: str | None) -> Sheet:
    if isinstance(source, Path):
        reading = read_image(source, decimal=decimal)  # first, since it refuses a damaged or oversized file
        return convert_reading(reading, Document(source.name, load_pixels(source), path=source))
    if isinstance(source, QImage):
        pixels = convert_to_array(source)
        return convert_reading(read_image(pixels, decimal=decimal), Document("Pasted image", pixels))
    document, (left, top, right, bottom) = source
    assert document.image is not None
    reading = read_image(document.image[top:bottom, left:right], decimal=decimal)
    if not reading:
        raise ValueError("No numbers found in the selected rectangle.")
    return convert_reading(reading, replace(document, fit=None, image_region=source.box))


def _exclude_identifiers(sheet: Sheet) -> Sheet:
    """Exclude from a fit the numeric columns that `read_table` would leave out, for a sheet that it did not read."""
    columns = sheet.find_numeric_columns()
    names = [sheet.names[column] for column in columns]
    cells = sheet.cells[:, columns]
    cells.texts[np.isnan(cells.numbers)] = None
    number_format = NumberFormat()
    text = clipboard.format_text(cells, names)
    try:
        table = parse_text(text, separator="tab", header=True, decimal=number_format.decimal)
    except ValueError:  # nothing would be left to fit
        return sheet
    excluded_names = frozenset(names) - set(table.columns)
    notes = [note for note in table.notes if any(name in note for name in excluded_names)]
    sheet.document.notes = (*sheet.document.notes, *notes)
    return replace(sheet, excluded_names=excluded_names)


def _cast_to_numbers(column: pa.ChunkedArray) -> np.ndarray | None:
    """Return an unfitted column as numbers, so that selecting it can fit it, or None if it is not numeric."""
    if pa.types.is_temporal(column.type) or pa.types.is_boolean(column.type):
        return None
    with suppress(pa.ArrowException):
        if pa.types.is_string(column.type):
            column = pc.if_else(pc.equal(column, ""), None, column)
        column[:_PROBE_ROWS].cast(pa.float64(), safe=False)  # a failing cast is slow, so fail early
        numbers = column.cast(pa.float64(), safe=False).to_numpy()
        return np.where(np.isfinite(numbers), numbers, np.nan)
    return None


def _uses_decimal_point(column: pa.ChunkedArray, numbers: np.ndarray) -> bool:
    """Return whether `column` still means `numbers` in a saved CSV file, which 1,5 or 1.234 for 1234 would not."""
    is_present = ~np.isnan(numbers)
    column, numbers = column.filter(is_present), numbers[is_present]
    if (cast_numbers := _cast_to_numbers(column)) is not None:
        return np.allclose(cast_numbers, numbers, rtol=1e-6, atol=0)
    texts = (normalize_text(str(cell)) for cell in column.to_pylist())
    return all(
        number == parse_number(text, ".") or number == parse_number(split_unit(text)[0], ".")
        for text, number in zip(texts, numbers.tolist(), strict=True)
    )


def _find_inexact_cells(
    column: pa.ChunkedArray, numbers: np.ndarray, is_measurement: bool
) -> tuple[np.ndarray, list[str | None]]:
    """Return the rows that `numbers` would alter, and their text.

    In a measurement those are integers too long for a float. In another column, such as a code, they are all cells
    that differ from the number's shortest form: 007, 1.10 or 12E3.
    """
    if pa.types.is_floating(column.type):
        return np.empty(0, int), []
    rows = np.flatnonzero(np.abs(numbers) >= 10**MAX_EXACT_DIGITS) if is_measurement else np.arange(len(numbers))
    inexact = {}
    for row, text, number in zip(rows, _convert_to_texts(column.take(rows)), numbers[rows].tolist(), strict=True):
        if text and (is_digit_code(text) or not (is_measurement or text == format_shortest(number))):
            inexact[row] = text
    return np.array(list(inexact), int), list(inexact.values())


def _convert_to_texts(column: pa.ChunkedArray) -> list[str | None]:
    if getattr(column.type, "unit", None) == "ns":  # finer than Python's datetime
        try:
            column = column.cast(_change_time_unit(column.type))
        except pa.ArrowInvalid:
            column = column.cast(pa.string())
    return [None if cell is None or cell == "" else str(cell) for cell in column.to_pylist()]


def _change_time_unit(data_type: pa.DataType) -> pa.DataType:
    """Return the temporal `data_type` in microseconds."""
    if pa.types.is_timestamp(data_type):
        return pa.timestamp("us", data_type.tz)
    return pa.duration("us") if pa.types.is_duration(data_type) else pa.time64("us")


def _read_pasted_text(text: str, options: ReadOptions) -> Sheet:
    number_format, lines = NumberFormat(), clipboard.split_cells(text)
    if "\t" not in text and not _is_single_column(text, number_format):
        return convert_table(parse_text(text, **options), Document(_PASTED_CELLS_TITLE))
    decimal_marks = [options["decimal"]] if "decimal" in options else [number_format.choose_decimal_mark(text), None]
    for decimal in decimal_marks:
        try:
            table = parse_text(text, None, **{"separator": "tab", **options, "decimal": decimal})
            sheet = convert_table(table, Document(_PASTED_CELLS_TITLE))
            return _restore_blank_rows(sheet, lines[table.has_header :])
        except ValueError:
            if options and decimal == decimal_marks[-1]:  # the fallback below would ignore the options
                raise
    return _exclude_identifiers(_convert_lines(lines, number_format))


def _is_single_column(text: str, number_format: NumberFormat) -> bool:
    """Return whether `text` is one column's cells, which have no tab to show that 1,234 is not two cells."""
    lines = text.split("\n", _PROBE_ROWS)[:_PROBE_ROWS]
    non_numeric_lines = [line for line in lines if np.isnan(number_format.parse_number(line))]
    return len(non_numeric_lines) < len(lines) and not any("," in line for line in non_numeric_lines)


def _restore_blank_rows(sheet: Sheet, lines: list[list[str]]) -> Sheet:
    """Reinsert the blank rows that reading drops, so that copied labels line up with the spreadsheet's rows."""
    filled_rows = [row for row, line in enumerate(lines) if "".join(line).strip()]
    if len(filled_rows) != sheet.cells.shape[0]:
        return sheet
    cells = Cells.create_empty(filled_rows[-1] + 1, len(sheet.names))
    cells[filled_rows, :] = sheet.cells
    sheet.document.notes = tuple(note for note in sheet.document.notes if "blank row" not in note)
    return replace(sheet, cells=cells)


def _convert_lines(lines: list[list[str]], number_format: NumberFormat) -> Sheet:
    """Return cells that `read_table` refuses, so that they can be corrected."""
    cells = number_format.parse_cells(lines)
    has_header = len(lines) > 1 and bool(np.isnan(cells.numbers[0]).all())
    header = [text or "" for text in cells.texts[0]] if has_header else None
    document = Document(_PASTED_CELLS_TITLE, notes=("Some cells are not numbers; they are aligned to the left.",))
    return Sheet(tuple(make_column_names(header, cells.shape[1])), cells[int(has_header) :, :], document)
