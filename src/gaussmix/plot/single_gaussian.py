"""Plots of a single Gaussian: its geometry, and the effect of a prior on its estimate."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.typing import ColorType
lazy from numpy.typing import ArrayLike

from gaussmix.distributions.conversion import as_mixture
from gaussmix.distributions.gaussian import Gaussian
from gaussmix.distributions.number_formats import format_count
from gaussmix.distributions.prior import NormalInverseWishart
from gaussmix.distributions.validation import as_count, as_samples
from gaussmix.plot import layers
from gaussmix.plot.densities import Masses, as_masses
from gaussmix.plot.panel_data import PanelData, build_panel, expand_limits
from gaussmix.plot.plot_data import FeatureSelection, PlotData
from gaussmix.plot.projections import Projection, select_axes
from gaussmix.plot.style import FOREGROUND, GREY, LIGHT_GREY, colors, create_grid, get_legend_position

_BLUE, _ORANGE, _, _, _, _VERMILION = map(tuple, colors(6))
_SKY_BLUE_INDEX = 4


class _Stage(NamedTuple):
    title: str
    gaussian: Gaussian
    transform: Callable[[np.ndarray], np.ndarray]
    axis_names: tuple[str, ...]


class _Estimate(NamedTuple):
    name: str
    gaussian: Gaussian | None
    color: ColorType
    line_style: str
    line_width: float


def geometry(
    g: Gaussian,
    X: ArrayLike | None = None,
    ax: Axes | None = None,
    columns: FeatureSelection = None,
    *,
    mass: Masses = (0.5, 0.9, 0.99),
    method: str = "pca",
) -> np.ndarray:
    """Draw samples with a Gaussian's ellipses and principal axes, then the same samples centred, and whitened.

    Each arrow is two standard deviations long.

    Parameters
    ----------
    g : Gaussian
    X : array-like of shape (n_samples, n_features), optional
        By default, 500 samples of `g`.
    ax : Axes, optional
        Where to draw; by default, a new figure.
    columns : int, str or sequence of them, optional
        One or two features; by default, the first two.
    mass : float or sequence of float
        The probability that each ellipse contains.
    method : str
        As in `Gaussian.whiten`.

    Returns
    -------
    ndarray of three Axes

    Examples
    --------
    >>> import gaussmix as gm
    >>> g = gm.Gaussian([20, 50], [[34, 12], [12, 41]], columns=["x", "y"])
    >>> [ax.get_xlabel() for ax in gm.plot.geometry(g)]
    ['x', 'x − mean', 'whitened 1']
    """
    if not isinstance(g, Gaussian):
        raise ValueError(f"g must be a Gaussian; got {type(g).__name__}. For a mixture's component k, pass m[k].")
    data = PlotData.from_model(g, g.sample(500, random_state=0) if X is None else X)
    panel = build_panel(data, _select_first_axes(data, columns))
    marginal, masses = panel.mixture[0], as_masses(mass)
    variances, directions = marginal.principal_axes()
    arrow_tips = marginal.mean + 2 * (directions * np.sqrt(variances)).T
    figure, grid = create_grid(ax, (1, 3), size=(11, 3.9))
    axes = np.asarray(grid.subplots())
    for subplot, stage in zip(axes, _list_stages(marginal, panel.axis_names, method), strict=True):
        deviations = np.sqrt(np.diag(stage.gaussian.covariance))
        # Right angles are preserved only at an equal aspect ratio, which very different units rule out.
        has_equal_aspect = deviations.max() < 8 * deviations.min()
        radii = 3.7 * (np.full_like(deviations, deviations.max()) if has_equal_aspect else deviations)
        transformed = replace(
            panel,
            mixture=as_mixture(stage.gaussian),
            component_ids=np.array([_SKY_BLUE_INDEX]),
            points=stage.transform(panel.points),
            axis_names=stage.axis_names,
            limits=np.column_stack([stage.gaussian.mean - radii, stage.gaussian.mean + radii]),
        )
        layers.draw_panel(subplot, transformed, masses=[])
        subplot.set_title(stage.title, loc="left", fontsize="medium")
        if panel.n_dimensions == 2:
            _draw_ellipses_and_arrows(subplot, stage.gaussian, masses, stage.transform(arrow_tips))
            subplot.set_aspect("equal" if has_equal_aspect else "auto")
    figure.align_xlabels(axes)
    return axes


def _list_stages(gaussian: Gaussian, axis_names: tuple[str, ...], method: str) -> list[_Stage]:
    origin = np.zeros(gaussian.n_features)
    centred_names = tuple(f"{name} − mean" for name in axis_names)
    whitened_names = tuple(f"whitened {index + 1}" for index in range(len(origin)))
    standard_normal = Gaussian(origin, np.eye(len(origin)))
    return [
        _Stage("Original", gaussian, lambda X: X, axis_names),
        _Stage("Centred", Gaussian(origin, gaussian.covariance), lambda X: X - gaussian.mean, centred_names),
        _Stage("Whitened", standard_normal, lambda X: gaussian.whiten(X, method=method), whitened_names),
    ]


def _draw_ellipses_and_arrows(ax: Axes, gaussian: Gaussian, masses: list[float], arrow_tips: np.ndarray) -> None:
    ax.axhline(0, color=LIGHT_GREY, linewidth=0.8, zorder=0)
    ax.axvline(0, color=LIGHT_GREY, linewidth=0.8, zorder=0)
    for mass in masses:
        layers.draw_ellipse(ax, gaussian, mass, edgecolor=FOREGROUND, linewidth=0.8)
        ellipse = gaussian.ellipse(mass=mass)
        x, y = ellipse.center - ellipse.semi_axes[0] * ellipse.directions[:, 0]
        background = {"facecolor": "white", "edgecolor": "none", "pad": 0.8, "alpha": 0.85}
        ax.text(x, y, f"{100 * mass:g}%", ha="center", va="center", fontsize="x-small", bbox=background, clip_on=True)
    for tip, color in zip(arrow_tips, (_VERMILION, FOREGROUND), strict=True):
        arrow = {"arrowstyle": "-|>", "color": color, "linewidth": 2.2, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tuple(tip), tuple(gaussian.mean), arrowprops=arrow, zorder=5)


def ml_and_map(
    X: ArrayLike,
    prior: NormalInverseWishart | None = None,
    ax: Axes | None = None,
    columns: FeatureSelection = None,
    *,
    sizes: Sequence[int] | None = None,
) -> np.ndarray:
    """Draw the maximum-likelihood and MAP Gaussians of the first samples of `X`, at growing sample sizes.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    prior : NormalInverseWishart, optional
        By default, `NormalInverseWishart.from_data(X)`.
    ax, columns
        As in `geometry`.
    sizes : sequence of int, optional
        The sample size of each panel.

    Returns
    -------
    ndarray of Axes, one per size

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Gaussian([0, 0], [[2, 1], [1, 2]]).sample(50, random_state=0)
    >>> gm.plot.ml_and_map(X, sizes=[3, 20]).shape
    (2,)
    """
    data = PlotData.from_model(Gaussian.fit(X), X)
    n_samples, n_features = data.X.shape
    if prior is None:
        prior = NormalInverseWishart.from_data(as_samples(X))
    elif not isinstance(prior, NormalInverseWishart):
        raise ValueError(f"prior must be a NormalInverseWishart or None; got {prior!r}.")
    if sizes is None:
        geometric_sizes = np.geomspace(min(n_features + 1, n_samples), min(n_samples, 50 * n_features), 4)
        sizes = np.unique(geometric_sizes.round().astype(int)).tolist()
    if not len(sizes) or not all(as_count(size, "sizes") <= n_samples for size in sizes):
        raise ValueError(f"sizes must be from 1 to n_samples={n_samples}; got {sizes!r}.")
    projection = _select_first_axes(data, columns)
    limits = expand_limits(build_panel(data, projection).limits, 0.1)
    _, grid = create_grid(ax, (1, len(sizes)), size=(2.7 * len(sizes) + 0.6, 3.4))
    axes = np.asarray(grid.subplots(sharex=True, sharey=True, squeeze=False))[0]
    for subplot, size in zip(axes, sizes, strict=True):
        samples = data.X[:size]
        panel = replace(build_panel(replace(data, X=samples), projection), limits=limits)
        for estimate in (
            _Estimate(f"all {n_samples:,} samples", data.mixture[0], GREY, "--", 1),
            _Estimate("prior's mode", prior.mode(), GREY, ":", 1.2),
            _Estimate("maximum likelihood", _try_fit(samples, None), _ORANGE, "-", 2),
            _Estimate("MAP", _try_fit(samples, prior), _BLUE, "-", 2),
        ):
            _draw_estimate(subplot, estimate, projection, panel)
        if panel.n_dimensions == 2:
            layers.draw_points(subplot, panel, np.full((1, 3), 0.15))
        else:
            subplot.plot(panel.points[:, 0], np.zeros(len(panel.points)), "|", color=FOREGROUND, markersize=14)
            subplot.set_ylim(0, 1.2 / np.sqrt(panel.mixture.variances[0, 0]))
        layers.configure_axes(subplot, panel, compact=True)
        subplot.set_title(format_count(size, "sample"), loc="left", fontsize="medium")
        if subplot is not axes[0]:
            subplot.set_ylabel("")
    axes[-1].legend(fontsize="small", frameon=False, **get_legend_position(axes[-1]))
    return axes


def _try_fit(X: np.ndarray, prior: NormalInverseWishart | None) -> Gaussian | None:
    try:
        return Gaussian.fit(X, prior=prior)
    except ValueError:  # too few samples for an estimate, which the plot shows by its absence
        return None


def _draw_estimate(ax: Axes, estimate: _Estimate, projection: Projection, panel: PanelData) -> None:
    name, gaussian, color, line_style, line_width = estimate
    (line,) = ax.plot([], [], label=name, color=color, linestyle=line_style, linewidth=line_width)
    if gaussian is None:
        return
    marginal = projection.project_mixture(as_mixture(gaussian))
    if panel.n_dimensions == 2:
        layers.draw_ellipse(ax, marginal[0], 0.95, color=color, linestyle=line_style, linewidth=line_width)
    else:
        (x,) = layers.compute_grid(marginal, panel.limits, 200)
        line.set_data(x, marginal.pdf(x[:, None]))


def _select_first_axes(data: PlotData, columns: FeatureSelection) -> Projection:
    features = data.select_features(columns)
    if columns is not None and len(features) > 2:
        raise ValueError(f"columns must select one or two features; got {len(features)}.")
    return select_axes(data, features[:2])
