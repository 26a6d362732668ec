"""Finds the header and the first data row among the first rows of a text file or a sheet."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from gaussmix.distributions.number_formats import format_count
from gaussmix.io.messages import Message, Option, quote_text
from gaussmix.io.number_grammar import PADDING
from gaussmix.io.tables.cells import CellType, classify_cell, count_used_cells
from gaussmix.io.tables.numeric_header import INTEGER, is_numeric_header
from gaussmix.io.tables.source import ReadOptions

HEAD_ROWS = 400

_MIN_ROWS_BELOW_PREAMBLE = 3
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%‰°℃$€£].{0,2}|:?[-=]+:?|[kcmµμnpd]?(?:[mgsl]|mol|hz|pa|[vawjn])[23²³]?(?:/\S{1,6})?"
    r"|(?:sec|second|min|minute|h|hr|hour|day|week|month|year|yr|deg|degree|gram|meter|metre|lb|unit|count)s?"
    r"|ppm|ppb|in|ft|oz|mph|rpm|bpm|bar|psi|db|usd|eur|kwh|mmhg|percent|[ckf]",
    re.IGNORECASE,
)
_HORIZONTAL_RULE = re.compile(r":?[-=+ ]*:?")


@dataclass
class Layout:
    """The position of the table in a list of rows."""

    column_count: int
    data_start: int  # the index of the first row that may be data
    header: list[str] | None = None
    numeric_columns: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def infer_layout(rows: list[list[str]], options: ReadOptions) -> Layout:
    """`rows` has no comments, and at least one row that is not blank."""
    return _LayoutAnalyzer(rows, options).infer_layout()


class _LayoutAnalyzer:
    """The first rows of a file, with each cell classified. `i` is a row index and `j` a column index."""

    def __init__(self, rows: list[list[str]], options: ReadOptions) -> None:
        self.rows = [[cell.strip(PADDING) for cell in row] for row in rows]
        self.header_option = options.header
        missing_marks = options.missing_marks
        self.types = [[classify_cell(cell, missing_marks) for cell in row] for row in self.rows]
        self.nonblank = [i for i, row in enumerate(self.rows) if any(row)]
        with_numbers = [i for i in self.nonblank if CellType.NUMBER in self.types[i]]
        length_votes: Counter[int] = Counter()
        for i in with_numbers or self.nonblank:
            length_votes[len(rows[i])] += 1 + self.types[i].count(CellType.NUMBER)
        self.column_count = length_votes.most_common(1)[0][0]
        self.body = [i for i in with_numbers if len(rows[i]) == self.column_count]
        self.used_column_count = max((count_used_cells(rows[i]) for i in self.body), default=self.column_count)
        types_by_column = zip(*(self.types[i] for i in self.body), strict=True)
        self.numeric_columns = [
            j
            for j, types in enumerate(types_by_column)
            if types.count(CellType.NUMBER) >= max(1, types.count(CellType.TEXT))
        ]
        self.median_filled_count = median(map(self.count_filled, self.body or self.nonblank))

    def get_words(self, i: int) -> list[str]:
        """Return a row's text cells in the numeric columns."""
        return self._select_cells(i, CellType.TEXT)

    def get_numbers(self, i: int) -> list[str]:
        return self._select_cells(i, CellType.NUMBER)

    def _select_cells(self, i: int, cell_type: CellType) -> list[str]:
        row, types = self.rows[i], self.types[i]
        return [row[j] for j in self.numeric_columns if j < len(row) and types[j] is cell_type]

    def count_filled(self, i: int) -> int:
        return sum(map(bool, self.rows[i]))

    def infer_layout(self) -> Layout:
        if self.numeric_columns:
            filled = [i for i in self.body if self.count_filled(i) > self.median_filled_count / 2]
            first_certain = next((i for i in filled if not self.get_words(i)), filled[0])
            first_possible = next(i for i in self.nonblank if i == first_certain or self.could_be_data(i))
            header = None if self.header_option is False else self.find_header(first_possible, first_certain)
        else:
            first_possible = next(i for i in self.nonblank if len(self.rows[i]) == self.column_count)
            header = None if self.header_option is False else first_possible
        layout = Layout(self.column_count, first_possible, numeric_columns=self.numeric_columns)
        table_start = first_possible if header is None else header
        if preamble := [i for i in self.nonblank if i < table_start]:
            title = quote_text(" ".join(self.rows[preamble[0]]).strip())
            layout.notes.append(f"Left out {format_count(len(preamble), 'line')} above the table: {title}.")
        if header is not None:
            self.apply_header(layout, header)
        return layout

    def could_be_data(self, i: int) -> bool:
        """An invalid first row must be reported like any other, not skipped as a title."""
        first_type = self.types[i][0]
        if len(self.rows[i]) != self.column_count:
            return self.types[i].count(CellType.NUMBER) >= 2 and not self.get_words(i)
        if not self.get_words(i):
            return bool(self.get_numbers(i)) or self.count_filled(i) > 1 or first_type is CellType.MISSING
        is_full = self.count_filled(i) >= self.median_filled_count
        return bool(self.get_numbers(i)) and (first_type is not CellType.TEXT or is_full)

    def find_header(self, first_possible: int, first_certain: int) -> int | None:
        """The arguments are the first row that may be data, and the first that has no text in a numeric column."""
        if (header := self.find_header_below_settings(first_certain)) is not None:
            return header
        above = [i for i in self.nonblank if i < first_certain]
        if candidates := [i for i in above if self.has_names(i) and not self.is_invalid_cell(i)]:
            return max(candidates, key=lambda i: (not self.is_unit_row(i), len(set(self.get_words(i))), i))
        titles = [i for i in above if i < first_possible]
        if titles and self.lacks_index_name(titles[-1]):
            return titles[-1]
        if self.header_option:
            return first_possible
        return next((i for i in (first_possible, first_certain) if self.has_numeric_names(i)), None)

    def find_header_below_settings(self, first_certain: int) -> int | None:
        """Find a header below settings that look like data: rows of names, each with one row of values."""
        name_rows = [i for i in self.nonblank if self.is_distinct_names(i)]
        if not name_rows or name_rows[-1] < first_certain:
            return None
        header = name_rows[-1]
        above = [i for i in self.nonblank if i < header]
        if any(self.rows[i] == self.rows[header] for i in above):
            return None  # a repeated header, as in concatenated files
        value_rows = {i for i in above if self.get_numbers(i) and not self.get_words(i)}
        if any(i in value_rows and following in value_rows for i, following in pairwise(above)):
            return None  # two tables, or an invalid row in one
        data_row_count = sum(i > header for i in self.body)
        return header if data_row_count >= max(_MIN_ROWS_BELOW_PREAMBLE, 2 * len(value_rows)) else None

    def is_distinct_names(self, i: int) -> bool:
        """Whether every numeric column has a name of its own. A row of "n.d." or "<LOD" cells does not."""
        words = self.get_words(i)
        is_complete = len(set(words)) == len(self.numeric_columns) > 1
        return is_complete and all(word[0].isalpha() for word in words) and self.has_names(i)

    def has_names(self, i: int) -> bool:
        row, words, numbers = self.rows[i], self.get_words(i), self.get_numbers(i)
        if count_used_cells(row) > self.column_count or len(row) < self.used_column_count:
            return False
        if len(words) < max(1, len(numbers)):
            return False
        if not all(INTEGER.fullmatch(cell) or cell[-1].isalpha() for cell in numbers):  # 2020 and 5km can be names
            return False
        has_unnamed_index = self.numeric_columns[0] == 0 and not row[0]
        is_title = self.count_filled(i) == 1 < self.median_filled_count and bool(row[0])
        name_count = sum(bool(row[j]) for j in self.numeric_columns if j < len(row))
        return name_count + has_unnamed_index > len(self.numeric_columns) / 2 and not is_title

    def is_invalid_cell(self, i: int) -> bool:
        """With one column, text just below a name is an invalid cell, unless that name reads like a title."""
        if self.column_count > 1 or i - 1 not in self.nonblank or not self.has_names(i - 1):
            return False
        previous = self.rows[i - 1][0]
        is_title = " " in previous and not previous.endswith((")", "]"))
        return not is_title or bool(re.search(r"(?<!\w)[0-9]", self.rows[i][0]))

    def is_unit_row(self, i: int) -> bool:
        return all(_UNIT.fullmatch(cell) for cell in self.get_words(i))

    def lacks_index_name(self, i: int) -> bool:
        """R and pandas write no name over the row labels, so the header is one cell short."""
        row = self.rows[i]
        if not len(row) == self.count_filled(i) == self.column_count - 1 or CellType.TEXT not in self.types[i]:
            return False
        if self.column_count == 2 and " " in row[0]:  # a title
            return False
        labels = [self.rows[below][0] for below in self.body if below > i]
        are_labels = 0 not in self.numeric_columns or all(map(INTEGER.fullmatch, labels))
        return are_labels and len(set(labels)) == len(labels)

    def has_numeric_names(self, i: int) -> bool:
        if len(self.rows[i]) != self.column_count:
            return False
        rows_below = [self.rows[below] for below in self.body if below > i]
        return is_numeric_header(self.rows[i], rows_below, self.numeric_columns)

    def apply_header(self, layout: Layout, i: int) -> None:
        names = self.rows[i][: self.column_count]
        padding = [""] * (self.column_count - len(names))
        layout.header = padding + names if len(names) < self.used_column_count else names + padding
        layout.data_start = i + 1
        if len(self.get_numbers(i)) > len(self.get_words(i)) and not self.header_option:
            option = Option("header", False)
            layout.notes.append(Message(t"Took the first row as column names; set {option} if it is data."))
        for below in (below for below in self.nonblank if below > i):
            word_count = len(self.get_words(below))
            is_rule = all(map(_HORIZONTAL_RULE.fullmatch, self.rows[below]))
            is_subheader = word_count > 1 or (word_count == 1 and self.is_unit_row(below))
            if not is_rule and (self.get_numbers(below) or not is_subheader):
                break
            layout.data_start = below + 1
            layout.notes.append(f"Left out a row below the header: {quote_text(' '.join(self.rows[below]).strip())}.")
