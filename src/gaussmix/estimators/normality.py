"""An outlier detector's scores, which are comparable between samples with different missing values."""

import numpy as np

from gaussmix.distributions.mixture import Mixture


def compute_normality_scores(mixture: Mixture, X: np.ndarray) -> np.ndarray:
    """The log density. Missing values count as deviating as much as the sample's observed ones lead one to expect.

    The density of the observed values alone has other units, and could not be compared with one threshold.
    """
    scores = mixture.logpdf(X)
    if len(incomplete := np.flatnonzero(np.isnan(X).any(axis=1))):
        scores[incomplete] = _score_incomplete(mixture, X[incomplete])
    return scores


def _score_incomplete(mixture: Mixture, X: np.ndarray) -> np.ndarray:
    dofs, is_missing = mixture.parameters.dofs, np.isnan(X)
    assert dofs is not None
    n_observed, log_joint = mixture.n_features - is_missing.sum(axis=1), mixture.log_joint(X)
    log_peaks = mixture.log_joint(mixture.means).diagonal()
    for k in np.flatnonzero(mixture.weights):
        marginal_peaks = mixture.log_joint(np.where(is_missing, np.nan, mixture.means[k]))[:, k]
        # Twice the fall from the peak is (dof + n_features) * log1p(squared_distance / dof), and filling in the
        # missing values multiplies 1 + squared_distance / dof by about `ratios`.
        full_exponent = dofs[k] + mixture.n_features
        ratios = full_exponent / (dofs[k] + n_observed)
        fall = (marginal_peaks - log_joint[:, k]) * ratios + full_exponent / 2 * np.log(ratios)
        log_joint[:, k] = log_peaks[k] - fall
    return np.logaddexp.reduce(log_joint, axis=1)
