"""The report's figures, as captioned PNG images."""

import base64
import io
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from numpy.typing import ArrayLike

from gaussmix.plot import densities, diagnostics, fit_history, mean_profiles
from gaussmix.plot.plot_data import PlotData
from gaussmix.plot.style import create_detached_figure
lazy from gaussmix.fitting.result import FitResult

_DPI = 150
_PAIRS_SIZE = (9, 8.2)
_MAX_PROFILE_FEATURES = 30
_SEPARATE_PANEL_COMPONENTS = range(5, 25)  # fewer are legible in one panel, and more would fill pages


class ReportFigure(NamedTuple):
    caption: str
    png_base64: str
    width: int
    height: int


def render_component_figures(
    data: PlotData, result: FitResult, X: ArrayLike, mean_errors: np.ndarray | None = None
) -> Iterator[ReportFigure]:
    features = data.select_features()
    n_components = len(data.mixture)
    size = _PAIRS_SIZE if densities.is_drawn_in_pairs(features) else (8, 5.2)
    yield _render_figure(_describe_overview(data, features), size, lambda ax: densities.draw_overview(data, ax))
    if n_components > 1:
        if len(features) > 2:
            yield _render_profiles(data, features, mean_errors)
        if len(features) > 1 and n_components in _SEPARATE_PANEL_COMPONENTS:
            yield _render_component_panels(data, features)
        if len(features) > densities.MAX_AUTOMATIC_PAIR_FEATURES:
            best_features = sorted(data.rank_features(features)[:4])
            caption = "The four columns in which the components' means differ most."
            yield _render_figure(caption, _PAIRS_SIZE, lambda ax: densities.draw_overview(data, ax, best_features))
        is_uncertain = (data.label_probabilities < 0.9) & ~data.missing_mask.all(axis=1)
        caption = (
            "Each row's uncertainty: the probability that it is not from its most probable component. "
            f"It is over 10% for {is_uncertain.sum():,} of these {len(data.X):,} rows."
        )
        yield _render_figure(caption, (8, 4.8), lambda ax: diagnostics.draw_uncertainty(data, ax))
    if len(result.history) > 1:
        yield _render_figure("The fit, step by step.", (10.5, 7), lambda ax: fit_history.history(result, X, ax))


def render_selection_figure(result: FitResult) -> ReportFigure:
    caption = f"The {result.criterion.upper()} of each model tried."
    return _render_figure(caption, (8, 4), lambda ax: diagnostics.selection(result, ax))


def _describe_overview(data: PlotData, features: list[int]) -> str:
    if len(features) == 1:
        caption = "The histogram, under each component's weighted density (coloured) and their sum (black)."
    elif len(features) == 2:
        caption = "Each row in the colour of its most probable component, over contours of the density."
    elif densities.is_drawn_in_pairs(features):
        caption = "Every pair of columns, with each row in the colour of its most probable component."
    elif data.inlier_mask.sum() == 1:
        caption = f"The {len(features)} columns, standardized and projected on their two principal axes."
    else:
        caption = f"The {len(features)} columns, projected on two axes that separate the components."
    if len(features) > 1:
        caption += " Each ellipse contains 95% of its component."
    if data.mixture.parameters.noise:
        caption += " Noise is grey."
    if len(features) < len(data.feature_names):
        caption += " Constant columns are not drawn."
    return caption


def _render_profiles(data: PlotData, features: list[int], errors: np.ndarray | None) -> ReportFigure:
    selected = sorted(data.rank_features(features)[:_MAX_PROFILE_FEATURES])
    caption = "Each component's means, in standard deviations above or below the overall mean"
    caption += "." if len(selected) == len(features) else f", for the {len(selected)} columns where they differ most."
    if errors is not None:
        caption += " Each bar extends one standard error each way."
    return _render_figure(
        caption, (8, 4.8), lambda ax: mean_profiles.draw_profiles(data, ax, selected, errors, standardize=True)
    )


def _render_component_panels(data: PlotData, features: list[int]) -> ReportFigure:
    n_components = len(data.mixture)
    n_columns = 3 if n_components in (5, 6, 9) else 4
    n_rows = math.ceil(n_components / n_columns)
    caption = "One component at a time, with the other rows in grey"
    caption += "." if len(features) == 2 else ", on two axes that separate the components."
    size = (9, 7.5 * n_rows / n_columns + 0.6)
    return _render_figure(caption, size, lambda ax: densities.draw_component_panels(data, ax, (n_rows, n_columns)))


def _render_figure(caption: str, size: tuple[float, float], draw: Callable[[Axes], object]) -> ReportFigure:
    figure, png = create_detached_figure(size, _DPI), io.BytesIO()
    draw(figure.add_subplot())
    figure.canvas.print_png(png, metadata={"Software": None})  # type: ignore[attr-defined]
    width, height = (round(100 * inches) for inches in size)
    return ReportFigure(caption, base64.b64encode(png.getvalue()).decode(), width, height)
