"""Plots of model selection and of classification uncertainty."""

from dataclasses import replace

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.cm import ScalarMappable
lazy from matplotlib.colors import LinearSegmentedColormap, Normalize
lazy from matplotlib.ticker import MaxNLocator
lazy from numpy.typing import ArrayLike

from gaussmix.distributions.conversion import Model
from gaussmix.distributions.validation import as_choice
from gaussmix.plot import layers
from gaussmix.plot.panel_data import build_panel
from gaussmix.plot.plot_data import FeatureSelection, PlotData
from gaussmix.plot.projections import choose_projection
from gaussmix.plot.style import FOREGROUND, GREY, colors, get_legend_position, get_or_create_axes, style_axes
lazy from gaussmix.fitting.result import FitResult

_MARKERS = "s^vD<>pPXh*dH"


def selection(result: FitResult, ax: Axes | None = None, *, criterion: str | None = None) -> Axes:
    """Draw the criterion of every candidate model against its number of components, one line per structure.

    With several covariance structures, candidates far worse than the rest lie above the axes and are counted.

    Parameters
    ----------
    result : FitResult
    ax : Axes, optional
        Where to draw; by default, a new figure.
    criterion : {"bic", "icl"}, optional
        By default, the one that chose the model.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Gaussian([0], [[1]]).sample(100, random_state=0)
    >>> gm.plot.selection(gm.fit(X)).get_ylabel()
    'BIC (lower is better)'
    """
    if not isinstance(result, FitResult):
        raise ValueError(f"result must be the result of gaussmix.fit; got {type(result).__name__}.")
    criterion = as_choice(result.criterion if criterion is None else criterion, "criterion", ("bic", "icl"))
    ax = get_or_create_axes(ax, size=(6.8, 4.2))
    component_counts = np.array([candidate.n_components for candidate in result.selection])
    scores = np.array([getattr(candidate, criterion) for candidate in result.selection])
    structures = [candidate.covariance_type for candidate in result.selection]
    distinct_structures = list(dict.fromkeys(structures))
    palette = colors(len(distinct_structures))
    for rank, structure in enumerate(distinct_structures):
        indices = np.flatnonzero(np.array(structures) == structure)
        indices = indices[np.argsort(component_counts[indices])]
        (line,) = ax.plot(component_counts[indices], scores[indices], label=structure, markersize=4)
        if rank == 0:
            line.set(color=FOREGROUND, marker="o", zorder=3)
        else:
            line.set(color=palette[rank - 1], marker=_MARKERS[(rank - 1) % len(_MARKERS)], linewidth=0.9)
    (chosen_marker,) = ax.plot(component_counts[0], scores[0], "o", label="chosen", color="#D55E00", zorder=4)
    chosen_marker.set(markersize=13, markerfacecolor="none", markeredgewidth=1.8)
    style_axes(ax)
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel="components", ylabel=f"{criterion.upper()} (lower is better)")
    best_score = scores.min()
    upper_limit = best_score + max(2.5 * (np.median(scores) - best_score), 2 * (scores[0] - best_score), 20)
    if len(distinct_structures) > 1 and scores.max() > upper_limit:
        ax.set_ylim(best_score - 0.11 * (upper_limit - best_score), upper_limit)
        layers.annotate_clipped_count(ax, int((scores > upper_limit).sum()))
    ax.legend(fontsize="small", frameon=False, markerscale=0.8, **get_legend_position(ax))
    return ax


def uncertainty(m: Model, X: ArrayLike, ax: Axes | None = None, columns: FeatureSelection = None) -> Axes:
    """Draw each sample's uncertainty: one minus its largest posterior probability.

    With one feature, uncertainty is the y axis. With two, or in the discriminant projection of more, uncertain
    samples are darker and larger.

    Parameters
    ----------
    m, X, ax, columns
        As in `mixture`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import gaussmix as gm
    >>> m = gm.Mixture([0.5, 0.5], [[0], [3]], [1, 1])
    >>> gm.plot.uncertainty(m, m.sample(100, random_state=0)).get_ylabel()
    'uncertainty'
    """
    return draw_uncertainty(PlotData.from_model(m, X), ax, columns)


def draw_uncertainty(data: PlotData, ax: Axes | None, columns: FeatureSelection = None) -> Axes:
    panel = build_panel(data, choose_projection(data, columns))
    uncertainties = (1 - panel.label_probabilities).clip(0, 1)
    upper_limit = max(0.5, uncertainties.max(initial=0))
    ax = get_or_create_axes(ax)
    if panel.n_dimensions == 1:
        panel = replace(
            panel,
            points=np.column_stack([panel.points, uncertainties]),
            axis_names=(*panel.axis_names, "uncertainty"),
            limits=np.vstack([panel.limits, [-0.03 * upper_limit, 1.05 * upper_limit]]),
        )
        layers.draw_points(ax, panel, panel.label_palette)
    else:
        colormap = LinearSegmentedColormap.from_list("uncertainty", ["#c3c9cf", "#6b737b", "#000000"])
        normalized = uncertainties / upper_limit
        by_grey_level = replace(panel, labels=(255 * normalized).astype(int))
        layers.draw_points(ax, by_grey_level, colormap(np.arange(256))[:, :3], size_factors=0.6 + 5 * normalized)
        layers.draw_ellipses(ax, panel, [0.95])
        layers.draw_component_numbers(ax, panel)
        color_scale = ScalarMappable(Normalize(0, upper_limit), colormap)
        colorbar = ax.figure.colorbar(color_scale, ax=ax, label="uncertainty", aspect=35)
        colorbar.ax.tick_params(color=GREY, labelsize="small")
        colorbar.ax.spines[:].set_visible(False)
    layers.configure_axes(ax, panel)
    return ax
