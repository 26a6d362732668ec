"""Truncated EM (after Salwig et al., arXiv 2501.12299): each sample is scored under a few candidate components.

A pass over all components labels the samples and finds each component's neighbours: the components that have some
responsibility for its samples. The samples are then sorted by label, so that a tile shares one list of candidates.
While the lists only grow, EM on them raises a lower bound on the likelihood at every step.
"""

import numpy as np

from gaussmix.compute.batch import MIN_TRUNCATED_COMPONENTS, SEARCH_CUTOFF, EStepOptions
from gaussmix.compute.cpu.layout import END_SAMPLE, FIRST_CANDIDATE, N_CANDIDATES
from gaussmix.compute.cpu.planning import estimate_sample_work
from gaussmix.compute.divergence import compute_divergences
from gaussmix.compute.parameters import MixtureParameters

MIN_RESPONSIBILITY = 1e-3  # that makes a component a neighbour
_MAX_COMPONENTS = 8192  # the neighbours take a byte per pair of components
_MIN_SAMPLES_PER_COMPONENT = 8  # with fewer, most of each strip is padding
_MIN_WORK = 10_000_000  # multiply-adds in a pass over all components
# A neighbour's samples lie at squared distances of up to about n_features + _NEIGHBOUR_MARGIN. Once a component's move
# changes their scores by this variance, its neighbours are unknown.
_NEIGHBOUR_MARGIN, _MAX_SCORE_VARIANCE = 14.0, 3.0
_MAX_MOVED_FRACTION = 1 / 16


def is_truncated(parameters: MixtureParameters, options: EStepOptions, n_samples: int) -> bool:
    """Whether `options` permit truncation, and it would save time."""
    if len(parameters) < MIN_TRUNCATED_COMPONENTS or options.cutoff < SEARCH_CUTOFF or options.hard:
        return False
    if len(parameters) > min(_MAX_COMPONENTS, n_samples // _MIN_SAMPLES_PER_COMPONENT):
        return False
    return n_samples * estimate_sample_work(parameters.covariances.values.shape) >= _MIN_WORK


class CandidateLists:
    """The candidates of the samples of each label, for parameters near `reference`.

    Attributes:
        values: the lists in the kernel's layout, for samples that are sorted by label.
    """

    def __init__(self, reference: MixtureParameters, labels: np.ndarray, neighbours: np.ndarray) -> None:
        self._reference, self._neighbours = reference, neighbours
        self._end_samples = np.bincount(labels, minlength=len(reference)).cumsum()
        self._has_moved = np.zeros(len(reference), bool)
        np.fill_diagonal(neighbours, True)
        self._build_lists()

    def update_lists(self, parameters: MixtureParameters) -> bool:
        """Make each component that has moved a neighbour of all. Return False if new lists would be faster."""
        if parameters.covariances.values.shape != self._reference.covariances.values.shape:
            return False
        divergences = compute_divergences(self._reference, parameters)
        score_variances = 2 * divergences * (1 + _NEIGHBOUR_MARGIN / parameters.n_features)
        has_moved = self._has_moved | ~(score_variances < _MAX_SCORE_VARIANCE)
        if has_moved.mean() > _MAX_MOVED_FRACTION:
            return False
        if (has_moved != self._has_moved).any():
            self._has_moved = has_moved
            self._neighbours[has_moved] = self._neighbours[:, has_moved] = True
            self._build_lists()
        return True

    def _build_lists(self) -> None:
        n_components = len(self._neighbours)
        labels, candidates = np.divmod(np.flatnonzero(self._neighbours), n_components)
        counts = np.bincount(labels)
        list_starts = (counts + FIRST_CANDIDATE).cumsum() - (counts + FIRST_CANDIDATE)
        self.values = np.empty(len(candidates) + FIRST_CANDIDATE * n_components, np.int64)
        self.values[list_starts + END_SAMPLE] = self._end_samples
        self.values[list_starts + N_CANDIDATES] = counts
        self.values[np.arange(len(candidates)) + FIRST_CANDIDATE * (labels + 1)] = candidates
