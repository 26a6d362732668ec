"""How far each component has moved between two iterates."""

import numpy as np

from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY


def compute_divergences(old: MixtureParameters, new: MixtureParameters) -> np.ndarray:
    """Per component, KL(old || new) of the Gaussians plus half the squared change of the log weight.

    Weighted by the components' weights, they sum to about the least gain per sample of an EM step from `old` to `new`.
    """
    old_covariances, new_covariances = old.explicit_covariances, new.explicit_covariances
    scatter = old_covariances.add_outer_products(old.means - new.means)
    traces = new_covariances.compute_precisions().compute_traces(scatter)
    log_volume_ratios = new_covariances.log_determinants - old_covariances.log_determinants
    log_weight_ratios = np.log((new.weights + TINY) / (old.weights + TINY))
    return (traces - old.n_features + log_volume_ratios + log_weight_ratios**2) / 2
