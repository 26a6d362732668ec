"""Tail probabilities and quantiles of a mixture with one feature."""

from typing import NamedTuple

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr, stdtr

_BRACKET_GRID = np.linspace(-40, 9, 99)  # in standard deviations
_HEAVY_TAIL_GRID = np.sinh(np.linspace(-600, 600, 601))


class UnivariateMixture(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    dofs: np.ndarray | None

    def reflect(self) -> UnivariateMixture:
        """Upper tails are computed as the reflection's lower tails, where floats are dense."""
        return self._replace(means=-self.means)

    def cdf(self, x: np.ndarray) -> np.ndarray:
        total = np.zeros(x.shape)
        for k, weight in enumerate(self.weights):
            scores = (x - self.means[k]) / self.deviations[k]
            total += weight * (ndtr(scores) if self.dofs is None else stdtr(self.dofs[k], scores))
        return np.minimum(total, 1.0)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        x = np.select([q == 0, q == 1], [-np.inf, np.inf], np.nan)
        is_lower, is_upper = (q > 0) & (q <= 0.5), (q > 0.5) & (q < 1)
        x[is_lower] = self._find_lower_quantiles(q[is_lower])
        x[is_upper] = -self.reflect()._find_lower_quantiles(1 - q[is_upper])
        return x

    def _find_lower_quantiles(self, q: np.ndarray) -> np.ndarray:
        if len(q) == 0:
            return q
        scores = _BRACKET_GRID if self.dofs is None else _HEAVY_TAIL_GRID
        grid = np.sort((self.means + self.deviations * scores[:, None]).ravel())
        upper = np.maximum.accumulate(self.cdf(grid)).searchsorted(q).clip(1, len(grid) - 1)
        return find_root(lambda x, q: self.cdf(x) / q - 1, (grid[upper - 1], grid[upper]), args=(q,)).x
