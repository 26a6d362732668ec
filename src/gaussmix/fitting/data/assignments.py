"""How the samples' responsibilities are distributed: class sizes, certainty and entropy."""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.backend import prepare_batch
from gaussmix.compute.batch import Batch
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY, SufficientStatistics, compute_assignment_entropy
from gaussmix.fitting.data.dataset import ArrayDataset
from gaussmix.fitting.data.subsample import Subsample

_MAX_EXACT_ELEMENTS = 1_000_000  # responsibilities; for more, the subsample gives an estimate
_TABLE_ELEMENTS = 1 << 16


class AssignmentSummary(NamedTuple):
    """Per component, with any noise component last.

    Attributes:
        counts: the effective samples whose most probable component it is.
        mean_probabilities: those samples' mean responsibility for it.
        entropy: the total of -z ln z over all responsibilities z.
    """

    counts: np.ndarray
    mean_probabilities: np.ndarray
    entropy: float


def _select_samples(subsample: Subsample, n_components: int) -> Batch:
    """All samples if they are in memory and few enough, and otherwise the subsample. Weights are effective ones."""
    dataset = subsample.dataset
    if isinstance(dataset, ArrayDataset) and isinstance(X := dataset.block.X, np.ndarray):
        is_affordable = len(X) * n_components <= _MAX_EXACT_ELEMENTS
        if is_affordable and (dataset.labels is not None or not subsample.is_complete):
            weights = np.ones(len(X)) if dataset.block.weights is None else dataset.block.weights
            if dataset.has_missing:
                weights = weights * ~np.isnan(X).all(axis=1)
            return Batch(X, weights / dataset.weight_unit, dataset.has_missing, dataset.labels)
    return Batch(subsample.X, subsample.weights, dataset.has_missing)


def _sum_entropy(parameters: MixtureParameters, batch: Batch) -> float:
    (X, weights, has_missing, labels, _), total = batch, 0.0
    assert weights is not None
    block_size = max(256, _TABLE_ELEMENTS // len(parameters))
    for span in (slice(start, start + block_size) for start in range(0, len(X), block_size)):
        block = Batch(X[span], None, has_missing, None if labels is None else labels[span])
        table = prepare_batch(block, parameters).compute_responsibilities(parameters)
        total -= weights[span] @ np.vecdot(table, np.log(table + 1e-30))
    return float(total)


def summarize_assignments(
    parameters: MixtureParameters, statistics: SufficientStatistics, subsample: Subsample
) -> AssignmentSummary:
    """`statistics` are those of `parameters` on all samples. Where every assignment is certain, they save an E-step."""
    uncertainty = statistics.log_likelihood - statistics.classification_log_likelihood
    if uncertainty <= 1e-9 * statistics.total_weight and not parameters.noise:
        return AssignmentSummary(statistics.occupancy, np.ones(len(parameters)), 0.0)
    batch, n_classes = _select_samples(subsample, len(parameters)), len(parameters) + bool(parameters.noise)
    labels, probabilities, _ = prepare_batch(batch, parameters).assign_samples(parameters)
    labels %= n_classes  # noise is -1
    counts = np.bincount(labels, batch.weights, n_classes)
    mean_probabilities = np.bincount(labels, batch.weights * probabilities, n_classes) / (counts + TINY)
    is_plain = not (batch.has_missing or parameters.noise or parameters.dofs is not None)
    if is_plain and parameters.covariances.has_fused_kernel:
        entropy = max(compute_assignment_entropy(parameters, statistics), uncertainty)  # its bound, against rounding
    else:
        entropy = _sum_entropy(parameters, batch)
    return AssignmentSummary(counts, mean_probabilities, entropy)
