"""Operations on a mixture's noise component, which has a constant density and no location."""

import numpy as np

from gaussmix.compute.covariance.base import Selection
from gaussmix.compute.parameters import MixtureParameters, NoiseComponent, assemble_parameters


def remove_noise(parameters: MixtureParameters) -> MixtureParameters:
    """The other components, with weights that sum to 1."""
    if parameters.noise is None:
        return parameters
    total = parameters.weights.sum()
    if total == 0:
        raise ValueError("The mixture has noise_weight=1, so its components describe no samples.")
    return assemble_parameters(parameters.weights / total, parameters.means, parameters.covariances, parameters.dofs)


def select_noise_features(noise: NoiseComponent | None, features: Selection) -> NoiseComponent | None:
    return noise and noise._replace(log_widths=noise.log_widths.take(features))


def transform_noise(noise: NoiseComponent | None, matrix: np.ndarray) -> NoiseComponent | None:
    """The box whose covariance has the determinant of the transformed box's.

    Its density is exact for an invertible `matrix` and for one that selects and scales features.
    """
    if noise is None:
        return None
    edges = matrix * np.exp(noise.log_widths)
    widths = np.linalg.norm(edges, axis=1)
    singular_values = np.linalg.svdvals(edges / widths[:, None])
    return noise._replace(log_widths=np.log(widths) + np.log(singular_values).mean())


def has_same_noise(first: NoiseComponent | None, second: NoiseComponent | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.weight == second.weight and np.array_equal(first.log_widths, second.log_widths)
