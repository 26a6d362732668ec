"""The distribution of new samples under a fitted mixture, which allows for the error of its estimates.

For a Gaussian with a full covariance that was fitted to n samples of d features, it is a Student-t with n - d degrees
of freedom and the scale matrix covariance * (n + 1) / (n - d). The same expressions serve every structure once they
are written in terms of its parameter count. They are exact for full, tied and spherical covariances, and match the
mean and, to first order, the variance of the squared Mahalanobis distance for diagonal ones.
"""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.covariance import FullCovariance, LowRankCovariance
from gaussmix.compute.parameters import MixtureParameters, create_parameters
from gaussmix.distributions.noise import remove_noise
from gaussmix.distributions.ridge_predictive import MIN_SAMPLES_PER_FEATURE, RidgePredictive, estimate_ridge_predictive

_STRUCTURE_CODES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
_MIN_OCCUPANCY = 1.5  # a component below it holds a single sample
_MIN_DOF, _MAX_DOF = 1.0, 1e7
_MIN_RIDGE_SAMPLES = 10  # the ridge's formulas are asymptotic


class Estimation(NamedTuple):
    """How a mixture was estimated: from `sample_count` effective samples, with the structure `covariance_type`.

    `prior_dof` is the `dof` of a `NormalInverseWishart` prior, or 0 for maximum likelihood.
    """

    sample_count: float
    covariance_type: str
    prior_dof: float = 0.0


class _ParameterCounts(NamedTuple):
    """The free parameters of one component's covariance."""

    own: float
    shared: float
    has_shared_volume: bool


def _count_covariance_parameters(parameters: MixtureParameters, covariance_type: str) -> _ParameterCounts:
    n_features, covariances = parameters.n_features, parameters.covariances
    if isinstance(covariances, LowRankCovariance):
        rank = min(covariances.rank, n_features - 1)
        return _ParameterCounts(n_features * rank - rank * (rank - 1) / 2, 1, has_shared_volume=True)
    code = _STRUCTURE_CODES.get(covariance_type, covariance_type)
    sizes = 1, n_features - 1, n_features * (n_features - 1) / 2  # volume, shape and orientation
    own, shared = (sum(size for size, letter in zip(sizes, code, strict=False) if letter == kind) for kind in "VE")
    return _ParameterCounts(own, shared, code.startswith("E"))


def _count_prior_samples(prior_dof: float, counts: _ParameterCounts, n_features: int) -> tuple[float, float]:
    """The samples that a prior's scale is the scatter of, and those that the posterior mode's divisor adds."""
    if not prior_dof:
        return 0.0, 0.0
    parameter_count = counts.own + counts.shared
    scatter_count = max(prior_dof - n_features - 1, 0)
    divisor_count = prior_dof + 1 + 2 * parameter_count / n_features
    pooled_features = max(n_features / parameter_count, 1)  # a spherical variance gets n_features values per sample
    return scatter_count / pooled_features, divisor_count / pooled_features


def _compute_corrections(
    parameters: MixtureParameters, occupancy: np.ndarray, estimation: Estimation
) -> tuple[np.ndarray, np.ndarray]:
    """Per component: the predictive degrees of freedom, not yet clipped, and a factor for its covariance.

    With that factor and 1 + n_features / dof, the covariance becomes the predictive scale matrix.
    """
    n_features = parameters.n_features
    counts = _count_covariance_parameters(parameters, estimation.covariance_type)
    scatter_count, divisor_count = _count_prior_samples(estimation.prior_dof, counts, n_features)
    own_counts = occupancy + scatter_count
    pooled_count = occupancy.sum() - len(parameters) + 1 + scatter_count

    # The fraction of the samples that estimating the mean and the covariance uses up.
    own_loss = (2 * counts.own / n_features + (not counts.has_shared_volume)) / own_counts
    shared_loss = (2 * counts.shared / n_features + counts.has_shared_volume) / pooled_count
    dofs = (n_features + 2) / (own_loss + shared_loss) - n_features
    if counts.has_shared_volume:
        return dofs, (1 + 1 / occupancy) * (occupancy.sum() + divisor_count) / pooled_count
    return dofs, (1 + 1 / occupancy) * (occupancy + divisor_count) / own_counts


def _estimate_undersampled_components(
    components: MixtureParameters, occupancy: np.ndarray, estimation: Estimation, has_noise: bool
) -> dict[int, RidgePredictive]:
    """By component index, for the full or tied covariances that have too few samples for `_compute_corrections`."""
    covariances, n_features = components.covariances, components.n_features
    code = _STRUCTURE_CODES.get(estimation.covariance_type, estimation.covariance_type)
    is_exact = len(components) == 1 and occupancy[0] > n_features
    if code not in ("VVV", "EEE") or not isinstance(covariances, FullCovariance) or estimation.prior_dof or is_exact:
        return {}
    pooled_count, pooled_variances = occupancy.sum() - len(occupancy), components.weights @ covariances.variances
    scatter_counts = occupancy - 1 if code == "VVV" else np.array([pooled_count])
    estimates, is_student = {}, components.dofs is not None
    # A robust fit may be shrunk until it has a sample per parameter.
    samples_per_feature = max(MIN_SAMPLES_PER_FEATURE, n_features / 2 if is_student or has_noise else 0)
    is_undersampled = scatter_counts + 1 < samples_per_feature * n_features
    for k in np.flatnonzero(is_undersampled & (scatter_counts + 1 >= _MIN_RIDGE_SAMPLES)).tolist():
        if estimate := estimate_ridge_predictive(
            covariances.values[k], pooled_variances, scatter_counts[k], is_student
        ):
            # The errors of the means and of the pooled variances add to the distance.
            divisor_ratio = (occupancy[k] if code == "VVV" else occupancy.sum()) / scatter_counts[k]
            for index in [k] if code == "VVV" else range(len(components)):
                factor = divisor_ratio * (1 + 1 / occupancy[index]) * (1 + 2 / pooled_count)
                estimates[index] = estimate._replace(scale=factor * estimate.scale)
    return estimates


def create_predictive_parameters(parameters: MixtureParameters, estimation: Estimation | None) -> MixtureParameters:
    """Without the noise component, and without components that have too few samples to predict new ones."""
    components = remove_noise(parameters)
    if estimation is None:
        return components
    occupancy = np.maximum(parameters.weights * estimation.sample_count, 1.0)
    dofs, factors = _compute_corrections(parameters, occupancy, estimation)
    ridged = _estimate_undersampled_components(components, occupancy, estimation, parameters.noise is not None)
    for k, estimate in ridged.items():
        dofs[k] = 1 / (estimate.inverse_dof + 1 / _MAX_DOF)
    is_supported = (dofs >= _MIN_DOF) & (occupancy >= _MIN_OCCUPANCY)
    if components.weights[is_supported].sum() < 0.5:  # too few samples overall: the typical components have to serve
        is_supported = occupancy >= min(_MIN_OCCUPANCY, occupancy.max())
    dofs = dofs.clip(_MIN_DOF, _MAX_DOF)
    covariances = components.covariances.scale(factors * (1 + parameters.n_features / dofs))
    for k, estimate in ridged.items():
        covariances.values[k] = estimate.scale

    # Further sources of a varying scale. The variances of their logarithms, 2 / dof, add.
    if isinstance(parameters.covariances, LowRankCovariance):  # a sample's factor scores scale the loadings' error
        dofs = 1 / (1 / dofs + parameters.covariances.rank / occupancy**2)
    if components.dofs is not None:
        dofs = 1 / (1 / dofs + 1 / components.dofs)

    kept = np.flatnonzero(is_supported)
    weights = components.weights[kept]
    means = components.means[kept]
    predictive = create_parameters(weights / weights.sum(), means, covariances.take(kept), dofs=dofs[kept])
    return predictive or components
