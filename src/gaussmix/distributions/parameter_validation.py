"""The checks on parameters that users supply."""

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.compute.covariance import (
    Covariance,
    DiagonalCovariance,
    ExplicitCovariance,
    FullCovariance,
    LowRankCovariance,
)
from gaussmix.compute.parameters import MixtureParameters, NoiseComponent, create_parameters
from gaussmix.distributions.validation import as_floats, as_number

_MAX_ASYMMETRY = 1e-6  # in correlations; allows for a matrix that was computed in float32
_MIN_PARTIAL_VARIANCE = 1e-15  # relative to the feature's variance; below it the matrix counts as singular


def as_parameter(values: ArrayLike, name: str) -> np.ndarray:
    """A finite float64 copy."""
    array = np.array(as_floats(values, name), float, order="C")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds {array[~np.isfinite(array)][0]}.")
    return array


def as_shaped_parameter(values: ArrayLike, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = as_parameter(values, name)
    if array.shape != shape:
        raise ValueError(f"The parameter '{name}' should have the shape of {shape}, but got {array.shape}.")
    return array


def check_probabilities(probabilities: np.ndarray, name: str, total: float = 1.0) -> None:
    if probabilities.ndim != 1 or (probabilities < 0).any() or abs(probabilities.sum() - total) > 1e-6:
        raise ValueError(f"{name} must be numbers that are not negative and sum to {total:g}; got {probabilities}.")


def freeze_array(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def create_checked_parameters(
    weights: np.ndarray,
    means: np.ndarray,
    covariances: Covariance,
    name: str,
    *,
    dofs: np.ndarray | None = None,
    noise: NoiseComponent | None = None,
) -> MixtureParameters:
    """Factorize the covariances, or say which is invalid. `name` may have a {} for the component's index.

    Full matrices without correlations become diagonal ones.
    """
    if isinstance(covariances, FullCovariance):
        covariances = _simplify_symmetric(covariances, name)
    parameters = create_parameters(weights, means, covariances, dofs=dofs, noise=noise)
    if parameters and _is_regular(parameters.covariances):
        return parameters
    k = next(k for k in range(len(means)) if not _is_regular(covariances.take([k]).factorize()))
    invalid = covariances.take([k])
    eigenvalues = np.linalg.eigvalsh(invalid.values) if isinstance(invalid, FullCovariance) else invalid.values[:, 0]
    smallest = eigenvalues.min()
    if smallest < -_MIN_PARTIAL_VARIANCE * np.abs(invalid.values).max():
        raise ValueError(f"{name.format(k)} is no covariance: it has the negative eigenvalue {smallest:.4g}.")
    raise ValueError(f"{name.format(k)} is not positive definite: it is singular, with the eigenvalue {smallest:.4g}.")


def _simplify_symmetric(covariances: FullCovariance, name: str) -> ExplicitCovariance:
    matrices = covariances.values
    deviations = np.sqrt(np.abs(covariances.variances))
    is_asymmetric = np.abs(matrices - matrices.mT) > _MAX_ASYMMETRY * covariances.compute_outer_products(deviations)
    if is_asymmetric.any():
        k, i, j = np.argwhere(is_asymmetric)[0]
        raise ValueError(
            f"{name.format(k)} is no covariance: it is not symmetric, with {matrices[k, i, j]:g} "
            f"at [{i}, {j}] and {matrices[k, j, i]:g} at [{j}, {i}]."
        )
    is_uncorrelated = np.count_nonzero(matrices) == np.count_nonzero(deviations)
    return covariances.to_diagonal() if is_uncorrelated else covariances.symmetrize()


def _is_regular(factorized: Covariance | None) -> bool:
    if isinstance(factorized, FullCovariance):
        return factorized.compute_partial_variance_ratios().min() > _MIN_PARTIAL_VARIANCE
    return factorized is not None


def as_covariances(covariances: ArrayLike | Covariance, n_components: int, n_features: int) -> Covariance:
    """From matrices, one shared matrix, variances per feature, or one variance per component."""
    if isinstance(covariances, Covariance):
        if (shape := (len(covariances), covariances.n_features)) != (n_components, n_features):
            raise ValueError(f"means have the shape {(n_components, n_features)}, but the covariances imply {shape}.")
        return covariances
    array = as_parameter(covariances, "covariances")
    k, d = n_components, n_features
    if array.shape in ((k,), (k, 1, d)):
        return DiagonalCovariance.from_variances(np.broadcast_to(array.reshape(k, -1), (k, d)))
    if array.shape == (k, d, d):
        return FullCovariance(array)
    if array.shape == (k, d):
        if k == d > 1 and np.allclose(array, array.T, atol=0) and np.linalg.eigvalsh(array)[0] > 0:
            raise ValueError(
                f"covariances could be one shared matrix or each component's variances. Give {k} full matrices."
            )
        return DiagonalCovariance.from_variances(array)
    if array.shape == (d, d):
        return FullCovariance(array[None]).repeat(k)
    raise ValueError(f"covariances must have the shape {(k, d, d)}, or {(k, d)} for variances; got {array.shape}.")


def as_low_rank_covariances(loadings: ArrayLike, noise_variances: ArrayLike) -> LowRankCovariance:
    factors = as_parameter(loadings, "loadings")
    variances = as_parameter(noise_variances, "noise_variances")
    if factors.ndim != 3 or variances.shape not in ((), factors.shape[:2]):
        raise ValueError(
            "loadings must have the shape (n_components, n_features, rank), and noise_variances must be a scalar or "
            f"have the shape (n_components, n_features); got {factors.shape} and {variances.shape}."
        )
    return LowRankCovariance.from_loadings(factors, np.broadcast_to(variances, factors.shape[:2]))


def _as_positive_vector(values: ArrayLike, size: int, name: str) -> np.ndarray:
    array = as_parameter(values, name)
    if array.shape not in ((), (size,)) or (array <= 0).any():
        raise ValueError(f"{name} must be one positive number, or {size} of them; got {array}.")
    return np.full(size, array)


def as_dofs(dofs: ArrayLike, n_components: int) -> np.ndarray:
    return _as_positive_vector(dofs, n_components, "dofs")


def as_noise(weight: float, widths: ArrayLike | None, n_features: int) -> NoiseComponent | None:
    weight = as_number(weight, "noise_weight")
    if weight > 1:
        raise ValueError(f"noise_weight must be at most 1; got {weight}.")
    if widths is not None:
        return NoiseComponent(weight, np.log(_as_positive_vector(widths, n_features, "noise_widths")))
    if weight > 0:
        raise ValueError(f"noise_weight={weight} needs noise_widths, the range of the noise in each feature.")
    return None


def create_mixture_parameters(
    weights: np.ndarray,
    means: np.ndarray,
    covariances: ArrayLike | Covariance,
    dofs: np.ndarray | None = None,
    noise: NoiseComponent | None = None,
) -> MixtureParameters:
    """Check the weights, the shapes and the covariances."""
    total = 1 - noise.weight if noise else 1.0
    check_probabilities(weights, "weights", total)
    if means.ndim != 2 or len(means) != len(weights) or means.size == 0:
        raise ValueError(f"means must have a row for each of {len(weights)} weights; got shape {means.shape}.")
    if abs(weights.sum() - total) > 1e-12:  # a smaller error is rounding, and leaving it keeps saved models exact
        weights = weights / weights.sum() * total
    stack = as_covariances(covariances, *means.shape)
    return create_checked_parameters(weights, means, stack, "The matrix of component {}", dofs=dofs, noise=noise)
