"""Decodes scored candidates into text: chooses the segmentation, and keeps the alternative hypotheses."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gaussmix.digits.alphabet import CLASSES, MISSEGMENTED, NOISE, OTHER
from gaussmix.digits.glyphs import Candidates

BEAM_WIDTH = 8
MISSEGMENTATION_SCALE, MISSEGMENTATION_EXPONENT = 0.001, 0.7
MIN_GLYPH_PROBABILITY = 3e-5


class Glyph(NamedTuple):
    character: str
    first_segment: int
    end_segment: int
    left: float  # pixels
    right: float
    candidate: int
    probability: float


class Word(NamedTuple):
    hypotheses: dict[str, float]  # the score of each possible text
    glyphs: tuple[Glyph, ...]  # of the best hypothesis
    boundary_probability: float = 1.0  # that the word's start and end are right


class Lattice:
    """Every likely glyph of one phrase."""

    def __init__(self, candidates: Candidates, probabilities: np.ndarray) -> None:
        self.candidates, self.probabilities, self.height = candidates, probabilities, candidates.height
        self.segment_count = int(candidates.segments[-1, 1]) if len(candidates.segments) else 0
        self.glyphs_by_start: dict[int, list[Glyph]] = defaultdict(list)
        # A missegmented span can resemble a glyph, but seldom perfectly, so even a small probability of it counts.
        missegmented = CLASSES.index(MISSEGMENTED)
        penalties = (1 + probabilities[:, [missegmented]] / MISSEGMENTATION_SCALE) ** MISSEGMENTATION_EXPONENT
        scores = probabilities / penalties
        scores[:, missegmented] = 0
        rows, labels = np.nonzero(scores > MIN_GLYPH_PROBABILITY)
        fields = labels, candidates.segments[rows], candidates.tight_spans[rows], rows, scores[rows, labels]
        for label, (first, end), (left, right), row, score in zip(*(field.tolist() for field in fields), strict=True):
            self.glyphs_by_start[first].append(Glyph(CLASSES[label], first, end, left, right, row, score))
        self.unsplit = self.decode_word(0, self.segment_count)

    def decode_word(self, first: int, end: int) -> Word:
        """Run a beam search over a range of segments. Paths that spell the same text count once, at their best."""
        beams: dict[int, dict[str, tuple[float, tuple[Glyph, ...]]]] = defaultdict(dict)
        beams[first][""] = (1.0, ())
        for segment in range(first, end):
            if segment not in beams:
                continue
            paths = sorted(beams.pop(segment).items(), key=lambda path: -path[1][0])[:BEAM_WIDTH]
            _, (best_score, _) = paths[0]
            for glyph in self.glyphs_by_start[segment]:
                for text, (score, glyphs) in paths:
                    extended_score = score * glyph.probability
                    if extended_score < best_score * MIN_GLYPH_PROBABILITY:
                        break
                    is_omitted = glyph.character == NOISE or (glyph.character == OTHER and text.endswith(OTHER))
                    extended_text = text if is_omitted else text + glyph.character
                    beam = beams[glyph.end_segment]
                    if extended_text not in beam or beam[extended_text][0] < extended_score:
                        beam[extended_text] = (extended_score, (*glyphs, glyph))
        _, best_path = max(beams[end].values(), key=lambda path: path[0], default=(0.0, ()))
        hypotheses = {text: score for text, (score, _) in beams[end].items()}
        return Word(hypotheses, tuple(glyph for glyph in best_path if glyph.character != NOISE))
