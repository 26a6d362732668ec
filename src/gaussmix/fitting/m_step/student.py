"""The update of Student-t components' degrees of freedom (the MMF step of Hasannasab et al., 2021)."""

from functools import cache

import numpy as np

from gaussmix.compute.parameters import compute_dof_offsets
from gaussmix.compute.statistics import TailStatistics

MIN_DOF, MAX_DOF = 0.5, 200.0  # at the upper limit a component is Gaussian for all practical purposes
INITIAL_DOF = 8.0
_LOG_DOF_GRID = np.linspace(np.log(MIN_DOF), np.log(MAX_DOF), 400)


@cache
def _tabulate_offsets(n_features: int) -> np.ndarray:
    """Minus the decreasing function `compute_dof_offsets`, on the grid."""
    return -compute_dof_offsets(np.exp(_LOG_DOF_GRID), n_features)


def update_dofs(tails: TailStatistics, n_features: int) -> np.ndarray:
    """The roots of the gradient with the latent scales held fixed. They are much longer steps than EM's own."""
    offsets = _tabulate_offsets(n_features)
    targets = np.interp(np.log(tails.dofs), _LOG_DOF_GRID, offsets) + 2 * tails.dof_gradients
    return np.exp(np.interp(targets, offsets, _LOG_DOF_GRID))
