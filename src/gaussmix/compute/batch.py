"""The input of an E-step."""

from typing import Any, Literal, NamedTuple

type Array = Any  # an array of any Array API library; these have no common static type
type Dtype = Literal["float64", "float32"]

EXACT_CUTOFF = -37.0  # exp of this is below the rounding error of 1 in float64
SEARCH_CUTOFF = -16.0  # and of this, in float32
MIN_TRUNCATED_COMPONENTS = 48  # see `EStepOptions.cutoff`
MIN_POOLED_FEATURES = 32  # from which `EStepOptions.allows_pooling` saves more than anything else


class Batch(NamedTuple):
    """Samples, and what is known about each. All arrays are in one library and on one device.

    Attributes:
        X: (n_samples, n_features), float32 or float64, with NaN for a missing value.
        weights: (n_samples,) float64; None stands for ones. Only statistics are weighted.
        has_missing: whether X may hold NaN.
        labels: (n_samples,) integers: the component where it is known, and -1 elsewhere.
        interval_variances: (n_samples, n_features), the variance of the interval that each value stands for. A
            sample's log density is then its expectation over that interval, and second moments include it.
    """

    X: Array
    weights: Array | None = None
    has_missing: bool = False
    labels: Array | None = None
    interval_variances: Array | None = None


class EStepOptions(NamedTuple):
    """`cutoff` and `dtype` permit approximations; a backend may be more exact.

    Attributes:
        hard: assign each sample entirely to its most probable component.
        cutoff: a component whose log joint density is this far below a sample's highest may get no responsibility.
            From SEARCH_CUTOFF up, the statistics of many components may be those of truncated EM, which also drops
            small responsibilities and depends on the batch's earlier passes.
        dtype: the precision of the arithmetic on samples. Statistics are float64 either way.
        allows_pooling: each component's covariance in the statistics may be the pooled one of all components.
    """

    hard: bool = False
    cutoff: float = EXACT_CUTOFF
    dtype: Dtype = "float64"
    allows_pooling: bool = False


DEFAULT_OPTIONS = EStepOptions()


class Assignment(NamedTuple):
    """Per sample: its most probable component (-1 for noise), that component's probability, and its log density."""

    labels: Array
    probability: Array
    log_density: Array
