"""A classifier with a Gaussian mixture for each class."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from gaussmix.compute.backend import PreparedBatch
from gaussmix.compute.batch import DEFAULT_OPTIONS, Array, EStepOptions
from gaussmix.compute.moments import fit_regular_gaussian
from gaussmix.distributions.mixture import Mixture, create_fitted_mixture
from gaussmix.distributions.parameter_validation import as_shaped_parameter, check_probabilities
from gaussmix.distributions.prior import NormalInverseWishart
from gaussmix.distributions.scoring import score_samples
from gaussmix.distributions.validation import Samples, as_weights, get_sample_weight, has_missing_values, move_to_host
from gaussmix.estimators.base import select_scoring_options
from gaussmix.estimators.class_priors import ClassSamples, create_class_prior, create_pooled_prior
from gaussmix.estimators.inputs import VALIDATION_OPTIONS, check_scoring_samples, get_fitted_feature_names
from gaussmix.fitting.api import fit_dataset
from gaussmix.fitting.data.blocks import Block
from gaussmix.fitting.data.dataset import open_dataset
from gaussmix.fitting.data.summary import WeightSummary
from gaussmix.fitting.m_step.structures import LOW_RANK
from gaussmix.fitting.options import FitOptions, as_component_count, parse_options

_SEMI_SUPERVISED_TOL = 1e-5  # on one iteration's gain in log-likelihood per sample
_SEMI_SUPERVISED_MAX_ITER = 200
_MIN_RESPONSIBILITY = 1e-6  # below it an unlabelled sample takes no part in a class's fit


class _ClassModel(NamedTuple):
    """`options` have the size, the structure and the prior that `mixture` was fitted with."""

    mixture: Mixture
    options: FitOptions
    is_repaired: bool = False


class GaussianMixtureClassifier(AutoRequestMixin, ClassifierMixin, BaseEstimator):
    """Assign each sample to the class whose mixture, times the class's prior probability, has the highest density.

    Parameters
    ----------
    n_components : int, "auto" or mapping, default 1
        For every class, or a mapping from each class to its own. A class gets no more components than it has distinct
        samples. With 1, this is quadratic discriminant analysis.
    covariance_type : str, default "full"
        As in `gaussmix.fit`, for each class.
    prior : "auto", NormalInverseWishart, bool or None, default "auto"
        "auto" is maximum likelihood, except that a class with too few samples or a singular covariance is shrunk
        toward the covariance within all classes. Otherwise as in `gaussmix.fit`.
    class_prior : array-like of shape (n_classes,) or mapping, optional
        A probability per class, in sorted order. The default is each class's fraction of the samples.
    criterion : {"bic", "icl"}, default "bic"
        The information criterion of model selection.
    semi_supervised : bool, default False
        Take the label -1 to mean unlabelled, and learn from those samples too, by EM. Sizes and structures are chosen
        on the labelled samples.
    weight_type : {"auto", "frequency", "sampling"}, default "auto"
        Whether `sample_weight` holds counts or has an arbitrary scale. "auto" takes integers as counts.
    rank : int or "auto", default "auto"
        The number of axes of each "low_rank" covariance.
    family : {"gaussian", "t"}, default "gaussian"
        "t" fits Student-t components, which outliers and wrong labels move less.
    dof : float, optional
        The degrees of freedom of all Student-t components. By default each component's are fitted.
    dtype : {"auto", "float64", "float32"}, default "auto"
        The precision of the E-steps. "float32" also computes the densities in float32.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    class_prior_ : ndarray of shape (n_classes,)
        Their prior probabilities.
    mixtures_ : list of Mixture
        Their distributions.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names, if X had any.

    Examples
    --------
    >>> X, y = Mixture([0.5, 0.5], [0, 8], [1, 1]).sample_with_labels(200, random_state=0)
    >>> GaussianMixtureClassifier().fit(X, y).predict([[1], [7]])
    array([0, 1])
    """

    def __init__(
        self,
        n_components: int | str | Mapping[Hashable, int | str] = 1,
        *,
        covariance_type: str = "full",
        prior: NormalInverseWishart | bool | str | None = "auto",
        class_prior: ArrayLike | Mapping[Hashable, float] | None = None,
        criterion: str = "bic",
        semi_supervised: bool = False,
        weight_type: str = "auto",
        rank: int | str = "auto",
        family: str = "gaussian",
        dof: float | None = None,
        dtype: str | type = "auto",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.prior = prior
        self.class_prior = class_prior
        self.criterion = criterion
        self.semi_supervised = semi_supervised
        self.weight_type = weight_type
        self.rank = rank
        self.family = family
        self.dof = dof
        self.dtype = dtype

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "mixtures_")

    def fit(self, X: Samples, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a mixture to each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples, with NaN for a missing value.
        y : array-like of shape (n_samples,)
            Their classes. With `semi_supervised`, -1 marks an unlabelled sample.
        sample_weight : array-like of shape (n_samples,), optional
            See `weight_type`.

        Returns
        -------
        self
        """
        names = "covariance_type", "criterion", "weight_type", "rank", "family", "dof", "dtype"
        prior = None if self.prior == "auto" else self.prior
        options = parse_options(prior=prior, **{name: getattr(self, name) for name in names})
        samples, targets = validate_data(self, move_to_host(X), move_to_host(y), **VALIDATION_OPTIONS)
        has_missing_values(samples, get_fitted_feature_names(self))  # an infinity is reported with its index in X
        weights = _compute_counts(get_sample_weight(X, sample_weight), len(samples), options)
        is_unlabelled = np.isin(targets.astype(str), ["-1", "-1.0"]) if self.semi_supervised else np.False_
        labelled = np.flatnonzero((weights > 0) & ~is_unlabelled)
        if len(labelled) == 0:
            raise ValueError("Every sample has a weight of zero or no label, so there is nothing to fit.")
        check_classification_targets(targets[labelled])
        classes, labels = np.unique(targets[labelled], return_inverse=True)
        members = [labelled[labels == index] for index in range(len(classes))]
        subsets = [ClassSamples(samples.take(indices, axis=0), weights[indices]) for indices in members]
        class_prior = self._compute_class_prior(classes, subsets)
        get_pooled_prior, models = cache(partial(create_pooled_prior, subsets)), []
        for name, subset in zip(classes.tolist(), subsets, strict=True):
            try:
                models.append(self._fit_class(name, subset, options, get_pooled_prior))
            except ValueError as error:
                raise ValueError(f"Class {name!r}: {error}") from error
        if (is_used := is_unlabelled & (weights > 0)).any():
            unlabelled = ClassSamples(samples[is_used], weights[is_used])
            models, class_prior = self._run_semi_supervised_em(classes, models, subsets, unlabelled)
        self.classes_, self.class_prior_, self.mixtures_ = classes, class_prior, [model.mixture for model in models]
        return self

    def _compute_class_prior(self, classes: np.ndarray, subsets: list[ClassSamples]) -> np.ndarray:
        given = self.class_prior
        if given is None:
            totals = np.array([subset.weights.sum() for subset in subsets])
            return totals / totals.sum()
        if isinstance(given, Mapping):
            given = [given[name] for name in classes.tolist() if name in given]
        probabilities = as_shaped_parameter(given, classes.shape, "class_prior")
        check_probabilities(probabilities, "class_prior")
        return probabilities

    def _fit_class(
        self,
        name: Hashable,
        subset: ClassSamples,
        options: FitOptions,
        get_pooled_prior: Callable[[], NormalInverseWishart],
    ) -> _ClassModel:
        requested = self.n_components.get(name) if isinstance(self.n_components, Mapping) else self.n_components
        size = as_component_count(requested)
        if size and size > 1:
            size = min(size, len(Block(subset.X, None).select_by_key(1.0).keys))
        options = replace(options, n_components=size)
        if self.prior != "auto" or options.covariance_type == LOW_RANK:
            return self._fit_mixture(subset, options)
        if subset.weights.sum() > 2 * (size or 1) * (subset.X.shape[1] + 1):
            model = self._fit_mixture(subset, options)
            if not model.is_repaired:
                return model
        return self._fit_mixture(subset, replace(options, prior=create_class_prior(get_pooled_prior(), subset)))

    def _fit_mixture(self, subset: ClassSamples, options: FitOptions, start: Mixture | None = None) -> _ClassModel:
        names, prior, count = get_fitted_feature_names(self), options.prior, subset.weights.sum()
        if options.n_components == 1 and options.covariance_type == "full" and not options.is_student:  # closed forms
            if not prior and (parameters := fit_regular_gaussian(*subset)):
                return _ClassModel(create_fitted_mixture(parameters, names, count), options)
            if self.prior == "auto" and not isinstance(prior, bool) and not np.isnan(subset.X).any():
                mode = prior.posterior(*subset).mode().parameters
                return _ClassModel(create_fitted_mixture(mode, names, count, "full", prior.dof), options)
        result = fit_dataset(open_dataset(*subset, names, "frequency"), options, start)
        rank = result.mixture.loadings.shape[2] or None if result.covariance_type == LOW_RANK else None
        chosen = replace(options, n_components=len(result.mixture), covariance_type=result.covariance_type, rank=rank)
        return _ClassModel(result.mixture, chosen, bool(result.repairs))

    def _run_semi_supervised_em(
        self, classes: np.ndarray, models: list[_ClassModel], subsets: list[ClassSamples], unlabelled: ClassSamples
    ) -> tuple[list[_ClassModel], np.ndarray]:
        """Divide the unlabelled samples among the classes by their responsibilities, refit each class, and repeat."""
        class_prior, previous = self._compute_class_prior(classes, subsets), -math.inf
        total_weight = unlabelled.weights.sum() + sum(subset.weights.sum() for subset in subsets)
        for _ in range(_SEMI_SUPERVISED_MAX_ITER):
            mixtures = [model.mixture for model in models]
            log_joint = _compute_log_joint(mixtures, class_prior, unlabelled.X)
            log_densities = np.logaddexp.reduce(log_joint, axis=1)
            log_likelihood = unlabelled.weights @ log_densities
            for mixture, probability, subset in zip(mixtures, class_prior, subsets, strict=True):
                log_likelihood += subset.weights @ (mixture.logpdf(subset.X) + math.log(probability or 1.0))
            if abs(log_likelihood - previous) < _SEMI_SUPERVISED_TOL * total_weight:
                break
            previous, responsibilities = log_likelihood, np.exp(log_joint.T - log_densities)
            extended = [_extend_class(*pair, unlabelled) for pair in zip(subsets, responsibilities, strict=True)]
            class_prior = self._compute_class_prior(classes, extended)
            models = [
                self._fit_mixture(subset, replace(model.options, max_iter=2), model.mixture)
                for model, subset in zip(models, extended, strict=True)
            ]
        return models, class_prior

    def _score_classes(self, X: Samples) -> np.ndarray:
        samples = np.asarray(move_to_host(check_scoring_samples(self, X)))
        return _compute_log_joint(self.mixtures_, self.class_prior_, samples, select_scoring_options(self.dtype))

    def predict(self, X: Samples) -> np.ndarray:
        """Return each sample's most probable class, of shape (n_samples,)."""
        indices = self._score_classes(X).argmax(axis=1)
        return self.classes_[indices]

    def predict_log_proba(self, X: Samples) -> np.ndarray:
        """Return the log of `predict_proba`, which is accurate where that is 0."""
        log_joint = self._score_classes(X)
        log_joint -= log_joint.max(axis=1, keepdims=True)
        return log_joint - np.log(np.exp(log_joint).sum(axis=1, keepdims=True))

    def predict_proba(self, X: Samples) -> np.ndarray:
        """Return each class's probability for each sample, of shape (n_samples, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    def score_samples(self, X: Samples) -> np.ndarray:
        """Return each sample's log density over all classes. A low one means that it is like none of them."""
        return np.logaddexp.reduce(self._score_classes(X), axis=1)


def _compute_counts(sample_weight: ArrayLike | None, n_samples: int, options: FitOptions) -> np.ndarray:
    """The weights in effective samples, with one unit for all classes."""
    weights = as_weights(sample_weight, n_samples)
    if weights is None:
        return np.ones(n_samples)
    return weights / WeightSummary.from_weights(weights).compute_unit(options.weight_type)


def _extend_class(subset: ClassSamples, responsibilities: np.ndarray, unlabelled: ClassSamples) -> ClassSamples:
    is_member = responsibilities > _MIN_RESPONSIBILITY
    members = ClassSamples(unlabelled.X[is_member], (unlabelled.weights * responsibilities)[is_member])
    return ClassSamples.concatenate(subset, members)


def _compute_log_joint(
    mixtures: list[Mixture], class_prior: np.ndarray, X: np.ndarray, options: EStepOptions = DEFAULT_OPTIONS
) -> np.ndarray:
    """Each class's log prior plus log density: (n_samples, n_classes)."""

    def compute_log_densities(batch: PreparedBatch, mixture: Mixture) -> Array:
        return batch.compute_log_density(mixture.parameters, options)

    log_densities = [
        score_samples(X, mixture.parameters, mixture.columns, partial(compute_log_densities, mixture=mixture))
        for mixture in mixtures
    ]
    with np.errstate(divide="ignore"):
        return (np.array(log_densities) + np.log(class_prior)[:, None]).T
