"""Plots of the iterations in a fit's history."""

from dataclasses import replace
from typing import cast

import numpy as np
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator
lazy from numpy.typing import ArrayLike
lazy from scipy.optimize import linear_sum_assignment
lazy from scipy.spatial.distance import cdist

from gaussmix.distributions.mixture import Mixture
from gaussmix.distributions.number_formats import format_count
from gaussmix.distributions.validation import as_count
from gaussmix.plot import densities, layers
from gaussmix.plot.panel_data import PanelData, build_panel, expand_limits
from gaussmix.plot.plot_data import FeatureSelection, PlotData, compute_standard_deviations
from gaussmix.plot.projections import Projection, choose_projection, select_axes
from gaussmix.plot.style import FOREGROUND, GREY, create_grid, get_or_create_axes, measure_height, style_axes
lazy from gaussmix.fitting.result import FitResult
lazy from gaussmix.plot.animations import HistoryAnimation

_EVENT_MARKERS = {"split": "^", "merge": "v", "structure": "D", "rows": "s"}
_EVENT_NAMES = {"step": "EM", "structure": "new structure", "rows": "new rows"}
_MIN_PAIR_HEIGHT = 45  # points; a lower panel has no room for its ticks and label
_MIN_STEP_DISTANCE = 0.015  # between two steps that are both drawn; roughly in standard deviations


class HistoryPlotter:
    """Draws the steps of one fit, all with the same axes and with the result's component numbers and colours."""

    def __init__(self, result: FitResult, X: ArrayLike, columns: FeatureSelection = None) -> None:
        _check_history(result)
        self.result = result
        self.last_index = len(result.history) - 1
        self._data = PlotData.from_model(result, X)
        self._subsample = self._data.subsample(layers.MAX_MARKERS)
        self._features = self._data.select_features(columns)
        self._projection = choose_projection(self._data, self._features)
        self._component_ids = _match_components([step.mixture for step in result.history], self._data.total_variances)
        self._limits_cache: dict[tuple[int, ...], tuple[np.ndarray, float | None]] = {}

    def draw_step(self, ax: Axes, index: int, compact: bool = False) -> None:
        """Draw step `index` in one panel, from a subsample."""
        panel = self._build_panel(self._get_step_data(index), self._projection, index)
        layers.draw_panel(ax, panel, [0.95], compact=compact, contours=True)
        ax.set_title(self.describe_step(index), loc="left", fontsize="small" if compact else "medium")

    def draw_overview(self, ax: Axes, index: int) -> None:
        """Draw step `index` in the layout of `mixture`, or projected if `ax` is too low for pairs.

        The last step shows every sample.
        """
        data = self._data if index == self.last_index else self._get_step_data(index)
        row_height = measure_height(ax) / len(self._features)
        if densities.is_drawn_in_pairs(self._features) and row_height >= _MIN_PAIR_HEIGHT:
            densities.draw_pairs(
                lambda pair: self._build_panel(data, select_axes(data, pair), index), self._features, ax
            )
        else:
            densities.draw_single_panel(self._build_panel(data, self._projection, index), ax)

    def draw_objective(self, ax: Axes, index: int) -> None:
        """Draw the objective curve with a marker at step `index`."""
        objective(self.result, ax)
        ax.plot(index, self.result.history[index].objective, "o", color=FOREGROUND, markersize=8, zorder=4)

    def describe_step(self, index: int) -> str:
        step = self.result.history[index]
        event_name = "result" if index == self.last_index else _EVENT_NAMES.get(step.event, step.event)
        return f"Step {index}: {event_name}, {format_count(len(step.mixture), 'component')}"

    def select_steps(self, max_count: int) -> list[int]:
        """Return the first step, the last and the first split, then the steps farthest from those already selected."""
        steps = self.result.history
        splits = [index for index, step in enumerate(steps) if step.event == "split"]
        selected = {0, self.last_index, *splits[: min(max_count - 2, 1)]}
        # A step's gain per sample is proportional to the square of the distance that it moves the mixture.
        gains = np.diff([step.objective for step in steps], prepend=steps[0].objective)
        path_lengths = np.cumsum(np.sqrt(np.abs(gains) / self.result.weight))
        while len(selected) < max_count:
            distances = np.abs(path_lengths[:, None] - path_lengths[list(selected)]).min(axis=1)
            if distances.max() < _MIN_STEP_DISTANCE:
                break
            selected.add(int(distances.argmax()))
        return sorted(selected)

    def _get_step_data(self, index: int) -> PlotData:
        return replace(self._subsample, mixture=self.result.history[index].mixture)

    def _build_panel(self, data: PlotData, projection: Projection, index: int) -> PanelData:
        if projection.features not in self._limits_cache:
            self._limits_cache[projection.features] = self._compute_limits(projection)
        limits, density_limit = self._limits_cache[projection.features]
        panel = build_panel(data, projection)
        return replace(panel, component_ids=self._component_ids[index], limits=limits, density_limit=density_limit)

    def _compute_limits(self, projection: Projection) -> tuple[np.ndarray, float | None]:
        """Return axis limits that cover the first step and the result, and the density limit of a histogram."""
        first = build_panel(self._get_step_data(0), projection)
        last = build_panel(self._data, projection)
        union = np.sort(np.hstack([first.limits, last.limits]))[:, [0, -1]]
        max_limits = expand_limits(last.limits, 0.3)  # one outlier can make the first step arbitrarily wide
        limits = union.clip(max_limits[:, :1], max_limits[:, 1:])
        return limits, layers.compute_density_limit(replace(last, limits=limits)) if last.n_dimensions == 1 else None


def objective(result: FitResult, ax: Axes | None = None) -> Axes:
    """Draw the objective at each step of a fit, with a marker where each EM run begins.

    Parameters
    ----------
    result : FitResult
        From `fit(..., keep_history=True)`.
    ax : Axes, optional
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Mixture([0.5, 0.5], [[0], [5]], [1, 1]).sample(100, random_state=0)
    >>> gm.plot.objective(gm.fit(X, 2, keep_history=True)).get_ylabel()
    'log-likelihood'
    """
    _check_history(result)
    ax = get_or_create_axes(ax, size=(6.8, 3.6))
    values = np.array([step.objective for step in result.history])
    events = np.array([step.event for step in result.history])
    ax.plot(values, color=FOREGROUND, linewidth=1.3, marker="o" if len(values) == 1 else "")
    for event, marker in _EVENT_MARKERS.items():
        indices = np.flatnonzero(events == event)
        if indices.size:
            label = _EVENT_NAMES.get(event, event)
            ax.plot(indices, values[indices], marker, color=FOREGROUND, mfc="white", markersize=6, label=label)
    if np.isin(events, list(_EVENT_MARKERS)).any():
        ax.legend(fontsize="small", frameon=False, loc="lower right")
    style_axes(ax, max_intervals=5)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    ax.set(xlabel="step", ylabel=_get_objective_name(result))
    return ax


def history(
    result: FitResult, X: ArrayLike, ax: Axes | None = None, columns: FeatureSelection = None, *, panels: int = 8
) -> np.ndarray:
    """Draw a grid of a fit's steps above the objective curve.

    Each panel shows one step's assignments, contours and ellipses. More than two features are drawn in the result's
    discriminant projection, and more than 20,000 samples are subsampled. Nearly identical steps are skipped.

    Parameters
    ----------
    result : FitResult
        From `fit(..., keep_history=True)`.
    X, ax, columns
        As in `mixture`.
    panels : int
        The maximum number of steps.

    Returns
    -------
    ndarray of Axes
        The panels, then the curve.

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Mixture([0.5, 0.5], [[0], [5]], [1, 1]).sample(100, random_state=0)
    >>> gm.plot.history(gm.fit(X, 2, keep_history=True), X)[-1].get_xlabel()
    'step'
    """
    plotter = HistoryPlotter(result, X, columns)
    indices = plotter.select_steps(as_count(panels, "panels", minimum=2))
    n_rows = -(-len(indices) // 4)
    n_columns = -(-len(indices) // n_rows)
    size = (max(2.7 * n_columns + 0.4, 5), 2.5 * n_rows + 2.1)
    figure, grid = create_grid(ax, (n_rows + 1, n_columns), size, height_ratios=[*[1] * n_rows, 0.7])
    axes = [figure.add_subplot(grid[position]) for position in range(len(indices))]
    for position, (subplot, index) in enumerate(zip(axes, indices, strict=True)):
        plotter.draw_step(subplot, index, compact=True)
        if position % n_columns:
            subplot.set_ylabel("")
        if position + n_columns < len(indices):
            subplot.set_xlabel("")
    curve_axes = objective(result, figure.add_subplot(grid[-1, :]))
    for index in indices:
        curve_axes.axvline(index, color=GREY, linewidth=0.6, linestyle=":", zorder=0)
    return np.array([*axes, curve_axes])


def step(
    result: FitResult, X: ArrayLike, ax: Axes | None = None, columns: FeatureSelection = None, *, index: int = -1
) -> np.ndarray:
    """Draw one step of a fit beside the objective curve.

    Parameters
    ----------
    result, X, ax, columns
        As in `history`.
    index : int
        The index in `result.history`.

    Returns
    -------
    ndarray of two Axes

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Mixture([0.5, 0.5], [[0], [5]], [1, 1]).sample(100, random_state=0)
    >>> gm.plot.step(gm.fit(X, 2, keep_history=True), X, index=0).shape
    (2,)
    """
    plotter = HistoryPlotter(result, X, columns)
    n_steps = len(result.history)
    if as_count(index, "index", minimum=-n_steps) >= n_steps:
        raise ValueError(f"index must be from {-n_steps} to {n_steps - 1}; got {index}.")
    axes = _create_step_axes(ax)
    plotter.draw_step(axes[0], index % n_steps)
    plotter.draw_objective(axes[1], index % n_steps)
    return axes


def animation(
    result: FitResult,
    X: ArrayLike,
    ax: Axes | None = None,
    columns: FeatureSelection = None,
    *,
    frames: int = 40,
    fps: float = 4,
) -> HistoryAnimation:
    """Animate the steps of a fit beside the objective curve.

    Parameters
    ----------
    result, X, ax, columns
        As in `history`.
    frames : int
        The maximum number of steps.
    fps : float
        Frames per second.

    Returns
    -------
    matplotlib.animation.FuncAnimation
        It plays inline in a notebook, and `.save("learning.gif")` writes it.

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Mixture([0.5, 0.5], [[0], [5]], [1, 1]).sample(100, random_state=0)
    >>> html = gm.plot.animation(gm.fit(X, 2, keep_history=True), X, frames=2, fps=0.5).to_jshtml()
    """
    if not fps > 0:
        raise ValueError(f"fps must be positive; got {fps}.")
    plotter = HistoryPlotter(result, X, columns)
    indices = plotter.select_steps(as_count(frames, "frames", minimum=2))
    step_axes, curve_axes = _create_step_axes(ax)

    def draw_frame(index: int) -> list[Artist]:
        step_axes.clear()
        curve_axes.clear()
        plotter.draw_step(step_axes, index)
        plotter.draw_objective(curve_axes, index)
        return [step_axes, curve_axes]

    return HistoryAnimation(cast("Figure", step_axes.get_figure(root=True)), draw_frame, indices, fps)


def _create_step_axes(ax: Axes | None) -> np.ndarray:
    _, grid = create_grid(ax, (1, 2), size=(8.4, 3.9), width_ratios=[3, 2])
    return np.asarray(grid.subplots())


def _get_objective_name(result: FitResult) -> str:
    if not np.isclose(result.history[-1].objective, result.log_likelihood + result.log_prior, rtol=1e-6):
        return "objective"  # hard assignment scores each sample by its own component alone
    return "log-likelihood\n+ log prior" if result.log_prior else "log-likelihood"


def _check_history(result: FitResult) -> None:
    if not getattr(result, "history", ()):
        raise ValueError("result has no history. Pass the result of gaussmix.fit(X, keep_history=True).")


def _match_components(mixtures: list[Mixture], feature_variances: np.ndarray) -> list[np.ndarray]:
    """Return, for each mixture, its components' indices in the last mixture; unmatched ones get unused indices."""
    scales = np.tile(np.sqrt(feature_variances), 2)

    def compute_descriptors(mixture: Mixture) -> np.ndarray:
        return np.hstack([mixture.means, compute_standard_deviations(mixture)]) / scales

    component_ids = [np.arange(len(mixtures[-1]))]
    for later, earlier in zip(mixtures[:0:-1], mixtures[-2::-1], strict=True):
        costs = cdist(compute_descriptors(earlier), compute_descriptors(later), "sqeuclidean")
        earlier_indices, later_indices = linear_sum_assignment(costs)
        ids = np.full(len(earlier), -1)
        ids[earlier_indices] = component_ids[-1][later_indices]
        is_unmatched = ids < 0
        ids[is_unmatched] = np.setdiff1d(np.arange(2 * len(earlier)), ids)[: is_unmatched.sum()]
        component_ids.append(ids)
    return component_ids[::-1]
