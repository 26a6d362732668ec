"""Tables of formatted cells, and their layout as text and as HTML. Cell text is never interpreted."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

# Control codes, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COLUMN_SEPARATOR = "   "
_MAX_TEXT_LENGTH = 40


class TableCell(NamedTuple):
    """One cell: its text, a de-emphasized suffix, the component that it names (-1 for noise), and its emphasis."""

    text: str
    suffix: str = ""
    component: int | None = None
    is_bold: bool = False


type TableRows = list[list[TableCell]]  # the first is the header, and each starts with its label


def transpose_rows(rows: TableRows) -> TableRows:
    return [list(column) for column in zip(*rows, strict=True)]


def escape_control_characters(text: str, keep: str = "") -> str:
    """Make text from a file safe to print, except for the characters in `keep`."""
    return _UNPRINTABLE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def measure_display_width(text: str) -> int:
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)


def format_text_table(rows: TableRows, width: int, plus_minus: str = "±", can_transpose: bool = False) -> list[str]:
    """Return aligned lines. A table wider than `width` is transposed, or wraps into panels that repeat the labels."""
    layouts = [rows, transpose_rows(rows)] if can_transpose else [rows]
    options = [_wrap_columns(layout, width, plus_minus) for layout in layouts]
    panels = min(options, key=lambda option: sum(map(len, option)) if len(option) > 1 else 0)
    return [line.rstrip() for panel in panels for line in ("", *panel)][1:]


def _wrap_columns(rows: TableRows, width: int, plus_minus: str) -> list[list[str]]:
    columns = enumerate(transpose_rows(rows))
    labels, *others = [_format_column(cells, plus_minus, align_right=index > 0) for index, cells in columns]
    panels = [labels]
    for column in others:
        line_width = measure_display_width(panels[-1][0] + _COLUMN_SEPARATOR + column[0])
        if panels[-1] is not labels and line_width > width:
            panels.append(labels)
        panels[-1] = [line + _COLUMN_SEPARATOR + cell for line, cell in zip(panels[-1], column, strict=True)]
    return panels


def _format_column(cells: Sequence[TableCell], plus_minus: str, align_right: bool) -> list[str]:
    suffix_width = max(len(cell.suffix) for cell in cells)
    texts = []
    for cell in cells:
        text = escape_control_characters(cell.text)
        text = text if len(text) <= _MAX_TEXT_LENGTH else text[: _MAX_TEXT_LENGTH - 3] + "..."
        suffix = f" {cell.suffix:<{suffix_width}}" if cell.suffix else ""
        texts.append(text + suffix.replace("±", plus_minus))
    width = max(map(measure_display_width, texts))
    paddings = [" " * (width - measure_display_width(text)) for text in texts]
    return [padding + text if align_right else text + padding for padding, text in zip(paddings, texts, strict=True)]


def format_html_table(rows: TableRows, caption: str) -> str:
    header = "".join(f'<th scope="col">{_format_html_cell(cell)}</th>' for cell in rows[0])
    lines = [f'<table><caption style="text-align: left">{escape(caption)}</caption><thead><tr>{header}</tr></thead>']
    for label, *cells in rows[1:]:
        data = "".join(f'<td style="white-space: nowrap">{_format_html_cell(cell)}</td>' for cell in cells)
        lines.append(f'<tr><th scope="row">{_format_html_cell(label)}</th>{data}</tr>')
    return "\n".join([*lines, "</table>"])


def _format_html_cell(cell: TableCell) -> str:
    tag = "strong" if cell.is_bold else "bdi"
    return f"<{tag}>{escape(cell.text)}</{tag}> {escape(cell.suffix)}".rstrip()
