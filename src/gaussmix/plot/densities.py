"""A mixture over its samples: in one feature, in two, in pairs, or in a projection."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
lazy from matplotlib.axes import Axes
lazy from numpy.typing import ArrayLike

from gaussmix.distributions.conversion import Model
from gaussmix.distributions.number_formats import format_percent
from gaussmix.distributions.validation import as_probability
from gaussmix.plot import layers
from gaussmix.plot.panel_data import PanelData, build_panel
from gaussmix.plot.plot_data import FeatureSelection, PlotData
from gaussmix.plot.projections import (
    choose_projection,
    compute_discriminant_projection,
    compute_principal_projection,
    select_axes,
)
from gaussmix.plot.style import LIGHT_GREY, create_grid, get_legend_position, get_or_create_axes

type Masses = float | Sequence[float]

MAX_AUTOMATIC_PAIR_FEATURES = 5
_MAX_PAIR_FEATURES = 12
_MIN_NUMBERED_COMPONENTS = 5  # with fewer, the colours suffice in small panels


def mixture(
    m: Model,
    X: ArrayLike | None = None,
    ax: Axes | None = None,
    columns: FeatureSelection = None,
    *,
    mass: Masses = 0.95,
) -> Axes | np.ndarray:
    """Draw a mixture and its samples in the plot that suits the number of features.

    One feature gives a histogram under the density and its components, with the thresholds between them. Two give
    points, density contours and ellipses. Three to five give `pairs`, and more give `discriminant`. Noise is grey.

    Parameters
    ----------
    m : Mixture, Gaussian, FitResult or fitted estimator
    X : array-like of shape (n_samples, n_features), optional
        Samples, coloured by their most probable component.
    ax : Axes, optional
        Where to draw; by default, a new figure.
    columns : int, str or sequence of them, optional
        The features to draw; by default, all that are not constant in `X`.
    mass : float or sequence of float
        The probability that each ellipse contains.

    Returns
    -------
    Axes, or ndarray of Axes for pairs

    Examples
    --------
    >>> import gaussmix as gm
    >>> m = gm.Mixture([0.5, 0.5], [[0, 0], [4, 1]], [1, 1], columns=["x", "y"])
    >>> gm.plot.mixture(m, m.sample(100, random_state=0)).get_xlabel()
    'x'
    """
    return draw_overview(PlotData.from_model(m, X), ax, columns, mass)


def pairs(
    m: Model,
    X: ArrayLike | None = None,
    ax: Axes | None = None,
    columns: FeatureSelection = None,
    *,
    mass: Masses = 0.95,
) -> np.ndarray:
    """Draw every pair of up to 12 features, with each feature's histogram on the diagonal.

    Parameters
    ----------
    m, X, ax, columns, mass
        As in `mixture`.

    Returns
    -------
    ndarray of Axes, shape (n_selected_features, n_selected_features)

    Examples
    --------
    >>> import gaussmix as gm
    >>> gm.plot.pairs(gm.Gaussian([0, 0], [[2, 1], [1, 2]])).shape
    (2, 2)
    """
    data = PlotData.from_model(m, X)
    return draw_pairs(lambda pair: build_panel(data, select_axes(data, pair)), data.select_features(columns), ax, mass)


def principal(
    m: Model,
    X: ArrayLike | None = None,
    ax: Axes | None = None,
    columns: FeatureSelection = None,
    *,
    mass: Masses = 0.95,
) -> Axes:
    """Draw a mixture along the two principal axes of its standardized features.

    Parameters
    ----------
    m, X, ax, columns, mass
        As in `mixture`.

    Returns
    -------
    Axes
        Each axis label gives its fraction of the variance, and its most correlated feature.

    Examples
    --------
    >>> import gaussmix as gm
    >>> gm.plot.principal(gm.Gaussian([0, 0], [[2, 1], [1, 2]], columns=["x", "y"])).get_xlabel()
    'axis 1 (75%), led by x'
    """
    data = PlotData.from_model(m, X)
    projection = compute_principal_projection(data, data.select_features(columns))
    return draw_single_panel(build_panel(data, projection), ax, mass)


def discriminant(
    m: Model,
    X: ArrayLike | None = None,
    ax: Axes | None = None,
    columns: FeatureSelection = None,
    *,
    mass: Masses = 0.95,
) -> Axes:
    """Draw a mixture along the two axes that separate its components, in the manner of mclust's `MclustDR`.

    A single component is drawn along its principal axes.

    Parameters
    ----------
    m, X, ax, columns, mass
        As in `mixture`.

    Returns
    -------
    Axes
        Each axis has unit variance, and its label gives its most correlated feature.

    Examples
    --------
    >>> import gaussmix as gm
    >>> m = gm.Mixture([0.5, 0.5], [[0, 0, 0], [0, 0, 4]], [1, 1], columns=["x", "y", "z"])
    >>> gm.plot.discriminant(m).get_xlabel()
    'discriminant 1, led by z'
    """
    data = PlotData.from_model(m, X)
    projection = compute_discriminant_projection(data, data.select_features(columns))
    return draw_single_panel(build_panel(data, projection), ax, mass)


def as_masses(mass: Masses) -> list[float]:
    return [as_probability(value, "mass") for value in np.atleast_1d(mass).tolist()]


def is_drawn_in_pairs(features: Sequence[int]) -> bool:
    return 2 < len(features) <= MAX_AUTOMATIC_PAIR_FEATURES


def draw_overview(
    data: PlotData, ax: Axes | None, columns: FeatureSelection = None, mass: Masses = 0.95
) -> Axes | np.ndarray:
    features = data.select_features(columns)
    if is_drawn_in_pairs(features):
        return draw_pairs(lambda pair: build_panel(data, select_axes(data, pair)), features, ax, mass)
    return draw_single_panel(build_panel(data, choose_projection(data, features)), ax, mass)


def draw_single_panel(panel: PanelData, ax: Axes | None, mass: Masses = 0.95) -> Axes:
    masses = as_masses(mass) if panel.n_dimensions == 2 else []
    ax = get_or_create_axes(ax)
    layers.draw_panel(ax, panel, masses, contours=True)
    if panel.n_dimensions == 2:
        layers.draw_component_numbers(ax, panel)
    layers.draw_legend(ax, [panel], masses, get_legend_position(ax))
    return ax


def draw_pairs(
    get_panel: Callable[[list[int]], PanelData], features: list[int], ax: Axes | None, mass: Masses = 0.95
) -> np.ndarray:
    """Draw a scatter-plot matrix. `get_panel` returns the panel for one feature or for an (x, y) pair."""
    n_features, masses = len(features), as_masses(mass)
    if n_features > _MAX_PAIR_FEATURES:
        raise ValueError(f"columns must select at most {_MAX_PAIR_FEATURES} features for pairs; got {n_features}.")
    figure, grid = create_grid(ax, (n_features, n_features), size=(1.7 * n_features + 1.6, 1.6 * n_features + 1.4))
    axes = np.empty((n_features, n_features), object)
    legend_panels: list[PanelData] = []
    for row, column in np.ndindex(axes.shape):
        subplot = figure.add_subplot(grid[row, column], sharex=axes[column, column] if row > column else None)
        axes[row, column] = subplot
        if row < column:
            subplot.set_axis_off()
            continue
        panel = get_panel([features[column]] if row == column else [features[column], features[row]])
        if not legend_panels or panel.is_imputed.any():
            legend_panels[1:] = [panel]
        layers.draw_panel(subplot, panel, masses, compact=True)
        if row == column:
            subplot.yaxis.set_visible(False)
            subplot.spines["left"].set_visible(False)
        else:
            subplot.set_ylim(axes[row, 0].get_ylim())
            if _MIN_NUMBERED_COMPONENTS <= len(panel.mixture) <= layers.MAX_LEGEND_ENTRIES:
                layers.draw_component_numbers(subplot, panel, compact=True)
        _hide_inner_labels(subplot, hide_x=row < n_features - 1, hide_y=column > 0)
    legend_axes = axes[0, -1]
    layers.draw_legend(legend_axes, legend_panels, masses, {"loc": "upper right"})
    if legend := legend_axes.get_legend():
        legend.set_in_layout(False)  # it may extend over the empty panels below
    figure.align_ylabels(axes[1:, 0])
    return axes


def draw_component_panels(data: PlotData, ax: Axes | None, shape: tuple[int, int]) -> None:
    """Draw one panel per component in a grid of `shape`, each with the other components' samples in grey."""
    panel = build_panel(data.subsample(layers.MAX_MARKERS // 4), choose_projection(data))
    n_components, n_columns = len(panel.mixture), shape[1]
    figure, grid = create_grid(ax, shape, size=(2.4 * shape[1], 2.2 * shape[0]))
    for index, (component, color) in enumerate(zip(panel.mixture, panel.palette, strict=True)):
        subplot = figure.add_subplot(grid[index])
        is_member = panel.labels == index
        subplot.plot(*panel.points[~is_member].T, ".", color=LIGHT_GREY, markersize=2.5)
        subplot.plot(*panel.points[is_member].T, ".", color=color, markersize=3)
        layers.draw_ellipse(subplot, component, 0.95, edgecolor=0.75 * color)
        layers.configure_axes(subplot, replace(panel, points=panel.points[is_member]), compact=True)
        weight = format_percent(panel.mixture.weights[index])
        subplot.set_title(f"Component {index}: {weight}", loc="left", fontsize="medium")
        _hide_inner_labels(subplot, hide_x=index + n_columns < n_components, hide_y=index % n_columns > 0)


def _hide_inner_labels(ax: Axes, hide_x: bool, hide_y: bool) -> None:
    for axis, is_hidden in ((ax.xaxis, hide_x), (ax.yaxis, hide_y)):
        if is_hidden:
            axis.set_label_text("")
            axis.set_tick_params(labelbottom=False, labelleft=False)
            axis.get_offset_text().set_visible(False)
