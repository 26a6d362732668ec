"""Splits a phrase into words by the pitch of the image's digits."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, product
from statistics import median_low

import numpy as np

from gaussmix.digits.alphabet import CURRENCIES, DIGITS, MIDDLE_DOT, MISSEGMENTED, OTHER, PIPE
from gaussmix.digits.decoding import Glyph, Lattice, Word
from gaussmix.digits.glyphs import MIN_DIGIT_PIXELS

MIN_INTEGER_FACTOR = 0.05
UNDERSIZED_TEXT_SCORE = 0.1  # what a hypothesis competes with, in text smaller than any that the model was trained on
SMALL_TEXT_PIXELS = 7.5  # below this digit height, a dot can vanish between its neighbours

# In digit heights. The pitch is the distance between the centres of adjacent digits.
MIN_SPACE_GAP, CELL_GAP = 0.28, 0.85  # a narrower gap is never a space, and a wider one separates cells
TYPICAL_DIGIT_GAP, MAX_DIGIT_GAP = 0.15, 0.35  # between digits other than 1, with no space
MIN_SPACE_ADVANCE, ADVANCE_TOLERANCE = 0.18, 0.018  # a space adds more than this to the pitch
UNSPACED_MARGIN, MIN_UNSPACED_PHRASES = 0.05, 8  # and this much more, if so many phrases have no clear space
MAX_THIN_SPACE = 0.3
MAX_GROUP_SPACE = 0.8  # in pitches; a monospaced font's space is 1
MIN_DOT_ADVANCE, DOT_ADVANCE_TOLERANCE = 0.16, 0.02

_GROUPABLE = re.compile(r"[-+($€£]*([1-9]\d{3,20})([.,]\d+)?[%€)]*")


class Spacing:
    """The pitch of an image's digits. Gaps alone are unreliable: the gap in 11 can be wider than a space."""

    def __init__(self, lattices: Sequence[Lattice]) -> None:
        widths, separator_distances, distances = [], [], defaultdict(list)
        for lattice in lattices:
            glyphs = lattice.unsplit.glyphs
            widths += [
                (glyph.right - glyph.left) / lattice.height for glyph in glyphs if glyph.character in "023456789"
            ]
            for left, right in pairwise(glyphs):
                if left.character in DIGITS and right.character in DIGITS:
                    distances[_get_pair_kind(left, right)].append(_measure_distance(left, right) / lattice.height)
                elif left.character in "02345689" and right.character in ".,":
                    separator_distances.append(_measure_distance(left, right) / lattice.height)
        width = self.digit_width = median_low(widths) if widths else 0.66
        samples = distances[False, False] or [distance for group in distances.values() for distance in group]
        self.pitch = median_low(samples) if samples else np.inf
        # No space precedes a separator, so its distance bounds the pitch of a terminal with wide letter spacing.
        max_pitch = max(width + MAX_DIGIT_GAP, 1.1 * median_low(separator_distances or [0]))
        if self.pitch > max_pitch:  # most pairs contain a space
            self.pitch = min([*samples, np.inf])
        if self.pitch > max_pitch or (len(samples) < 4 and self.pitch < width + TYPICAL_DIGIT_GAP):
            self.pitch = width + TYPICAL_DIGIT_GAP
        # Positive in a monospaced font, where a comma has the advance of a digit.
        self.monospace_margin = median_low(separator_distances) - 0.82 * self.pitch if separator_distances else -1.0
        # In some fonts the 1 is narrow, or off centre.
        pitch_beside_one = median_low(distances[True, False] + distances[False, True] or [self.pitch])
        narrowing = self.pitch - pitch_beside_one if pitch_beside_one < 0.85 * self.pitch else 0.0
        self.pitches = {kind: self.pitch - sum(kind) * narrowing for kind in product((False, True), repeat=2)}
        for kind, group in distances.items():
            if len(group) > 2 and any(kind):
                self.pitches[kind] = min(median_low(group), 1.1 * self.pitch)
        # With too few pairs to measure, a gap beside a 1 that no font has is a space.
        max_gaps = {(False, True): self.pitch - width + 0.26, (True, False): self.pitch - width + 0.36}
        self.max_gaps = {kind: gap for kind, gap in max_gaps.items() if len(distances[kind]) < 5}
        self.margin = 0.0
        if len(lattices) >= MIN_UNSPACED_PHRASES and not any(map(self._has_clear_space, lattices)):
            self.margin = UNSPACED_MARGIN

    def _has_clear_space(self, lattice: Lattice) -> bool:
        glyphs = lattice.unsplit.glyphs
        return any(
            _is_inside_number(left, right) and self.estimate_space(previous, left, right, lattice.height) > 0.99
            for previous, left, right in zip((None, *glyphs), glyphs, glyphs[1:], strict=False)
        )

    def estimate_space(self, previous: Glyph | None, left: Glyph, right: Glyph, height: float) -> float:
        """Return the probability of a space between `left` and `right`; `previous` is the glyph before `left`."""
        gap, distance = (right.left - left.right) / height, _measure_distance(left, right) / height
        if PIPE in (left.character, right.character):
            return 1.0
        if left.character == "[" and previous and previous.character in "[(":  # the score of array( must not count
            return 1.0
        if gap < MIN_SPACE_GAP:
            return 0.0
        if left.character in DIGITS and right.character in DIGITS:
            kind = _get_pair_kind(left, right)
            excess = min(distance - self.pitches[kind] - MIN_SPACE_ADVANCE, gap - MIN_SPACE_GAP)
            excess = max(excess, gap - self.max_gaps.get(kind, math.inf))
        elif left.character == "," and previous and right.character in DIGITS:
            asymmetry = distance - _measure_distance(previous, left) / height
            excess = min(asymmetry - MIN_SPACE_ADVANCE, distance - self.pitch, -2 * self.monospace_margin)
            excess = max(excess, distance - 1.5 * self.pitch)
        elif left.character in DIGITS + ",%)" and right.character in "-+($£":  # 2024-01 has gaps too, if monospaced
            excess = gap - (0.65 if self.monospace_margin > 0 else max(0.32, self.pitch - self.digit_width + 0.17))
        elif left.character in "-+" and not previous:  # TeX's minus is as wide as a digit and a space
            excess = gap - 0.65
        elif OTHER in (left.character, right.character) or left.character in "%)":
            excess = min(gap - 0.36, distance - 1.1 * self.pitch)
        else:
            excess = min(gap - 0.45, distance - 1.35 * self.pitch)
        excess -= self.margin * _is_inside_number(left, right)
        return _apply_sigmoid(excess / ADVANCE_TOLERANCE)

    def estimate_hidden_dot(self, word: Word, height: float) -> float:
        """Return the probability that the digits of `word` are far enough apart to have a dot between them."""
        pairs = list(pairwise(glyph for glyph in word.glyphs if glyph.character in DIGITS))
        excesses = [_measure_distance(*pair) / height - self.pitches[_get_pair_kind(*pair)] for pair in pairs]
        # A dot that is merged into a digit moves that digit's centre, and so widens the pairs on both sides.
        excess = max([0, *excesses, *map(sum, pairwise(excesses))])
        return _apply_sigmoid((excess - MIN_DOT_ADVANCE) / DOT_ADVANCE_TOLERANCE)


def _apply_sigmoid(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def _get_pair_kind(left: Glyph, right: Glyph) -> tuple[bool, bool]:
    return left.character == "1", right.character == "1"


def _is_inside_number(left: Glyph, right: Glyph) -> bool:
    """Return whether a space between the two glyphs would change a number's value."""
    return left.character in DIGITS + ".," and right.character in DIGITS


def _measure_distance(left: Glyph, right: Glyph) -> float:
    return (right.left + right.right - left.left - left.right) / 2


def _find_group_starts(glyphs: Sequence[Glyph]) -> range:
    """Return the indices at which thousands separators would stand, if `glyphs` are a single number."""
    match = _GROUPABLE.fullmatch("".join(glyph.character for glyph in glyphs))
    return range(match.end(1) - 3, match.start(1), -3) if match else range(0)


def _insert_group_spaces(text: str) -> str:
    if match := _GROUPABLE.fullmatch(text):
        return text[: match.start(1)] + f"{int(match[1]):_}".replace("_", " ") + text[match.end(1) :]
    return text


def _discount_hypotheses(word: Word, spacing: Spacing, height: float) -> Word:
    """Discount undersized text, and integers that may have lost a dot: a digit that a dot touches still scores well."""
    hypotheses = dict(word.hypotheses)
    if height < MIN_DIGIT_PIXELS:
        hypotheses[MISSEGMENTED] = UNDERSIZED_TEXT_SCORE
    for text, score in word.hypotheses.items():
        digits = text.strip("-+()%$€£")
        if len(digits) < 2 or not digits.isdigit():
            continue
        dotted_texts = (other for other in word.hypotheses if other != text and _remove_dots(other) == text)
        dot_score = max(map(word.hypotheses.__getitem__, dotted_texts), default=0.0)
        hypotheses[text] *= max(1 - dot_score / score, MIN_INTEGER_FACTOR)
        if height < SMALL_TEXT_PIXELS or digits[0] == "0":
            dot_probability = spacing.estimate_hidden_dot(word, height)
            hypotheses[text] *= 1 - dot_probability
            if not dot_score:
                hypotheses[MISSEGMENTED] = hypotheses.get(MISSEGMENTED, 0) + score * dot_probability
    return word._replace(hypotheses=hypotheses)


def _remove_dots(text: str) -> str:
    return text.replace(".", "").replace(MIDDLE_DOT, "")


def split_words(lattice: Lattice, spacing: Spacing, is_whole_line: bool) -> list[Word]:
    """Return the words of a phrase. A currency or percent sign stays with its number across a space."""
    glyphs, height = lattice.unsplit.glyphs, lattice.height
    triples = enumerate(zip((None, *glyphs), glyphs, glyphs[1:], strict=False), start=1)
    spaces = {i: spacing.estimate_space(previous, left, right, height) for i, (previous, left, right) in triples}

    # 12 345 is one number if its space is thin, or if the font is proportional and wider gaps separate the cells.
    group_starts = _find_group_starts(glyphs)
    max_distance = spacing.pitch + (MAX_THIN_SPACE if is_whole_line else MAX_GROUP_SPACE * spacing.pitch)
    is_grouped = False
    if all(_measure_distance(glyphs[i - 1], glyphs[i]) < max_distance * height for i in group_starts):
        is_grouped = any(spaces[i] > 0.5 for i in group_starts)
        spaces = {i: space for i, space in spaces.items() if i not in group_starts}

    starts, probabilities = [0], [1.0]
    for i, space in spaces.items():
        left, right = glyphs[i - 1], glyphs[i]
        is_prefix = left.character in CURRENCIES and starts[-1] == i - 1
        is_suffix = left.character in DIGITS and right.character in "%€"
        if is_prefix or is_suffix:
            continue
        changes_value = _is_inside_number(left, right)
        if changes_value:
            probabilities[-1] = min(probabilities[-1], max(space, 1 - space))
        if space > 0.5:
            starts.append(i)
            probabilities.append(space if changes_value else 1.0)
    if len(starts) > 1:
        borders = [0, *(glyphs[start].first_segment for start in starts[1:]), lattice.segment_count]
        words = [lattice.decode_word(first, end) for first, end in pairwise(borders)]
    elif is_grouped:
        hypotheses = {_insert_group_spaces(text): score for text, score in lattice.unsplit.hypotheses.items()}
        words = [Word(hypotheses, glyphs)]
    else:
        words = [lattice.unsplit]
    return [
        _discount_hypotheses(word, spacing, height)._replace(boundary_probability=probability)
        for word, probability in zip(words, probabilities, strict=True)
    ]
