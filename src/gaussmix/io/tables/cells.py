"""Classifies single cells and rows of text."""

from collections.abc import Sequence
from enum import Enum, auto

from gaussmix.io.number_grammar import PADDING, find_plain_decimal_marks, normalize_text, split_unit

SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!", "#SPILL!", "#CALC!", "#NV")
MISSING_MARKS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "null", "(null)", "none", "nil", "missing", "\\n"}
    | {"?", "??", ".", "..", "...", "…", "-", "--", "---", "–", "—"}
    | {"*" * length for length in range(1, 16)}
    | {error.lower() for error in SPREADSHEET_ERRORS}
)
MAX_NUMBER_LENGTH = 40  # of a number with a unit


class CellType(Enum):
    MISSING = auto()
    NUMBER = auto()
    TEXT = auto()


def classify_cell(cell: str, extra_missing_marks: frozenset[str] = frozenset()) -> CellType:
    cell = normalize_text(cell)
    if find_plain_decimal_marks(cell):
        return CellType.NUMBER
    if cell.lower() in MISSING_MARKS or cell.lower() in extra_missing_marks:
        return CellType.MISSING
    return CellType.NUMBER if find_unit(cell) else CellType.TEXT


def find_unit(cell: str) -> str:
    """Return the unit or currency of a normalized cell, or "" if it is not a number with one."""
    return split_unit(cell)[1] if len(cell) < MAX_NUMBER_LENGTH else ""


def is_blank_row(row: Sequence[str]) -> bool:
    return not "".join(row).strip(PADDING)


def count_used_cells(row: Sequence[str]) -> int:
    """Return a row's length without its trailing empty cells."""
    length = len(row)
    while length and not row[length - 1].strip(PADDING):
        length -= 1
    return length
