"""A two-dimensional density in a 3-D plot."""

from typing import Literal, cast

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import LightSource
lazy from mpl_toolkits.mplot3d import Axes3D
lazy from numpy.typing import ArrayLike

from gaussmix.distributions.conversion import Model
from gaussmix.distributions.validation import as_choice
from gaussmix.plot import layers
from gaussmix.plot.panel_data import PanelData, build_panel
from gaussmix.plot.plot_data import FeatureSelection, PlotData
from gaussmix.plot.projections import choose_projection, select_axes
from gaussmix.plot.style import create_grid
from gaussmix.plot.text import set_axis_label

_KINDS: tuple[Literal["surface", "contours"], ...] = "surface", "contours"
_MAX_POINTS = 4000
_CONTOUR_GREYS = [f"{lightness:.2f}" for lightness in np.linspace(0.7, 0.1, 20)]


def surface(
    m: Model,
    X: ArrayLike | None = None,
    ax: Axes | None = None,
    columns: FeatureSelection = None,
    *,
    kind: Literal["surface", "contours"] = "surface",
) -> Axes3D:
    """Draw the density of two features in 3-D, with the samples on the base plane.

    More features are drawn in the discriminant projection, and more than 4,000 samples are subsampled.

    Parameters
    ----------
    m, X, ax, columns
        As in `mixture`. A 2-D `ax` is replaced by 3-D axes.
    kind : {"surface", "contours"}

    Returns
    -------
    Axes3D

    Examples
    --------
    >>> import gaussmix as gm
    >>> gm.plot.surface(gm.Gaussian([0, 0], [[2, 1], [1, 2]]), kind="contours").get_zlabel()
    'density'
    """
    kind = as_choice(kind, "kind", _KINDS)
    data = PlotData.from_model(m, X)
    if data.mixture.n_features == 1:
        raise ValueError("m must have at least two features; got n_features=1. Use gaussmix.plot.mixture.")
    projection = choose_projection(data, columns)
    if len(projection.features) == 1:  # the base plane needs a second feature, even a constant one
        (feature,) = projection.features
        projection = select_axes(data, [feature, int(feature == 0)])
    panel = build_panel(data.subsample(_MAX_POINTS), projection)
    if ax is None or ax.name != "3d":
        figure, grid = create_grid(ax, (1, 1), size=(6.8, 5.6))
        ax = figure.add_subplot(grid[0], projection="3d")
    axes = cast("Axes3D", ax)
    axes.computed_zorder = False

    x, y = np.meshgrid(*layers.compute_grid(panel.mixture, panel.limits, 90 if kind == "surface" else 160))
    component_densities = np.exp(panel.mixture.log_joint(np.column_stack([x.ravel(), y.ravel()])))
    density = component_densities.sum(axis=1).reshape(x.shape)
    max_density = density.max() or 1.0
    base_z = -max_density if kind == "surface" and len(panel.points) else 0.0  # or the surface hides the points
    _draw_base_points(axes, panel, base_z)
    if kind == "surface":
        responsibilities = component_densities / np.maximum(density.reshape(-1, 1), 1e-300)
        _draw_surface(axes, x, y, density, responsibilities @ panel.label_palette)
    else:
        levels = max_density * np.linspace(0.03, 0.99, len(_CONTOUR_GREYS))
        axes.contour(x, y, density, levels, colors=_CONTOUR_GREYS, linewidths=0.7, zorder=2)
    _configure_axes(axes, panel, base_z, max_density)
    return axes


def _draw_base_points(ax: Axes3D, panel: PanelData, base_z: float) -> None:
    is_inside = ((panel.points >= panel.limits[:, 0]) & (panel.points <= panel.limits[:, 1])).all(axis=1)
    if is_inside.any():
        area = np.clip(150 / np.sqrt(is_inside.sum()), 2, 12)
        point_colors = panel.label_palette[panel.labels[is_inside]]
        x, y = panel.points[is_inside].T
        ax.scatter(x, y, base_z, color=point_colors, s=area, linewidths=0, depthshade=False, zorder=1)


def _draw_surface(ax: Axes3D, x: np.ndarray, y: np.ndarray, density: np.ndarray, vertex_colors: np.ndarray) -> None:
    """Draw the surface in `vertex_colors`, fading to white where the density is low."""
    relative_density = density / (density.max() or 1.0)
    saturation = np.sqrt(np.minimum(3 * relative_density, 1))[..., None]
    illumination = LightSource(300, 55).hillshade(relative_density, vert_exag=len(x) / 3)[..., None]
    faded = saturation * vertex_colors.reshape(*x.shape, 3) + (1 - saturation) * 0.97
    shaded = faded * (0.6 + 0.4 * illumination) + 0.05
    is_opaque = saturation > 0.1  # the flat tails would hide the base plane
    face_colors = np.dstack([shaded.clip(0, 1), is_opaque])
    ax.plot_surface(x, y, density, rstride=1, cstride=1, facecolors=face_colors, shade=False, linewidth=0.3, zorder=2)


def _configure_axes(ax: Axes3D, panel: PanelData, base_z: float, max_density: float) -> None:
    ax.set(xlim=panel.limits[0], ylim=panel.limits[1], zlim=(base_z, max_density))
    ax.locator_params(nbins=5)
    ax.zaxis.get_major_locator().set_params(nbins=8 if base_z else 5)
    ax.set_zticks([tick for tick in ax.get_zticks() if 0 <= tick <= max_density])
    ax.tick_params(labelsize="small")
    ax.view_init(elev=24, azim=-62)
    ax.set_box_aspect((1, 1, 0.8), zoom=0.92)
    for axis, name in zip((ax.xaxis, ax.yaxis, ax.zaxis), (*panel.axis_names, "density"), strict=True):
        set_axis_label(axis, name, line_length=28)
        axis.set_pane_color((0.94, 0.95, 0.96))
    ax.zaxis.labelpad = 10
    ax.grid(False)
