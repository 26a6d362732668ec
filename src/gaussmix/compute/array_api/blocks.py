"""What the Array API backend needs from each covariance form, on one block of samples.

Per-sample arrays have the shape (slab, component, sample). A sum over one long run of samples would keep few of a GPU's
cores busy, and equal slabs keep all of them busy.
"""

from typing import NamedTuple, Protocol

import numpy as np

from gaussmix.compute.batch import Array, Dtype
from gaussmix.compute.origins import MAX_EXTENTS, find_shared_origin
from gaussmix.compute.parameters import MixtureParameters


class Block(Protocol):
    """A block of samples under one set of parameters.

    Attributes:
        half_distances: half the squared Mahalanobis distances of the observed values.
        missing_offsets: what marginalizing the missing values adds to the log normalizers.
    """

    half_distances: Array
    missing_offsets: Array | float

    def sum_moments(self, responsibilities: Array, moment_weights: Array) -> tuple[Array, Array]:
        """Sums of x - origin, (n_components, n_features), and of its products, in the layout of the second moments.

        Observed and imputed values are weighted by `moment_weights`, and conditional covariances by `responsibilities`.
        """

    def impute(self, responsibilities: Array) -> Array:
        """The expected samples: (n_samples, n_features)."""


class BlockPlan(NamedTuple):
    """The size of a form's blocks: the elements per sample of its largest array, and the samples per slab."""

    elements_per_sample: int
    slab_size: int | None


class Evaluator(Protocol):
    """Parameters on the device and in the dtype of an array `like`, which blocks of samples have too.

    `origins` is (n_components, n_features), or (1, n_features) if all share one.
    """

    origins: np.ndarray
    plan: BlockPlan

    def evaluate_block(self, X: Array, n_slabs: int) -> Block: ...


def choose_origins(
    parameters: MixtureParameters, has_missing: bool, inverse_scales: np.ndarray, dtype: Dtype = "float64"
) -> np.ndarray:
    """One origin for all components if that is precise enough in `dtype`, and otherwise each component's mean.

    `inverse_scales`, of shape (n_components, n_features), are one over the conditional standard deviations.
    """
    means = parameters.means
    shared = find_shared_origin(means)
    is_far = (np.abs(means - shared) * inverse_scales).max() > MAX_EXTENTS[dtype]
    return means if has_missing or is_far else shared
