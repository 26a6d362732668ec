"""The layers of a panel: points, ellipses, contours, histograms and legends."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.lines import Line2D
lazy from matplotlib.patches import Ellipse

from gaussmix.distributions.elliptical import EllipticalDensity
from gaussmix.distributions.mixture import Mixture
from gaussmix.distributions.number_formats import format_percent
from gaussmix.inference.clusters import format_thresholds
from gaussmix.plot.panel_data import PanelData
from gaussmix.plot.plot_data import compute_standard_deviations, select_components
from gaussmix.plot.style import FOREGROUND, GREY, LIGHT_GREY, LegendPosition, get_hex_color, measure_height, style_axes
from gaussmix.plot.text import set_axis_label

MAX_MARKERS = 20_000
MAX_LEGEND_ENTRIES = 12
_CONTOUR_MASSES = (0.99, 0.9, 0.75, 0.5, 0.25)
_HEIGHT_PER_CHARACTER = 3.7  # points of a small panel per character of its y label, which may extend past the panel
_MIN_LINE_LENGTH = 9
_THRESHOLD_STYLE = (0, (4, 3))


def draw_panel(
    ax: Axes, panel: PanelData, masses: Sequence[float], *, compact: bool = False, contours: bool = False
) -> None:
    """Draw a mixture and its samples in one or two dimensions."""
    if panel.n_dimensions == 1:
        draw_histogram(ax, panel, panel.label_palette, compact)
        if not (compact or panel.is_marginal):
            draw_thresholds(ax, panel.mixture)
    else:
        if contours:
            draw_contours(ax, panel.mixture, panel.limits)
        draw_points(ax, panel, panel.label_palette, compact)
        draw_ellipses(ax, panel, masses, compact)
    configure_axes(ax, panel, compact)


def configure_axes(ax: Axes, panel: PanelData, compact: bool = False) -> None:
    """Set the limits and labels of `ax`, and annotate the count of points outside the limits."""
    style_axes(ax, max_intervals=5 if compact else 7)
    line_length, font_size = (22, "small") if compact else (48, None)
    x_name, y_name = (*panel.axis_names, "density")[:2]
    set_axis_label(ax.xaxis, x_name, line_length, font_size)
    if compact:  # a longer line would run into the label of the panel above
        line_length = int(np.clip(measure_height(ax) / _HEIGHT_PER_CHARACTER, _MIN_LINE_LENGTH, line_length))
    set_axis_label(ax.yaxis, y_name, line_length, font_size)
    ax.set_xlim(*panel.limits[0])
    if panel.n_dimensions == 2:
        ax.set_ylim(*panel.limits[1])
    is_outside = np.zeros(len(panel.points), bool)
    for values, (low, high) in zip(panel.points.T, panel.limits, strict=True):
        is_outside |= (values < low) | (values > high)
    annotate_clipped_count(ax, int(is_outside.sum()))


def annotate_clipped_count(ax: Axes, count: int) -> None:
    if count:
        background = {"facecolor": "white", "edgecolor": "none", "pad": 1, "alpha": 0.8}
        annotation = ax.text(0.99, 0.02, f"{count:,} outside the axes", transform=ax.transAxes, bbox=background)
        annotation.set(ha="right", va="bottom", fontsize="x-small", color=FOREGROUND, zorder=5)


def draw_points(
    ax: Axes, panel: PanelData, palette: np.ndarray, compact: bool = False, size_factors: np.ndarray | None = None
) -> None:
    """Draw each point in the colour `palette[label]`: as a marker, hollow if imputed, or as a pixel if very many."""
    n_points = len(panel.points)
    if n_points > MAX_MARKERS:
        _rasterize_points(ax, panel, palette, resolution=160 if compact else 360)
        return
    areas = np.full(n_points, np.clip(300 / np.sqrt(n_points + 1), 2.5, 22) * (0.45 if compact else 1))
    if size_factors is None:
        # Samples are often sorted by cluster, and the last cluster would hide the others.
        order = np.random.default_rng(0).permutation(n_points)
    else:
        order = np.argsort(size_factors)
        areas *= size_factors
    for is_hollow in (False, True):
        indices = order[panel.is_imputed[order] == is_hollow]
        if len(indices):
            point_colors = palette[panel.labels[indices]]
            x, y = panel.points[indices].T
            markers = ax.scatter(x, y, areas[indices], alpha=0.8, linewidths=0.7, zorder=2, rasterized=n_points > 2000)
            markers.set_facecolor("none" if is_hollow else point_colors.tolist())
            markers.set_edgecolor(point_colors.tolist() if is_hollow else "none")


def _rasterize_points(ax: Axes, panel: PanelData, palette: np.ndarray, resolution: int) -> None:
    """Give each pixel its points' mean colour, with an opacity that grows with their count and shows a single point."""
    (left, right), (bottom, top) = panel.limits
    x = (panel.points[:, 0] - left) * (resolution / (right - left))
    y = (panel.points[:, 1] - bottom) * (resolution / (top - bottom))
    is_inside = (x >= 0) & (x < resolution) & (y >= 0) & (y < resolution)
    pixel_indices = y[is_inside].astype(np.intp) * resolution + x[is_inside].astype(np.intp)
    labels = panel.labels[is_inside]
    counts = np.bincount(pixel_indices, minlength=resolution**2)
    sums = [np.bincount(pixel_indices, channel[labels], resolution**2) for channel in palette.T]
    channels = np.array(sums) / np.maximum(counts, 1)
    opacity = (counts > 0) * (0.35 + 0.65 * np.sqrt(counts / counts.max(initial=1)))
    image = np.stack([*channels, opacity], axis=-1).reshape(resolution, resolution, 4).clip(0, 1)
    extent = (left, right, bottom, top)
    ax.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="antialiased", zorder=2)


def draw_ellipse(ax: Axes, component: EllipticalDensity, mass: float, **patch_properties: Any) -> None:
    """Draw the ellipse that contains `mass` of a two-dimensional component."""
    ellipse = component.ellipse(mass=mass)
    angle = np.degrees(np.arctan2(ellipse.directions[1, 0], ellipse.directions[0, 0]))
    width, height = 2 * ellipse.semi_axes
    ax.add_artist(Ellipse(tuple(ellipse.center), width, height, angle=angle, fill=False, zorder=3, **patch_properties))


def draw_ellipses(ax: Axes, panel: PanelData, masses: Sequence[float], compact: bool = False) -> None:
    """Draw each component's ellipses, with the outermost solid."""
    line_width = 1.0 if compact or len(panel.mixture) > MAX_LEGEND_ENTRIES else 1.6
    for component, color in zip(panel.mixture, panel.palette, strict=True):
        for mass in masses:
            line_style = "-" if mass == max(masses) else (0, (4, 2))
            draw_ellipse(ax, component, mass, edgecolor=0.75 * color, linewidth=line_width, linestyle=line_style)


def draw_component_numbers(ax: Axes, panel: PanelData, compact: bool = False) -> None:
    """Write each component's number at its mean, so that colour is never the only identifier."""
    font_size = 5 if len(panel.mixture) > 30 else 6 if compact else 8
    for number, (x, y), color in zip(panel.component_ids, panel.mixture.means, panel.palette, strict=True):
        circle = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": 0.75 * color, "alpha": 0.9}
        annotation = ax.text(x, y, str(number), ha="center", va="center", bbox=circle, clip_on=True)
        annotation.set(fontsize=font_size, color=FOREGROUND, zorder=4, in_layout=False)


def compute_grid(mixture: Mixture, limits: np.ndarray, n_points: int) -> list[np.ndarray]:
    """Return coordinates along each axis: a uniform grid, refined across components narrower than its spacing."""
    coordinates = []
    deviations_by_axis = compute_standard_deviations(mixture).T
    for (low, high), means, deviations in zip(limits, mixture.means.T, deviations_by_axis, strict=True):
        is_narrow = deviations < 2 * (high - low) / n_points
        n_refinements = np.clip(2 * n_points // max(is_narrow.sum(), 1), 4, 32)
        z_scores = np.linspace(-4, 4, n_refinements // 2 * 2 + 1)  # an odd count includes the mode
        refined = (means[is_narrow, None] + deviations[is_narrow, None] * z_scores).ravel()
        coordinates.append(np.union1d(np.linspace(low, high, n_points), refined[(refined > low) & (refined < high)]))
    return coordinates


def draw_contours(ax: Axes, mixture: Mixture, limits: np.ndarray) -> None:
    """Shade the highest-density regions that contain 25%, 50%, 75%, 90% and 99% of the mixture, noise aside."""
    mixture = select_components(mixture, np.arange(len(mixture)))
    x, y = np.meshgrid(*compute_grid(mixture, limits, 140))
    log_density = mixture.logpdf(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    sample_log_density = mixture.logpdf(mixture.sample(20_000, random_state=0))
    levels = np.quantile(sample_log_density, 1 - np.array(_CONTOUR_MASSES))
    fill_colors = [(0.1, 0.15, 0.2, opacity) for opacity in np.linspace(0.03, 0.2, len(levels))]
    ax.contourf(x, y, log_density, [*levels, max(log_density.max(), levels[-1]) + 1], colors=fill_colors, zorder=1)
    ax.contour(x, y, log_density, levels, colors=GREY, linewidths=0.4, linestyles="solid", alpha=0.6, zorder=1)


def draw_histogram(ax: Axes, panel: PanelData, palette: np.ndarray, compact: bool = False) -> None:
    """Draw one feature's histogram, each component's weighted density, and their sum."""
    (x,) = compute_grid(panel.mixture, panel.limits, 400)
    component_densities = np.exp(panel.mixture.log_joint(x[:, None]))
    if len(panel.points):
        ax.stairs(*_compute_histogram(panel), fill=True, color=LIGHT_GREY)
    for density, color in zip(component_densities.T, palette, strict=True):
        visible_density = np.where(density > 1e-3 * density.max(), density, np.nan)
        ax.fill_between(x, visible_density, color=color, alpha=0.25, linewidth=0)
        ax.plot(x, visible_density, color=color, linewidth=1.1 if compact else 1.6)
    ax.plot(x, component_densities.sum(axis=1), color=FOREGROUND, linewidth=0.8 if compact else 1.1, label="density")
    ax.set_ylim(0, panel.density_limit or compute_density_limit(panel))


def draw_thresholds(ax: Axes, mixture: Mixture) -> None:
    """Mark the cut-offs between the components of one feature, with their values."""
    if not 1 < len(mixture) <= MAX_LEGEND_ENTRIES:
        return
    for threshold, text in format_thresholds(mixture).items():
        ax.axvline(threshold, color=FOREGROUND, linewidth=0.9, linestyle=_THRESHOLD_STYLE, label="threshold")
        annotation = ax.annotate(text, (threshold, 0.99), (-2, 0), ax.get_xaxis_transform(), "offset points")
        annotation.set(ha="right", va="top", rotation=90, fontsize="small", color=FOREGROUND, in_layout=False)


def compute_density_limit(panel: PanelData) -> float:
    """Return the upper y limit of a one-dimensional panel."""
    (x,) = compute_grid(panel.mixture, panel.limits, 400)
    max_density = panel.mixture.pdf(x[:, None]).max()
    max_bar_height = _compute_histogram(panel)[0].max() if len(panel.points) else 0
    if max_bar_height:  # a component on duplicate samples has an arbitrarily high density
        max_density = np.clip(max_density, max_bar_height, 2 * max_bar_height)
    return 1.08 * max_density or 1.0


def _compute_histogram(panel: PanelData) -> tuple[np.ndarray, np.ndarray]:
    """Return the bar heights, as densities, and the bin edges."""
    values = panel.points[:, 0]
    edges = _compute_bin_edges(values, *panel.limits[0])
    counts, _ = np.histogram(values, edges)
    return counts / (len(values) * np.diff(edges)), edges


def _compute_bin_edges(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return uniform bins. On quantized data their width is a multiple of the step, which prevents aliasing."""
    bin_width = (high - low) / np.clip(5 * len(values) ** (1 / 3), 12, 120)
    distinct = np.unique(values[:: len(values) // 50_000 + 1])
    if 1 < len(distinct) < len(values) / 2:
        step = float(np.median(np.diff(distinct)))
        if step < 20 * bin_width:
            bin_width = step * max(round(bin_width / step), 1)
        low -= (low - distinct[len(distinct) // 2] + min(step, bin_width) / 2) % bin_width
    return low + bin_width * np.arange(np.ceil((high - low) / bin_width) + 1)


def draw_legend(ax: Axes, panels: Sequence[PanelData], masses: Sequence[float], position: LegendPosition) -> None:
    """List the components' weights (unless they are many), the ellipses' masses, and the other marks."""
    first = panels[0]
    handles = []
    if len(first.mixture) <= MAX_LEGEND_ENTRIES:
        for index in np.argsort(first.component_ids):
            label = f"{first.component_ids[index]}: {format_percent(first.mixture.weights[index])}"
            handles.append(Line2D([], [], label=label, color=first.palette[index], linestyle="", marker="o"))
    if first.mixture.parameters.noise:
        label = f"noise: {format_percent(first.mixture.noise_weight)}"
        handles.append(Line2D([], [], label=label, color=get_hex_color(-1), linestyle="", marker="o"))
    handles += [line for line in ax.lines if line.get_label() == "threshold"][:1]
    for mass in masses:
        label = f"{100 * mass:g}% ellipse"
        handles.append(Line2D([], [], label=label, color=FOREGROUND, ls="-" if mass == max(masses) else "--", lw=1))
    if any(panel.is_imputed.any() and len(panel.points) <= MAX_MARKERS for panel in panels):
        handles.append(Line2D([], [], label="imputed", color=FOREGROUND, ls="", marker="o", mfc="none", markersize=4))
    if handles:
        ax.legend(handles=handles, fontsize="small", frameon=False, handlelength=1.4, **position)
