"""Keeps outliers that would mask each other out of an outlier detector's fit."""

from dataclasses import replace

from gaussmix.estimators.calibration import Scores, find_tail_threshold
from gaussmix.estimators.inlier_model import InlierModel
from gaussmix.estimators.normality import compute_normality_scores

_MAX_TRIMMED_FRACTION = 0.5


def remove_masking_outliers(model: InlierModel, max_contamination: float) -> InlierModel:
    """Fit without the remotest samples, and trim those of them that are outliers under that fit.

    A Student-t resists only a fraction 1 / (n_features + dof) of outliers in one direction, such as a wrong unit in one
    feature. More of them stretch a component until they score as ordinary.
    """
    is_remote = model.find_remote_samples(min(max_contamination, _MAX_TRIMMED_FRACTION))
    trimmed = replace(model, is_trimmed=is_remote).fit_mixture()
    scores = compute_normality_scores(trimmed, model.X)
    is_outlier = is_remote & (scores < find_tail_threshold(Scores(scores, model.weights), trimmed))
    return replace(model, is_trimmed=is_outlier, clusters=trimmed)
