"""Records of what a fit repaired or assumed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gaussmix.compute.parameters import MixtureParameters
from gaussmix.distributions.validation import FeatureNames, describe_feature
from gaussmix.fitting.m_step.base import MixtureMStep
from gaussmix.fitting.m_step.structured import StructuredMStep

type DiagnosticKind = Literal[
    "constant_features",
    "repeated_values",
    "identical_samples",
    "singular_covariance",
    "small_component",
    "growth_stopped",
    "objective_decreased",
    "regularized",
    "backend_fallback",
]

_REPAIR_KINDS = "constant_features", "repeated_values", "identical_samples", "singular_covariance", "small_component"
_TEMPLATES: dict[DiagnosticKind, str] = {
    "constant_features": "Every value is the same in {features}, so all components share one variance there.",
    "repeated_values": "The variance of {components} was raised to the floor in {features}, where values repeat.",
    "identical_samples": "The variance of {components} was raised to the floor in {features}, "
    "where its samples are equal.",
    "singular_covariance": "The covariance of {components} was raised to the floor in a flat direction: "
    "features are collinear or rounded there, or the samples are too few.",
    "small_component": "There are under {value:.3g} distinct samples in {components}. They may be outliers.",
    "growth_stopped": "More components would lower the criterion, but explain too little to matter, so the search "
    "stopped at {value:.0f}. The data is no small mixture; give n_components for a closer density.",
    "objective_decreased": "An EM step lowered the objective through rounding errors, so the fit stopped early.",
    "regularized": "With only {value:.3g} samples per parameter the highest likelihood is an overfit, so the fit was "
    "started from a regularized model and not searched further.",
    "backend_fallback": "The fused GPU kernel failed its check on this device, so the Array API backend was used.",
}
_AT_FLOOR = 1.001
_MAX_LISTED = 8


@dataclass(frozen=True)
class Diagnostic:
    """One thing that a fit repaired or assumed. `str` gives it as a sentence.

    Attributes
    ----------
    kind : str
        What happened. Code should branch on this and never on the sentence.
    components, features : tuple of int
        The indices concerned.
    value : float or None
        The number in the sentence, if it has one.

    Examples
    --------
    >>> import gaussmix as gm
    >>> [diagnostic.features for diagnostic in gm.fit([[1, 5], [2, 5], [4, 5]], 1).diagnostics]
    [(1,)]
    """

    kind: DiagnosticKind
    components: tuple[int, ...] = ()
    features: tuple[int, ...] = ()
    value: float | None = None
    feature_names: FeatureNames = None

    @property
    def is_repair(self) -> bool:
        return self.kind in _REPAIR_KINDS

    def __str__(self) -> str:
        components = f"component{'s' * (len(self.components) > 1)} {_join_names(list(map(str, self.components)))}"
        features = _join_names([describe_feature(j, self.feature_names) for j in self.features])
        return _TEMPLATES[self.kind].format(components=components, features=features, value=self.value)


def _join_names(names: list[str]) -> str:
    n_omitted = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + (f" and {n_omitted} more" if n_omitted > 0 else "")


def _list_indices(mask: np.ndarray) -> tuple[int, ...]:
    return tuple(np.flatnonzero(mask).tolist())


def find_floor_repairs(
    m_step: MixtureMStep, parameters: MixtureParameters, has_intervals: np.ndarray, names: FeatureNames
) -> Iterator[Diagnostic]:
    """`has_intervals` says, per feature, whether repeated values set its floor."""
    if m_step.reg_covar is not None:
        return
    is_constant = m_step.floor.is_constant
    if is_constant.any() and not (
        isinstance(m_step, StructuredMStep) and (m_step.structure.is_spherical or m_step.prior)
    ):
        yield Diagnostic("constant_features", features=_list_indices(is_constant), feature_names=names)
    if not isinstance(m_step, StructuredMStep) or is_constant.all():
        return
    covariances = parameters.explicit_covariances
    thresholds = _AT_FLOOR * m_step.floor.variances * ~is_constant
    if covariances.is_above(thresholds):
        return
    is_at_floor = covariances.variances < thresholds
    causes: dict[DiagnosticKind, np.ndarray] = {"repeated_values": has_intervals, "identical_samples": ~has_intervals}
    for kind, has_cause in causes.items():
        if (mask := is_at_floor & has_cause).any():
            yield Diagnostic(kind, _list_indices(mask.any(axis=1)), _list_indices(mask.any(axis=0)), None, names)
    varying = np.flatnonzero(~is_constant)
    ratios = covariances.select_features(varying).compute_floor_ratios(thresholds[..., varying])
    if (is_singular := (ratios < 1) & ~is_at_floor.any(axis=1)).any():
        yield Diagnostic("singular_covariance", _list_indices(is_singular))


def find_small_components(support: np.ndarray, min_support: float) -> Iterator[Diagnostic]:
    if (is_small := support < min_support).any():
        yield Diagnostic("small_component", _list_indices(is_small), value=min_support)
