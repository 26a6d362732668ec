"""Formats and parses numbers in the user's locale, as their spreadsheet does."""

import math
import unicodedata
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QLocale

from gaussmix.app.sheet import MAX_EXACT_DIGITS, Cells, format_shortest, is_digit_code
from gaussmix.io.number_grammar import parse_number

_DIRECTION_MARKS = dict.fromkeys(map(ord, "\u061c\u200e\u200f"))


class NumberFormat:
    """Converts between numbers and text for the default locale."""

    def __init__(self) -> None:
        locale = QLocale()
        # Spreadsheets take Latin digits with a dot or a comma, even where the locale has a mark of its own.
        self.decimal = "," if locale.decimalPoint() == "," else "."
        self._group = "." if self.decimal == "," else ","
        self._has_other_group_separator = locale.groupSeparator().isspace() or locale.groupSeparator() in "'’"
        exponent = locale.exponential()
        self._replacements = {exponent: "e", exponent.lower(): "e", locale.decimalPoint(): self.decimal}
        if locale.groupSeparator().isspace():  # a no-break space, in groups of any size
            self._replacements[locale.groupSeparator()] = ""
        elif not self._has_other_group_separator:
            self._replacements[locale.groupSeparator()] = self._group

    def format_number(self, number: float) -> str:
        """Return the shortest text that parses back to `number`; "" for NaN."""
        if math.isnan(number):
            return ""
        is_long = abs(number) >= 10**MAX_EXACT_DIGITS  # as plain digits, it would paste back as a code
        text = np.format_float_scientific(number, trim="-") if is_long else format_shortest(number)
        return text.replace(".", self.decimal)

    def parse_number(self, text: str) -> float:
        """Return the finite number in `text`, with the locale's decimal mark or else a point; NaN if there is none."""
        text = self._convert_to_ascii(text)
        if self._has_other_group_separator and self._group in text and self.decimal not in text:
            # Here 1.234 (French) or 1,234 (Swiss) has no thousands separator.
            number = parse_number(text, ".") if self._group == "." else math.nan
        else:
            number = parse_number(text, self.decimal)
            if math.isnan(number):
                number = parse_number(text, ".")
        return number if math.isfinite(number) else math.nan

    def choose_decimal_mark(self, text: str) -> str:
        """Return the decimal mark to try first for a pasted table."""
        return "." if self._has_other_group_separator and "," not in text else self.decimal

    def parse_cells(self, rows: Sequence[Sequence[str]]) -> Cells:
        """Convert rows of text, which may be ragged, to cells."""
        cells = Cells.create_empty(len(rows), max(map(len, rows), default=0))
        for row, texts in enumerate(rows):
            for column, text in enumerate(texts):
                number = self.parse_number(text)
                cells.numbers[row, column] = number
                if (math.isnan(number) and text.strip()) or is_digit_code(text):
                    cells.texts[row, column] = text
        return cells

    def _convert_to_ascii(self, text: str) -> str:
        for symbol, replacement in self._replacements.items():
            text = text.replace(symbol, replacement)
        if text.isascii():
            return text
        characters = text.translate(_DIRECTION_MARKS)
        return "".join(str(unicodedata.decimal(character, character)) for character in characters)
