"""Exchanges cells with a spreadsheet through the clipboard."""

import csv
import html
import io
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from PySide6.QtCore import QMimeData
from PySide6.QtGui import QImage, QPixmap

from gaussmix.app.number_format import NumberFormat
from gaussmix.app.sheet import Cells
from gaussmix.io.formulas import escape_formulas, unescape_formula

_MAX_HTML_CELLS = 100_000
_URL = re.compile(r"(https?|file|data|blob):\S+")


def create_mime_data(cells: Cells, header: Sequence[str] = ()) -> QMimeData:
    """Return `cells`, under `header` if given, in the formats that spreadsheets paste.

    Spreadsheets prefer the HTML, which states each cell's type and so needs no escaping, whatever their locale.
    Other programs, and very large copies, get tab-separated text with formulas escaped.
    """
    mime_data = QMimeData()
    mime_data.setText(format_text(cells, header))
    if cells.numbers.size <= _MAX_HTML_CELLS:
        mime_data.setHtml(_format_html(cells, header))
    return mime_data


def extract_content(mime_data: QMimeData | None) -> Path | str | QImage | None:
    """Return what a paste or a drop should read: a file, else text, else an image."""
    if mime_data is None:
        return None
    files = [url.toLocalFile() for url in mime_data.urls() if url.isLocalFile()]
    if files:
        return Path(files[0])
    text = mime_data.text()
    # Excel adds an image to its cells' text, whereas a browser adds its URL to an image.
    if text.strip() and not (mime_data.hasImage() and _URL.fullmatch(text.strip())):
        return text
    image = mime_data.imageData() if mime_data.hasImage() else None
    if isinstance(image, QPixmap):
        image = image.toImage()
    return image if isinstance(image, QImage) and not image.isNull() else None


def split_cells(text: str) -> list[list[str]]:
    """Split tab-separated text, as spreadsheets copy it, into rows of cells."""
    try:
        rows = list(csv.reader(io.StringIO(text, newline=""), "excel-tab", strict=True))
    except csv.Error:  # a quotation mark that is part of a cell's text
        rows = [line.split("\t") for line in text.splitlines()]
    return [[unescape_formula(cell) if cell.startswith("'") else cell for cell in row] for row in rows]


def _iterate_rows(cells: Cells, header: Sequence[str]) -> Iterator[list[float | str]]:
    if header:
        yield list(header)
    for numbers, texts in zip(cells.numbers.tolist(), cells.texts.tolist(), strict=True):
        yield [text or ("" if math.isnan(number) else number) for number, text in zip(numbers, texts, strict=True)]


def format_text(cells: Cells, header: Sequence[str]) -> str:
    """Return tab-separated text in the user's locale."""
    rows, number_format = _iterate_rows(cells, header), NumberFormat()

    def format_cell(value: float | str) -> str:
        return escape_formulas(value, reversible=True) if isinstance(value, str) else number_format.format_number(value)

    stream = io.StringIO()
    writer = csv.writer(stream, "excel-tab", lineterminator="\n")
    writer.writerows([] if row == [""] else map(format_cell, row) for row in rows)  # a lone empty cell would be quoted
    return stream.getvalue()


def _format_html(cells: Cells, header: Sequence[str]) -> str:
    rows, number_format = _iterate_rows(cells, header), NumberFormat()

    # LibreOffice reads sdval and sdnum; Excel reads x:num and mso-number-format.
    def format_cell(value: float | str) -> str:
        if not isinstance(value, str):
            return f'<td sdval="{value!r}" sdnum="1033;" x:num="{value!r}">{number_format.format_number(value)}</td>'
        if not value:
            return "<td></td>"
        markup = html.escape(value).encode("ascii", "xmlcharrefreplace").decode()
        markup = markup.replace("\n", '<br style="mso-data-placement:same-cell">')
        return f'<td sdnum="1033;0;@" style="mso-number-format:\'\\@\'">{markup}</td>'

    body = "".join(f"<tr>{''.join(map(format_cell, row))}</tr>\n" for row in rows)
    return (
        '<html xmlns:x="urn:schemas-microsoft-com:office:excel"><head><meta charset="utf-8"></head>'
        f"<body><table>\n{body}</table></body></html>"
    )
