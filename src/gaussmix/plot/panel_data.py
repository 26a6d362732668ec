"""The contents of one panel: a mixture and its samples in one or two dimensions, with axis limits."""

from dataclasses import dataclass

import numpy as np

from gaussmix.distributions.mixture import Mixture
from gaussmix.plot.plot_data import PlotData, compute_ranges, compute_standard_deviations
from gaussmix.plot.projections import Projection
from gaussmix.plot.style import NOISE_COLOR, colors

_COMPONENT_RADIUS = 3.0  # standard deviations of each component that the limits include
_NOISE_TAIL = 0.02


@dataclass(frozen=True)
class PanelData:
    """`limits` has a (low, high) row per axis. `component_ids` gives each component's number and colour.

    `is_marginal` says that the model has more features than the panel has axes.
    """

    mixture: Mixture
    component_ids: np.ndarray
    points: np.ndarray
    labels: np.ndarray
    label_probabilities: np.ndarray
    is_imputed: np.ndarray
    axis_names: tuple[str, ...]
    limits: np.ndarray
    density_limit: float | None = None
    is_marginal: bool = False

    @property
    def n_dimensions(self) -> int:
        return len(self.axis_names)

    @property
    def palette(self) -> np.ndarray:
        return colors(self.component_ids.max() + 1)[self.component_ids]

    @property
    def label_palette(self) -> np.ndarray:
        """`palette`, then the colour of noise if there is any, so that the label -1 indexes it."""
        return self.palette if self.mixture.parameters.noise is None else np.vstack([self.palette, NOISE_COLOR])


def build_panel(data: PlotData, projection: Projection) -> PanelData:
    """Project `data`, omitting each sample in which all of the projection's features are missing."""
    mixture = projection.project_mixture(data.mixture)
    points = projection.project_samples(data.imputed_X)
    missing_mask = data.missing_mask.take(projection.features, axis=1)
    has_missing = missing_mask.any()
    missing_counts = missing_mask.sum(axis=1) if has_missing else np.zeros(len(points), int)
    visible = missing_counts < len(projection.features) if has_missing else np.s_[:]
    return PanelData(
        mixture=mixture,
        component_ids=np.arange(len(mixture)),
        points=points[visible],
        labels=data.labels[visible],
        label_probabilities=data.label_probabilities[visible],
        is_imputed=missing_counts[visible] > 0,
        axis_names=projection.axis_names,
        limits=_compute_limits(mixture, data.inlier_mask, points[visible]),
        is_marginal=mixture.n_features < data.mixture.n_features,
    )


def expand_limits(limits: np.ndarray, fraction: float) -> np.ndarray:
    """Return `limits` widened at both ends by `fraction` of their width."""
    return limits + fraction * np.diff(limits) * [-1, 1]


def _compute_limits(mixture: Mixture, inlier_mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return limits that include the inlier components and all points except extreme outliers."""
    means = mixture.means[inlier_mask]
    radii = _COMPONENT_RADIUS * compute_standard_deviations(mixture)[inlier_mask]
    low, high = (means - radii).min(axis=0), (means + radii).max(axis=0)
    if len(points):
        minima, maxima = compute_ranges(points).T
        lower_fence, upper_fence = low - (high - low), high + (high - low)
        if mixture.parameters.noise:  # noise surrounds the components, so most of it belongs in view
            lowest, highest = np.quantile(points, [_NOISE_TAIL, 1 - _NOISE_TAIL], axis=0)
            lower_fence = np.minimum(lower_fence, lowest - (highest - lowest))
            upper_fence = np.maximum(upper_fence, highest + (highest - lowest))
        if (minima < lower_fence).any() or (maxima > upper_fence).any():
            is_outlier = (points < lower_fence) | (points > upper_fence)
            minima, maxima = compute_ranges(np.where(is_outlier, np.nan, points)).T
        max_padding = np.where(maxima > minima, 0.33 * (maxima - minima), np.inf)
        low = np.fmin(np.fmax(low, minima - max_padding), minima)
        high = np.fmax(np.fmin(high, maxima + max_padding), maxima)
    margin = np.maximum(0.03 * (high - low), 1e-12 * np.abs(high))
    return np.column_stack([low - margin, high + margin])
