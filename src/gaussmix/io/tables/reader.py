"""Parses a source's blocks of cells as numbers, and selects the measurement columns."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from gaussmix.distributions.number_formats import format_count
from gaussmix.io.messages import Message, Option, format_names, quote_text
from gaussmix.io.number_grammar import PADDING, PERCENT
from gaussmix.io.tables.arrays import Column, from_numpy, is_text, map_columns, to_matrix
from gaussmix.io.tables.cells import CellType, classify_cell
from gaussmix.io.tables.column_parser import ColumnParser, InvalidCellError, ScannedCells
from gaussmix.io.tables.columns import Selection, find_columns, make_column_names
from gaussmix.io.tables.footer import find_blank_rows, has_totals_row
from gaussmix.io.tables.formats import open_source
from gaussmix.io.tables.identifiers import IdentifierDetector
from gaussmix.io.tables.inputs import Input, get_input_name
from gaussmix.io.tables.source import Block, ReadOptions

_NO_VALUES = "no values"


@dataclass
class ParsedBlock:
    """A block's cells, and their values."""

    values: np.ndarray  # (n_rows, len(reader.parsed_columns)), blank rows included
    cells: pa.Table
    native_numbers: dict[int, np.ndarray]  # as in `Block`
    blank_mask: np.ndarray | None  # None if no row is blank
    progress: float
    is_whole_file: bool

    @property
    def nonblank_values(self) -> np.ndarray:
        return self.values if self.blank_mask is None else self.values[~self.blank_mask]

    @property
    def nonblank_cells(self) -> pa.Table:
        return self.cells if self.blank_mask is None else self.cells.filter(from_numpy(~self.blank_mask))


class TableReader:
    """Reads one input any number of times. The default column selection is final after one complete pass.

    `j` is a column's index in the file, and `i` its index in `parsed_columns`.
    """

    def __init__(self, source: Input, options: ReadOptions) -> None:
        self.input_name, self._options = get_input_name(source), options
        with self._prefix_errors():
            self.source = open_source(source, options)
        self.names = make_column_names(self.source.header, self.source.column_count)
        self.select_columns()

    def select_columns(
        self, columns: Selection | None = None, exclude: Selection | None = None, weights: str | int | None = None
    ) -> None:
        """Reset the reader with this selection. The weight column, if any, is parsed last."""
        all_columns = range(len(self.names))
        with self._prefix_errors():
            requested = None if columns is None else self._expand_vectors(find_columns(columns, self.names))
            self._weight_columns = [] if weights is None else find_columns([weights], self.names)
            excluded = {
                *self._weight_columns,
                *([] if exclude is None else self._expand_vectors(find_columns(exclude, self.names))),
            }
        excluded.update(self.source.element_columns)
        candidates = all_columns if requested is None else requested
        self.parsed_columns = [j for j in candidates if j not in excluded] + self._weight_columns
        required = {*(requested or []), *self._weight_columns}
        decimal, missing_marks = self._options.decimal_mark, self._options.missing_marks
        self.parsers = [ColumnParser(j in required, decimal, missing_marks) for j in all_columns]
        optional = [] if self.source.is_matrix else [j for j in self.parsed_columns if j not in required]
        optional = [j for j in optional if j in self.stored_columns]
        self._detectors = {j: IdentifierDetector("index" if self._is_unnamed(j) else self.names[j]) for j in optional}
        for j in self._detectors.keys() & self.source.label_columns.keys():
            self.parsers[j].non_numeric_content = self.source.label_columns[j]
        self._columns_with_values: set[int] = set()
        self._empty_columns = set(all_columns) - required if self.source.is_free_form else set()
        self._row_notes: dict[str, str] = {}  # by topic, so that a second pass adds none
        self.row_count = 0  # without blank rows
        self.is_validated = False  # one pass is complete

    def _expand_vectors(self, indices: list[int]) -> list[int]:
        """A column of vectors stands for its elements."""
        return [element for j in indices for element in self.source.element_columns.get(j, [j])]

    @property
    def has_weights(self) -> bool:
        return bool(self._weight_columns)

    @property
    def weight_name(self) -> str:
        return self.names[self._weight_columns[0]]

    @contextmanager
    def _prefix_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if not self.input_name:
                raise
            raise ValueError(Message(t"{self.input_name}: {error}")) from None

    def iterate_blocks(self, keep_cells: bool = False) -> Iterator[ParsedBlock]:
        """Yield every row. With `keep_cells`, each block's cells are exactly those of the file."""
        plain_columns: dict[int, str] = {}
        row_offset = blank_count = 0
        with self._prefix_errors():
            for block in self.source.iterate_blocks(None if keep_cells else plain_columns):
                parsed = self._parse_block(block, row_offset)
                row_offset += len(parsed.values)
                blank_count += 0 if parsed.blank_mask is None else int(parsed.blank_mask.sum())
                plain_columns.clear()
                plain_columns |= {
                    j: self.parsers[j].decimal or "" for j in self.parsed_columns if self.parsers[j].is_plain
                }
                if not self.is_validated:
                    self._update_column_statistics(parsed)
                if len(parsed.values):
                    yield parsed
            if row_offset == blank_count:
                raise ValueError("There are no rows of data.")
            self.row_count, self.is_validated = row_offset - blank_count, True
            if blank_count:
                self._row_notes["blank"] = f"Left out {format_count(blank_count, 'blank row')}."
            if not self.measurement_columns:
                raise ValueError(" ".join(["There is no column of numbers to use.", *self._describe_left_out()]))

    def _parse_block(self, block: Block, row_offset: int) -> ParsedBlock:
        if block.matrix is None:
            values = self._parse_cells(block, row_offset)
        elif self.parsed_columns == list(range(len(self.names))):
            values = block.matrix
        else:
            values = block.matrix.take(self.parsed_columns, axis=1)
        if self._options.missing_marks:
            for i, j in enumerate(self.parsed_columns):
                self.parsers[j].mask_missing_numbers(values[:, i])
        is_whole_file = block.is_last and not row_offset
        blank_mask = None
        if self.source.is_free_form:
            if is_whole_file and has_totals_row(values):
                values, block = values[:-1], _truncate_block(block, len(values) - 1)
                self._row_notes["totals"] = "Left out the last row, which holds the totals of the rows above."
            if (is_blank := find_blank_rows(block.cells)).any():
                blank_mask = is_blank
        parsed = ParsedBlock(values, block.cells, block.native_numbers, blank_mask, block.progress, is_whole_file)
        if not self.is_validated:
            self._validate_values(parsed, block, row_offset)
        return parsed

    def _parse_cells(self, block: Block, row_offset: int) -> np.ndarray:
        scanned = [j for j in self.parsed_columns if not self.parsers[j].non_numeric_content]
        text_row_count = len(block.cells) * any(is_text(block.cells.column(j)) for j in scanned)
        scans = dict(zip(scanned, map_columns(partial(self._scan_column, block), scanned, text_row_count), strict=True))
        for j in self.parsed_columns:
            if (content := self.parsers[j].non_numeric_content) and self.parsers[j].is_required:
                raise ValueError(f"The column {quote_text(self.names[j])} holds {content}, not numbers.")
        if not row_offset and not self.is_validated:
            self.parsed_columns = [j for j in self.parsed_columns if not self.parsers[j].non_numeric_content]
        columns = [
            self._convert_column(block, row_offset, j, scans.get(j, ScannedCells())) for j in self.parsed_columns
        ]
        return to_matrix(columns) if columns else np.empty((len(block.cells), 0))

    def _scan_column(self, block: Block, j: int) -> ScannedCells:
        return self.parsers[j].scan(block.cells.column(j), block.native_numbers.get(j))

    def _convert_column(self, block: Block, row_offset: int, j: int, scanned: ScannedCells) -> Column:
        parser, cells = self.parsers[j], block.cells.column(j)
        try:
            if scanned.ambiguous_row is not None and parser.decimal is None:
                parser.decimal = self._resolve_decimal(block, scanned)
            return parser.convert(scanned, cells, block.native_numbers.get(j))
        except InvalidCellError as error:
            if j in self._detectors and (content := self._detectors[j].classify_alphanumeric(cells)):
                parser.non_numeric_content = content
                return parser.convert(scanned, cells, None)
            raise self._make_cell_error(block, row_offset, error.row_index, j, error.problem) from None

    def _resolve_decimal(self, block: Block, scanned: ScannedCells) -> str:
        """Return the decimal mark of a column of cells like 1,234: that of the other columns, or the format's."""
        assert scanned.text is not None and scanned.ambiguous_row is not None
        for j in set(range(len(self.names))) - set(self.parsed_columns):
            if not self.parsers[j].non_numeric_content and self.parsers[j].decimal is None:
                self._scan_column(block, j)
        marks = {parser.decimal for parser in self.parsers if parser.decimal and not parser.non_numeric_content}
        if len(marks) == 1:
            return marks.pop()
        cell = scanned.text[scanned.ambiguous_row].as_py()
        if not marks and (default := self.source.default_decimal_marks.get("," if "," in cell else ".")):
            return default
        problem = Message(
            t"{quote_text(cell)} could be {re.sub('[.,]', '', cell)} or {cell.replace(',', '.')}. "
            t"Set {Option('decimal', 'point')} or {Option('decimal', 'comma')}."
        )
        raise InvalidCellError(scanned.ambiguous_row, problem)

    def _validate_values(self, parsed: ParsedBlock, block: Block, row_offset: int) -> None:
        if (is_infinite := np.isinf(parsed.values)).any():
            row_index, i = divmod(int(is_infinite.argmax()), len(self.parsed_columns))
            problem = Message(t"the value is infinite. Correct it, or set {Option('missing', 'inf')} to ignore it.")
            raise self._make_cell_error(block, row_offset, row_index, self.parsed_columns[i], problem)
        if not self.has_weights:
            return
        weights = parsed.values[:, -1]
        is_invalid = ~(weights >= 0)
        if parsed.blank_mask is not None:
            is_invalid &= ~parsed.blank_mask
        if is_invalid.any():
            row_index = int(is_invalid.argmax())
            weight = "missing" if np.isnan(weights[row_index]) else f"{weights[row_index]:g}"
            problem = Message(t"the weight is {weight}, but must be 0 or more.")
            raise self._make_cell_error(block, row_offset, row_index, self._weight_columns[0], problem)

    def _make_cell_error(self, block: Block, row_offset: int, row_index: int, j: int, problem: str) -> ValueError:
        location, hint = f"row {row_offset + row_index + 1}", t""
        if block.get_line_number:
            line_number = block.get_line_number(row_index)
            location = f"data {location} ({self.source.location_format.format(line_number)})"
            if not row_offset and _could_be_header(block.cells, row_index):
                hint = t" If this row is the table's header, set {Option('skip', line_number - 1)}."
        return ValueError(Message(t"Column {quote_text(self.names[j])}, {location}: {problem}" + hint))

    def _update_column_statistics(self, parsed: ParsedBlock) -> None:
        self._empty_columns = {
            j for j in self._empty_columns if self._is_padding(j) and find_blank_rows(parsed.cells.select([j])).all()
        }
        values = parsed.nonblank_values
        for i, j in enumerate(self.parsed_columns):
            if j in self._detectors:
                self._detectors[j].update(values[:, i], parsed.cells.column(j))
                if j not in self._columns_with_values and not np.isnan(values[:, i]).all():
                    self._columns_with_values.add(j)

    def _is_unnamed(self, j: int) -> bool:
        header = self.source.header
        return header is not None and bool(re.fullmatch(r"|Unnamed: \d+", header[j].strip(PADDING)))

    def _is_padding(self, j: int) -> bool:
        is_last_without_header = self.source.header is None and j == len(self.names) - 1
        return j in self._empty_columns and (self._is_unnamed(j) or is_last_without_header)

    def _find_left_out(self) -> dict[int, str]:
        """Return the content of each column that was not selected explicitly and is not a measurement."""
        non_numeric = {
            j: self.parsers[j].non_numeric_content or _NO_VALUES
            for j in self._detectors
            if self.parsers[j].non_numeric_content or j not in self._columns_with_values
        }
        first_used = next((j for j in range(len(self.names)) if non_numeric.get(j) != _NO_VALUES), None)
        left_out = dict(non_numeric)
        for j in self._detectors.keys() - non_numeric.keys():
            if self._is_unnamed(j) and (j == first_used or not self.source.is_free_form):
                left_out[j] = "an unnamed index"
            elif content := self._detectors[j].classify():
                left_out[j] = content
        # If only identifiers are numeric, they are what the user means to read.
        has_elements = any(j not in self.stored_columns for j in self.parsed_columns[-1 - self.has_weights :])
        return left_out if len(left_out) < len(self._detectors) or has_elements else non_numeric

    @property
    def measurement_columns(self) -> list[int]:
        left_out = self._find_left_out()
        return [j for j in self.parsed_columns if j not in left_out and j not in self._weight_columns]

    @property
    def measurement_names(self) -> tuple[str, ...]:
        return tuple(self.names[j] for j in self.measurement_columns)

    @property
    def output_columns(self) -> list[int]:
        """The indices of the file's columns, but not the empty ones after a trailing separator."""
        return [j for j in self.stored_columns if not self._is_padding(j)]

    @property
    def stored_columns(self) -> range:
        """The indices of all columns but the elements of vectors, which come last."""
        return range(len(self.names) - sum(map(len, self.source.element_columns.values())))

    def guess_measurement_columns(self) -> list[int]:
        """Return the default selection, judged by the first block alone. Call `select_columns` afterwards."""
        self.select_columns()
        next(self.iterate_blocks())
        return self.measurement_columns

    def take_measurements(self, values: np.ndarray) -> np.ndarray:
        """Return the measurement columns of a `ParsedBlock`'s values."""
        columns = self.measurement_columns
        if columns == self.parsed_columns:
            return values
        parsed_indices = {j: i for i, j in enumerate(self.parsed_columns)}
        return values.take([parsed_indices[j] for j in columns], axis=1)

    def read_cells(self) -> pa.Table:
        """Return every column as it was written, for the data rows."""
        tables = [block.nonblank_cells for block in self.iterate_blocks(keep_cells=True)]
        return pa.concat_tables(tables).rename_columns(self.names).select(self.output_columns)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.source.notes, *self._row_notes.values(), *self._describe_left_out(), *self._describe_units())

    def _describe_left_out(self) -> list[str]:
        names_by_content = defaultdict(list)
        for j, content in sorted(self._find_left_out().items()):
            if not self._is_padding(j):
                names_by_content[content].append(self.names[j])
        return [f"Left out {format_names(names)} ({content})." for content, names in names_by_content.items()]

    def _describe_units(self) -> Iterator[str]:
        for j in self.measurement_columns:
            name, unit = quote_text(self.names[j]), self.parsers[j].unit
            if unit == PERCENT:
                yield f"Read the percentages in {name} as fractions: 5% is 0.05."
            elif unit:
                yield f"Read {name} without its unit, {quote_text(unit)}."


def _truncate_block(block: Block, row_count: int) -> Block:
    native_numbers = {j: numbers[:row_count] for j, numbers in block.native_numbers.items()}
    return replace(block, cells=block.cells.slice(0, row_count), native_numbers=native_numbers)


def _could_be_header(cells: pa.Table, row_index: int) -> bool:
    """Whether a row of several cells holds only text, as a header below a preamble does."""
    row = [column[row_index].as_py() or "" for column in cells.columns if is_text(column)]
    is_all_text = len(row) == cells.num_columns and CellType.NUMBER not in map(classify_cell, row)
    return is_all_text and len(row) > 1
