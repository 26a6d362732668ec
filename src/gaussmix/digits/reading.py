"""The reader's entry points: an image in, a table out."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from gaussmix.digits.alphabet import SYMBOLS
from gaussmix.digits.cells import Cell
from gaussmix.digits.context import rescore_cells
from gaussmix.digits.extent import select_table_cells
from gaussmix.digits.glyphs import extract_isolated_patch
from gaussmix.digits.images import ImageSource, load_glyph_foreground, load_greyscale
from gaussmix.digits.labels import MISSING_TESSERACT_NOTE, LabelReader, find_tesseract, locate_labels
from gaussmix.digits.layout import Box, Page, find_text
from gaussmix.digits.model import (
    CLASSIFIERS,
    ReaderModel,
    check_classifier,
    embed_patches,
    load_default_model,
    load_model,
)
from gaussmix.digits.recognition import build_lattices, decode_cells, refine_lattices
from gaussmix.digits.scans import denoise_image, deskew_image
from gaussmix.digits.table import arrange_cells
from gaussmix.digits.values import parse_table

MIN_CONFIDENCE = 0.9

type ModelSource = ReaderModel | str | os.PathLike[str] | None
type Labels = tuple[str, ...] | None


class _LazyLabels:
    """A dataclass field that is given labels, or a function that returns them when the field is read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = f"_{name}"

    def __get__(self, instance: object, owner: type) -> Labels:
        value = getattr(instance, self._name, None)
        return value() if callable(value) else value

    def __set__(self, instance: object, value: Labels | Callable[[], Labels]) -> None:
        object.__setattr__(instance, self._name, value)


@dataclass(frozen=True, eq=False)
class Reading:
    """The table in an image. It has no rows, and is false, if no numbers were found.

    Attributes
    ----------
    cells : list of list of str or None
        The text as shown, such as "(1,234.50)". "" is an empty cell, and None is a rejected one: words, or a number
        below `min_confidence`.
    confidence : list of list of float
        From 0 to 1 for each cell: 1 if it is empty, and 0 if it is words.
    boxes : list of list of tuple or None
        Each cell's (left, top, right, bottom) in pixels, or None if it is empty.
    numbers : ndarray of shape (n_rows, n_columns)
        The values, with NaN for empty and rejected cells.
    notes : tuple of str
        Messages on how separators and parentheses were interpreted, and on a missing Tesseract.
    header : tuple of str, or None
        One name per column, "" where there is none. None if there is no header, or Tesseract is not installed.
    row_labels : tuple of str, or None
        One label per row, likewise. Tesseract runs when this or `header` is first accessed.
    doubtful : list of list of bool
        Whether each value depends on an uncertain separator, or on an uncertain meaning of parentheses.
    header_row_count : int
        The number of leading rows of `cells` that are titles or the header.
    label_column : int or None
        The index of the column of `cells` that holds the row labels.

    Examples
    --------
    >>> from PIL import Image, ImageDraw
    >>> image = Image.new("L", (120, 90), "white")
    >>> ImageDraw.Draw(image).text((10, 10), "Cost\\n(1,200.50)\\n7.25", "black", font_size=16, spacing=9)
    >>> reading = read(image)
    >>> reading.cells
    [[None], ['(1,200.50)'], ['7.25']]
    >>> reading.numbers[reading.header_row_count :].tolist()
    [[-1200.5], [7.25]]
    """

    cells: list[list[str | None]]
    confidence: list[list[float]]
    boxes: list[list[Box | None]]
    numbers: np.ndarray
    notes: tuple[str, ...] = ()
    header: _LazyLabels = _LazyLabels()
    row_labels: _LazyLabels = _LazyLabels()
    doubtful: list[list[bool]] = field(default_factory=list)
    header_row_count: int = 0
    label_column: int | None = None

    def __bool__(self) -> bool:
        return bool(self.cells)


def read(
    image: ImageSource,
    *,
    model: ModelSource = None,
    classifier: str = CLASSIFIERS[0],
    decimal: str | None = None,
    min_confidence: float = MIN_CONFIDENCE,
    adapt: bool = True,
) -> Reading:
    """Read the table of numbers in a screenshot.

    Parameters
    ----------
    image : path, PIL.Image.Image or ndarray
        An array has the shape (height, width), or RGB or RGBA channels last.
    model : ReaderModel or path, optional
        A model from `train`. The default is the shipped one.
    classifier : {"gaussian", "neighbors", "both"}
        A Gaussian mixture per class, the 5 nearest examples, or a weighted mean of the two.
    decimal : {".", ","}, optional
        The decimal mark. By default it is inferred for each column.
    min_confidence : float
        A cell with a lower confidence is rejected.
    adapt : bool
        Whether to adapt the mixtures to the image's confident glyphs, and classify the others again.

    Returns
    -------
    Reading

    Examples
    --------
    >>> from PIL import Image, ImageDraw
    >>> image = Image.new("L", (160, 40), "white")
    >>> ImageDraw.Draw(image).text((10, 10), "-2.5        40%", "black", font_size=16)
    >>> read(image).numbers.tolist()
    [[-2.5, 0.4]]
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}.")
    _check_options(classifier, min_confidence)
    model = _resolve_model(model)
    deskewed = deskew_image(denoise_image(load_greyscale(image)))
    page = find_text(deskewed.grey)
    grid = arrange_cells(_recognize_table(page, deskewed.grey, model, classifier, decimal, adapt), page)
    rescore_cells([[cell for cell in column if cell] for column in zip(*grid, strict=True)], page.text_height)
    if not any(cell and cell.text and cell.confidence >= min_confidence for row in grid for cell in row):
        return Reading([], [], [], np.zeros((0, 0)))
    grid, layout = locate_labels(grid, page)

    def map_cells[T](function: Callable[[Cell], T], if_empty: T) -> list[list[T]]:
        return [[function(cell) if cell else if_empty for cell in row] for row in grid]

    texts: list[list[str | None]]
    texts = map_cells(lambda cell: cell.text if cell.confidence >= min_confidence else None, "")
    has_uncertain_separator = np.array(map_cells(lambda cell: cell.has_uncertain_separator, False))
    is_spaced = np.array(map_cells(lambda cell: cell.is_spaced, False))
    numbers, doubtful, notes = parse_table(texts, decimal, has_uncertain_separator, is_spaced)
    if (layout.header or layout.label_column is not None) and not find_tesseract():
        notes += (MISSING_TESSERACT_NOTE,)
    label_reader = LabelReader(grid, layout, page)
    return Reading(
        cells=texts,
        confidence=map_cells(lambda cell: cell.confidence, 1.0),
        boxes=map_cells(lambda cell: deskewed.restore_box(cell.box), None),
        numbers=numbers,
        notes=notes,
        header=label_reader.read_header,
        row_labels=label_reader.read_row_labels,
        doubtful=doubtful.tolist(),
        header_row_count=layout.header_row_count,
        label_column=layout.label_column,
    )


def _recognize_table(
    page: Page, grey: np.ndarray, model: ReaderModel, classifier: str, decimal: str | None, adapt: bool
) -> list[Cell]:
    """Return the table's cells. The font's statistics come from the table alone, not from menus around it."""
    phrases = dict(enumerate(page.phrases))
    lattices = build_lattices(page.phrases, model, classifier)
    cells = decode_cells(phrases, refine_lattices(lattices, model, classifier, adapt), decimal, page.text_height)
    table_cells = select_table_cells(cells, page, grey)
    if len(table_cells) == len(cells):
        return cells
    spans_by_line = defaultdict(list)
    for cell in table_cells:
        spans_by_line[cell.line].append((cell.box[0], cell.box[2]))

    def is_in_table(line: int, box: Box) -> bool:
        return any(left < box[2] and box[0] < right for left, right in spans_by_line[line])

    phrases = {index: phrase for index, phrase in phrases.items() if is_in_table(phrase.line, phrase.box)}
    lattices = {index: lattice for index, lattice in lattices.items() if index in phrases}
    cells = decode_cells(phrases, refine_lattices(lattices, model, classifier, adapt), decimal, page.text_height)
    return [cell for cell in cells if is_in_table(cell.line, cell.box)]


def read_glyph(
    image: ImageSource, *, model: ModelSource = None, classifier: str = "both", min_confidence: float = 0.5
) -> tuple[str | None, float]:
    """Classify an image of one glyph.

    Parameters
    ----------
    image : path, PIL.Image.Image or ndarray
    model : ReaderModel or path, optional
        As for `read`.
    classifier : {"gaussian", "neighbors", "both"}
        Here "both" uses the neighbours only if the Gaussian class models reject the glyph, as those trained on few
        fonts often do.
    min_confidence : float, default 0.5
        A glyph with a lower confidence is rejected.

    Returns
    -------
    character : str or None
        None if the glyph is not part of a number.
    confidence : float

    Examples
    --------
    >>> from PIL import Image, ImageDraw
    >>> image = Image.new("L", (40, 40), "white")
    >>> ImageDraw.Draw(image).text((12, 6), "7", "black", font_size=22)
    >>> read_glyph(image)[0]
    '7'
    """
    _check_options(classifier, min_confidence)
    model, foreground = _resolve_model(model), load_glyph_foreground(image)
    if not foreground.any():
        return None, 0.0
    features = embed_patches(model.layers, extract_isolated_patch(foreground))
    for name in ("gaussian", "neighbors") if classifier == "both" else (classifier,):
        probabilities = model.probabilities(features, name)[0, : len(SYMBOLS)]
        if (confidence := float(probabilities.max())) >= min_confidence:
            return SYMBOLS[probabilities.argmax()], confidence
    return None, confidence


def _check_options(classifier: str, min_confidence: float) -> None:
    check_classifier(classifier)
    if not 0 <= min_confidence <= 1:
        raise ValueError(f"min_confidence must be from 0 to 1; got {min_confidence}.")


def _resolve_model(model: ModelSource) -> ReaderModel:
    if model is None:
        return load_default_model()
    return model if isinstance(model, ReaderModel) else load_model(model)
