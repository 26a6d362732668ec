"""Finds the table among the other text of a screenshot: menus, row numbers, status bars and colour bars."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

import cv2
import numpy as np

from gaussmix.digits.cells import Cell, Line, group_lines, merge_boxes
from gaussmix.digits.layout import Box, Page

# Lengths are in text heights.
MAX_COLUMN_LETTER_WIDTH = 2.2
MAX_COLOUR_BAR_DISTANCE = 2.5
MIN_SHADE_DIFFERENCE = 4  # grey levels between a spreadsheet's headings and its cells
MAX_ROW_GAP = 2.6  # in row pitches; a header or a row further away is not part of the table
MAX_INTERRUPTING_LINES = 2
ALIGNMENT_TOLERANCE = 0.6


def select_table_cells(cells: Sequence[Cell], page: Page, grey: np.ndarray) -> list[Cell]:
    """Return the cells that belong to the table, in their order."""
    lines = [line for line in group_lines(cells) if not _is_tick_marks(line, page.text_height)]
    if sheet_lines := _crop_spreadsheet(lines, page, grey):
        return [cell for line in sheet_lines for cell in line]
    lines = _remove_colour_bar_ticks(lines, page.text_height, grey)
    return [cell for line in _select_table_lines(lines, page.text_height) for cell in line]


def _overlap_horizontally(first: Box, second: Box) -> bool:
    return first[0] < second[2] and second[0] < first[2]


def _has_number(line: Line) -> bool:
    return any(cell.text for cell in line)


def _is_tick_marks(line: Line, height: float) -> bool:
    sizes = ((right - left, bottom - top) for left, top, right, bottom in (cell.box for cell in line))
    return not _has_number(line) and all(max(size) <= height and size[0] < 0.6 * height for size in sizes)


def _get_centre(line: Line) -> float:
    return median(cell.centre_y for cell in line)


def _crop_spreadsheet(lines: list[Line], page: Page, grey: np.ndarray) -> list[Line] | None:
    """Return the used range of a spreadsheet window, or None if the image is not one.

    A crop that shows nothing but a table and its headings is left whole, since the user chose that extent.
    """
    row_numbers = _find_row_numbers(lines)
    if not row_numbers:
        return None
    gutter = merge_boxes(cell.box for cell in row_numbers)
    pitch = median(np.diff([cell.centre_y for cell in row_numbers]))
    above = [line for line in lines if gutter[1] - 4 * pitch < _get_centre(line) < gutter[1]]
    letters = next(filter(None, (_find_column_letters(line, gutter, page.text_height) for line in above[::-1])), None)
    if not letters:
        return None
    top, bottom = _get_centre(letters) + pitch / 2, _find_gutter_bottom(lines, gutter, pitch)
    body = [[cell for cell in line if cell.box[0] >= gutter[2] and top < cell.centre_y < bottom] for line in lines]
    body = [line for line in body if line]
    numbers = [cell for line in body for cell in line if cell.text]
    if not numbers or not _is_shaded_or_ruled(row_numbers, numbers, page, grey):
        return None
    has_controls = any(_get_centre(line) < top - pitch for line in lines)
    has_unused_rows = gutter[3] - body[-1][0].box[3] > 1.5 * pitch
    if not (has_controls or has_unused_rows):
        return None
    body = _remove_side_controls(body, page.text_height, letters)
    return _trim_to_numbers(body, body, pitch)


def _find_row_numbers(lines: list[Line]) -> list[Cell]:
    """Return the leftmost column of positive integers that mostly count up by one, or no cells."""
    columns: list[list[Cell]] = []
    for line in lines:
        cell = next((cell for cell in line if cell.text), None)
        if cell and cell.text and cell.text.isdigit():
            column = next((column for column in columns if _overlap_horizontally(column[-1].box, cell.box)), None)
            if column:
                column.append(cell)
            else:
                columns.append([cell])
    for column in sorted(columns, key=lambda column: column[0].box[0]):
        values = [int(cell.text or 0) for cell in column]
        steps = [index for index, (first, second) in enumerate(pairwise(values)) if second == first + 1]
        if len(steps) >= 2 and 2 * len(steps) > steps[-1] - steps[0] and values[steps[0]] > 0:
            return column[steps[0] : steps[-1] + 2]
    return []


def _find_column_letters(line: Line, gutter: Box, height: float) -> Line:
    """Return the cells of `line` if they are a spreadsheet's column letters, or else no cells."""
    if any(cell.text and _overlap_horizontally(cell.box, gutter) for cell in line):
        return []
    cells = [cell for cell in line if cell.box[0] >= gutter[2]]
    letters = [cell for cell in cells if not cell.text and cell.box[2] - cell.box[0] < MAX_COLUMN_LETTER_WIDTH * height]
    return letters if len(letters) >= max(0.6 * len(cells), 1) else []


def _find_gutter_bottom(lines: list[Line], gutter: Box, pitch: float) -> float:
    """Return the bottom of the last numbered row. Its number may be unread, as when it is highlighted."""
    bottom = gutter[3]
    for line in lines:
        is_next_row = bottom < _get_centre(line) < bottom + pitch
        if is_next_row and sum(cell.text is not None for cell in line) > len(line) / 2:
            bottom = max(cell.box[3] for cell in line)
    return bottom + pitch / 4


def _is_shaded_or_ruled(row_numbers: list[Cell], numbers: list[Cell], page: Page, grey: np.ndarray) -> bool:
    """Return whether `row_numbers` are set off from the data, unlike the index of a printed data frame."""
    left, top, right, bottom = merge_boxes(cell.box for cell in row_numbers)
    data_left = min(cell.box[0] for cell in numbers)
    has_rule = [page.rules[int(cell.centre_y), cell.box[2] : data_left + 1].any() for cell in row_numbers]
    data_right = max(cell.box[2] for cell in numbers)
    shade_difference = np.median(grey[top:bottom, left:right]) - np.median(grey[top:bottom, right:data_right])
    return bool(abs(shade_difference) >= MIN_SHADE_DIFFERENCE or np.mean(has_rule) > 0.5)


def _remove_side_controls(lines: list[Line], height: float, letters: Line) -> list[Line]:
    """Remove scroll bars and side panels: beyond the last number, keep only the columns of text that most rows have."""
    data_lines = [line for line in lines if _has_number(line)]
    data_right = max(cell.box[2] for line in data_lines for cell in line if cell.text)
    # The last two letters may be icons, or be followed by them.
    grid_right = letters[-3].box[2] if len(letters) > 6 else math.inf
    outer_lines = [[cell for cell in line if data_right < cell.box[0] < grid_right] for line in data_lines]

    def is_in_column(cell: Cell) -> bool:
        matches = (any(_overlap_horizontally(cell.box, other.box) for other in line) for line in outer_lines)
        is_wide = cell.box[2] - cell.box[0] > 2 * height
        return sum(matches) >= (0.5 if is_wide else 0.9) * len(data_lines)

    lines = [[cell for cell in line if cell.box[0] <= data_right or is_in_column(cell)] for line in lines]
    return [line for line in lines if line]


def _remove_colour_bar_ticks(lines: list[Line], height: float, grey: np.ndarray) -> list[Line]:
    """Remove the text to the right of a vertical colour bar, or below a horizontal one."""
    cells = [cell for line in lines for cell in line]
    if len(cells) < 6:
        return lines
    boxes = np.array([cell.box for cell in cells])
    is_tick = _find_ticks(boxes, height, grey) | _find_ticks(boxes[:, [1, 0, 3, 2]], height, grey.T)
    return group_lines([cell for cell, remove in zip(cells, is_tick, strict=True) if not remove])


def _find_ticks(boxes: np.ndarray, height: float, grey: np.ndarray) -> np.ndarray:
    """Return a mask of the boxes to the right of a smooth vertical gradient."""
    lefts = np.unique(boxes[:, 0])[::-1]
    for left in lefts[np.diff(lefts, prepend=np.inf) < -height][:3]:  # a title may lie beyond the ticks
        ticks = boxes[np.abs(boxes[:, 0] - left) < 1.5 * height]
        if len(ticks) < 3:
            continue
        rows = slice(ticks[:, 3].min(), ticks[:, 1].max())
        columns = slice(max(int(left - MAX_COLOUR_BAR_DISTANCE * height), 0), ticks[:, 0].min())
        region = grey[rows, columns]
        if len(region) < 3 * height or region.shape[1] < 3:
            continue
        steps = cv2.absdiff(region[1:], region[:-1])
        is_gradient = np.count_nonzero(steps, axis=0) > 0.2 * len(steps)
        if is_gradient.sum() < 0.6 * height:
            continue
        is_gradient &= (steps.max(axis=0) <= 12) & (np.ptp(region, axis=0) > 50)
        beside = grey[rows, min(ticks[:, 2].max() + 1, grey.shape[1] - 1)]
        # A gradient that continues beside the text is the text's background.
        if is_gradient.sum() > 0.6 * height and np.ptp(np.quantile(beside, [0.2, 0.8])) < 10:
            return boxes[:, 0] > columns.start + is_gradient.argmax()
    return np.zeros(len(boxes), bool)


def _select_table_lines(lines: list[Line], height: float) -> list[Line]:
    """Return the largest block of lines with numbers, the blocks that continue its columns, and its header."""
    indices = [index for index, line in enumerate(lines) if _has_number(line)]
    if len(indices) < 3:
        return lines
    centres = [_get_centre(line) for line in lines]
    pitch = max(median(centres[second] - centres[first] for first, second in pairwise(indices)), height)
    blocks: list[list[Line]] = [[lines[indices[0]]]]
    for previous, index in pairwise(indices):
        is_near = centres[index] - centres[previous] < MAX_ROW_GAP * pitch
        is_adjacent = is_near and index - previous - 1 <= MAX_INTERRUPTING_LINES
        if is_adjacent and _has_common_columns(lines[index], blocks[-1][-3:]):
            blocks[-1].append(lines[index])
        else:
            blocks.append([lines[index]])
    main_block = max(blocks, key=lambda block: sum(cell.text is not None for line in block for cell in line))
    if len(main_block) < 2 or len(main_block) == len(lines):
        return lines
    kept = [
        line for block in blocks if block is main_block or _continues_table(block, main_block, height) for line in block
    ]
    sidebar = _find_sidebar(lines, kept, pitch, height)
    lines, kept = (_exclude_cells(group, sidebar) for group in (lines, kept))
    return _trim_to_numbers(lines, kept, pitch)


def _exclude_cells(lines: list[Line], identifiers: set[int]) -> list[Line]:
    return group_lines([cell for line in lines for cell in line if id(cell) not in identifiers])


def _find_sidebar(lines: list[Line], table: list[Line], pitch: float, height: float) -> set[int]:
    """Return the ids of the words beside the table that continue above or below it, and do not follow its rows."""
    numbers = [cell for line in table for cell in line if cell.text]
    left, top, right, bottom = merge_boxes(cell.box for cell in numbers)
    row_centres = np.unique([cell.centre_y for cell in numbers])
    words = [cell for line in lines for cell in line if not cell.text and (cell.box[2] < left or cell.box[0] > right)]
    words.sort(key=lambda cell: cell.box[0])
    starts = np.flatnonzero(np.diff([cell.box[0] for cell in words]) > ALIGNMENT_TOLERANCE * height) + 1
    sidebar: set[int] = set()
    for start, end in pairwise([0, *starts, len(words)]):
        centres = np.array([cell.centre_y for cell in words[start:end]])
        beyond_count = ((centres < top - 2 * pitch) | (centres > bottom + pitch)).sum()
        beside = centres[(centres > top) & (centres < bottom)]
        if beyond_count >= 3 and len(beside):
            is_on_row = np.abs(beside[:, None] - row_centres).min(axis=1) < 0.25 * height
            if is_on_row.mean() < 0.75:
                sidebar.update(map(id, words[start:end]))
    return sidebar


def _has_common_columns(line: Line, others: Sequence[Line]) -> bool:
    """Return whether some number of `line` lies above or below a cell of `others`."""
    boxes = [cell.box for other in others for cell in other if not cell.is_word]
    return any(_overlap_horizontally(cell.box, box) for cell in line if cell.text for box in boxes)


def _list_anchors(cells: Sequence[Cell]) -> np.ndarray:
    """Return the left, centre and right of each cell, (n_cells, 3)."""
    return np.array([(left, (left + right) / 2, right) for left, _, right, _ in (cell.box for cell in cells)])


def _continues_table(block: list[Line], table: list[Line], height: float) -> bool:
    """Return whether the numbers of `block` are aligned with the columns of `table`, and are not part of prose."""
    numbers = [cell for line in block for cell in line if cell.text]
    table_anchors = _list_anchors([cell for line in table[:50] for cell in line if cell.text])
    offsets = np.abs(_list_anchors(numbers)[:, None] - table_anchors).min(axis=(1, 2))
    aligned_count = int((offsets <= ALIGNMENT_TOLERANCE * height).sum())
    if len(numbers) == 1:  # one number may be aligned by chance, so the rest of its line must be too
        table_cells = [cell for line in table[:50] for cell in line]
        if not all(any(_overlap_horizontally(cell.box, other.box) for other in table_cells) for cell in block[0]):
            return False
    word_count = sum(cell.text is None for line in block for cell in line)
    table_words_per_line = max(sum(cell.text is None for cell in line) for line in table)
    return 2 * aligned_count > len(numbers) and word_count <= len(block) * max(table_words_per_line, 1)


def _trim_to_numbers(lines: list[Line], table: list[Line], pitch: float) -> list[Line]:
    """Return the lines from the first to the last with numbers in `table`, and the adjacent ones in its columns."""
    data_lines = [line for line in table if _has_number(line)]
    first, last = lines.index(data_lines[0]), lines.index(data_lines[-1])
    template = max(data_lines, key=len)

    def is_table_row(index: int, neighbour: int) -> bool:
        if not 0 <= index < len(lines):
            return False
        is_near = abs(_get_centre(lines[index]) - _get_centre(lines[neighbour])) < MAX_ROW_GAP * pitch
        spans = [sum(_overlap_horizontally(cell.box, other.box) for other in template) for cell in lines[index]]
        # Column names a space apart form one wide cell, but no prose is as close to the numbers as a header.
        is_header = neighbour == first_data_index and index < neighbour
        return is_near and (is_header or (median(spans) <= 1 and len(spans) <= len(template) + 1))

    first_data_index = first
    while is_table_row(first - 1, first):
        first -= 1
    while is_table_row(last + 1, last):
        last += 1
    return lines[first : last + 1]
