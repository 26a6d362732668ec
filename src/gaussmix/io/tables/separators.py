"""Splits lines into cells, and infers the separator."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gaussmix.io.messages import Message, Option
from gaussmix.io.number_grammar import PADDING
from gaussmix.io.tables.cells import MISSING_MARKS, CellType, classify_cell, count_used_cells, is_blank_row

SPACES = " "  # any run of spaces and tabs
WIDE_SPACES = "  "  # two or more, so that a cell may hold single ones
NO_SEPARATOR = "\x1f"  # one column
UNCLOSED_QUOTE = "\0unclosed"  # the only cell of a row whose quoted cell exceeds the csv module's field limit

_CANDIDATES = ("\t", ";", ",", "|", SPACES, WIDE_SPACES, NO_SEPARATOR)  # the first wins a tie
_BY_NAME = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": SPACES, "none": NO_SEPARATOR}
_SPACED_CELLS = {
    SPACES: re.compile(r'"((?:[^"]|"")*)"(?![^ \t\r\n])|([^ \t\r\n]+)'),
    WIDE_SPACES: re.compile(r"()([^ \t\r\n]+(?: [^ \t\r\n]+)*)"),
}
_SAMPLE_LINES = 120
_HEADER_BONUS = 1.5


class _Score(NamedTuple):
    """Compared field by field; higher is better."""

    has_delimited_header: bool = False
    digit_count: float = 0  # inside numbers, on rows of the modal length
    split_row_count: int = 0  # used only when no cell is a number


def resolve_separator(name: str) -> str:
    separator = _BY_NAME.get(name.lower(), name)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        option = Option("separator", name)
        raise ValueError(Message(t"{option} is invalid: it must be one character, or tab, space or none."))
    return separator


def is_comment(line: str) -> bool:
    line = line.lstrip(PADDING)
    return line.startswith(("#", "%", "//", "```")) and re.split(r"[\s,;|]", line)[0].lower() not in MISSING_MARKS


def split_rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the index of each row's first line, and the row's cells."""
    if separator in _SPACED_CELLS:
        for index, line in enumerate(lines):
            matches = _SPACED_CELLS[separator].findall(line)
            yield index, [unquoted or quoted.replace('""', '"') for quoted, unquoted in matches]
        return
    is_row_start = True

    def unquote_comments() -> Iterator[str]:  # a quote in a comment must not open a cell
        nonlocal is_row_start
        for line in lines:
            is_unbalanced_comment = is_row_start and line.count('"') % 2 and is_comment(line)
            is_row_start = False
            yield line.replace('"', "") if is_unbalanced_comment else line

    reader = csv.reader(unquote_comments(), delimiter=separator, skipinitialspace=True)
    index = 0
    try:
        for row in reader:
            yield index, row
            index, is_row_start = reader.line_num, True
    except csv.Error:
        yield index, [UNCLOSED_QUOTE]


def infer_separator(lines: list[str]) -> str:
    """`lines` are the first lines of a file, without its comments."""
    text = "".join(lines)
    candidates = [
        separator
        for separator in _CANDIDATES
        if separator in text or separator == NO_SEPARATOR or (separator == SPACES and "\t" in text)
    ]
    if len(lines) > _SAMPLE_LINES and re.search("[0-9]", lines[_SAMPLE_LINES // 2]):
        lines = lines[:_SAMPLE_LINES]
    return max(candidates, key=lambda separator: _score_separator(lines, separator))


def _score_separator(lines: list[str], separator: str) -> _Score:
    """The right separator leaves most digits inside numbers, on rows of one length, below a header of that length."""
    rows = [row for _, row in split_rows(lines, separator) if not is_blank_row(row)]
    digit_counts = [_count_number_digits(row) for row in rows]
    is_spaced = separator in _SPACED_CELLS
    if not any(digit_counts):
        return _Score(split_row_count=0 if is_spaced else sum(len(row) > 1 for row in rows))
    digits_by_length: Counter[int] = Counter()
    for row, count in zip(rows, digit_counts, strict=True):
        digits_by_length[len(row)] += count
    column_count, digit_count = digits_by_length.most_common(1)[0]
    body = [i for i, row in enumerate(rows) if len(row) == column_count and digit_counts[i]]
    header = rows[body[0] - 1] if body[0] else []
    if not header or count_used_cells(header) > column_count or len(header) < count_used_cells(rows[body[0]]):
        if separator == "," and column_count == 2 and any(re.match("0[0-9]", rows[i][1]) for i in body):
            digit_count -= 1  # 3,05 is one number
        return _Score(digit_count=digit_count)
    is_regular = len(body) > (len(rows) - body[0]) / 2
    return _Score(count_used_cells(header) > 1 and not is_spaced and is_regular, digit_count * _HEADER_BONUS)


def _count_number_digits(row: list[str]) -> int:
    return sum(sum(map(str.isdigit, cell)) for cell in row if classify_cell(cell) is CellType.NUMBER)
