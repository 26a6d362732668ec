"""An outlier detector with scikit-learn's API."""

from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin

from gaussmix.distributions.validation import Samples, as_floats, as_number, as_weights, get_sample_weight, is_dask
from gaussmix.estimators.calibration import (
    MAX_AUTO_RATE,
    Scores,
    compute_held_out_scores,
    find_auto_threshold,
    find_rate_threshold,
)
from gaussmix.estimators.inlier_model import InlierModel
from gaussmix.estimators.inputs import check_scoring_samples, check_training_samples, get_fitted_feature_names
from gaussmix.estimators.normality import compute_normality_scores
from gaussmix.estimators.trimming import remove_masking_outliers
from gaussmix.fitting.data.dataset import open_dataset
from gaussmix.fitting.m_step.structures import LOW_RANK, as_covariance_type
from gaussmix.fitting.m_step.student import MIN_DOF
from gaussmix.fitting.options import as_component_count
from gaussmix.inference.explanation import compute_conditional_z_scores

_MAX_FULL_FEATURES = 512
_MAX_TRAINING_SAMPLES = 100_000
_CONTAMINATION_MARGIN = 1.5  # a cluster of outliers also takes in the tails of its neighbours


class GaussianMixtureOutlierDetector(AutoRequestMixin, OutlierMixin, BaseEstimator):
    """Flag the samples that are unlikely under a robust mixture. The training samples may hold outliers.

    The components are Student-t with shrunk covariances, and a small cluster gets no component of its own. The
    threshold comes from cross-validated scores. A fit uses at most about 100,000 distinct samples, and needs no seed.

    Parameters
    ----------
    contamination : "auto" or float, default "auto"
        A number in (0, 0.5] is the fraction to flag of new samples that are like the training samples. "auto" flags
        the samples beyond a robust estimate of the ordinary scores' tail: between 1% and 10%.
    n_components : int or "auto", default "auto"
        "auto" chooses by BIC. It then removes the clusters that are much lighter than the others, up to a total weight
        of 1.5 times `contamination`, or 10% if that is "auto". A number keeps every cluster.
    covariance_type : str, default "auto"
        As in `gaussmix.fit`, except that "auto" is "full" for up to 512 features and "low_rank" beyond.
    dof : float, default 4
        The components' degrees of freedom. The lower, the less a distant sample moves the fit.

    Attributes
    ----------
    mixture_ : StudentMixture
        The model of the ordinary samples.
    offset_ : float
        The threshold on `score_samples`.
    n_components_ : int
        The number of components of `mixture_`.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names, if X had any.

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Gaussian([0, 0], [[1, 0.9], [0.9, 1]]).sample(500, random_state=0)
    >>> GaussianMixtureOutlierDetector().fit(X).predict([[1.5, 1.5], [1.5, -1.5]])
    array([ 1, -1])
    """

    def __init__(
        self,
        contamination: float | str = "auto",
        *,
        n_components: int | str = "auto",
        covariance_type: str = "auto",
        dof: float = 4.0,
    ) -> None:
        self.contamination = contamination
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.dof = dof

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "offset_")

    def fit(self, X: Samples, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture and calibrate the threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples, with NaN for a missing value.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Integers are counts, and other weights are sampling weights.

        Returns
        -------
        self
        """
        rate, n_components = self._check_contamination(), as_component_count(self.n_components)
        covariance_type, dof = as_covariance_type(self.covariance_type), as_number(self.dof, "dof", MIN_DOF)
        samples = _move_to_memory(check_training_samples(self, X))
        sample_weight = get_sample_weight(X, sample_weight)
        weights, names = as_weights(sample_weight, len(samples)), get_fitted_feature_names(self)
        if covariance_type == "auto":
            covariance_type = "full" if samples.shape[1] <= _MAX_FULL_FEATURES else LOW_RANK
        dataset = open_dataset(samples, weights, names)
        fraction = min(1.0, _MAX_TRAINING_SAMPLES / dataset.summary.estimate_unique_count())
        # Copies of a sample are merged, so that none is in its own training folds.
        unique = dataset.map_reduce(lambda block: block.select_by_key(fraction), lambda a, b: a.merge(b))
        counts = unique.weights / dataset.weight_unit
        max_contamination = MAX_AUTO_RATE if rate is None else _CONTAMINATION_MARGIN * rate
        model = InlierModel.from_samples(unique.X, counts, n_components, covariance_type, dof, max_contamination)
        model = remove_masking_outliers(model, max_contamination)
        mixture = model.fit_mixture()
        training = Scores(compute_normality_scores(mixture, unique.X), counts)
        held_out = compute_held_out_scores(model, mixture, training)
        if rate is None:
            self.offset_ = find_auto_threshold(held_out, mixture)
        else:
            self.offset_ = find_rate_threshold(training, held_out, rate)
        self.mixture_, self.n_components_ = mixture.rename_columns(names), len(mixture)
        return self

    def _check_contamination(self) -> float | None:
        value: object = self.contamination
        if isinstance(value, str) and value == "auto":
            return None
        if not isinstance(value, Real) or not 0 < float(value) <= 0.5:
            raise ValueError(f'contamination must be "auto" or a fraction in (0, 0.5]; got {value!r}.')
        return float(value)

    def score_samples(self, X: Samples) -> np.ndarray:
        """Return each sample's log density, of shape (n_samples,). The lower, the more unusual.

        A sample with missing values gets the score that it is expected to have when complete.
        """
        samples = _move_to_memory(check_scoring_samples(self, X))
        return compute_normality_scores(self.mixture_, samples)

    def decision_function(self, X: Samples) -> np.ndarray:
        """Return ``score_samples(X) - offset_``, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Samples) -> np.ndarray:
        """Return -1 for each outlier and 1 for each inlier, of shape (n_samples,)."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: Samples) -> np.ndarray:
        """Return each value's conditional z-score: its distance from what the sample's other values predict.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            In standard deviations of the sample's most probable component, and NaN where a value is missing.
        """
        samples = _move_to_memory(check_scoring_samples(self, X))
        return compute_conditional_z_scores(self.mixture_, samples)


def _move_to_memory(X: Samples) -> np.ndarray:
    return as_floats(X.compute() if is_dask(X) else X)
