"""Conversion to and from scikit-learn's own GaussianMixture."""

import math

import numpy as np
from sklearn import mixture as sklearn_mixture
from sklearn.utils.validation import check_is_fitted

from gaussmix.compute.covariance import Covariance, DiagonalCovariance
from gaussmix.distributions.conversion import Model, as_mixture
from gaussmix.distributions.mixture import Mixture
from gaussmix.estimators.base import MixtureEstimator
from gaussmix.estimators.inputs import get_fitted_feature_names, set_feature_attributes
from gaussmix.estimators.layouts import export_dense_attributes, import_attributes
from gaussmix.fitting.m_step.structures import ALIASES

type SklearnMixture = sklearn_mixture.GaussianMixture | sklearn_mixture.BayesianGaussianMixture

_SKLEARN_ATTRIBUTES = {"weights_", "means_", "covariances_", "precisions_cholesky_"}


def is_sklearn_mixture(model: object) -> bool:
    """Whether `model` is one of scikit-learn's mixtures, and not one of this package's subclasses."""
    is_mixture = isinstance(model, sklearn_mixture.GaussianMixture | sklearn_mixture.BayesianGaussianMixture)
    return is_mixture and not isinstance(model, MixtureEstimator)


def from_sklearn(estimator: SklearnMixture) -> Mixture:
    """Return the distribution of a fitted scikit-learn mixture.

    Parameters
    ----------
    estimator : sklearn.mixture.GaussianMixture or sklearn.mixture.BayesianGaussianMixture
        Of any covariance type. The variational estimator gives the mixture of its `weights_`, `means_` and
        `covariances_`, whose density differs slightly from its `score_samples`.

    Returns
    -------
    Mixture

    Examples
    --------
    >>> estimator = sklearn_mixture.GaussianMixture(1).fit([[0.0], [2.0]])
    >>> from_sklearn(estimator).means
    array([[1.]])
    """
    if isinstance(estimator, MixtureEstimator):
        return estimator.mixture_
    if not is_sklearn_mixture(estimator):
        raise ValueError(f"estimator must be a scikit-learn mixture; got a {type(estimator).__name__}.")
    check_is_fitted(estimator)
    attributes = {name: vars(estimator)[name] for name in vars(estimator).keys() & _SKLEARN_ATTRIBUTES}
    parameters = import_attributes(attributes, estimator.covariance_type)
    return Mixture.from_parameters(parameters, get_fitted_feature_names(estimator))


def to_sklearn(model: Model) -> sklearn_mixture.GaussianMixture:
    """Return a fitted instance of scikit-learn's own class, with the same density as `model`.

    Parameters
    ----------
    model : Gaussian, Mixture, FitResult or fitted estimator
        A fit keeps a covariance type that scikit-learn has, and any other becomes "full". A mixture without a fit's
        type gets the simplest type that holds its matrices.

    Returns
    -------
    sklearn.mixture.GaussianMixture

    Raises
    ------
    ValueError
        If the model has Student-t components or a noise component, which scikit-learn cannot represent.

    Examples
    --------
    >>> estimator = to_sklearn(Mixture([0.5, 0.5], [[0, 0], [5, 5]], [1, 2]))
    >>> estimator.covariance_type, estimator.predict([[4, 4]])
    ('spherical', array([1]))
    """
    mixture = from_sklearn(model) if is_sklearn_mixture(model) else as_mixture(model)
    parameters = mixture.parameters
    if parameters.dofs is not None or parameters.noise:
        option = "noise=True" if parameters.noise else 'family="t"'
        raise ValueError(f"model was fitted with {option}, which scikit-learn's GaussianMixture cannot represent.")
    fitted_type = getattr(model, "covariance_type_", None) or getattr(model, "covariance_type", None)
    if hasattr(model, "mixtures_"):  # the type holds within each class alone
        fitted_type = None
    covariance_type = _select_covariance_type(fitted_type, parameters.covariances)
    estimator = sklearn_mixture.GaussianMixture(len(mixture), covariance_type=covariance_type)
    vars(estimator).update(export_dense_attributes(parameters, covariance_type))
    estimator.weights_, estimator.means_ = mixture.weights.copy(), mixture.means.copy()
    estimator.converged_ = getattr(model, "converged_", getattr(model, "converged", True))
    estimator.n_iter_ = getattr(model, "n_iter_", getattr(model, "n_iter", 0))
    estimator.lower_bound_, estimator.lower_bounds_ = -math.inf, []
    set_feature_attributes(estimator, mixture.n_features, mixture.columns)
    return estimator


def _select_covariance_type(fitted_type: str | None, covariances: Covariance) -> str:
    """A fit's type counts only if the matrices have it, which fixed covariances need not."""
    is_diagonal, values = isinstance(covariances, DiagonalCovariance), covariances.values
    variances = covariances.variances
    is_valid = {
        "spherical": is_diagonal and np.array_equal(variances.min(axis=1), variances.max(axis=1)),
        "diag": is_diagonal,
        "tied": bool((values == values[0]).all()),
        "full": True,
    }
    if fitted_type is None:
        is_valid["tied"] &= len(values) > 1
        return next(name for name, holds in is_valid.items() if holds)
    names = {structure: alias for alias, structure in ALIASES.items()}
    name = names.get(fitted_type, fitted_type)
    return name if is_valid.get(name) else "full"
