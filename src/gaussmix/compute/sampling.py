"""Draws samples from a mixture."""

import numpy as np

from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY
from gaussmix.compute.threads import map_in_threads

_BLOCK_ELEMENTS = 1 << 16


def draw_samples(
    parameters: MixtureParameters, n_samples: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Samples and their labels, for parameters without a noise component. Each label is drawn independently."""
    X = np.empty((n_samples, parameters.n_features))
    labels = np.zeros(n_samples, np.int64)
    thresholds = parameters.weights[:-1].cumsum()
    block_size = max(1, _BLOCK_ELEMENTS // parameters.n_features)
    starts = range(0, n_samples, block_size)
    # One generator per block, so that the samples do not depend on the number of threads.
    generators = [rng]
    if len(starts) > 1:
        generators = [np.random.Generator(np.random.SFC64(seed)) for seed in rng.integers(2**63, size=len(starts))]

    def draw_block(index: int) -> None:
        generator = generators[index]
        block = slice(starts[index], starts[index] + block_size)
        if len(thresholds):
            labels[block] = thresholds.searchsorted(generator.random(len(labels[block])), side="right")
        Z = generator.standard_normal(out=X[block])
        if parameters.dofs is not None:
            dofs = parameters.dofs[labels[block]]
            Z *= np.sqrt(dofs / np.maximum(generator.chisquare(dofs), TINY))[:, None]
        parameters.covariances.color(labels[block], parameters.means, Z)

    map_in_threads(draw_block, range(len(starts)))
    return X, labels
