"""What one pass over a dataset learns. Each record merges with that of another block."""

from typing import Literal, NamedTuple

import numpy as np

from gaussmix.compute.scan import UNUSED_KEY, FeatureRanges

type WeightType = Literal["auto", "frequency", "sampling"]
WEIGHT_TYPES: tuple[WeightType, ...] = "auto", "frequency", "sampling"


class WeightSummary(NamedTuple):
    total: float
    root_sum_of_squares: float
    are_integers: bool

    @staticmethod
    def from_weights(weights: np.ndarray) -> WeightSummary:
        scale = weights.max(initial=0.0) or 1.0  # keeps the squares in range
        root = scale * float(np.sqrt(np.sum((weights / scale) ** 2)))
        return WeightSummary(float(weights.sum()), root, bool((weights == np.rint(weights)).all()))

    def merge(self, other: WeightSummary) -> WeightSummary:
        root = float(np.hypot(self.root_sum_of_squares, other.root_sum_of_squares))
        return WeightSummary(self.total + other.total, root, self.are_integers and other.are_integers)

    def resolve_type(self, weight_type: WeightType) -> WeightType:
        if weight_type == "auto":
            return "frequency" if self.are_integers else "sampling"
        return weight_type

    def compute_unit(self, weight_type: WeightType) -> float:
        """The weight that counts as one sample. For sampling weights, total / unit is Kish's effective sample size."""
        if self.resolve_type(weight_type) == "frequency" or self.total == 0:
            return 1.0
        return self.root_sum_of_squares * (self.root_sum_of_squares / self.total)


class DataSummary(NamedTuple):
    """`n_used` counts the samples that have a positive weight and an observed value; the other fields are theirs.

    Samples are hashed into buckets. Each bucket has its total weight, and its lowest key as a fraction of the range.
    """

    n_samples: int
    n_used: int
    ranges: FeatureRanges
    weights: WeightSummary
    missing_count: int
    first_infinity: tuple[int, int] | None  # its sample and feature
    bucket_weights: np.ndarray
    bucket_min_keys: np.ndarray

    def merge(self, later: DataSummary) -> DataSummary:
        later_infinity = later.first_infinity and (self.n_samples + later.first_infinity[0], later.first_infinity[1])
        return DataSummary(
            self.n_samples + later.n_samples,
            self.n_used + later.n_used,
            self.ranges.merge(later.ranges),
            self.weights.merge(later.weights),
            self.missing_count + later.missing_count,
            self.first_infinity or later_infinity,
            self.bucket_weights + later.bucket_weights,
            np.minimum(self.bucket_min_keys, later.bucket_min_keys),
        )

    def estimate_unique_count(self) -> float:
        """Accurate to about 1%: the more keys a bucket has, the lower is its lowest."""
        return np.count_nonzero(self.bucket_weights) / self.bucket_min_keys.mean()


class UniqueSamples(NamedTuple):
    """Distinct samples in the order of their keys, each with the total weight of its copies."""

    keys: np.ndarray
    X: np.ndarray
    weights: np.ndarray

    def take(self, indices: np.ndarray) -> UniqueSamples:
        return UniqueSamples(*(field.take(indices, axis=0) for field in self))

    def concatenate(self, other: UniqueSamples) -> UniqueSamples:
        return UniqueSamples(*map(np.concatenate, zip(self, other, strict=True)))

    def deduplicate(self) -> UniqueSamples:
        keys, X, weights = self.take(np.argsort(self.keys))
        is_first = keys != UNUSED_KEY
        is_first[1:] = keys[1:] != keys[:-1]
        if is_first.all():
            return UniqueSamples(keys, X, weights)
        return UniqueSamples(keys[is_first], X[is_first], np.add.reduceat(weights, np.flatnonzero(is_first)))

    def merge(self, other: UniqueSamples) -> UniqueSamples:
        return self.concatenate(other).deduplicate()
