"""Recognizes the phrases of a page: classifies their candidate glyphs, and decodes them into cells."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import batched

import numpy as np

from gaussmix.digits.alphabet import CLASSES, OTHER
from gaussmix.digits.cells import Cell, PageContext, attach_currency_symbols, build_cells, is_printed_array
from gaussmix.digits.decoding import Lattice, Word
from gaussmix.digits.glyphs import Candidates, segment_line
from gaussmix.digits.layout import Phrase
from gaussmix.digits.model import ReaderModel, embed_patches
from gaussmix.digits.separators import reclassify_separators
from gaussmix.digits.spacing import Spacing, split_words

MIN_ADAPTATION_PROBABILITY = 0.99
PHRASES_PER_EMBEDDING_BATCH, PHRASES_PER_SCORING_BATCH = 64, 512  # these bound the memory


def build_lattices(phrases: Sequence[Phrase], model: ReaderModel, classifier: str) -> dict[int, Lattice]:
    """Return the lattice of each readable phrase, by its index."""
    foregrounds = {index: phrase.foreground for index, phrase in enumerate(phrases) if phrase.foreground is not None}
    candidates: dict[int, Candidates] = {}
    for indices in batched(foregrounds, PHRASES_PER_EMBEDDING_BATCH, strict=False):
        batch = [segment_line(foregrounds[index]) for index in indices]
        embedding = embed_patches(model.layers, np.concatenate([line.features for line in batch]))
        for index, line, features in zip(indices, batch, _split_by_phrase(embedding, batch), strict=True):
            if len(features):
                candidates[index] = line._replace(features=features)
    return _classify_candidates(candidates, model, classifier)


def _split_by_phrase(rows: np.ndarray, batch: Sequence[Candidates]) -> list[np.ndarray]:
    return np.split(rows, np.cumsum([len(line.spans) for line in batch[:-1]], dtype=int))


def _classify_candidates(
    candidates: Mapping[int, Candidates], model: ReaderModel, classifier: str
) -> dict[int, Lattice]:
    lattices: dict[int, Lattice] = {}
    for indices in batched(candidates, PHRASES_PER_SCORING_BATCH, strict=False):
        batch = [candidates[index] for index in indices]
        probabilities = model.probabilities(np.concatenate([line.features for line in batch]), classifier)
        for index, rows in zip(indices, _split_by_phrase(probabilities, batch), strict=True):
            lattices[index] = Lattice(candidates[index], rows)
    return lattices


def refine_lattices(
    lattices: dict[int, Lattice], model: ReaderModel, classifier: str, adapt: bool
) -> dict[int, Lattice]:
    """Reclassify uncertain glyphs by the confident ones: a table is nearly always in one font."""
    if adapt and classifier != "neighbors":
        lattices = lattices | _reclassify_with_adaptation(lattices, model, classifier)
    return lattices | reclassify_separators(lattices)


def _reclassify_with_adaptation(
    lattices: Mapping[int, Lattice], model: ReaderModel, classifier: str
) -> dict[int, Lattice]:
    uncertain, features, labels = {}, [], []
    for index, lattice in lattices.items():
        hypotheses, glyphs, _ = lattice.unsplit
        if any(glyph.character == OTHER and glyph.probability > 0.9 for glyph in glyphs):
            continue
        confident = [glyph for glyph in glyphs if glyph.probability > MIN_ADAPTATION_PROBABILITY]
        features += [lattice.candidates.features[glyph.candidate] for glyph in confident]
        labels += [CLASSES.index(glyph.character) for glyph in confident]
        *other_scores, best_score = sorted(hypotheses.values()) or [0.0]
        if best_score <= 50 * (sum(other_scores) + 1e-3):
            uncertain[index] = lattice.candidates
    if not (uncertain and labels):
        return {}
    return _classify_candidates(uncertain, model.adapted(np.array(features, np.float64), np.array(labels)), classifier)


def decode_cells(
    phrases: Mapping[int, Phrase], lattices: Mapping[int, Lattice], decimal: str | None, text_height: float
) -> list[Cell]:
    """Return the cells of `phrases`, in reading order. Both mappings are keyed by the phrase's index."""
    spacing = Spacing(list(lattices.values()))
    indices_by_line = defaultdict(list)
    for index, phrase in phrases.items():
        indices_by_line[phrase.line].append(index)
    words: dict[int, list[Word]] = defaultdict(list)
    for index, lattice in lattices.items():
        is_whole_line = len(indices_by_line[phrases[index].line]) == 1
        words[index] = split_words(lattice, spacing, is_whole_line)
    lines = ([word for index in indices for word in words[index]] for indices in indices_by_line.values())
    context = PageContext(decimal, text_height, is_printed_array(lines))
    cells: list[Cell] = []
    for index, phrase in phrases.items():
        if index in lattices:
            cells += build_cells(phrase, words[index], lattices[index].height, context)
        else:
            cells.append(Cell(phrase.line, phrase.box))
    if context.is_array:
        cells = [cell for cell in cells if not _is_detached_comma(cell, text_height)]
    return attach_currency_symbols(cells)


def _is_detached_comma(cell: Cell, text_height: float) -> bool:
    """Return whether `cell` may be a comma after a number's padding, which has no baseline to identify it by."""
    left, top, right, bottom = cell.box
    size = max(right - left, bottom - top)
    return size < (0.8 if cell.text else 1) * text_height
