"""Delimited and space-aligned text. Arrow parses regular segments, and Python's csv module irregular ones."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gaussmix.distributions.number_formats import format_count
from gaussmix.io.messages import Message, Option, quote_text
from gaussmix.io.tables.arrays import make_text_table
from gaussmix.io.tables.cells import SPREADSHEET_ERRORS, CellType, classify_cell, count_used_cells, is_blank_row
from gaussmix.io.tables.footer import MAX_FOOTER_ROWS, find_blank_rows, is_footnote, remove_footer
from gaussmix.io.tables.header import HEAD_ROWS
from gaussmix.io.tables.segments import TextFile, count_occurrences, split_lines
from gaussmix.io.tables.separators import SPACES, UNCLOSED_QUOTE, is_comment, split_rows
from gaussmix.io.tables.source import Block, ReadOptions, Source
from gaussmix.io.tables.text_format import HASH_LABEL, infer_text_format

_COMMON_MISSING_MARKS = ["", "NA", "N/A", "n/a", "NaN", "null", "NULL", "None", "?", *SPREADSHEET_ERRORS]
_POSSIBLE_COMMENT = re.compile(rb"[ \t]*(?:#(?!N/A)|%|//|```)[^\r\n]*")
_CERTAIN_COMMENT = re.compile(rb"\s*[#%/]+(?: |$)")
# By separator. Semicolons are used where the comma is the decimal mark; between commas, "1,234" is 1234.
_DEFAULT_DECIMAL_MARKS = {";": {",": ","}, ",": {".": ".", ",": "."}}


class TextSource(Source):
    is_free_form = True
    is_untyped = True

    def __init__(self, file: TextFile, options: ReadOptions) -> None:
        super().__init__()
        self._file = file
        lines = split_lines(file.first_segment)
        self._format = infer_text_format(lines, options)
        self._separator = self._format.separator
        self._data_offset = len("".join(lines[: self._format.first_data_line]).encode())
        self.column_count, self.header = self._format.column_count, self._format.header
        self.has_byte_order_mark = file.has_byte_order_mark
        self.notes += self._format.notes
        self.default_decimal_marks = _DEFAULT_DECIMAL_MARKS.get(self._separator, self.default_decimal_marks)

    def iterate_blocks(self, plain_columns: Mapping[int, str] | None) -> Iterator[Block]:
        offset, first_line = self._data_offset, self._format.first_data_line
        for data, progress, is_last in self._file.iterate_segments():
            data, offset = data[offset:], max(0, offset - len(data))
            cells = self._parse_regular(data, plain_columns or {})
            if cells is None:
                rows = [row for _, row in self._iterate_rows(data, first_line, is_last)]
                cells = make_text_table(rows, self.column_count)
            if is_last:
                cells, footer_notes = remove_footer(cells)
                for note in footer_notes:
                    self.add_note(note)
            yield Block(cells, progress, is_last, partial(self._find_line_number, data, first_line, is_last))
            first_line += count_occurrences("\n", data)
        if self._file.encoding_note:
            self.add_note(self._file.encoding_note)

    def _parse_regular(self, data: bytes, plain_columns: Mapping[int, str]) -> pa.Table | None:
        """Return None if the segment has ragged rows, or a quote or comment that Arrow may misread."""
        has_quotes = b'"' in data
        if self._format.needs_csv_module:
            return None
        if has_quotes and (self._separator == SPACES or count_occurrences('"', data) % 2):
            return None
        if comments := _find_possible_comments(data):
            if has_quotes or any(not _CERTAIN_COMMENT.match(comment[0]) for comment in comments):
                return None
            edges = [0, *chain.from_iterable(comment.span() for comment in comments), len(data)]
            data = b"".join(data[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        if self._separator == SPACES:
            data = _collapse_spaces(data)
        for typed_columns in [plain_columns, {}] if plain_columns else [{}]:
            try:
                cells = self._parse_with_arrow(data, typed_columns, has_quotes)
            except pa.ArrowInvalid:
                continue
            if not typed_columns or not find_blank_rows(cells).any():  # only text tells a blank row from a row of NA
                return cells
        return None

    def _parse_with_arrow(self, data: bytes, plain_columns: Mapping[int, str], has_quotes: bool) -> pa.Table:
        decimal = "," if "," in plain_columns.values() else "."
        types_by_mark = {"": pa.int64(), decimal: pa.float64()}
        column_types = {str(j): pa.string() for j in range(self.column_count)}
        column_types |= {str(j): types_by_mark[mark] for j, mark in plain_columns.items() if mark in types_by_mark}
        return pyarrow.csv.read_csv(
            _copy_to_arrow(data),
            pyarrow.csv.ReadOptions(column_names=list(column_types), block_size=max(1 << 18, self.column_count << 12)),
            pyarrow.csv.ParseOptions(delimiter=self._separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(
                column_types=column_types, null_values=_COMMON_MISSING_MARKS, decimal_point=decimal, check_utf8=False
            ),
        )

    def _iterate_rows(self, data: bytes, first_line: int, is_last: bool) -> Iterator[tuple[int, list[str]]]:
        """Yield each data row's line number, and its cells padded to `column_count`."""
        lines = split_lines(data)
        footer_start = len(lines) - 2 * MAX_FOOTER_ROWS if is_last else len(lines)
        for index, row in split_rows(lines, self._separator):
            line_number, line = first_line + index + 1, lines[index]
            if row and (row[-1] == UNCLOSED_QUOTE or ("\n" in row[-1] and "".join(lines[index:]).count('"') == 1)):
                raise ValueError(f"Line {line_number} opens a quote that is never closed: {quote_text(line.strip())}.")
            has_valid_length = len(row) >= self._format.min_cell_count and count_used_cells(row) <= self.column_count
            if is_comment(line) and not (has_valid_length and self._format.has_row_labels and HASH_LABEL.match(line)):
                continue
            if is_blank_row(row) and (len(row) != self.column_count or not line.strip("\r\n")):
                continue
            if has_valid_length:
                yield line_number, row + [""] * (self.column_count - len(row))
            elif index >= footer_start and _is_prose(row, line):
                self.add_note(f"Left out line {line_number}, below the data: {quote_text(line.strip())}.")
            else:
                raise self._make_length_error(line_number, line, len(row))

    def _make_length_error(self, line_number: int, line: str, cell_count: int) -> ValueError:
        remedy = t"Correct that line, or set {Option('separator')} if it was inferred wrongly"
        if line_number <= HEAD_ROWS:
            remedy += t", or {Option('skip')} if the table starts further down"
        problem = t"Line {line_number} has {format_count(cell_count, 'cell')}, but the table has {self.column_count}"
        return ValueError(Message(problem + t" in a row: {quote_text(line.strip())}. " + remedy + t"."))

    def _find_line_number(self, data: bytes, first_line: int, is_last: bool, row_index: int) -> int:
        line_numbers = (line_number for line_number, _ in self._iterate_rows(data, first_line, is_last))
        return next(islice(line_numbers, row_index, None), first_line + row_index + 1)


def _copy_to_arrow(data: bytes) -> pa.Buffer:
    """Arrow's threads may free their input late. Freeing Python's bytes needs the GIL, and at exit that deadlocks."""
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer


def _find_possible_comments(data: bytes) -> list[re.Match[bytes]]:
    if not any(mark in data for mark in (b"#", b"%", b"/", b"`")):
        return []
    codes = np.frombuffer(data, np.uint8)
    line_starts = np.flatnonzero((codes[:-1] == ord("\n")) | (codes[:-1] == ord("\r"))) + 1
    candidates = line_starts[np.isin(codes[line_starts], list(b"#%/` \t"))]
    return [match for start in (0, *candidates.tolist()) if (match := _POSSIBLE_COMMENT.match(data, start))]


def _is_prose(row: list[str], line: str) -> bool:
    """Whether a line of the wrong length is a sentence, and not a truncated row."""
    first_word = re.split(r"[\s,;|]", line.strip())[0]
    number_count = sum(classify_cell(cell) is CellType.NUMBER for cell in row)
    starts_with_text = classify_cell(first_word) is CellType.TEXT
    return starts_with_text and is_footnote([line.replace("\t", ",")]) and number_count <= len(row) / 3


def _collapse_spaces(data: bytes) -> bytes:
    """Leave one space between cells, and none at either end of a line."""
    codes = np.frombuffer(b"\n" + data.replace(b"\t", b" ") + b"\n", np.uint8)
    for shift in (1, -1):
        is_whitespace = np.isin(codes, list(b" \r\n"), kind="sort")
        is_redundant = (codes == ord(" ")) & np.roll(is_whitespace, shift)
        codes = codes[~is_redundant] if is_redundant.any() else codes
    return codes.tobytes()
