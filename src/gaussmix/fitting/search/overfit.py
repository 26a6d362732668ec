"""How much of a candidate's log-likelihood is overfit: to a subsample, or to few samples."""

import math

import numpy as np

from gaussmix.fitting.m_step.structured import StructuredMStep

_HEAPED_DISPERSION = 3.0  # the excess, if every value were heaped


def count_component_parameters(m_step: StructuredMStep) -> int:
    """The free parameters that one more component adds."""
    return m_step.count_parameters(2) - m_step.count_parameters(1)


def compute_null_gain(m_step: StructuredMStep) -> float:
    """The most that one more component gains by chance: three times its expectation, and a margin for the search."""
    return 1.5 * count_component_parameters(m_step) + 8


def estimate_subsample_overfit(m_step: StructuredMStep, weights_per_sample: np.ndarray) -> np.ndarray:
    """Per component, the chance gain that is due to each sample standing for several."""
    return compute_null_gain(m_step) * np.maximum(weights_per_sample - 1, 0)


def estimate_heaping_overfit(n_parameters: int, n_samples: float, heaped_fraction: float) -> float:
    """Heaped counts are overdispersed even after smoothing, so the BIC's penalty is scaled as in quasi-likelihood."""
    return _HEAPED_DISPERSION * heaped_fraction * n_parameters * math.log(n_samples) / 2


def estimate_component_overfit(m_step: StructuredMStep, support: np.ndarray) -> np.ndarray:
    """Per component, the optimism of its own covariance beyond the asymptotic one (the correction in AICc)."""
    structure = m_step.structure
    if structure.is_shared or m_step.prior:
        return np.zeros(support.shape)
    dimension = (
        m_step.n_features if structure.orientation == "V" else 1 / m_step.n_features if structure.shape != "V" else 1
    )
    return (count_component_parameters(m_step) - 1) * (dimension + 2) / np.maximum(support - dimension - 2, 2)


def estimate_shared_overfit(m_step: StructuredMStep, n_components: int, n_samples: float) -> float:
    """The same correction for what the components' covariances share, as in a regression on their labels."""
    structure = m_step.structure
    if "E" not in structure.letters or m_step.prior:
        return 0.0
    dimension = m_step.n_features if structure.orientation == "E" else 1
    count = m_step.count_parameters(n_components)
    if not structure.is_shared:
        count -= n_components * count_component_parameters(m_step) - 1
    return count * (n_components + dimension + 1) / max(n_samples - n_components - dimension - 1, 1)
