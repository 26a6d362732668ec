"""Locates a table's header and row labels, and reads them with Tesseract. They are only ever text."""

import io
import os
import shutil
import subprocess
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

import cv2
import numpy as np
from PIL import Image

from gaussmix.digits.cells import Cell, merge_boxes
from gaussmix.digits.layout import Box, Page, Phrase
from gaussmix.digits.notation import find_decimal_marks
from gaussmix.digits.table import Grid, Row, find_numeric_columns
from gaussmix.io.number_grammar import normalize_text

MISSING_TESSERACT_NOTE = "Install Tesseract (tesseract-ocr) and put it on PATH to read headers and row labels."
TEXT_HEIGHT, MARGIN = 26, 12  # pixels, in the images that Tesseract receives
MAX_LABELS = 2000
TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class LabelLayout:
    header: Row | None  # the cell that names each column
    header_row_count: int  # leading rows without data
    label_column: int | None


def find_tesseract() -> str | None:
    return shutil.which("tesseract")


def locate_labels(grid: Grid, page: Page) -> tuple[Grid, LabelLayout]:
    """Return the grid and the positions of its labels. Names below the columns, as in a heatmap, leave the grid."""
    numeric_columns = find_numeric_columns(grid[1:])
    header_row_count = 0
    while header_row_count < len(grid) - 1 and _is_header_row(grid[header_row_count], numeric_columns):
        header_row_count += 1
    body = grid[header_row_count:]
    label_column = next((j for j, column in enumerate(zip(*body, strict=True)) if _is_label_column(column)), None)
    header = max(grid[:header_row_count][::-1], key=lambda row: sum(map(bool, row)), default=None)
    if header is not None:
        header = _split_wide_headings(header, body, page)
    elif label_column is not None and len(numeric_columns) > 1:
        footer = grid[-1]
        if footer[label_column] is None and all((cell := footer[j]) and cell.is_word for j in numeric_columns):
            header, grid = footer, grid[:-1]
    return grid, LabelLayout(header, header_row_count, label_column)


def _split_wide_headings(header: Row, body: Grid, page: Page) -> Row | None:
    """Split names that are one space apart, as R prints them. Return None if `header` is only a title."""
    columns = {
        j: merge_boxes(cell.box for row in body if (cell := row[j]) and cell.text) for j in find_numeric_columns(body)
    }
    result = list(header)
    for index, cell in enumerate(header):
        if cell is None or cell.text:
            continue
        left, top, right, bottom = cell.box
        spanned = [
            j for j, box in columns.items() if left < box[2] and box[0] < right and (j == index or not header[j])
        ]
        if len(spanned) < 2:
            continue
        foreground = _extract_foreground(cell, [phrase for phrase in page.phrases if phrase.line == cell.line])
        is_blank = foreground.max(axis=0) < 0.3 * foreground.max()
        borders = [left, *(columns[j][2] + round(0.3 * page.text_height) for j in spanned[:-1]), right]
        is_right_aligned = abs(right - columns[spanned[-1]][2]) < page.text_height
        if is_right_aligned and all(is_blank[x - left - 1 : x - left + 2].all() for x in borders[1:-1]):
            result[index] = None
            for j, (start, end) in zip(spanned, pairwise(borders), strict=True):
                result[j] = Cell(cell.line, (start, top, end, bottom)) if start < end else None
        elif sum(map(bool, header)) == 1:
            return None
    return result


def _is_header_row(row: Row, numeric_columns: Sequence[int]) -> bool:
    headings = [cell for j in numeric_columns if (cell := row[j])]
    word_count = sum(cell.is_word for cell in headings)
    number_count = sum(cell.text is not None for cell in headings)
    return any(row) and 2 * word_count >= len(headings) and word_count >= number_count + bool(number_count)


def _is_label_column(column: Sequence[Cell | None]) -> bool:
    cells = [cell for cell in column if cell]
    return 2 * sum(cell.is_word for cell in cells) > len(cells) and 3 * len(cells) >= len(column)


class LabelReader:
    """Reads the labels on first use, since starting Tesseract takes several times as long as reading the numbers."""

    def __init__(self, grid: Grid, layout: LabelLayout, page: Page) -> None:
        self._header = layout.header or []
        self._labels: Row = []
        if layout.label_column is not None:
            self._labels = [row[layout.label_column] for row in grid]
            self._labels[: layout.header_row_count] = [None] * layout.header_row_count
        cells = [cell for cell in (*self._header, *self._labels) if cell and not cell.text]
        phrases = {line: list(group) for line, group in groupby(page.phrases, key=lambda phrase: phrase.line)}
        self._images = {cell.box: _extract_foreground(cell, phrases[cell.line]) for cell in cells[:MAX_LABELS]}
        self._scale = TEXT_HEIGHT / max(page.text_height, 1)

    def read_header(self) -> tuple[str, ...] | None:
        return self._look_up_texts(self._header)

    def read_row_labels(self) -> tuple[str, ...] | None:
        return self._look_up_texts(self._labels)

    def _look_up_texts(self, cells: Row) -> tuple[str, ...] | None:
        if not cells or self._texts is None:
            return None
        texts = tuple(cell.text or self._texts.get(cell.box, "") if cell else "" for cell in cells)
        return texts if any(texts) else None

    @cached_property
    def _texts(self) -> dict[Box, str] | None:
        program = find_tesseract()
        if program is None:
            return None
        try:
            texts = _run_tesseract(program, [_prepare_image(image, self._scale) for image in self._images.values()])
        except (OSError, subprocess.SubprocessError) as error:
            detail = getattr(error, "stderr", None) or str(error).encode()
            message = " ".join(detail.decode(errors="replace").split())
            warnings.warn(f"Tesseract failed, so headers and row labels are not read: {message}", stacklevel=2)
            return None
        texts = [text.removesuffix(" -") for text in texts]  # an axis tick
        # A number that the reader rejected must not return through Tesseract, whose errors have no confidence.
        texts = ["" if find_decimal_marks(normalize_text(text)) else text for text in texts]
        return dict(zip(self._images, texts, strict=False))


def _extract_foreground(cell: Cell, line: Sequence[Phrase]) -> np.ndarray:
    """Return the text of `cell` without fills and rules, light on black."""
    left, top, right, bottom = cell.box
    image = np.zeros((bottom - top, right - left), np.uint8)
    for phrase in line:
        if phrase.foreground is not None:
            phrase_left, phrase_top, phrase_right, phrase_bottom = phrase.box
            start, end = max(left, phrase_left), min(right, phrase_right)
            if start < end and top <= phrase_top and phrase_bottom <= bottom:
                source = phrase.foreground[:, start - phrase_left : end - phrase_left]
                image[phrase_top - top : phrase_bottom - top, start - left : end - left] = source
    return image


def _prepare_image(foreground: np.ndarray, scale: float) -> Image.Image:
    normalized = (foreground * (255 / max(int(foreground.max()), 1))).astype(np.uint8)
    scaled = cv2.resize(np.pad(normalized, 2), None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    return Image.fromarray(255 - np.pad(scaled, MARGIN))


def _run_tesseract(program: str, images: Sequence[Image.Image]) -> list[str]:
    """Return one line of text per image. One process reads them all, as the pages of a TIFF file."""
    if not images:
        return []
    document = io.BytesIO()
    images[0].save(document, "TIFF", save_all=True, append_images=images[1:])
    result = subprocess.run(
        [program, "stdin", "stdout", "--psm", "7", "-c", "tessedit_do_invert=0"],
        input=document.getvalue(),
        capture_output=True,
        check=True,
        timeout=TIMEOUT_SECONDS,
        env=os.environ | {"OMP_THREAD_LIMIT": "1"},  # threads slow it down on small images
    )
    return [" ".join(page.split()) for page in result.stdout.decode(errors="replace").split("\f")]
