"""Finds the rows of a free-form table that are not data: blank rows, totals and footnotes."""

import re
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gaussmix.io.messages import quote_text
from gaussmix.io.number_grammar import PADDING
from gaussmix.io.tables.arrays import Column, count_true, is_text, to_mask
from gaussmix.io.tables.cells import CellType, classify_cell

MAX_FOOTER_ROWS = 12

_MIN_ROWS_WITH_TOTALS = 10
_SUMMARY_LABEL = re.compile(
    r"(?:(?:grand|overall) )?(?:totals?|totale|totaal|sum|summe|somme|suma|gesamt|合計|合计|总计|итого|mean|average|avg"
    r"|median|mittelwert|moyenne|sd|std|st\.? ?dev|standard deviation|min|max|minimum|maximum|count)\s*[:.]?",
    re.IGNORECASE,
)


def find_blank_rows(cells: pa.Table) -> np.ndarray:
    """Return a mask of the rows whose cells are all empty."""
    typed = [column for column in cells.columns if not is_text(column)]
    if typed and not all(column.null_count for column in typed):
        return np.zeros(len(cells), bool)
    if typed and not count_true(reduce(pc.and_, map(pc.is_null, typed))):
        return np.zeros(len(cells), bool)
    is_blank = np.ones(len(cells), bool)
    for column in cells.columns:
        is_filled = pc.binary_length(pc.utf8_trim(column, PADDING)) if is_text(column) else column.is_valid()
        is_blank &= ~to_mask(is_filled.cast(pa.bool_()))
        if not is_blank.any():
            break
    return is_blank


def is_footnote(row: list[str]) -> bool:
    """Whether a row holds only a sentence, such as "Source: the 2020 census"."""
    text = row[0].strip(PADDING)
    is_only_cell = not "".join(row[1:]).strip(PADDING)
    is_sentence = bool(re.search(r":\s|^[*(]|\S\s++\S++\s++\S", text))
    return is_only_cell and is_sentence and classify_cell(text) is CellType.TEXT


def remove_footer(cells: pa.Table) -> tuple[pa.Table, list[str]]:
    """Return the last block of a file without the rows below its data, and a note for each such row."""
    nonblank = np.flatnonzero(~find_blank_rows(cells))
    indices = [*nonblank[:1].tolist(), *nonblank[1:][-MAX_FOOTER_ROWS - 2 :].tolist()]  # the first and the last few
    notes: list[str] = []
    while len(indices) > 1 and len(notes) < MAX_FOOTER_ROWS:
        last = indices[-1]
        values = [column[last].as_py() for column in cells.columns]
        row = ["" if value is None else str(value) for value in values]
        label_index = next(j for j, cell in enumerate(row) if cell.strip(PADDING))
        if _SUMMARY_LABEL.fullmatch(row[label_index].strip(PADDING)) and _is_unique(cells.column(label_index), last):
            if len(row) == 1:
                break
            notes.append(f"Left out the summary row {quote_text(row[label_index])} below the data.")
        elif is_footnote(row) and _is_unique(cells.column(0), last) and not _is_row_label(cells, indices):
            notes.append(f"Left out the text below the data: {quote_text(row[0])}.")
        else:
            break
        indices.pop()
    return cells.slice(0, indices[-1] + 1 if indices else 0), notes[::-1]


def _is_unique(column: Column, row_index: int) -> bool:
    """A category called "average" occurs more than once; a summary's label does not."""
    return count_true(pc.equal(column, column[row_index])) == 1


def _is_row_label(cells: pa.Table, indices: list[int]) -> bool:
    """Whether the last row's text resembles the first row's label, and so labels a row with no measurement."""
    first_label = str(cells.column(0)[indices[0]].as_py())
    return indices[-1] == indices[-2] + 1 and is_footnote([first_label])


@np.errstate(over="ignore", invalid="ignore")  # an infinity is reported later, with its row
def has_totals_row(values: np.ndarray) -> bool:
    """Whether the last row holds the sums of the rows above it, with no label."""
    if len(values) < _MIN_ROWS_WITH_TOTALS or not (is_present := ~np.isnan(values[-1])).any():
        return False
    above = values[:-1, is_present]
    sums = np.nansum(above, axis=0)
    exceeds_data = np.abs(sums) > 3 * np.abs(np.nan_to_num(above)).max(axis=0)
    return bool(np.allclose(values[-1, is_present], sums, rtol=1e-6, atol=0) and exceeds_data.any())
