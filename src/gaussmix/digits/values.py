"""Converts a table of texts to numbers: infers the decimal mark and the meaning of parentheses."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gaussmix.digits.alphabet import ASTERISK, CURRENCIES, MIDDLE_DOT
from gaussmix.digits.notation import find_decimal_marks, is_ambiguous, parse_number

type Texts = Sequence[Sequence[str | None]]  # "" is an empty cell, and None is a rejected one

DOMINANT_RATIO = 4  # a decimal mark this many times as frequent as the other one is the table's


class Values(NamedTuple):
    numbers: np.ndarray  # (n_rows, n_columns)
    doubtful: np.ndarray  # (n_rows, n_columns), bool
    notes: tuple[str, ...]


class _ColumnMark(NamedTuple):
    decimal: str | None  # None if both marks are in use
    is_certain: bool


def parse_table(
    texts: Texts, decimal: str | None, has_uncertain_separator: np.ndarray, is_spaced: np.ndarray
) -> Values:
    """Return the values of `texts`. The two masks have the table's shape; `is_spaced` is as in `Cell`."""
    numbers = np.full(is_spaced.shape, np.nan)
    is_annotation, doubtful = _classify_parentheses(texts, is_spaced)
    notes = _describe_parentheses(texts, is_annotation, doubtful)
    columns = list(zip(*texts, strict=True))
    evidence = list(map(_count_decimal_marks, columns, has_uncertain_separator.T, strict=True))
    table_evidence = sum(evidence, Counter[tuple[str, bool]]())
    for j, column in enumerate(columns):
        mark = _ColumnMark(decimal, True) if decimal else _infer_decimal_mark(column, evidence[j], table_evidence)
        note = None
        for i, text in enumerate(column):
            if not text:
                continue
            cell_decimal = mark.decimal if is_ambiguous(text) else decimal or find_decimal_marks(text)[0]
            if cell_decimal:
                numbers[i, j] = parse_number(text, cell_decimal, parentheses_negate=not is_annotation[i, j])
            if np.isnan(numbers[i, j]):
                cause = f"the decimal mark is not {decimal!r}" if decimal else "both decimal marks are in use"
                note = note or f"{text} has no value, as {cause}."
            elif is_ambiguous(text) and (has_uncertain_separator[i, j] or not mark.is_certain):
                doubtful[i, j] = True
                role = "be the decimal mark" if str(cell_decimal) in text else "group thousands"
                note = note or f"the {'comma' if ',' in text else 'dot'} in {text} is taken to {role}."
        if note:
            notes.append(f"Column {j + 1}: {note}")
    return Values(numbers, doubtful, tuple(notes))


def _count_decimal_marks(column: Sequence[str | None], is_uncertain: np.ndarray) -> Counter[tuple[str, bool]]:
    """Count the cells that are numbers under one decimal mark only, by that mark and by whether it is uncertain."""
    cells = ((text, uncertain) for text, uncertain in zip(column, is_uncertain.tolist(), strict=True) if text)
    marks = ((find_decimal_marks(text), uncertain) for text, uncertain in cells if MIDDLE_DOT not in text)
    return Counter(key for key in marks if len(key[0]) == 1)


def _infer_decimal_mark(
    column: Sequence[str | None], column_evidence: Counter[tuple[str, bool]], table_evidence: Counter[tuple[str, bool]]
) -> _ColumnMark:
    """Take the decimal mark from the column, or else from the table, or else assume a point."""
    evidence = column_evidence or table_evidence
    if not evidence:
        # 1,234 is most likely grouped if the column has integers too; so is 1.234, but that convention is rarer.
        has_integers = any(text and not set(text) & set(".,") for text in column)
        has_comma = any(text and "," in text for text in column)
        return _ColumnMark(".", has_integers == has_comma)
    counts = {mark: evidence[mark, False] + evidence[mark, True] for mark in ".,"}
    minority, majority = sorted(counts, key=counts.__getitem__)
    if counts[majority] < DOMINANT_RATIO * counts[minority]:
        return _ColumnMark(None, False)
    is_contradicted = any(mark == minority for mark, _ in table_evidence)
    return _ColumnMark(majority, evidence[majority, False] > 0 and not is_contradicted)


def _classify_parentheses(texts: Texts, is_spaced: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where parentheses annotate another number, as standard errors do, and where their meaning is doubtful.

    Elsewhere they are accounting notation for a negative number.
    """
    cells = np.array([[text or "" for text in row] for row in texts], str).reshape(is_spaced.shape)
    is_annotation, doubtful = np.zeros(cells.shape, bool), np.zeros(cells.shape, bool)
    is_number, is_enclosed = cells != "", np.strings.find(cells, "(") >= 0
    if not is_enclosed.any():
        return is_annotation, doubtful
    is_text = np.array([[text is None for text in row] for row in texts])
    is_money = np.any([np.strings.find(cells, symbol) >= 0 for symbol in CURRENCIES], axis=0)
    has_minus = np.strings.startswith(np.strings.lstrip(cells, "(" + CURRENCIES), "-")
    # A table with minus signs or significance stars has no use for accounting notation.
    is_statistical = bool(has_minus.any() or np.strings.endswith(cells, ASTERISK).any())
    is_candidate, is_bare = is_enclosed & ~is_money, is_number & ~is_enclosed

    # Beside its estimate: 52.6 (0.5).
    for j in range(1, len(texts[0])):
        is_beside = is_candidate[:, j] & (is_bare[:, j - 1] | is_text[:, j - 1] & is_spaced[:, j])
        is_uniform = not is_bare[:, j].any()
        is_annotation[:, j] = is_beside & (is_spaced[:, j] | (is_uniform and is_statistical and is_beside.sum() > 1))
        is_annotation[:, j] &= is_enclosed[:, j].sum() > is_bare[:, j].sum()
        is_certain = is_annotation[:, j] & is_spaced[:, j] & is_uniform
        doubtful[:, j] = is_beside & (is_spaced[:, j] | is_uniform) & ~is_certain

    # Below its estimate, in a row of such numbers that has no label of its own.
    has_label = is_text[:, 0] & ~is_number[:, 0].any()
    has_parentheses = (is_enclosed & ~is_annotation).any(axis=1)
    is_enclosed_row = has_parentheses & ~is_bare.any(axis=1)
    rows = np.flatnonzero(is_enclosed_row[1:] & ~has_parentheses[:-1]) + 1
    rows = rows[~has_label[rows]]
    is_alternating = len(rows) > 1 and len(rows) == has_parentheses.sum() and (np.diff(rows) <= 3).all()
    for i in rows:
        is_below = is_candidate[i] & (is_bare[i - 1] | is_text[i - 1])
        is_wide = is_below.sum() > 1
        if has_label[i - 1] or (is_statistical and (is_alternating or is_wide)):
            is_annotation[i] |= is_below
        elif is_alternating or is_wide:
            is_annotation[i] |= is_below & is_alternating & is_wide
            doubtful[i] |= is_below

    # Two notations for a negative number in one column are suspect.
    doubtful |= is_candidate & ~is_annotation & has_minus.any(axis=0)
    return is_annotation, doubtful


def _describe_parentheses(texts: Texts, is_annotation: np.ndarray, doubtful: np.ndarray) -> list[str]:
    meanings = (is_annotation, "a standard error, not a negative number"), (doubtful & ~is_annotation, "negative")
    return [
        f"Column {j + 1}: {texts[i][j]} is taken to be {meaning}."
        for mask, meaning in meanings
        for i, j in np.argwhere(mask)[:1]
    ]
