"""Arranges cells in rows and columns, and distinguishes a table from prose and texture."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

import numpy as np

from gaussmix.digits.alphabet import OTHER
from gaussmix.digits.cells import Cell, group_lines, merge_boxes
from gaussmix.digits.layout import Page

type Row = list[Cell | None]
type Grid = list[Row]
MAX_GRID_CELLS = 1_000_000
MAX_SPACE_WIDTH = 1.35  # of a monospaced font, in text heights


@dataclass
class _Column:
    left: int
    right: int
    lines: set[int]  # those with a cell in it


def arrange_cells(cells: Sequence[Cell], page: Page) -> Grid:
    """Return rows of cells, with None for an empty one. There are no rows if the cells are not a table of numbers."""
    lines = group_lines(cells)
    second_line = lines[1] if len(lines) > 1 else []
    rows = [_merge_prose(line, page, second_line if index == 0 else []) for index, line in enumerate(lines)]
    if not any(cell.text for row in rows for cell in row):
        return []
    spans = _find_column_spans(rows, page)
    if len(spans) * len(rows) > MAX_GRID_CELLS:
        raise ValueError(f"The image's table has more than {MAX_GRID_CELLS:,} cells. Crop it to the numbers.")
    grid = [_assign_columns(row, spans) for row in rows]
    _reject_header_numbers(grid)
    return _insert_empty_rows(grid, page.text_height) if _is_table(grid) else []


def _has_rule_between(page: Page, left: int, right: int, cell: Cell) -> bool:
    return bool(page.rules[int(cell.centre_y), left : right + 1].any())


def _merge_prose(line: list[Cell], page: Page, next_line: Sequence[Cell]) -> list[Cell]:
    """Merge words one space apart, with any number between two of them or, as in Week 1, at the end of a heading."""
    has_rule = [_has_rule_between(page, left.box[2], right.box[0], left) for left, right in pairwise(line)]
    is_near = [right.box[0] - left.box[2] < MAX_SPACE_WIDTH * page.text_height for left, right in pairwise(line)]
    is_space = [near and not rule for near, rule in zip(is_near, has_rule, strict=True)]
    is_ruled = any(has_rule)  # then whatever is in one grid cell with a word is a label
    merged: list[Cell] = []
    for i, cell in enumerate(line):
        should_merge = False
        if i and is_space[i - 1]:
            precedes_word = i + 1 < len(line) and is_space[i] and line[i + 1].text is None
            if merged[-1].text is None:
                is_prose = cell.text is None or precedes_word
                should_merge = is_ruled or is_prose or _is_one_heading(merged[-1], cell, next_line)
            else:
                should_merge = is_ruled and cell.text is None
        if should_merge:
            merged[-1] = Cell(cell.line, merge_boxes([merged[-1].box, cell.box]))
        else:
            merged.append(cell)
    return merged


def _is_one_heading(word: Cell, number: Cell, next_line: Sequence[Cell]) -> bool:
    """Return whether `word` and `number` together lie above exactly one cell, which is a number."""
    below = [cell for cell in next_line if cell.box[0] < number.box[2] and cell.box[2] > word.box[0]]
    number_width = number.box[2] - number.box[0]
    return len(below) == 1 and below[0].text is not None and below[0].box[0] < word.box[2] + number_width


def _find_column_spans(rows: Sequence[Sequence[Cell]], page: Page) -> np.ndarray:
    """Return each column's left and right, (n_columns, 2). A title that spans several columns does not merge them."""
    columns: list[_Column] = []
    body = [row for row in rows if any(cell.text for cell in row)]
    body_cells = [cell for row in body for cell in row]
    for cell in sorted(body_cells, key=lambda cell: (cell.text is None, cell.is_spaced, cell.box[2] - cell.box[0])):
        _add_to_columns(columns, cell, may_widen=True)
    longest_row = max(rows, key=len)
    if len(longest_row) > len(columns):  # a header over an empty column
        for cell in longest_row:
            _add_to_columns(columns, cell, may_widen=False)
    columns.sort(key=lambda column: (column.left, column.right))
    columns = _merge_between_rules(columns, body[-1][0], page)
    spans = np.array([(column.left, column.right) for column in columns])
    rule_positions = np.flatnonzero(page.rules[int(body[-1][0].centre_y)])
    for first, second in pairwise(spans):  # a heading aligned otherwise than its numbers is still between their rules
        between = rule_positions[(rule_positions >= first[1]) & (rule_positions <= second[0])]
        if len(between):
            first[1], second[0] = between[0], between[-1]
    return spans


def _add_to_columns(columns: list[_Column], cell: Cell, may_widen: bool) -> None:
    """Start a column with `cell`, or merge it with the columns that it overlaps if no two of them share a line."""
    left, _, right, _ = cell.box
    overlapping = [column for column in columns if left < column.right and right > column.left]
    group = [*overlapping, _Column(left, right, {cell.line})]
    lines = set().union(*(column.lines for column in group))
    if overlapping and not (may_widen and len(lines) == sum(len(column.lines) for column in group)):
        return
    for column in overlapping:
        columns.remove(column)
    columns.append(_Column(min(column.left for column in group), max(column.right for column in group), lines))


def _merge_between_rules(columns: list[_Column], cell: Cell, page: Page) -> list[_Column]:
    """In a ruled table, the left-aligned and the right-aligned cells of one column need not overlap."""
    has_rule = [_has_rule_between(page, first.right, second.left, cell) for first, second in pairwise(columns)]
    merged = columns[:1]
    for column, is_separated in zip(columns[1:], has_rule, strict=True):
        previous = merged[-1]
        if any(has_rule) and not is_separated and not column.lines & previous.lines:
            merged[-1] = _Column(previous.left, column.right, column.lines | previous.lines)
        else:
            merged.append(column)
    return merged


def _assign_columns(row: Sequence[Cell], spans: np.ndarray) -> Row:
    if len(row) == len(spans) and not any(cell.text for cell in row):
        return list(row)
    boxes = np.array([cell.box for cell in row])
    overlaps = np.minimum(boxes[:, 2:3], spans[:, 1]) - np.maximum(boxes[:, :1], spans[:, 0])
    assigned: Row = [None] * len(spans)
    for cell, column in zip(row, overlaps.argmax(axis=1).tolist(), strict=True):
        occupant = assigned[column]
        assigned[column] = Cell(cell.line, merge_boxes([occupant.box, cell.box])) if occupant else cell
    return assigned


def find_numeric_columns(rows: Sequence[Row]) -> list[int]:
    return [j for j, column in enumerate(zip(*rows, strict=True)) if any(cell and cell.text for cell in column)]


def _reject_header_numbers(grid: Grid) -> None:
    """In a first row of words above numbers, an O or an l is not a number, however much it resembles one."""
    headings = [cell for j in find_numeric_columns(grid[1:]) if (cell := grid[0][j])]
    word_count = sum(not cell.text and any(OTHER in text for text in cell.hypotheses or OTHER) for cell in headings)
    if 2 * word_count >= len(headings):
        for cell in headings:
            is_uncertain = not cell.text or len(cell.text) < 4 or cell.confidence < 0.99
            if is_uncertain and (word_count > 1 or cell.confidence < 0.999):
                cell.hypotheses = {}  # or rescoring could still select a number
                cell.select_text({})


def _is_table(grid: Grid) -> bool:
    """Return whether numbers are a quarter of the cells, or the majority of some row or column."""

    def count_numbers(cells: Sequence[Cell | None]) -> tuple[int, int]:
        filled = [cell for cell in cells if cell]
        return sum(cell.text is not None and cell.confidence > 0.5 for cell in filled), len(filled)

    number_count, cell_count = count_numbers([cell for row in grid for cell in row])
    line_counts = map(count_numbers, [*grid, *zip(*grid, strict=True)])
    return 4 * number_count >= cell_count or any(count >= 3 and 2 * count > total for count, total in line_counts)


def _insert_empty_rows(grid: Grid, text_height: float) -> Grid:
    """Insert empty rows where evenly spaced rows skip a whole number of pitches."""
    steps = np.diff([median_low([cell.centre_y for cell in row if cell]) for row in grid])
    if len(steps) < 2:
        return grid
    shortest_steps = steps[steps < 1.3 * steps.min()]
    if steps.min() < text_height or 3 * len(shortest_steps) < len(steps):  # the shortest step is not the pitch
        return grid
    multiples = steps / median_low(shortest_steps)
    is_whole = np.abs(multiples - multiples.round()) < 0.2
    if is_whole.mean() < 0.8:
        return grid
    is_whole[0] &= any(cell and cell.text for cell in grid[0])  # a gap or dashes often follow a header
    padded = grid[:1]
    for row, empty_count in zip(grid[1:], (multiples.round().astype(int) - 1) * is_whole, strict=True):
        padded.extend([None] * len(row) for _ in range(empty_count))
        padded.append(row)
    return padded
