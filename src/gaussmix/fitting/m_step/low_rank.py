"""The M-step for mixtures of probabilistic PCA (Tipping and Bishop, 1999), from a sketch of each sample covariance.

The Nystrom approximation of a sample covariance lies below it, and equals it on the previous axes. Maximizing the
likelihood of the approximation is thus a minorize-maximize step: a subspace iteration that loses no likelihood.
"""

from dataclasses import dataclass

import numpy as np

from gaussmix.compute.covariance import CovarianceSketch, LowRankCovariance
from gaussmix.compute.covariance.low_rank import Spectrum
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import TINY, SufficientStatistics
from gaussmix.fitting.m_step.base import MixtureMStep
from gaussmix.fitting.m_step.structures import LOW_RANK

_MIN_NOISE = 1e-10  # of the largest eigenvalue; Woodbury's identity loses the digits of any less


@dataclass(frozen=True, kw_only=True, eq=False)
class LowRankMStep(MixtureMStep):
    """All components share the noise variances, which are one fitted number times `feature_scales` squared."""

    rank: int
    feature_scales: np.ndarray

    @property
    def covariance_type(self) -> str:
        return LOW_RANK

    def count_covariance_parameters(self, n_components: int) -> int:
        return n_components * (self.rank * self.n_features - self.rank * (self.rank - 1) // 2) + 1

    def _update_components(
        self, statistics: SufficientStatistics, previous: MixtureParameters | None, is_rough: bool
    ) -> tuple[np.ndarray, LowRankCovariance]:
        statistics = self._hold_means(statistics)
        sketch, scales = statistics.covariances, self.feature_scales
        assert isinstance(sketch, CovarianceSketch)
        if self.reg_covar:
            sketch = sketch.add_variances(self.reg_covar * ~self.floor.is_constant)
        axes, eigenvalues = _approximate_spectrum(sketch.basis * scales, sketch.products / scales)
        weights = statistics.occupancy / statistics.occupancy.sum()
        total_variance = (weights @ sketch.variances / scales / scales).sum()
        return statistics.means, self.fit_covariances(axes, eigenvalues, weights, total_variance)

    def fit_covariances(
        self, axes: np.ndarray, eigenvalues: np.ndarray, weights: np.ndarray, total_variance: float
    ) -> LowRankCovariance:
        """Factorized, from the sample covariances' leading axes, eigenvalues and mean trace, in scaled features."""
        scales, is_varying = self.feature_scales, ~self.floor.is_constant
        # A constant feature's tiny noise would magnify any rounding error in its loadings.
        axes = axes[:, : self.rank] * is_varying
        eigenvalues = eigenvalues[:, : self.rank]
        noise = _fit_noise_variance(eigenvalues, weights, total_variance, max(int(is_varying.sum()), 1))
        min_noise = max(
            (self.floor.variances / scales / scales)[..., is_varying].min(initial=1.0), _MIN_NOISE * eigenvalues.max()
        )
        noise = max(noise, min_noise)
        noise_variances = np.where(is_varying, noise * scales**2, self.reg_covar or self.floor.variances)
        noise_variances = np.broadcast_to(noise_variances, (len(axes), len(scales)))
        spectrum = Spectrum(axes, np.maximum(eigenvalues / noise - 1, 0))
        factorized = LowRankCovariance.from_spectrum(spectrum, noise_variances).factorize()
        assert factorized
        return factorized


def _approximate_spectrum(basis: np.ndarray, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes (n_components, rank, n_features) and sorted eigenvalues of S B^T inv(B S B^T) B S, from B and B S."""
    norms = np.sqrt(np.vecdot(basis, basis))[:, :, None] + TINY
    basis, products = basis / norms, products / norms
    # A small shift of S keeps the inner matrix invertible, and keeps the axes of a component that has too few samples.
    shifts = 1e-10 * np.sqrt(np.vecdot(products, products).sum(axis=1)) + 1e-100
    products = products + shifts[:, None, None] * basis
    inner_values, inner_axes = np.linalg.eigh(products @ basis.mT)
    roots = (inner_axes / np.sqrt(np.maximum(inner_values, shifts[:, None] / 2))[:, None]).mT @ products
    _, singular_values, axes = np.linalg.svd(roots, full_matrices=False)
    return axes, np.maximum(singular_values**2 - shifts[:, None], 0)


def _fit_noise_variance(eigenvalues: np.ndarray, weights: np.ndarray, total_variance: float, n_features: int) -> float:
    """The mean variance off the axes, where an axis whose eigenvalue is below the result counts as noise too."""
    order = np.argsort(-eigenvalues, axis=None)
    descending = eigenvalues.ravel()[order]
    axis_weights = np.repeat(weights, eigenvalues.shape[1])[order]
    residuals = total_variance - np.concatenate([[0.0], np.cumsum(axis_weights * descending)])
    dimensions = n_features - np.concatenate([[0.0], np.cumsum(axis_weights)])
    noise_variances = residuals / np.maximum(dimensions, 1e-9)
    return float(noise_variances[np.argmax(np.append(descending, -np.inf) <= noise_variances)])
