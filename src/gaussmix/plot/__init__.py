"""Plots of Gaussians, mixtures and fits, on Matplotlib.

Each function draws on `ax`, or on a new figure, and returns the axes that it drew on. A plot with several panels
subdivides the area of `ax` and returns an array of axes. `columns` selects features by name or index.
"""

from gaussmix.plot.densities import discriminant, mixture, pairs, principal
from gaussmix.plot.diagnostics import selection, uncertainty
from gaussmix.plot.fit_history import animation, history, objective, step
from gaussmix.plot.mean_profiles import profiles
from gaussmix.plot.single_gaussian import geometry, ml_and_map
from gaussmix.plot.style import colors
from gaussmix.plot.surfaces import surface

__all__ = [
    "animation",
    "colors",
    "discriminant",
    "geometry",
    "history",
    "mixture",
    "ml_and_map",
    "objective",
    "pairs",
    "principal",
    "profiles",
    "selection",
    "step",
    "surface",
    "uncertainty",
]
