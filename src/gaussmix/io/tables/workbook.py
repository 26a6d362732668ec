"""A sheet of an Excel or OpenDocument workbook."""

import datetime
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
lazy from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from gaussmix.extras import require
from gaussmix.io.messages import Message, Option, format_names, quote_text
from gaussmix.io.tables.arrays import from_floats, from_numpy, from_strings, make_unnamed_table
from gaussmix.io.tables.cells import CellType, classify_cell, is_blank_row
from gaussmix.io.tables.footer import remove_footer
from gaussmix.io.tables.header import HEAD_ROWS, infer_layout
from gaussmix.io.tables.inputs import InputFile
from gaussmix.io.tables.source import Block, ReadOptions, Source
from gaussmix.io.tables.xlsx_styles import has_percent_style, read_number_formats

_MIN_TABLE_ROWS = 10  # a sheet with fewer numeric rows may be a cover page or notes
_MAX_EXACT_INTEGER = 2**53


class WorkbookSource(Source):
    is_free_form = True
    location_format = "row {} of the sheet"

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        super().__init__()
        require("python_calamine", extra="excel")
        try:
            with file.open_cursor() as cursor:
                workbook = CalamineWorkbook.from_filelike(cursor.stream)
                self.has_percent_format = has_percent_style(cursor.stream)
            sheet = self._choose_sheet(workbook) if options.sheet is None else _find_sheet(workbook, options.sheet)
        except CalamineError as error:
            raise ValueError(
                f"This is not a readable workbook: it is damaged, encrypted or another kind of file ({error})."
            ) from None
        first_used_row, self._first_column = sheet.start or (0, 0)
        skipped_count = max(0, options.skip - first_used_row)
        rows = sheet.to_python(preserve_errors=True)[skipped_count:]
        head = [[_format_cell(cell) for cell in row] for row in rows[:HEAD_ROWS]]
        if all(map(is_blank_row, head)):
            raise ValueError(f"The sheet {quote_text(sheet.name)} is empty.")
        layout = infer_layout(head, options)
        self.column_count, self.header = layout.column_count, layout.header
        self.notes += layout.notes
        first_row_number = first_used_row + skipped_count + layout.data_start + 1
        data_rows = rows[layout.data_start :]
        columns = [_convert_column([row[j] for row in data_rows]) for j in range(self.column_count)]
        body, footer_notes = remove_footer(make_unnamed_table([cells for cells, _ in columns]))
        if len(body) < len(data_rows):  # a label such as "Total" must not make text of the dates above it
            del data_rows[len(body) :]
            columns = [_convert_column([row[j] for row in data_rows]) for j in range(self.column_count)]
            self.notes += footer_notes
        self._file, self._sheet_name = file, sheet.name
        self._row_numbers = range(first_row_number, first_row_number + len(data_rows))
        self._block = Block(
            make_unnamed_table([cells for cells, _ in columns]),
            get_line_number=self._row_numbers.__getitem__,
            native_numbers={j: numbers for j, (_, numbers) in enumerate(columns) if numbers is not None},
        )

    def _choose_sheet(self, workbook: CalamineWorkbook) -> CalamineSheet:
        """Return the first visible sheet that holds a table, or else the one with most numeric rows."""
        visible_names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        best_sheet, best_count = None, -1
        for name in visible_names or workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            numeric_row_count = sum(map(_has_number, sheet.to_python(nrows=100)))
            if numeric_row_count > best_count:
                best_sheet, best_count = sheet, numeric_row_count
            if best_count >= _MIN_TABLE_ROWS:
                break
        if best_sheet is None:
            raise ValueError("The workbook has no sheets.")
        if other_names := [name for name in visible_names if name != best_sheet.name]:
            chosen, others = quote_text(best_sheet.name), format_names(other_names)
            self.add_note(Message(t"Read the sheet {chosen}, not {others}; {Option('sheet')} selects another."))
        return best_sheet

    def iterate_blocks(self, plain_columns: Mapping[int, str] | None) -> Iterator[Block]:
        yield self._block

    def read_number_formats(self, row_count: int) -> dict[int, str]:
        with self._file.open_cursor() as cursor:
            formats = read_number_formats(cursor.stream, self._sheet_name, self._row_numbers[:row_count])
        return {index - self._first_column: code for index, code in formats.items()}


def _find_sheet(workbook: CalamineWorkbook, selector: str | int) -> CalamineSheet:
    """Find a sheet by name in any letter case, by index from 0, or by digits that count from 1."""
    names = workbook.sheet_names
    names_by_selector: dict[str | int, str] = {}
    for index, name in enumerate(names):
        names_by_selector[index] = names_by_selector[str(index + 1)] = name
    names_by_selector |= {name.casefold().strip(): name for name in names}
    key = selector.casefold().strip() if isinstance(selector, str) else selector
    if key not in names_by_selector:
        raise ValueError(f"There is no sheet {selector!r}. The sheets are {format_names(names)}.")
    return workbook.get_sheet_by_name(names_by_selector[key], load_merged_cells=False)


def _has_number(row: Sequence[object]) -> bool:
    return any(classify_cell(_format_cell(cell)) is CellType.NUMBER for cell in row)


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, CellError) else str(cell)


def _convert_column(cells: Sequence[object]) -> tuple[pa.Array, np.ndarray | None]:
    """Return a typed column if all cells have one type. Otherwise return text, and the numeric cells if any."""
    types = {type(cell) for cell in cells if cell != ""}
    if not types:
        return from_strings([""] * len(cells)), None
    if types <= {datetime.date, datetime.datetime, datetime.timedelta, datetime.time, bool}:
        column = _convert_non_numeric(cells, types)
        if column is not None:
            return column, None
    numbers = np.array([cell if type(cell) in (int, float) else np.nan for cell in cells], np.float64)
    if not types <= {int, float}:
        return from_strings([_format_cell(cell) for cell in cells]), numbers if types & {int, float} else None
    filled = np.nan_to_num(numbers)
    are_integers = (filled == np.floor(filled)).all() and np.abs(filled).max() <= _MAX_EXACT_INTEGER
    return from_floats(numbers).cast(pa.int64() if are_integers else pa.float64()), None


def _convert_non_numeric(cells: Sequence[object], types: set[type]) -> pa.Array | None:
    is_empty = np.array([cell == "" for cell in cells])
    values = [None if cell == "" else cell for cell in cells]
    if types == {bool}:
        return from_numpy(np.array(values, bool), is_empty)
    if types <= {datetime.date, datetime.datetime}:
        timestamps = from_numpy(np.array(values, "datetime64[ms]"), is_empty)
        return timestamps.cast(pa.date32()) if types == {datetime.date} else timestamps
    if types == {datetime.timedelta}:
        return from_numpy(np.array(values, "timedelta64[ms]"), is_empty)
    if types == {datetime.time}:
        timestamps = np.array([f"1970-01-01T{value or '00:00'}" for value in values], "datetime64[ms]")
        return from_numpy(timestamps, is_empty).cast(pa.time32("ms"))
    return None
