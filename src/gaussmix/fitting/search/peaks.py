"""Finds a compact cluster inside a wide component, which no projection shows."""

import math
from typing import NamedTuple

import numpy as np

MIN_SAMPLE_COUNT = 500  # in a smaller component such a cluster would have too few samples to count
_PEAK_CELL_COUNT = 4.0  # the samples that a Gaussian puts in its densest cell
_MIN_SURPRISE = 8.0  # in log-likelihood, beyond the log of the number of cells
_GRID_OFFSETS = 0.0, 0.5


class Peak(NamedTuple):
    """The samples of a grid cell, and that cell's width in standard deviations."""

    members: np.ndarray
    cell_width: float


def find_density_peak(whitened: np.ndarray, support: np.ndarray) -> Peak | None:
    """The cell that holds the most improbable excess of samples (n_samples, n_features) over a standard Gaussian's."""
    total, n_features = support.sum(), whitened.shape[1]
    width = math.sqrt(2 * math.pi) * (_PEAK_CELL_COUNT / max(total, 1.0)) ** (1 / n_features)
    multipliers = np.sqrt(np.arange(n_features) + math.pi) * 1.37 ** (np.arange(n_features) % 7)  # a hash of the cell
    best_surprise, best = math.log(len(support)) + _MIN_SURPRISE, None
    for offset in _GRID_OFFSETS:
        keys = np.floor(whitened / width + offset) @ multipliers
        order = np.argsort(keys)
        starts = np.flatnonzero(np.diff(keys[order], prepend=-np.inf))
        counts = np.add.reduceat(support[order], starts)
        cell = int(counts.argmax())
        members = order[starts[cell] : starts[cell + 1] if cell + 1 < len(starts) else None]
        centre = whitened[members].mean(axis=0)
        expected = _PEAK_CELL_COUNT * math.exp(-min(float(centre @ centre) / 2, 2.0))
        surprise = counts[cell] * math.log(max(counts[cell], expected) / expected) - counts[cell] + expected
        if surprise > best_surprise and counts[cell] < total / 4:
            best_surprise, best = surprise, Peak(members, width)
    return best
