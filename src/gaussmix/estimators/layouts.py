"""Conversion between a mixture's parameters and the attributes of an estimator, in scikit-learn's shapes."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.compute.covariance import (
    Covariance,
    DiagonalCovariance,
    ExplicitCovariance,
    FullCovariance,
    LowRankCovariance,
)
from gaussmix.compute.parameters import MixtureParameters, NoiseComponent
from gaussmix.distributions.parameter_validation import (
    as_dofs,
    as_low_rank_covariances,
    as_parameter,
    as_shaped_parameter,
    create_checked_parameters,
    create_mixture_parameters,
)

type Attributes = dict[str, np.ndarray | float]

DENSE_ATTRIBUTES = "covariances_", "precisions_", "precisions_cholesky_"
# A mixture is built from these. `precisions_cholesky_` serves only without `covariances_`.
SOURCE_ATTRIBUTES = (
    *("weights_", "means_", "covariances_", "precisions_cholesky_", "loadings_", "noise_variances_"),
    *("dofs_", "noise_weight_", "noise_log_widths_"),
)


def export_covariances(covariances: Covariance, covariance_type: str) -> np.ndarray:
    """A copy. Types that scikit-learn lacks have the shape of "full"."""
    if covariance_type in ("diag", "spherical"):
        return np.array(covariances.variances if covariance_type == "diag" else covariances.variances[:, 0])
    return np.array(covariances.to_full().values[0] if covariance_type == "tied" else covariances.to_full().values)


def import_covariances(
    values: ArrayLike, covariance_type: str, n_components: int, n_features: int, name: str
) -> ExplicitCovariance:
    k, d = n_components, n_features
    shape = {"tied": (d, d), "diag": (k, d), "spherical": (k,)}.get(covariance_type, (k, d, d))
    array = as_shaped_parameter(values, shape, name)
    if covariance_type in ("diag", "spherical"):
        return DiagonalCovariance.from_variances(np.broadcast_to(array.reshape(k, -1), (k, d)))
    return FullCovariance(np.broadcast_to(array, (k, d, d)).copy())


def invert_precisions(precisions: ExplicitCovariance, name: str) -> ExplicitCovariance:
    """The covariances, or an error that names the first matrix that is not positive definite."""
    size = len(precisions)
    means = np.zeros((size, precisions.n_features))
    checked = create_checked_parameters(np.ones(size), means, precisions, name + "[{}]")
    return checked.explicit_covariances.compute_precisions()


def export_dense_attributes(parameters: MixtureParameters, covariance_type: str) -> Attributes:
    if isinstance(parameters.covariances, LowRankCovariance):
        parameters = parameters.convert_form(FullCovariance)
    covariances = parameters.explicit_covariances
    factors = covariances.precision_factors if covariances.is_diagonal else covariances.precision_factors.mT
    stacks = covariances, covariances.compute_precisions(), covariances.with_values(factors)
    arrays = (export_covariances(stack, covariance_type) for stack in stacks)
    return dict(zip(DENSE_ATTRIBUTES, arrays, strict=True))


def export_attributes(parameters: MixtureParameters, covariance_type: str) -> Attributes:
    """Writable copies. Low-rank covariances get no dense attributes."""
    attributes: Attributes = {"weights_": parameters.weights.copy(), "means_": parameters.means.copy()}
    if isinstance(covariances := parameters.covariances, LowRankCovariance):
        attributes |= {"loadings_": covariances.loadings.copy(), "noise_variances_": covariances.noise_variances.copy()}
    else:
        attributes |= export_dense_attributes(parameters, covariance_type)
    if parameters.dofs is not None:
        attributes["dofs_"] = parameters.dofs.copy()
    if noise := parameters.noise:
        attributes |= {"noise_weight_": float(noise.weight), "noise_log_widths_": noise.log_widths.copy()}
    return attributes


def import_attributes(attributes: Mapping[str, np.ndarray], covariance_type: str) -> MixtureParameters:
    """Checked parameters, from attributes that a fit, a script or a file has set."""
    weights, means = as_parameter(attributes["weights_"], "weights_"), as_parameter(attributes["means_"], "means_")
    if means.ndim != 2:
        raise ValueError(f"means_ must have the shape (n_components, n_features); got {means.shape}.")
    size, n_features = means.shape
    covariances: Covariance
    if "covariances_" in attributes:
        covariances = import_covariances(attributes["covariances_"], covariance_type, size, n_features, "covariances_")
    elif "loadings_" in attributes:
        covariances = as_low_rank_covariances(attributes["loadings_"], attributes["noise_variances_"])
    else:
        name = "precisions_cholesky_"
        factors = import_covariances(attributes[name], covariance_type, size, n_features, name)
        precisions = factors.values**2 if factors.is_diagonal else factors.values @ factors.values.mT
        covariances = invert_precisions(factors.with_values(precisions), name)
    dofs = as_dofs(attributes["dofs_"], size) if "dofs_" in attributes else None
    noise = None
    if "noise_log_widths_" in attributes:
        log_widths = as_shaped_parameter(attributes["noise_log_widths_"], (n_features,), "noise_log_widths_")
        noise = NoiseComponent(float(attributes["noise_weight_"]), log_widths)
    return create_mixture_parameters(weights, means, covariances, dofs, noise)
