"""A batch of PyTorch or CuPy arrays on a CUDA GPU, processed by the fused kernels."""

from functools import cached_property

from gaussmix.compute.batch import DEFAULT_OPTIONS, Array, Assignment, Batch, EStepOptions
from gaussmix.compute.origins import check_float32_range, create_statistics, measure_conditioning
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.compute.triton.plans import choose_plan
from gaussmix.compute.triton.runner import KernelRunner
from gaussmix.compute.triton.tensors import as_tensor, convert_like, get_sample_dtype
from gaussmix.compute.triton.verification import Variant, verify_variant
lazy from gaussmix.compute.backend import Backend


class TritonBatch:
    """Gaussian components with diagonal or full covariances, on complete samples without labels or intervals.

    The backend `fallback` does all other work, and is the reference of each kernel's first-use check.
    """

    def __init__(self, batch: Batch, fallback: Backend) -> None:
        self.batch, self._reference, self._fallback = batch, fallback, fallback(batch)
        self.has_failed_check = False
        self._X = as_tensor(batch.X)
        self._weights = None if batch.weights is None else as_tensor(batch.weights).contiguous()
        is_plain = not batch.has_missing and batch.labels is None and batch.interval_variances is None
        self._is_covered = is_plain and len(self._X) > 0

    @cached_property
    def _has_float32_weights(self) -> bool:
        return self._weights is None or check_float32_range(float(self._weights.max()))

    def _create_runner(
        self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS, is_summing: bool = False
    ) -> KernelRunner | None:
        """None if the kernels do not cover the pass, or have failed their check."""
        if not self._is_covered or parameters.dofs is not None:
            return None
        X, weights = self._X, self._weights if is_summing else None
        if parameters.n_features != X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the model has {parameters.n_features}.")
        conditioning, is_diagonal = measure_conditioning(parameters), parameters.explicit_covariances.is_diagonal
        dtype = options.dtype if weights is None or self._has_float32_weights else "float64"
        plan = choose_plan(len(parameters), parameters.n_features, is_diagonal, conditioning, dtype, is_summing)
        if plan is None:
            return None
        flags = is_summing, options.hard, weights is not None, parameters.noise is not None
        if not verify_variant(Variant(plan, X.device, get_sample_dtype(X), *flags), self._reference):
            self.has_failed_check = True
            return None
        return KernelRunner(plan, parameters, conditioning.shared_origin, X, weights)

    def accumulate_statistics(
        self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS
    ) -> SufficientStatistics:
        if (runner := self._create_runner(parameters, options, is_summing=True)) is None:
            return self._fallback.accumulate_statistics(parameters, options)
        sums = runner.accumulate_sums(options.hard)
        if runner.formulation.plan.dtype == "float32" and not sums.is_finite:  # an outlier's square overflowed
            return self.accumulate_statistics(parameters, options._replace(dtype="float64"))
        return create_statistics(parameters, runner.formulation.origins, sums)

    def compute_log_density(self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS) -> Array:
        if (runner := self._create_runner(parameters, options._replace(hard=False))) is None:
            return self._fallback.compute_log_density(parameters, options)
        return convert_like(runner.assign_samples().log_density, self.batch.X)

    def compute_log_joint(self, parameters: MixtureParameters) -> Array:
        if (runner := self._create_runner(parameters)) is None:
            return self._fallback.compute_log_joint(parameters)
        return convert_like(runner.compute_log_joint(), self.batch.X)

    def compute_responsibilities(self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS) -> Array:
        if (runner := self._create_runner(parameters, options)) is None:
            return self._fallback.compute_responsibilities(parameters, options)
        return convert_like(runner.compute_responsibilities(options.hard), self.batch.X)

    def predict_labels(self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS) -> Array:
        if (runner := self._create_runner(parameters, options._replace(hard=False))) is None:
            return self._fallback.predict_labels(parameters, options)
        return convert_like(runner.assign_samples().labels, self.batch.X)

    def assign_samples(self, parameters: MixtureParameters) -> Assignment:
        if (runner := self._create_runner(parameters)) is None:
            return self._fallback.assign_samples(parameters)
        return Assignment(*(convert_like(values, self.batch.X) for values in runner.assign_samples()))

    def impute_missing(self, parameters: MixtureParameters) -> Array:
        return self._fallback.impute_missing(parameters)
