"""Tells dots from commas by comparing them with each other.

In small hinted text, one font's dot can look like another font's comma. Within an image the font is fixed: equal
separators descend equally far below the baseline, and commas descend further than dots.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from gaussmix.digits.alphabet import CLASSES, DIGITS
from gaussmix.digits.cells import MAX_SEPARATOR_ODDS
from gaussmix.digits.decoding import Lattice

DOT, COMMA = CLASSES.index("."), CLASSES.index(",")

# In digit heights.
DESCENT_TOLERANCE = 0.025  # between two renderings of one glyph
MIN_DESCENT_DIFFERENCE = 0.06  # between a font's dot and its comma

MIN_CLUSTER_FRACTION = 0.8  # of the separators; with fewer in the clusters, descents are too noisy to use
DECISIVE_LOG_ODDS = 9.0
MAX_LOG_ODDS_SPREAD = 15.0  # about a cluster's median; with more, it contains both characters


class _Separator(NamedTuple):
    centre: float  # horizontal, in pixels
    descent: float
    log_odds: float  # of a comma against a dot
    is_decimal_mark: bool  # since it is not followed by exactly three digits


class _Cluster(NamedTuple):
    descent: float
    pooled_log_odds: float


def reclassify_separators(lattices: Mapping[int, Lattice]) -> dict[int, Lattice]:
    """Return new lattices for the phrases whose separators the rest of the image classifies better."""
    separators = {key: _find_separators(lattice) for key, lattice in lattices.items()}
    clusters = _cluster_separators([separator for group in separators.values() for separator in group])
    changed = {}
    for key, lattice in lattices.items():
        if any(_needs_update(separator, cluster) for separator in separators[key] for cluster in clusters):
            changed[key] = Lattice(lattice.candidates, _apply_clusters(lattice, separators[key], clusters))
    return changed


def _compute_log_odds(probabilities: np.ndarray) -> np.ndarray:
    return np.log((probabilities[..., COMMA] + 1e-9) / (probabilities[..., DOT] + 1e-9))


def _find_separators(lattice: Lattice) -> list[_Separator]:
    glyphs = lattice.unsplit.glyphs
    text = "".join(glyph.character for glyph in glyphs)
    separators = []
    for i in range(1, len(text) - 1):
        if text[i] in ".," and text[i - 1] in DIGITS and text[i + 1] in DIGITS:
            index = glyphs[i].candidate
            digit_count = len(list(takewhile(str.isdigit, text[i + 1 :])))
            log_odds = float(_compute_log_odds(lattice.probabilities[index]))
            centre, descent = (glyphs[i].left + glyphs[i].right) / 2, float(lattice.candidates.descents[index])
            separators.append(_Separator(centre, descent, log_odds, digit_count != 3))
    return separators


def _cluster_separators(separators: Sequence[_Separator]) -> list[_Cluster]:
    """Return up to two clusters of equal descent, the shallower first."""
    if len(separators) < 2:
        return []
    _, descents, log_odds, is_decimal_mark = map(np.array, zip(*separators, strict=True))
    first = _find_densest_window(descents, np.ones(len(descents), bool))
    is_distinct = np.abs(descents - np.median(descents[first])) > MIN_DESCENT_DIFFERENCE
    masks = [first, _find_densest_window(descents, is_distinct)] if is_distinct.any() else [first]
    if sum(mask.sum() for mask in masks) < MIN_CLUSTER_FRACTION * len(descents):
        return []
    masks.sort(key=lambda mask: descents[mask][0])
    medians = [float(np.median(log_odds[mask])) for mask in masks]
    spreads = (np.abs(log_odds[mask] - median).max() for mask, median in zip(masks, medians, strict=True))
    if max(spreads) > MAX_LOG_ODDS_SPREAD:
        return []
    pooled = list(medians)
    if len(masks) == 2 and medians[1] > max(medians[0], 0):
        pooled = [medians[0] - DECISIVE_LOG_ODDS, medians[1] + DECISIVE_LOG_ODDS]
    elif len(masks) == 1 and is_decimal_mark[first].any():
        # All separators are decimal marks, so the values are the same whichever character this is.
        pooled = [np.copysign(max(abs(medians[0]), DECISIVE_LOG_ODDS), medians[0])]
    centres = [float(np.median(descents[mask])) for mask in masks]
    return list(map(_Cluster, centres, pooled, strict=True))


def _find_densest_window(descents: np.ndarray, is_eligible: np.ndarray) -> np.ndarray:
    """Return a mask of the largest set of eligible descents that lie within the tolerance of one value."""
    ordered = np.sort(descents[is_eligible])
    counts = np.searchsorted(ordered, ordered + 2 * DESCENT_TOLERANCE) - np.arange(len(ordered))
    low = ordered[counts.argmax()]
    return is_eligible & (descents >= low) & (descents < low + 2 * DESCENT_TOLERANCE)


def _needs_update(separator: _Separator, cluster: _Cluster) -> bool:
    is_member = abs(separator.descent - cluster.descent) < DESCENT_TOLERANCE
    return is_member and separator.log_odds * np.sign(cluster.pooled_log_odds) < -math.log(MAX_SEPARATOR_ODDS)


def _apply_clusters(lattice: Lattice, separators: Sequence[_Separator], clusters: Sequence[_Cluster]) -> np.ndarray:
    """Return the lattice's probabilities, with each cluster's odds of a comma in place of its members' own."""
    probabilities = lattice.probabilities.copy()
    totals = probabilities[:, DOT] + probabilities[:, COMMA]
    offsets = lattice.candidates.tight_spans.mean(axis=1)[:, None] - [separator.centre for separator in separators]
    is_separator = np.abs(offsets).min(axis=1) < 0.25 * lattice.height  # or another segmentation of one
    for cluster in clusters:
        is_member = is_separator & (np.abs(lattice.candidates.descents - cluster.descent) < DESCENT_TOLERANCE)
        probabilities[is_member, DOT] = totals[is_member] / (1 + np.exp(cluster.pooled_log_odds))
        probabilities[is_member, COMMA] = totals[is_member] / (1 + np.exp(-cluster.pooled_log_odds))
    return probabilities
