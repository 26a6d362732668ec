"""Which features make a sample unusual."""

import numpy as np

from gaussmix.compute.covariance import Covariance, DiagonalCovariance, LowRankCovariance
from gaussmix.compute.patterns import iterate_missing_patterns
from gaussmix.distributions.conversion import Model, as_mixture
from gaussmix.distributions.validation import Samples, as_floats, as_samples


def compute_conditional_z_scores(mixture: Model, X: Samples) -> np.ndarray:
    """Return how far each value is from what the sample's other values predict, in standard deviations.

    A sample is judged by its most probable component other than noise. For a Student-t component the unit is that of
    its scale matrix.

    Parameters
    ----------
    mixture : Mixture, FitResult or fitted estimator
    X : array-like of shape (n_samples, n_features)
        Samples, with NaN for a missing value.

    Returns
    -------
    ndarray of shape (n_samples, n_features)
        Positive where a value is higher than predicted, and NaN where it is missing.

    Examples
    --------
    >>> import gaussmix as gm
    >>> correlated = gm.Gaussian([0, 0], [[1, 0.8], [0.8, 1]])
    >>> compute_conditional_z_scores(correlated, [[1, -1], [1, np.nan]]).round(1)
    array([[ 3., -3.],
           [ 1., nan]])
    """
    mixture = as_mixture(mixture, "mixture")
    samples = as_floats(as_samples(X, mixture.n_features, mixture.columns))
    z_scores = np.full(samples.shape, np.nan)
    if len(samples) == 0:
        return z_scores
    labels = mixture.log_joint(samples)[:, : len(mixture)].argmax(axis=1)
    for k in np.unique(labels):
        indices = np.flatnonzero(labels == k)
        deviations, covariance = samples[indices] - mixture.means[k], mixture.parameters.covariances.take([k])
        for members, observed in iterate_missing_patterns(deviations):
            if len(observed):
                marginal = covariance if len(observed) == mixture.n_features else covariance.select_features(observed)
                values = _standardize_residuals(deviations[np.ix_(members, observed)], marginal)
                z_scores[np.ix_(indices[members], observed)] = values
    return z_scores


def _standardize_residuals(deviations: np.ndarray, covariance: Covariance) -> np.ndarray:
    """With P the precision of one component, the z-score of feature j is (P @ deviation)[j] / sqrt(P[j, j])."""
    if isinstance(covariance, DiagonalCovariance):
        return deviations / np.sqrt(covariance.variances)
    if isinstance(covariance, LowRankCovariance):
        (axes,), (excesses,) = covariance.spectrum
        scaled, fractions = deviations / covariance.noise_deviations[0], excesses / (1 + excesses)
        return (scaled - (scaled @ axes.T * fractions) @ axes) / np.sqrt(1 - fractions @ axes**2)
    factorized = covariance.to_full().factorize()
    assert factorized
    precision = factorized.compute_precisions().values[0]
    return deviations @ precision / np.sqrt(precision.diagonal())
