"""Squared Mahalanobis distances, and their distribution under Gaussian and Student-t components."""

import numpy as np
from array_api_compat import array_namespace
lazy from scipy.special import betainc, betainccinv, betaincinv, gammainc, gammainccinv

from gaussmix.compute.backend import PreparedBatch, prepare_batch
from gaussmix.compute.batch import Array, Batch
from gaussmix.compute.parameters import MixtureParameters, assemble_parameters, compute_student_offsets

_MIN_BETA_QUANTILE = 1e-200  # keeps the quantiles of very heavy tails finite


def extract_gaussian(parameters: MixtureParameters, k: int) -> MixtureParameters:
    """A Gaussian of weight 1 with the mean and the covariance, or scale matrix, of component `k`."""
    return assemble_parameters(np.ones(1), parameters.means[[k]], parameters.covariances.take([k]))


def compute_squared_distances(prepared: PreparedBatch, parameters: MixtureParameters) -> Array:
    """From each component's mean, over each sample's observed values: (n_samples, n_components)."""
    if not prepared.batch.has_missing:
        return abs(2 * prepared.compute_log_joint(parameters.drop_normalizers()))
    columns = []
    for k in range(len(parameters)):
        component = extract_gaussian(parameters, k)
        completed = Batch(prepared.impute_missing(component))  # a value at its conditional mean adds no distance
        columns.append(compute_squared_distances(prepare_batch(completed, component), component))
    return array_namespace(*columns).concat(columns, axis=1)


def compute_log_joint(parameters: MixtureParameters, labels: np.ndarray | int, squares: np.ndarray) -> np.ndarray:
    """Log weight plus log density of the components `labels`, at these squared distances from their means."""
    if parameters.dofs is None:
        return parameters.log_normalizers[labels] - squares / 2
    dofs, n_features = parameters.dofs[labels], parameters.n_features
    log_peaks = parameters.log_normalizers + compute_student_offsets(parameters.dofs, n_features)
    return log_peaks[labels] - (dofs + n_features) / 2 * np.log1p(squares / dofs)


def compute_enclosed_mass(squared_distance: float, n_features: int, dof: float | None) -> float:
    """The probability of a squared distance of at most `squared_distance`. `dof` is None for a Gaussian."""
    if dof is None:
        return float(gammainc(n_features / 2, squared_distance / 2))
    return float(betainc(n_features / 2, dof / 2, squared_distance / (dof + squared_distance)))


def find_squared_distances(tail_masses: np.ndarray | float, n_features: int, dof: float | None) -> np.ndarray:
    """The squared distances that are exceeded with the probabilities `tail_masses`."""
    if dof is None:
        return 2 * gammainccinv(n_features / 2, tail_masses)
    # distance^2 / (dof + distance^2) follows a beta distribution. Its complement is inverted separately, for precision.
    fractions = betainccinv(n_features / 2, dof / 2, tail_masses)
    complements = betaincinv(dof / 2, n_features / 2, tail_masses)
    return dof * fractions / np.maximum(complements, _MIN_BETA_QUANTILE)
