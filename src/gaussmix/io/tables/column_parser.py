"""Parses a column of cells as numbers: the vectorized form of `gaussmix.io.number_grammar`."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gaussmix.io.messages import Message, Option, quote_text
from gaussmix.io.number_grammar import (
    ASCII_EQUIVALENTS,
    DECIMAL_MARKS,
    FLOAT_SYNTAX_REWRITES,
    NUMBER_PATTERNS,
    PADDING,
    PERCENT,
    find_plain_decimal_marks,
    parse_percentage,
)
from gaussmix.io.tables.arrays import (
    Column,
    count_matches,
    count_true,
    from_floats,
    from_strings,
    is_numeric,
    is_text,
    make_string_scalar,
    set_null_where,
    to_floats,
    to_mask,
    try_cast,
)
from gaussmix.io.tables.cells import MISSING_MARKS, find_unit

_SAMPLE_SIZE = 64
_NUMERIC_MISSING_MARK = re.compile(r"-?(?:[0-9]+\.?[0-9]*(?:e[+-]?[0-9]+)?|inf)")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d$|\d{1,2}:\d\d|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d")


class InvalidCellError(Exception):
    """A cell that cannot be parsed. The reader adds the column's name and the row's location."""

    def __init__(self, row_index: int, problem: str) -> None:
        self.row_index, self.problem = row_index, problem


@dataclass
class ScannedCells:
    """One block of one column, normalized but not yet converted."""

    text: Column | None = None  # null where missing
    values: Column | None = None  # the numbers, if the column is numeric or a cast parsed them
    ambiguous_row: int | None = None  # of a cell like 1,234, if no cell of the column shows the decimal mark


class ColumnParser:
    """Infers a column's content, unit and decimal mark from its first cells, and requires them of later cells."""

    def __init__(self, is_required: bool, decimal: str | None, extra_missing_marks: frozenset[str]) -> None:
        self.is_required = is_required  # selected explicitly, so never left out
        self.decimal = decimal
        self.unit = ""
        self.has_numbers = False
        self.non_numeric_content = ""  # what the column holds, if not numbers
        self.is_plain = False  # the last block needed only a cast
        self._missing_marks = MISSING_MARKS | extra_missing_marks
        self._numeric_missing_marks = [mark for mark in extra_missing_marks if _NUMERIC_MISSING_MARK.fullmatch(mark)]
        if "inf" in extra_missing_marks:
            self._numeric_missing_marks.append("-inf")

    def scan(self, cells: Column, native_numbers: np.ndarray | None) -> ScannedCells:
        """Normalize a block, and infer what is still unknown. `native_numbers` is as in `Block`."""
        if is_numeric(cells):
            self.has_numbers |= cells.null_count < len(cells)
            return ScannedCells(values=cells.cast(pa.float64(), safe=False))
        if not is_text(cells):
            if cells.null_count < len(cells):
                self.non_numeric_content = _describe_type(cells.type)
            return ScannedCells()
        text = cells if native_numbers is None else set_null_where(from_floats(native_numbers).is_valid(), cells)
        if (values := try_cast(text)) is None:
            text = nullify_missing(text, self._missing_marks)
            values = try_cast(text)
        native_count = 0 if native_numbers is None else int(np.isfinite(native_numbers).sum())
        if values is None:
            text = _replace_with_ascii(text)
            if not self.has_numbers:
                self._infer_content(text, native_count)
        else:
            self.has_numbers |= native_count > 0 or values.null_count < len(values)
        scanned = ScannedCells(_remove_unit(text, self.unit)) if self.unit else ScannedCells(text, values)
        if self.decimal is None and not self.non_numeric_content:
            self._infer_decimal(scanned)
        return scanned

    def _infer_content(self, text: Column, native_count: int) -> None:
        present = text.drop_null()
        sample = [present[i].as_py() for i in range(0, len(present), max(1, len(present) // _SAMPLE_SIZE))]
        unit, unit_count = Counter(map(find_unit, sample)).most_common(1)[0]
        if unit and unit_count > len(sample) / 2 and native_count < len(present):
            self.unit, present = unit, _remove_unit(present, unit)
        number_count = native_count + count_matches(present, "|".join(NUMBER_PATTERNS.values()))
        text_count = len(present) + native_count - number_count
        if self.is_required or number_count >= text_count:
            self.has_numbers = True
        elif number_count:
            example = quote_text(next((cell for cell in sample if not find_plain_decimal_marks(cell)), sample[0]))
            self.non_numeric_content = f"{text_count:,} cells of text such as {example} and {number_count:,} of numbers"
        else:
            self.non_numeric_content = "dates" if all(_DATE.match(cell) for cell in sample) else "text"

    def _infer_decimal(self, scanned: ScannedCells) -> None:
        text = scanned.text
        assert text is not None
        if scanned.values is not None:  # every cell parses with a point, and the first few usually prove it
            if any(cell and find_plain_decimal_marks(cell) == "." for cell in text[:_SAMPLE_SIZE].to_pylist()):
                self.decimal = "."
            if self.decimal or not count_true(pc.match_substring(text, ".")):
                return
        with_point, with_comma = (to_mask(pc.match_substring_regex(text, NUMBER_PATTERNS[m])) for m in DECIMAL_MARKS)
        point_count, comma_count = (with_point & ~with_comma).sum(), (with_comma & ~with_point).sum()
        if point_count or comma_count:
            self.decimal = "." if point_count >= comma_count else ","
        elif (is_ambiguous := with_point & to_mask(pc.match_substring_regex(text, "[.,]"))).any():
            scanned.ambiguous_row = int(is_ambiguous.argmax())

    def convert(self, scanned: ScannedCells, cells: Column, native_numbers: np.ndarray | None) -> Column:
        """Return float64, with null or NaN where a cell is missing."""
        text, values = scanned.text, scanned.values
        if self.non_numeric_content or (text is None and values is None):
            self.is_plain = False
            return pa.nulls(len(cells), pa.float64())
        if text is not None:
            if self.decimal == ",":
                needs_grammar = self.unit or count_true(pc.match_substring(text, "."))
                values = None if needs_grammar else try_cast(pc.replace_substring(text, ",", "."))
            self.is_plain = values is not None and self.has_numbers
            if values is None:
                self._validate(text, cells)
                literals = self._rewrite_as_literals(text)
                values = _parse_percentages(literals) if self.unit == PERCENT else literals.cast(pa.float64())
        if native_numbers is not None:
            values = from_floats(np.where(np.isnan(native_numbers), to_floats(values), native_numbers))
        return values

    def get_literals(self, cells: Column) -> Column:
        """Return valid cells without a unit in the syntax of `float`, with every digit, and null where missing."""
        if self.decimal != "," and try_cast(cells) is not None:
            return cells
        return self._rewrite_as_literals(_replace_with_ascii(nullify_missing(cells, self._missing_marks)))

    def mask_missing_numbers(self, values: np.ndarray) -> None:
        """Replace the numbers that mark a missing value, such as -999, with NaN in place."""
        parse = parse_percentage if self.unit == PERCENT else float
        for mark in self._numeric_missing_marks:
            values[values == parse(mark)] = np.nan

    def _validate(self, text: Column, cells: Column) -> None:
        is_valid = pc.match_substring_regex(text, NUMBER_PATTERNS[self.decimal or "."])
        invalid_rows = np.flatnonzero(to_mask(pc.invert(is_valid)))
        if len(invalid_rows):
            row_index = int(invalid_rows[0])
            cell = cells[row_index].as_py().strip(PADDING)
            raise InvalidCellError(row_index, self._describe_invalid_cell(cell, len(invalid_rows) - 1))

    def _rewrite_as_literals(self, text: Column) -> Column:
        decimal = self.decimal or "."
        text = pc.replace_substring(text, "." if decimal == "," else ",", "")
        text = pc.replace_substring(text, decimal, ".")
        if try_cast(text) is None:
            for pattern, replacement in FLOAT_SYNTAX_REWRITES:
                text = pc.replace_substring_regex(text, pattern, replacement)
        return text

    def _describe_invalid_cell(self, cell: str, later_count: int) -> Message:
        if find_plain_decimal_marks(cell) and not self.unit:
            mark = "comma" if self.decimal == "," else "point"
            return Message(
                t"{quote_text(cell)} does not fit a column with a decimal {mark}. "
                t"Correct it, or set {Option('decimal')}."
            )
        unit = f" in {quote_text(self.unit)}" if self.unit else ""
        later = {0: "", 1: " (nor is 1 later cell)"}.get(later_count, f" (nor are {later_count:,} later cells)")
        return Message(
            t"{quote_text(cell)} is not a number{unit}{later}. Correct it, add it to {Option('missing')} "
            t"if it marks a missing value, or leave the column out with {Option('exclude')}."
        )


def nullify_missing(text: Column, missing_marks: frozenset[str] = MISSING_MARKS) -> Column:
    """Strip padding, and replace missing-value marks with null."""
    text = pc.utf8_trim(text, PADDING)
    return set_null_where(pc.is_in(pc.utf8_lower(text), value_set=_make_value_set(missing_marks)), text)


@cache
def _make_value_set(marks: frozenset[str]) -> pa.Array:
    return from_strings(sorted(marks))


def _parse_percentages(literals: Column) -> Column:
    """Shift the decimal exponent, which rounds once, so that 5.2% equals a workbook's 0.052."""
    shifted = pc.binary_join_element_wise(literals, make_string_scalar("-2"), make_string_scalar("e"))
    if (values := try_cast(shifted)) is not None:
        return values
    return from_floats(np.array([parse_percentage(cell) if cell else np.nan for cell in literals.to_pylist()]))


def _describe_type(data_type: pa.DataType) -> str:
    if pa.types.is_duration(data_type):
        return "durations"
    if pa.types.is_temporal(data_type):
        return "dates"
    return "true or false" if pa.types.is_boolean(data_type) else f"{data_type} values"


def _replace_with_ascii(text: Column) -> Column:
    if count_true(pc.invert(pc.string_is_ascii(text))) and count_matches(text, f"[{''.join(ASCII_EQUIVALENTS)}]"):
        for character, replacement in ASCII_EQUIVALENTS.items():
            text = pc.replace_substring(text, character, replacement)
    return text


def _remove_unit(text: Column, unit: str) -> Column:
    """A cell without the unit is made invalid, so that it is reported: 300 among 5k and 7k is not 300k."""
    unit_pattern = rf"[\s\x{{a0}}\x{{202f}}]*\Q{unit}\E[\s\x{{a0}}]*"
    pattern = rf"^([-+(]?){unit_pattern}|{unit_pattern}(\)?)$"
    numbers = pc.replace_substring_regex(text, pattern, r"\1\2", max_replacements=1)
    return pc.if_else(pc.equal(numbers, text), make_string_scalar("?"), numbers)
