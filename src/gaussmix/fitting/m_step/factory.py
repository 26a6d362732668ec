"""Creates the M-steps that a fit's options describe."""

from functools import cached_property
from typing import Any

import numpy as np

from gaussmix.compute.covariance import DiagonalCovariance, FullCovariance
from gaussmix.compute.moments import impute_means
from gaussmix.distributions.gaussian import Gaussian
from gaussmix.distributions.prior import NormalInverseWishart
from gaussmix.distributions.validation import check_feature_names
from gaussmix.fitting.data.subsample import Subsample
from gaussmix.fitting.em.loop import StoppingRule, run_em
from gaussmix.fitting.m_step.floor import VarianceFloor
from gaussmix.fitting.m_step.low_rank import LowRankMStep
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.m_step.structures import STRUCTURE_NAMES, Structure, get_structure
from gaussmix.fitting.options import MAX_COVARIANCE_ELEMENTS, FitOptions

_MIN_OVERFIT_FEATURES = 16  # from here, a structure with under two samples per parameter is not tried
_OVERALL_RULE = StoppingRule(1e-9, 200)


def _get_shared_fields(options: FitOptions) -> dict[str, Any]:
    names = "hard", "equal_weights", "reg_covar", "weight_prior", "is_student", "dof"
    return {name: getattr(options, name) for name in names}


def create_structured_m_step(
    options: FitOptions,
    covariance_type: str,
    floor: VarianceFloor,
    prior: NormalInverseWishart | None = None,
    noise_log_widths: np.ndarray | None = None,
) -> StructuredMStep:
    return StructuredMStep(
        structure=get_structure(covariance_type),
        floor=floor,
        prior=prior,
        divide_prior=options.prior is True,
        noise_log_widths=noise_log_widths,
        **_get_shared_fields(options),
    )


class MStepFactory:
    """The M-steps of one fit share a floor, a prior and a noise component, which come from its subsample."""

    def __init__(self, options: FitOptions, subsample: Subsample) -> None:
        self.options, self.subsample = options, subsample
        self.floor = VarianceFloor(subsample.resolution.min_variances, subsample.resolution.is_constant)

    def create_structured(self, covariance_type: str) -> StructuredMStep:
        return create_structured_m_step(self.options, covariance_type, self.floor, self.prior, self.noise_log_widths)

    def create_low_rank(self, rank: int, feature_scales: np.ndarray) -> LowRankMStep:
        fields: dict[str, Any] = _get_shared_fields(self.options) | {
            "floor": self.floor,
            "noise_log_widths": self.noise_log_widths,
        }
        return LowRankMStep(rank=rank, feature_scales=feature_scales, **fields)

    def list_structures(self, n_components: int) -> list[str]:
        """The structures to choose among."""
        if self.options.covariance_type != "auto":
            return [self.options.covariance_type]
        n_features = self.subsample.dataset.n_features
        if n_features == 1:
            return list(STRUCTURE_NAMES[:2])
        # With too few samples a full covariance is singular, and the floor and not the data would set its likelihood.
        supports_full = self.subsample.support.sum() > 2 * n_features
        supports_full &= n_components * n_features**2 <= MAX_COVARIANCE_ELEMENTS
        max_count = self.subsample.dataset.effective_size / 2 if n_features >= _MIN_OVERFIT_FEATURES else np.inf

        def is_supported(structure: Structure) -> bool:
            n_parameters = structure.count_parameters(n_components, n_features) + n_components * n_features
            return structure.form.is_diagonal or (supports_full and (n_parameters <= max_count or structure.is_shared))

        return [name for name in STRUCTURE_NAMES if is_supported(get_structure(name))]

    @cached_property
    def prior(self) -> NormalInverseWishart | None:
        dataset, prior = self.subsample.dataset, self.options.prior
        if isinstance(prior, bool):
            return NormalInverseWishart.from_fit(self.fit_overall_gaussian(), dataset.effective_size) if prior else None
        check_feature_names(dataset.feature_names, prior.columns)
        if prior.n_features != dataset.n_features:
            raise ValueError(f"X has {dataset.n_features} features, but prior has {prior.n_features}.")
        return prior

    def fit_overall_gaussian(self) -> Gaussian:
        """The maximum-likelihood Gaussian of all samples, from which default priors are made."""
        subsample, dataset = self.subsample, self.subsample.dataset
        m_step = StructuredMStep(
            structure=get_structure("VVI" if self.options.is_diagonal else "VVV"), floor=self.floor
        )
        parameters = m_step.update_parameters(subsample.compute_moments(m_step.structure.form))
        e_step = subsample.accumulate_statistics if subsample.is_complete else dataset.accumulate_statistics
        if dataset.has_missing:
            parameters = run_em(e_step, m_step, parameters, _OVERALL_RULE).parameters
        elif not subsample.is_complete:
            parameters = m_step.update_parameters(e_step(parameters))
        return Gaussian.from_parameters(parameters, dataset.feature_names)

    @cached_property
    def noise_log_widths(self) -> np.ndarray | None:
        """The smaller of the axis-aligned and the principal-axis bounding boxes, as in mclust.

        A constant feature gets the width at which a uniform has the components' density there.
        """
        if not self.options.noise:
            return None
        subsample, ranges = self.subsample, self.subsample.dataset.summary.ranges
        min_widths = np.sqrt(2 * np.pi * self.floor.variances)
        log_widths = np.log(np.maximum(ranges.maxima - ranges.minima, min_widths))
        varying = np.flatnonzero(~self.floor.is_constant)
        if 1 < len(varying) < len(subsample) / 2:
            covariance = subsample.compute_moments(FullCovariance).explicit_covariances.select_features(varying)
            X = impute_means(subsample.X[:, varying], subsample.weights)
            widths = np.ptp((X - X[0]) @ np.linalg.eigh(covariance.values[0])[1], axis=0)
            log_ratio = np.log(np.maximum(widths, min_widths[varying].min())).sum() - log_widths[varying].sum()
            log_widths[varying] += min(log_ratio, 0.0) / len(varying)
        return log_widths

    def compute_feature_scales(self) -> np.ndarray:
        """Each feature's range, which keeps pixel data in proportion and makes units irrelevant."""
        minima, maxima, _ = self.subsample.dataset.summary.ranges
        deviations = np.sqrt(self.subsample.compute_moments(DiagonalCovariance).covariances.variances[0])
        return np.where(self.floor.is_constant, 1.0, np.maximum(maxima - minima, deviations))
