"""The mixture inside anything that holds one."""

from typing import Any

import numpy as np

from gaussmix.compute.covariance import Covariance, DiagonalCovariance, FullCovariance, LowRankCovariance
from gaussmix.distributions.density import Density
from gaussmix.distributions.mixture import Mixture
from gaussmix.distributions.noise import remove_noise
from gaussmix.distributions.parameter_validation import create_mixture_parameters
from gaussmix.distributions.validation import FeatureNames
lazy from gaussmix.estimators.interop import from_sklearn

type Model = Any  # a Gaussian, a mixture, a fit's result or a fitted estimator; the last two live in higher layers


def as_mixture(model: Model, name: str = "model") -> Mixture:
    """The density of `model`. A classifier's has the components of all its classes, without their noise components."""
    if isinstance(model, Mixture):
        return model
    if isinstance(model, Density):
        return Mixture.from_parameters(model.parameters, model.columns)
    if hasattr(model, "mixtures_"):
        return _combine_classes(model)
    for attribute in "mixture", "mixture_":
        if hasattr(type(model), attribute) or hasattr(model, attribute):
            return getattr(model, attribute)
    if hasattr(model, "weights_") and hasattr(model, "covariance_type"):
        return from_sklearn(model)
    raise ValueError(f"{name} must be a Mixture, a fit's result or a fitted estimator; got a {type(model).__name__}.")


def _get_feature_names(estimator: Model) -> FeatureNames:
    return tuple(estimator.feature_names_in_) if hasattr(estimator, "feature_names_in_") else None


def _concatenate_covariances(stacks: list[Covariance]) -> Covariance:
    """In the most compact form that holds all of them."""
    if any(isinstance(stack, FullCovariance) for stack in stacks):
        return FullCovariance(np.concatenate([stack.to_full().values for stack in stacks]))
    # The values of a diagonal stack are those of a low-rank one of rank 0, and zero loadings change nothing.
    n_rows = max(stack.values.shape[1] for stack in stacks)
    padded = [np.pad(stack.values, [(0, 0), (0, n_rows - stack.values.shape[1]), (0, 0)]) for stack in stacks]
    return (DiagonalCovariance if n_rows == 1 else LowRankCovariance)(np.concatenate(padded))


def _combine_classes(classifier: Model) -> Mixture:
    classes = [remove_noise(mixture.parameters) for mixture in classifier.mixtures_]
    dofs = [part.dofs for part in classes if part.dofs is not None]
    parameters = create_mixture_parameters(
        np.concatenate([prior * part.weights for prior, part in zip(classifier.class_prior_, classes, strict=True)]),
        np.concatenate([part.means for part in classes]),
        _concatenate_covariances([part.covariances for part in classes]),
        np.concatenate(dofs) if dofs else None,
    )
    return Mixture.from_parameters(parameters, _get_feature_names(classifier) or classifier.mixtures_[0].columns)
