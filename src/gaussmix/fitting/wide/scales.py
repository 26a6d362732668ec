"""What each feature is divided by, so that its units change nothing."""

import numpy as np

from gaussmix.fitting.m_step.factory import MStepFactory

_SPACING_QUANTILE = 0.9


def compute_scales(factory: MStepFactory) -> np.ndarray:
    """The features' ranges. In a robust fit, outliers must not set them."""
    ranges = factory.compute_feature_scales()
    if not factory.options.is_robust:
        return ranges
    winsorized = compute_winsorized_ranges(factory.subsample.X)
    return np.where(winsorized > 0, winsorized, ranges)


def compute_winsorized_ranges(X: np.ndarray) -> np.ndarray:
    """Per feature, the sum of the spacings between its distinct values, with the widest tenth winsorized.

    Unlike a range between quantiles, it ignores the distance between clusters, and keeps that of a rarely set pixel.
    """
    if len(X) < 2:
        return np.zeros(X.shape[1])
    spacings = np.sort(np.nan_to_num(np.diff(np.sort(X.T), axis=1)))
    counts = np.count_nonzero(spacings, axis=1)
    limit_indices = -1 - np.ceil((1 - _SPACING_QUANTILE) * np.maximum(counts - 1, 0)).astype(int)
    return np.minimum(spacings, spacings[np.arange(len(spacings)), limit_indices, None]).sum(axis=1)
