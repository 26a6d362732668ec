"""Writes xlsx. A value that a sheet cannot hold exactly as a number or a date is written as text."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import IO

import pyarrow as pa
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.format import Format

from gaussmix.io.cell_text import TICKS_PER_SECOND, format_non_scalar, format_temporal
from gaussmix.io.tables.arrays import Column

type CellValue = str | bool | int | float | Decimal | None

NUMBER_FORMAT_KEY = b"number_format"  # field metadata: the format code of the column's numbers

_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL_CHARACTERS = 1_048_575, 16_384, 32_767
_MAX_DIGITS = 15  # the precision that Excel displays and saves
_MIN_SCIENTIFIC = 10**11  # the General format displays a number of this magnitude with an exponent
_SECONDS_PER_DAY = 86_400
_UNIX_EPOCH_SERIAL = 25_569
# From 1900-03-01, before which spreadsheets disagree about the leap day of 1900, to 9999-12-31.
_MIN_DATE_SERIAL, _MAX_DATE_SERIAL = 61, 2_958_466


class _ExactFloat(float):
    """XlsxWriter formats numbers with 16 digits, and some floats need 17."""

    def __format__(self, format_spec: str) -> str:
        return repr(self).removesuffix(".0")


def check_sheet_size(row_count: int, column_count: int) -> None:
    if row_count > _MAX_ROWS or column_count > _MAX_COLUMNS:
        raise ValueError(
            f"A sheet holds {_MAX_ROWS:,} rows of {_MAX_COLUMNS:,} columns at most. Write .csv or .parquet."
        )


def write_xlsx(stream: IO[bytes], batches: Iterable[pa.Table]) -> None:
    with tempfile.TemporaryDirectory(prefix="gaussmix-") as directory:
        workbook = Workbook(stream, {"constant_memory": True, "tmpdir": directory, "use_zip64": True})
        writer = _SheetWriter(workbook)
        try:
            for batch in batches:
                writer.write_batch(batch)
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            writer.close()


class _SheetWriter:
    def __init__(self, workbook: Workbook) -> None:
        self._workbook, self._sheet = workbook, workbook.add_worksheet()
        self._get_format = cache(lambda number_format: workbook.add_format({"num_format": number_format}))
        self._next_row = 0

    def write_batch(self, batch: pa.Table) -> None:
        if not self._next_row:
            check_sheet_size(0, batch.num_columns)
            self._write_header(batch.column_names)
        check_sheet_size(self._next_row - 1 + len(batch), batch.num_columns)
        columns = [_convert_column(column, field) for column, field in zip(batch.columns, batch.schema, strict=True)]
        number_formats = [number_format for _, number_format in columns]
        for row in zip(*(cells for cells, _ in columns), strict=True):
            for column_index, cell in enumerate(row):
                self._write_cell(column_index, cell, number_formats[column_index])
            self._next_row += 1

    def close(self) -> None:
        """Close the sheet's temporary file, which XlsxWriter leaves open after a failure."""
        with suppress(OSError):
            self._sheet.row_data_fh.close()

    def _write_header(self, names: list[str]) -> None:
        bold = self._workbook.add_format({"bold": True})
        self._sheet.freeze_panes(1, 0)
        for column_index, name in enumerate(names):
            self._sheet.set_column(column_index, column_index, min(40, max(18, len(name) + 2)))
            self._write_text(column_index, name, bold)
        self._next_row = 1

    def _write_cell(self, column_index: int, cell: CellValue, number_format: str) -> None:
        if cell is None or cell == "" or cell != cell:
            return
        if isinstance(cell, bool):
            self._sheet.write_boolean(self._next_row, column_index, cell)
        elif isinstance(cell, str) or not _is_representable(cell):
            self._write_text(column_index, f"{cell:f}" if isinstance(cell, Decimal) else str(cell))
        else:
            if not number_format and _MIN_SCIENTIFIC <= math.fabs(cell) < 10**_MAX_DIGITS and cell % 1 == 0:
                number_format = "0"
            cell_format = self._get_format(number_format) if number_format else None
            self._sheet.write_number(self._next_row, column_index, _ExactFloat(cell), cell_format)

    def _write_text(self, column_index: int, text: str, cell_format: Format | None = None) -> None:
        if len(text) > _MAX_CELL_CHARACTERS:
            raise ValueError(
                f"Row {self._next_row} has text longer than a sheet's {_MAX_CELL_CHARACTERS:,} characters. "
                "Write .csv or .parquet."
            )
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy this into the file as markup
            self._sheet.write_rich_string(self._next_row, column_index, text[:1], text[1:2], text[2:])
        else:
            self._sheet.write_string(self._next_row, column_index, text, cell_format)


def _is_representable(number: int | float | Decimal) -> bool:
    if isinstance(number, float):
        return math.isfinite(number)
    if abs(number) >= 10**_MAX_DIGITS:
        return False
    return isinstance(number, int) or Decimal(f"{float(number):.{_MAX_DIGITS}g}") == number


def _convert_column(column: Column, field: pa.Field) -> tuple[Iterable[CellValue], str]:
    """Return a column's cells and their number format, which is "" for General."""
    data_type = column.type
    if pa.types.is_temporal(data_type):
        return _convert_temporal(column), _choose_temporal_format(column)
    if pa.types.is_decimal(data_type):
        return column.to_pylist(), make_fixed_format(data_type.scale)
    if pa.types.is_float32(data_type):  # 0.1, not 0.10000000149011612
        column = column.cast(pa.string()).cast(pa.float64())
    elif not pa.types.is_union(data_type):  # a union holds numbers among text
        column = format_non_scalar(column)
    return column.to_pylist(), (field.metadata or {}).get(NUMBER_FORMAT_KEY, b"").decode()


def make_fixed_format(decimal_places: int) -> str:
    return f"0.{'0' * decimal_places}" if 0 < decimal_places <= _MAX_DIGITS else ""


def _get_ticks(column: Column) -> tuple[list[int | None], int]:
    """Return a temporal column as integers, and how many of those make a second."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    integers = column.cast(pa.int32() if pa.types.is_time32(column.type) else pa.int64())
    return integers.to_pylist(), TICKS_PER_SECOND[column.type.unit]


def _convert_temporal(column: Column) -> Iterator[CellValue]:
    """Yield serial dates, and text for a time zone, a fraction of a millisecond or a value out of range."""
    is_date = pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)
    offset, minimum = (_UNIX_EPOCH_SERIAL, _MIN_DATE_SERIAL) if is_date else (0, 0)
    has_time_zone = bool(getattr(column.type, "tz", None))
    all_ticks, ticks_per_second = _get_ticks(column)
    ticks_per_day = ticks_per_second * _SECONDS_PER_DAY
    for ticks, text in zip(all_ticks, format_temporal(column).to_pylist(), strict=True):
        if ticks is None or has_time_zone or ticks * 1000 % ticks_per_second:
            yield text
        else:
            serial = (ticks + offset * ticks_per_day) / ticks_per_day
            yield serial if minimum <= serial < _MAX_DATE_SERIAL else text


def _choose_temporal_format(column: Column) -> str:
    if pa.types.is_date(column.type):
        return "yyyy-mm-dd"
    all_ticks, ticks_per_second = _get_ticks(column)
    seconds = "ss.000" if any(ticks and ticks % ticks_per_second for ticks in all_ticks) else "ss"
    if pa.types.is_timestamp(column.type):
        return f"yyyy-mm-dd hh:mm:{seconds}"
    return f"[h]:mm:{seconds}" if pa.types.is_duration(column.type) else f"hh:mm:{seconds}"
