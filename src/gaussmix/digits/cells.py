"""Turns the words of a phrase into cells, and weights each hypothesis by the grammar of numbers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from gaussmix.digits.alphabet import CURRENCIES, OTHER, PIPE
from gaussmix.digits.decoding import Word
from gaussmix.digits.layout import Box, Phrase
from gaussmix.digits.notation import find_decimal_marks, is_ambiguous
from gaussmix.digits.spacing import CELL_GAP

# Prior weights, against 1 for an ordinary number.
TEXT_PRIOR, MALFORMED_PRIOR, UNUSUAL_PRIOR = 0.3, 0.02, 0.1
TIE_CONFIDENCE = 0.5  # of a cell with two equally likely texts
ILLEGIBLE_WEIGHT = 1e-5  # of the hypothesis that none of the others is right
MAX_SEPARATOR_ODDS = 1e-3  # a separator is uncertain if the odds of the other character are higher

_SWAP_SEPARATORS = str.maketrans(".,", ",.")
_UNUSUAL = re.compile(r"(?<!\d)\.|\.(?!\d)|^\D*0\d")
_ARRAY_PUNCTUATION = re.compile(r"^.*\[|,?\][\],.)]*$|^[,.]$")


@dataclass
class Cell:
    line: int
    box: Box
    hypotheses: dict[str, float] = field(default_factory=dict)  # the weight of each possible text
    boundary_probability: float = 1.0
    is_list_item: bool = False  # followed by a comma, as in 1, 2, 3
    is_spaced: bool = False  # separated from an adjacent number by only a space
    text: str | None = None  # the best hypothesis, if that is a number
    confidence: float = 0.0
    has_uncertain_separator: bool = False

    def __post_init__(self) -> None:
        self.select_text(self.hypotheses)

    @property
    def best_hypothesis(self) -> str:
        return max(self.hypotheses, key=self.hypotheses.__getitem__, default="")

    @property
    def centre_y(self) -> float:
        return (self.box[1] + self.box[3]) / 2

    @property
    def is_word(self) -> bool:
        """Whether the cell is text, as opposed to a number or a rejected number."""
        return self.text is None and OTHER in (self.best_hypothesis or OTHER)

    def select_text(self, weights: dict[str, float]) -> None:
        best = max(weights, key=weights.__getitem__, default="")
        self.text, self.confidence = None, 0.0
        if find_decimal_marks(best):
            swapped = best.translate(_SWAP_SEPARATORS)
            swapped_weight = weights.get(swapped, 0.0) if swapped != best else 0.0
            self.text, self.has_uncertain_separator = best, swapped_weight > MAX_SEPARATOR_ODDS * weights[best]
            # 7.95 and 7,95 have one value, so a moderate preference between them suffices.
            is_equivalent = not is_ambiguous(best) and 2 * swapped_weight < weights[best]
            support = weights[best] + swapped_weight * is_equivalent
            self.confidence = self.boundary_probability * support / (sum(weights.values()) + ILLEGIBLE_WEIGHT)


type Line = list[Cell]


@dataclass(frozen=True)
class PageContext:
    """What is known about the whole image when a word is weighted."""

    decimal: str | None
    text_height: float
    is_array: bool  # printed with brackets, as by NumPy


def is_printed_array(lines: Iterable[Sequence[Word]]) -> bool:
    """Return whether some line's brackets are nested or span several words, unlike those of [12] or R's [1,]."""
    for words in lines:
        texts = ["".join(glyph.character for glyph in word.glyphs) for word in words]
        line = "".join(texts)
        if sum(map(str.isdigit, line)) <= line.count(OTHER):  # icons can resemble brackets
            continue
        has_opening = any(text.count("[") > text.count("]") for text in texts)
        has_closing = any(text.count("]") > text.count("[") for text in texts)
        if (has_opening and has_closing) or any("[[" in text or "]]" in text for text in texts):
            return True
    return False


def _get_prior(text: str, context: PageContext) -> float:
    if OTHER in text:
        return TEXT_PRIOR
    marks = find_decimal_marks(text)
    if not marks:
        return TEXT_PRIOR if len(text) < 2 else MALFORMED_PRIOR
    if _UNUSUAL.search(text) and not context.is_array:  # NumPy prints 34.0 as 34.
        return UNUSUAL_PRIOR
    return MALFORMED_PRIOR if context.decimal and context.decimal not in marks else 1.0


def _weight_hypotheses(word: Word, is_list_item: bool, context: PageContext) -> dict[str, float]:
    weights: dict[str, float] = defaultdict(float)
    for text, score in word.hypotheses.items():
        if context.is_array:
            text = _ARRAY_PUNCTUATION.sub("", text)
        may_end_in_comma = is_list_item or (context.is_array and not find_decimal_marks(text))
        if may_end_in_comma and text.endswith((",", ".")) and find_decimal_marks(text[:-1]):
            text = text[:-1]
        weights[text] += score * _get_prior(text, context)
    return weights


def build_cells(phrase: Phrase, words: Sequence[Word], height: float, context: PageContext) -> Iterator[Cell]:
    """Yield the cells of a phrase whose digits are `height` pixels tall."""
    left, top, right, bottom = phrase.box
    run: list[Cell] = []
    for word in words:
        box = phrase.box
        if word.glyphs:
            word_left, word_right = left + int(word.glyphs[0].left) - 1, left + int(word.glyphs[-1].right) + 2
            box = max(left, word_left), top, min(right, word_right), bottom
        elif word.hypotheses:  # only noise
            continue
        is_list_item = bool(word.glyphs) and word.glyphs[-1].character == ","
        hypotheses = _weight_hypotheses(word, is_list_item, context)
        cell = Cell(phrase.line, box, hypotheses, word.boundary_probability, is_list_item or context.is_array)
        if phrase.has_faint_minus and word is words[0] and cell.best_hypothesis[:1].isdigit():
            cell = replace(cell, boundary_probability=TIE_CONFIDENCE)
        is_border = cell.best_hypothesis == PIPE and not _is_digit_sized(phrase, word, context.text_height)
        is_delimiter = is_border or (bool(hypotheses) and not cell.best_hypothesis)
        if run and (is_delimiter or box[0] - run[-1].box[2] + 3 > CELL_GAP * height):
            yield from _merge_spaced_words(run)
            run = []
        if not is_delimiter:
            run.append(cell)
    yield from _merge_spaced_words(run)


def _is_digit_sized(phrase: Phrase, word: Word, text_height: float) -> bool:
    """Return whether `word` is no taller than a digit. Such a stroke is not a border: it may be a 1 without serifs."""
    if phrase.foreground is None or not word.glyphs:
        return False
    columns = slice(max(int(word.glyphs[0].left), 0), int(word.glyphs[-1].right) + 1)
    profile = phrase.foreground[:, columns].max(axis=1, initial=0)
    stroke_height = (profile > 0.4 * profile.max()).sum()
    return bool(0.7 * text_height < stroke_height < 1.1 * text_height + 1)


def _merge_spaced_words(run: list[Cell]) -> list[Cell]:
    """Words a space apart are a label if any is not a number, and are rejected if they may be one number or two."""
    if len(run) < 2:
        return run
    line, box = run[0].line, merge_boxes(cell.box for cell in run)
    if not all(cell.text for cell in run):
        return [Cell(line, box)]
    may_be_grouped = not run[0].is_list_item and find_decimal_marks(" ".join(cell.text or "" for cell in run))
    return [Cell(line, box)] if may_be_grouped else [replace(cell, is_spaced=True) for cell in run]


def group_lines(cells: Sequence[Cell]) -> list[Line]:
    return [list(line) for _, line in groupby(cells, key=lambda cell: cell.line)]


def merge_boxes(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def attach_currency_symbols(cells: Sequence[Cell]) -> list[Cell]:
    """Accounting formats set the currency symbol at the far left of its cell: attach it to its number."""
    attached: list[Cell] = []
    for cell in cells:
        symbol = attached[-1].best_hypothesis if attached and attached[-1].line == cell.line else ""
        if symbol in set(CURRENCIES) and cell.text and find_decimal_marks(symbol + cell.text):
            attached.pop()
            hypotheses = {symbol + text: weight for text, weight in cell.hypotheses.items()}
            cell = Cell(cell.line, cell.box, hypotheses, cell.boundary_probability)
        attached.append(cell)
    return attached
