"""Initial parameters for a fit in which some samples' components are known."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import linear_sum_assignment

from gaussmix.compute.backend import prepare_batch
from gaussmix.compute.batch import Batch
from gaussmix.compute.moments import compute_observed_means
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.distributions.validation import as_floats, move_to_host
from gaussmix.fitting.data.blocks import Block
from gaussmix.fitting.data.dataset import Dataset
from gaussmix.fitting.initialization.given import Start

_MAX_PER_BLOCK = 10_000  # labelled samples that the initialization reads


def as_labels(labels: ArrayLike, n_samples: int, n_components: int | None) -> np.ndarray:
    values = as_floats(move_to_host(labels), "labels")
    if values.shape != (n_samples,):
        raise ValueError(f"labels needs one label for each of {n_samples} samples; got shape {values.shape}.")
    limit = np.inf if n_components is None else n_components
    for index in np.flatnonzero(~((values == np.rint(values)) & (values >= -1) & (values < limit))):
        raise ValueError(
            f"labels must be -1 for unknown, or a component's index below n_components={n_components or 'auto'}, "
            f"but row {index} has {values[index]:g}."
        )
    return values.astype(np.int64)


def _select_labelled(block: Block) -> Batch:
    assert block.labels is not None
    indices = np.flatnonzero((block.labels >= 0) & (True if block.weights is None else block.weights > 0))
    indices = indices[:: len(indices) // _MAX_PER_BLOCK + 1]
    return Batch(block.copy_samples(indices).astype(float), None, True, block.labels[indices])


def _concatenate_batches(first: Batch, second: Batch) -> Batch:
    return Batch(np.concatenate([first.X, second.X]), None, True, np.concatenate([first.labels, second.labels]))  # type: ignore[list-item]


def propose_labelled_starts(dataset: Dataset, unsupervised: MixtureParameters) -> tuple[MixtureParameters, Start]:
    """The unsupervised fit with its components matched to the labels, and then its means moved to the labelled ones."""
    X, _, _, labels, _ = dataset.map_reduce(_select_labelled, _concatenate_batches)
    assert labels is not None
    size = len(unsupervised)
    responsibilities = prepare_batch(Batch(X, None, True), unsupervised).compute_responsibilities(unsupervised)
    agreement = np.array(list(map(partial(np.bincount, labels, minlength=size), responsibilities.T[:size]))).T
    matched = unsupervised.take(linear_sum_assignment(agreement, maximize=True)[1])
    means = matched.means.copy()
    for k in np.unique(labels):
        observed_means = compute_observed_means(X[labels == k])
        means[k] = np.where(np.isnan(observed_means), means[k], observed_means)
    return matched, Start(means)
