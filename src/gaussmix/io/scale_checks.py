"""Compares the scale of each column of new data with a saved model's."""

from collections.abc import Iterator, Sequence

import numpy as np

from gaussmix.distributions.mixture import Mixture
from gaussmix.io.messages import quote_text
from gaussmix.io.number_grammar import PERCENT
from gaussmix.io.tables.reader import TableReader

_MAX_SAMPLES_PER_BLOCK = 1000
_MAX_DEVIATIONS = 4  # a Gaussian has 1 value in 15,000 beyond this
_MIN_SHRINK_FACTOR = 8  # below the factor of 10 between neighbouring metric units
_MIN_SAMPLES_FOR_SHRINKAGE = 20


def _subsample(values: np.ndarray) -> np.ndarray:
    return values[:: max(1, len(values) // _MAX_SAMPLES_PER_BLOCK)]


class RangeMonitor:
    """Detects the features whose values mostly lie outside every component, as after a change of units."""

    def __init__(self, mixture: Mixture) -> None:
        self._means, self._deviations = mixture.means, np.sqrt(mixture.variances)
        self._counts = np.zeros(mixture.n_features, int)
        self._outside_counts = np.zeros(mixture.n_features, int)
        self._sums_of_squares = np.zeros(mixture.n_features)
        self._minima, self._maxima = np.full((2, mixture.n_features), np.nan)

    @np.errstate(over="ignore")
    def update(self, X: np.ndarray) -> None:
        """Add a block of samples, shape (n_samples, n_features), with NaN for a missing value."""
        X = _subsample(X)
        is_outside = np.ones(X.shape, bool)
        for mean, deviation in zip(self._means, self._deviations, strict=True):
            is_outside &= np.abs(X - mean) > _MAX_DEVIATIONS * deviation
        self._counts += np.count_nonzero(~np.isnan(X), axis=0)
        self._outside_counts += is_outside.sum(axis=0)
        self._sums_of_squares += np.nansum(X**2, axis=0)
        self._minima = np.fmin(self._minima, np.fmin.reduce(X))
        self._maxima = np.fmax(self._maxima, np.fmax.reduce(X))

    def describe_mismatches(self, names: Sequence[str]) -> Iterator[str]:
        """Yield one warning for each feature that does not match the model."""
        is_outside = self._outside_counts > self._counts / 2
        # Values in a larger unit crowd near 0, which may lie inside a wide component.
        magnitudes = np.sqrt(self._sums_of_squares / np.maximum(self._counts, 1))
        smallest_component_magnitudes = np.hypot(self._means, self._deviations).min(axis=0)
        is_shrunk = magnitudes * _MIN_SHRINK_FACTOR < smallest_component_magnitudes
        is_shrunk &= (self._counts >= _MIN_SAMPLES_FOR_SHRINKAGE) & (self._minima < self._maxima)
        lower = (self._means - 2 * self._deviations).min(axis=0)
        upper = (self._means + 2 * self._deviations).max(axis=0)
        for j in np.flatnonzero(is_outside | is_shrunk).tolist():
            problem = (
                "lies far outside the model's range" if is_outside[j] else "is on a far smaller scale than the model"
            )
            yield (
                f"The column {quote_text(names[j])} {problem}: its values run from about {self._minima[j]:.4g} to "
                f"{self._maxima[j]:.4g}, and the model's from {lower[j]:.4g} to {upper[j]:.4g}. "
                "Check its units; the labels may be wrong."
            )


class PercentRescaler:
    """Chooses the scale of percent columns for a format 1 model file.

    Such a model read 5.2% as 5.2 from text and as 0.052 from a workbook, and does not record which.
    """

    def __init__(self, mixture: Mixture, reader: TableReader) -> None:
        self._mixture, self._reader = mixture, reader
        self._factors: dict[int, int] = {}  # by feature index, once decided
        self.notes: list[str] = []

    def rescale(self, X: np.ndarray) -> np.ndarray:
        """Return a block of samples on the model's scale. A feature is decided by its first nonzero values."""
        for feature, j in enumerate(self._reader.measurement_columns):
            is_percent_text = self._reader.parsers[j].unit == PERCENT
            if feature in self._factors or not (is_percent_text or self._reader.source.has_percent_format):
                continue
            values = X[np.abs(X[:, feature]) > 0, feature]
            if not len(values):
                continue
            self._factors[feature] = factor = self._choose_factor(feature, _subsample(values))
            if is_percent_text or factor != 1:
                self.notes.append(
                    f"The model file is format 1, which does not record the scale of percentages. Gave it 5% in "
                    f"{quote_text(self._reader.names[j])} as {0.05 * factor:g}, which it finds more plausible."
                )
        if all(factor == 1 for factor in self._factors.values()):
            return X
        return X * [self._factors.get(feature, 1) for feature in range(X.shape[1])]

    def _choose_factor(self, feature: int, values: np.ndarray) -> int:
        marginal = self._mixture.marginal([feature])
        # log(100) is the Jacobian, which makes both terms densities of the same values.
        log_ratios = marginal.logpdf(100 * values[:, None]) + np.log(100) - marginal.logpdf(values[:, None])
        return 100 if np.median(log_ratios) > 0 else 1
