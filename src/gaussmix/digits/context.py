"""Rescores each cell's hypotheses by the number formats of its column and its table."""

import re
from collections import Counter
from collections.abc import Sequence

from gaussmix.digits.alphabet import MIDDLE_DOT, OTHER
from gaussmix.digits.cells import TIE_CONFIDENCE, Cell
from gaussmix.digits.notation import find_decimal_marks, is_ambiguous
from gaussmix.digits.spacing import SMALL_TEXT_PIXELS

RELIABLE_CONFIDENCE, FINAL_CONFIDENCE = 0.9, 0.9995
MIN_LABEL_FRACTION = 0.75


def rescore_cells(columns: Sequence[Sequence[Cell]], text_height: float) -> None:
    """Decide between similar hypotheses, such as a dot and a comma. Clear glyphs still outweigh the context."""
    mark_counts = Counter(find_decimal_marks(text) for column in columns for text in _list_reliable_texts(column))
    is_small = text_height < SMALL_TEXT_PIXELS
    for column in columns:
        format_counts = Counter(map(_get_format, _list_reliable_texts(column)))
        for cell in column:
            if _may_lack_separator(cell, format_counts, is_small):
                cell.hypotheses[OTHER] = max(cell.hypotheses.get(OTHER, 0), 1 - max(cell.hypotheses.values()))
            elif not cell.hypotheses or (cell.confidence > FINAL_CONFIDENCE and not cell.has_uncertain_separator):
                continue
            own_texts = _list_reliable_texts([cell])
            other_formats = format_counts - Counter(map(_get_format, own_texts))
            other_marks = mark_counts - Counter(map(find_decimal_marks, own_texts))
            cell.select_text(_apply_context(cell.hypotheses, other_formats, other_marks))
        _flag_minority_separators(column, is_small)
        is_label_column = sum(cell.is_word for cell in column) > MIN_LABEL_FRACTION * len(column)
        for cell in column:
            may_be_label = is_label_column and cell.confidence < FINAL_CONFIDENCE  # such as Oil or SO
            may_be_range = is_small and MIDDLE_DOT in (cell.text or "")  # a hyphen is as short as a dot
            if may_be_label or may_be_range:
                cell.confidence = min(cell.confidence, TIE_CONFIDENCE)


def _list_reliable_texts(cells: Sequence[Cell]) -> list[str]:
    return [cell.text for cell in cells if cell.text and cell.confidence > RELIABLE_CONFIDENCE]


def _get_format(text: str) -> str:
    """Return what the numbers of a column tend to have in common: all that follows the integer part."""
    return re.sub(r"\d", "0", re.sub(r"^\D*\d+([.,]\d{3}(?=[.,]))*|[)*]|(?<=[eE])[-+]", "", text))


def _apply_context(
    hypotheses: dict[str, float], format_counts: Counter[str], mark_counts: Counter[str]
) -> dict[str, float]:
    support = {".": mark_counts["."] + 0.5, ",": mark_counts[","] + 0.2}
    weights = dict(hypotheses)
    for text in weights:
        if marks := find_decimal_marks(text):
            weights[text] *= max(max(support[mark] for mark in marks) / max(support.values()), 0.05)
            weights[text] *= 1 + min(2 * format_counts[_get_format(text)], 10)
    return weights


def _may_lack_separator(cell: Cell, format_counts: Counter[str], is_small: bool) -> bool:
    """Return whether `cell` is a rare integer among fixed decimals: 8546 may be 854.6, with the dot touching the 4."""
    min_count, min_fraction = (2, 0.5) if is_small else (4, 0.7)
    if not cell.text or set(cell.text) & set(".,·") or format_counts.total() < min_count:
        return False
    digit_count = sum(map(str.isdigit, cell.text))
    return any(
        number_format.startswith((".", ",", "·"))
        and count >= min_fraction * format_counts.total()
        and digit_count > number_format.count("0")
        for number_format, count in format_counts.items()
    )


def _flag_minority_separators(column: Sequence[Cell], is_small: bool) -> None:
    """Flag 4.663 among numbers such as 5,120, or the reverse. Reject it unless clear decimals stand beside it."""
    has_decimals = any(cell.text and len(find_decimal_marks(cell.text)) == 1 for cell in column)
    cells = [cell for cell in column if cell.text and is_ambiguous(cell.text)]
    with_comma = [cell for cell in cells if "," in (cell.text or "")]
    with_dot = [cell for cell in cells if "." in (cell.text or "")]
    for group, others in (with_comma, with_dot), (with_dot, with_comma):
        if len(group) <= len(others):
            for cell in group:
                cell.has_uncertain_separator = True
                if is_small or not (has_decimals or len(group) == len(others)):
                    cell.confidence = min(cell.confidence, TIE_CONFIDENCE)
