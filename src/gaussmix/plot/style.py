"""Colours, figures and axes. Nothing here changes Matplotlib's global settings."""

from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure, SubFigure
lazy from matplotlib.gridspec import GridSpecBase

from gaussmix.extras import require
lazy from gaussmix.plot.ticks import AbbreviatingFormatter, NonOverlappingLocator

FOREGROUND = "#22262a"
GREY = "#7d858c"
LIGHT_GREY = "#d9dde1"
NOISE_COLOR = np.array([0.66, 0.68, 0.70])

# Six colours by Okabe and Ito, then six by Paul Tol; both sets are made for colour-blind readers.
_PALETTE = "0072B2 E69F00 009E73 CC79A7 56B4E9 D55E00 332288 999933 882255 44AA99 AA4499 117733"


class LegendPosition(TypedDict, total=False):
    loc: Literal["best", "upper left", "upper right"]
    bbox_to_anchor: tuple[float, float]


class GridRatios(TypedDict, total=False):
    width_ratios: Sequence[float]
    height_ratios: Sequence[float]


def colors(n_components: int) -> np.ndarray:
    """Return the colour of each component in every plot.

    Parameters
    ----------
    n_components : int
        The number of colours. They repeat after twelve.

    Returns
    -------
    ndarray of shape (n_components, 3)
        RGB values from 0 to 1.

    Examples
    --------
    >>> import gaussmix as gm
    >>> gm.plot.colors(3).shape
    (3, 3)
    """
    palette = np.frombuffer(bytes.fromhex(_PALETTE), np.uint8).reshape(-1, 3) / 255
    return palette[np.arange(n_components) % len(palette)]


def get_hex_color(component: int) -> str:
    """Return the colour of a component, or of noise for -1, as "#rrggbb"."""
    rgb = NOISE_COLOR if component < 0 else colors(component + 1)[component]
    return f"#{bytes((255 * rgb).round().astype(np.uint8)).hex()}"


def create_detached_figure(size: tuple[float, float], dpi: float) -> Figure:
    """Return a figure that is not registered with pyplot: it needs no display, and any thread may draw it."""
    figure = require("matplotlib.figure", extra="plot").Figure(size, dpi, layout="constrained")
    require("matplotlib.backends.backend_agg", extra="plot").FigureCanvasAgg(figure)
    return figure


def get_or_create_axes(ax: Axes | None, size: tuple[float, float] = (6.8, 4.8)) -> Axes:
    return _create_figure(size).add_subplot() if ax is None else ax


def create_grid(
    ax: Axes | None, shape: tuple[int, int], size: tuple[float, float], **ratios: Unpack[GridRatios]
) -> tuple[Figure | SubFigure, GridSpecBase]:
    """Return a figure and a grid on it that replaces `ax`, or fills a new figure if `ax` is None."""
    if ax is None:
        new_figure = _create_figure(size)
        return new_figure, new_figure.add_gridspec(*shape, **ratios)
    figure, spec, box = ax.figure, ax.get_subplotspec(), ax.get_position()
    ax.remove()
    if spec is None:
        return figure, figure.add_gridspec(*shape, left=box.x0, right=box.x1, bottom=box.y0, top=box.y1, **ratios)
    if spec.get_gridspec().get_geometry() == (1, 1) and spec.get_topmost_subplotspec() == spec:
        return figure, figure.add_gridspec(*shape, **ratios)
    return figure, spec.subgridspec(*shape, **ratios)


def measure_height(ax: Axes) -> float:
    """Return the height of `ax` in points, with the default margins if its figure is not yet laid out."""
    return 72 * ax.bbox.height / ax.figure.dpi


def style_axes(ax: Axes, max_intervals: int = 7) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize="small")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(NonOverlappingLocator(max_intervals))
        axis.set_major_formatter(AbbreviatingFormatter())
        axis.get_offset_text().set_fontsize("x-small")


def get_legend_position(ax: Axes) -> LegendPosition:
    """Return a position outside `ax` if a layout engine will make room for it there, else inside."""
    return {"loc": "upper left", "bbox_to_anchor": (1, 1)} if ax.figure.get_constrained_layout() else {"loc": "best"}


def _create_figure(size: tuple[float, float]) -> Figure:
    return require("matplotlib.pyplot", extra="plot").figure(figsize=size, layout="constrained")
