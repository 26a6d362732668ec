"""Each component's means across the features: the profile plot of latent profile analysis."""

from typing import Protocol

import numpy as np
lazy from matplotlib.axes import Axes
lazy from numpy.typing import ArrayLike

from gaussmix.distributions.conversion import Model
from gaussmix.distributions.number_formats import format_percent
from gaussmix.plot.layers import MAX_LEGEND_ENTRIES
from gaussmix.plot.plot_data import FeatureSelection, PlotData
from gaussmix.plot.style import LIGHT_GREY, colors, get_legend_position, get_or_create_axes, style_axes
from gaussmix.plot.text import render_literally, wrap_name

_MARKERS = "os^vD<>pPXh"  # their count is coprime with the colours', so that no pair repeats
_MAX_LABELLED_FEATURES = 30
_MAX_HORIZONTAL_CHARACTERS = 70  # in all tick labels, side by side
_DODGE_WIDTH = 0.25  # in feature spacings


class ParameterErrors(Protocol):
    @property
    def means(self) -> np.ndarray: ...


class BootstrapResultLike(Protocol):
    @property
    def standard_errors(self) -> ParameterErrors: ...


def profiles(
    model: Model,
    errors: ArrayLike | ParameterErrors | BootstrapResultLike | None = None,
    ax: Axes | None = None,
    columns: FeatureSelection = None,
    *,
    standardize: bool = False,
) -> Axes:
    """Draw each component's means across the features, as one line per component.

    Parameters
    ----------
    model : Mixture, Gaussian, FitResult or fitted estimator
    errors : array-like of shape (n_components, n_features), optional
        The half-length of each error bar, in the features' units. An object with `standard_errors.means`, or with
        `means`, gives that array.
    ax : Axes, optional
        Where to draw; by default, a new figure.
    columns : int, str or sequence of them, optional
        The features to draw, in order; by default, all.
    standardize : bool
        Whether to draw z-scores under the whole mixture, which suits features in different units.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import gaussmix as gm
    >>> m = gm.Mixture([0.6, 0.4], [[1, 2, 1], [4, 3, 5]], [1, 1], columns=["anxiety", "stress", "fatigue"])
    >>> ax = gm.plot.profiles(m, errors=[[0.1, 0.1, 0.2], [0.2, 0.3, 0.2]])
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['anxiety', 'stress', 'fatigue']
    """
    data = PlotData.from_model(model)
    mean_errors = None if errors is None else _get_mean_errors(errors, data.mixture.means.shape)
    return draw_profiles(data, ax, data.select_features(columns), mean_errors, standardize)


def draw_profiles(
    data: PlotData, ax: Axes | None, features: list[int], errors: np.ndarray | None, standardize: bool
) -> Axes:
    means, weights = data.mixture.means, data.mixture.weights
    if standardize:
        scales = np.sqrt(data.total_variances)
        means = (means - data.feature_means) / scales
        errors = None if errors is None else errors / scales
    n_components = len(weights)
    offsets = np.zeros(n_components)
    if errors is not None:  # error bars at one position would hide each other
        offsets = _DODGE_WIDTH * (np.arange(n_components) - (n_components - 1) / 2) / n_components

    ax = get_or_create_axes(ax, size=(7.6, 4.6))
    has_markers = len(features) <= _MAX_LABELLED_FEATURES
    for index, color in enumerate(colors(n_components)):
        x, y = np.arange(len(features)) + offsets[index], means[index, features]
        marker = _MARKERS[index % len(_MARKERS)] if has_markers else ""
        label = f"{index}: {format_percent(weights[index])}"
        ax.plot(x, y, color=color, marker=marker, markersize=5, linewidth=1.5 if has_markers else 0.8, label=label)
        if errors is not None:
            ax.errorbar(x, y, errors[index, features], fmt="none", color=color, elinewidth=1, capsize=3 * has_markers)
    style_axes(ax)
    ax.grid(axis="y", color=LIGHT_GREY, linewidth=0.5)
    ax.set_xlim(-0.5, len(features) - 0.5)
    ax.set_ylabel("mean (z-score)" if standardize else "mean")
    _label_features(ax, [data.feature_names[feature] for feature in features])
    if n_components <= 2 * MAX_LEGEND_ENTRIES:
        n_columns = 1 + (n_components > MAX_LEGEND_ENTRIES)
        ax.legend(title="component", fontsize="small", frameon=False, ncols=n_columns, **get_legend_position(ax))
    return ax


def _get_mean_errors(errors: object, expected_shape: tuple[int, ...]) -> np.ndarray:
    parameter_errors = getattr(errors, "standard_errors", errors)
    values = getattr(parameter_errors, "means", parameter_errors)
    requirement = f"errors must be non-negative numbers of shape (n_components, n_features) = {expected_shape}"
    try:
        array = np.asarray(values, float)
    except TypeError, ValueError:
        raise ValueError(f"{requirement}; got {type(values).__name__}.") from None
    if array.shape != expected_shape:
        raise ValueError(f"{requirement}; got shape {array.shape}.")
    if (array < 0).any():
        raise ValueError(f"{requirement}; got {np.nanmin(array):g}.")
    return array


def _label_features(ax: Axes, names: list[str]) -> None:
    stride = -(-len(names) // _MAX_LABELLED_FEATURES)
    positions = range(0, len(names), stride)
    shown_names = names[::stride]
    line_length = _MAX_HORIZONTAL_CHARACTERS // len(shown_names)
    fits_horizontally = all(
        len(name) <= 2 * line_length and len(word) <= line_length for name in shown_names for word in name.split()
    )
    labels = [wrap_name(name, line_length if fits_horizontally else 24) for name in shown_names]
    ax.set_xticks(positions, labels)
    ax.set_xticks(positions, [render_literally(artist) for artist in ax.get_xticklabels()])
    if not fits_horizontally:
        for artist in ax.get_xticklabels():
            artist.set(rotation=45, ha="right", rotation_mode="anchor")
