"""Groups samples by their pattern of missing values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gaussmix.compute.jit import Indices


class MissingPatterns(NamedTuple):
    """The missing values of samples that are sorted by pattern."""

    pattern_indices: Indices  # per sample
    sample_ends: Indices  # per pattern, one past its last sample
    feature_bounds: Indices  # pattern p lacks features[feature_bounds[p]:feature_bounds[p + 1]]
    features: Indices


def find_missing_patterns(is_missing: np.ndarray) -> tuple[np.ndarray, MissingPatterns]:
    """The sample order that groups equal rows of an (n_samples, n_features) mask, and the patterns in that order."""
    keys = np.packbits(is_missing, axis=1)
    order = np.lexsort(keys.T)
    keys = keys[order]
    is_first = np.concatenate([[True], (keys[1:] != keys[:-1]).any(axis=1)])
    starts = np.flatnonzero(is_first)
    masks = is_missing[order[starts]]
    feature_bounds = np.concatenate([[0], np.cumsum(masks.sum(axis=1))])
    features = np.flatnonzero(masks) % is_missing.shape[1]
    return order, MissingPatterns(np.cumsum(is_first) - 1, np.append(starts[1:], len(order)), feature_bounds, features)


def iterate_missing_patterns(X: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each pattern of missing values, yield the indices of its samples and of its observed features."""
    is_missing = np.isnan(X)
    order, patterns = find_missing_patterns(is_missing)
    for members in np.split(order, patterns.sample_ends[:-1]):
        yield members, np.flatnonzero(~is_missing[members[0]])
