"""A batch in main memory, processed by the fused kernel on the thread pool."""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gaussmix.compute.batch import (
    DEFAULT_OPTIONS,
    EXACT_CUTOFF,
    MIN_POOLED_FEATURES,
    MIN_TRUNCATED_COMPONENTS,
    SEARCH_CUTOFF,
    Assignment,
    Batch,
    Dtype,
    EStepOptions,
)
from gaussmix.compute.covariance import ExplicitCovariance, FullCovariance
from gaussmix.compute.covariance.kernels import MAX_KERNEL_ROWS
from gaussmix.compute.cpu import float32, layout, tied
from gaussmix.compute.cpu.bound import BoundPass, create_bound_pass
from gaussmix.compute.cpu.launch import (
    NO_INDICES,
    NO_MATRIX,
    NO_OUTPUTS,
    NO_PATTERNS,
    NO_VECTOR,
    as_vector,
    call_kernel,
    create_extensions,
    get_density_stages,
    get_summing_stages,
    get_zero_origins,
)
from gaussmix.compute.cpu.layout import KernelOutputs, KernelParameters, KernelSamples, Stages
from gaussmix.compute.cpu.planning import Plan, estimate_sample_work, plan_groups, plan_pass
from gaussmix.compute.cpu.reduction import allocate_outputs, create_statistics, reduce_sums
from gaussmix.compute.cpu.truncation import MIN_RESPONSIBILITY, CandidateLists, is_truncated
from gaussmix.compute.parameters import MixtureParameters, create_moment_parameters
from gaussmix.compute.patterns import find_missing_patterns
from gaussmix.compute.scan import split_by_dtype
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.compute.threads import Task, get_current_task, map_in_threads
from gaussmix.compute.updates import State

_UNDERFLOW_CUTOFF = -700.0
_GROUPED_ELEMENTS, _MIN_GROUP_SIZE = 1 << 15, 256  # samples are grouped within windows, which should stay in L2
_LABELLING_STAGES = Stages(0.0, find_labels=True)


class _Truncation(NamedTuple):
    """`samples` are the batch's in `order`. `dropped_log_likelihood` is what the lists lost when they were made."""

    order: np.ndarray
    samples: CpuBatch
    lists: CandidateLists
    dropped_log_likelihood: float


class CpuBatch:
    """X may have any memory layout. It is copied only to be sorted: by its missing values, or for truncated EM.

    An operation in float32 runs in float64 instead where float32 would be inaccurate.
    """

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.has_finite_scores = True  # whether every sample has had a finite score in every pass so far
        self._order, self._patterns = None, NO_PATTERNS
        X, weights, has_missing, labels, intervals = batch
        if has_missing and (is_missing := np.isnan(X)).any():
            self._order, self._patterns = find_missing_patterns(is_missing)
            X, weights, labels, intervals = (
                a if a is None else a[self._order] for a in (X, weights, labels, intervals)
            )
        self._grouped_samples: KernelSamples | None = None
        self._known_labels = as_vector(labels)
        self._needs_extensions = labels is not None or self._order is not None
        self._samples = KernelSamples(
            *split_by_dtype(X), as_vector(weights), NO_MATRIX if intervals is None else intervals
        )

    def estimate_work(self, parameters: MixtureParameters) -> int:
        """The multiply-adds of one E-step."""
        return len(self.batch.X) * estimate_sample_work(parameters.covariances.values.shape)

    def accumulate_statistics(
        self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS
    ) -> SufficientStatistics:
        if options.allows_pooling and (statistics := self._accumulate_pooled(parameters, options)):
            return statistics
        if is_truncated(parameters, options, len(self.batch.X)) and not self._is_extended(parameters):
            return self._accumulate_truncated(parameters, options)
        return self._accumulate(parameters, options, self._plan(parameters))

    def accumulate_groups(
        self, parameters: MixtureParameters, jobs: np.ndarray, options: EStepOptions = DEFAULT_OPTIONS
    ) -> SufficientStatistics:
        """The E-steps of many Gaussian mixtures of equal size, one per job.

        Each row of `jobs` is (first sample, end sample, first component).
        """
        return self._accumulate(
            parameters, options, plan_groups(len(self.batch.X), parameters.covariances.values.shape, jobs)
        )

    def estimate_bound_work(
        self, parameters: MixtureParameters, options: EStepOptions, jobs: np.ndarray | None
    ) -> int | None:
        """The multiply-adds of an E-step of `bind_pass`, or None if that does not cover these parameters."""
        covariances, n_samples = parameters.covariances, len(self.batch.X)
        if (
            not covariances.has_fused_kernel
            or covariances.values.shape[1] > MAX_KERNEL_ROWS
            or self._is_extended(parameters)
        ):
            return None
        if options.allows_pooling and covariances.n_features >= MIN_POOLED_FEATURES:
            return None
        if jobs is not None:
            return int((jobs[:, 1] - jobs[:, 0]).sum()) * estimate_sample_work(covariances.values.shape) // len(jobs)
        is_single_call = len(self._plan(parameters).calls) == 1
        return (
            self.estimate_work(parameters)
            if is_single_call and not is_truncated(parameters, options, n_samples)
            else None
        )

    def bind_pass(
        self, state: State, initial: MixtureParameters, options: EStepOptions, jobs: np.ndarray | None
    ) -> BoundPass:
        """`create_bound_pass` on these samples; with `jobs`, as in `accumulate_groups`."""
        shape, n_samples = state.covariances.shape, len(self.batch.X)
        plan = plan_pass(n_samples, shape, False, True) if jobs is None else plan_groups(n_samples, shape, jobs)
        is_float32 = options.dtype == "float32" and self._has_float32_weights
        return create_bound_pass(self._samples, state, initial, get_summing_stages(options), plan, is_float32)

    def compute_occupancy(self, parameters: MixtureParameters, hard: bool = False) -> np.ndarray:
        """That statistic alone, approximately, at half the cost."""
        stages = get_summing_stages(EStepOptions(hard, SEARCH_CUTOFF), sum_moments=False)
        return self._run_pass(parameters, stages, self._plan(parameters))[0][:, :, layout.OCCUPANCY].sum(axis=0)

    def compute_group_occupancy(self, parameters: MixtureParameters, jobs: np.ndarray) -> np.ndarray:
        """The same for the mixtures of `accumulate_groups`: (n_jobs, group_size)."""
        stages = get_summing_stages(EStepOptions(cutoff=SEARCH_CUTOFF), sum_moments=False)
        plan = plan_groups(len(self.batch.X), parameters.covariances.values.shape, jobs)
        return self._run_pass(parameters, stages, plan)[0][:, :, layout.OCCUPANCY]

    def compute_log_density(self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS) -> np.ndarray:
        log_densities = np.empty(len(self.batch.X))
        outputs = KernelOutputs(NO_INDICES, log_densities, *NO_OUTPUTS[2:])
        self._run_pass(parameters, get_density_stages(options.cutoff), self._plan(parameters), options.dtype, outputs)
        return self._restore_order(log_densities)

    def group_samples(self, parameters: MixtureParameters, options: EStepOptions) -> np.ndarray:
        """`compute_log_density`. Later E-steps read the samples of each component together, and so skip more.

        That pays for well-separated components with full covariances; others cost little more than the gathering.
        """
        n_samples, samples = len(self.batch.X), self._samples
        is_plain = not (self._is_extended(parameters) or len(samples.interval_variances))
        if not (is_plain and 2 < len(parameters) < MIN_TRUNCATED_COMPONENTS):
            return self.compute_log_density(parameters, options)
        order, log_densities = np.empty(n_samples, np.int64), np.empty(n_samples)
        stages = Stages(float(options.cutoff), find_labels=True, normalize=True)
        outputs = KernelOutputs(order, log_densities, *NO_OUTPUTS[2:])
        self._run_pass(parameters, stages, self._plan(parameters), options.dtype, outputs)
        size = max(_GROUPED_ELEMENTS // parameters.n_features, _MIN_GROUP_SIZE * len(parameters))

        def sort_window(start: int) -> None:
            window = order[start : start + size]
            np.add(window.astype(np.uint8).argsort(kind="stable"), start, out=window)

        map_in_threads(sort_window, range(0, n_samples, size))
        self._grouped_samples = samples._replace(order=order)
        return log_densities

    def compute_log_joint(self, parameters: MixtureParameters) -> np.ndarray:
        return self._compute_table(parameters, Stages(-np.inf), "float64")

    def compute_responsibilities(
        self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS
    ) -> np.ndarray:
        if options.hard:
            return self._compute_table(parameters, Stages(0.0, find_labels=True, harden=True), options.dtype)
        cutoff = _UNDERFLOW_CUTOFF if options.cutoff == EXACT_CUTOFF else options.cutoff
        return self._compute_table(parameters, get_density_stages(cutoff), options.dtype)

    def predict_labels(self, parameters: MixtureParameters, options: EStepOptions = DEFAULT_OPTIONS) -> np.ndarray:
        labels = np.empty(len(self.batch.X), np.int64)
        outputs = KernelOutputs(labels, *NO_OUTPUTS[1:])
        self._run_pass(parameters, _LABELLING_STAGES, self._plan(parameters), options.dtype, outputs)
        return self._restore_order(labels)

    def assign_samples(self, parameters: MixtureParameters) -> Assignment:
        n_samples = len(self.batch.X)
        labels, log_densities, probabilities = np.empty(n_samples, np.int64), np.empty(n_samples), np.empty(n_samples)
        outputs = KernelOutputs(labels, log_densities, probabilities, *NO_OUTPUTS[3:])
        stages = Stages(EXACT_CUTOFF, find_labels=True, normalize=True)
        self._run_pass(parameters, stages, self._plan(parameters), "float64", outputs)
        return Assignment(*map(self._restore_order, (labels, probabilities, log_densities)))

    def impute_missing(self, parameters: MixtureParameters) -> np.ndarray:
        if self._order is None:
            return self.batch.X.astype(float)
        outputs = NO_OUTPUTS._replace(table=np.zeros(self.batch.X.shape))
        stages = Stages(EXACT_CUTOFF, normalize=True, sum_occupancy=True, impute=True)
        self._run_pass(parameters, stages, self._plan(parameters), "float64", outputs)
        return self._restore_order(outputs.table)

    def _plan(self, parameters: MixtureParameters) -> Plan:
        return plan_pass(len(self.batch.X), parameters.covariances.values.shape)

    def _compute_table(self, parameters: MixtureParameters, stages: Stages, dtype: Dtype) -> np.ndarray:
        table = np.empty((len(self.batch.X), len(parameters) + (parameters.noise is not None)))
        outputs = KernelOutputs(NO_INDICES, NO_VECTOR, NO_VECTOR, table, NO_OUTPUTS.neighbours)
        self._run_pass(parameters, stages, self._plan(parameters), dtype, outputs)
        return self._restore_order(table)

    def _accumulate(self, parameters: MixtureParameters, options: EStepOptions, plan: Plan) -> SufficientStatistics:
        stages, covariances = get_summing_stages(options), np.ascontiguousarray(parameters.covariances.values)
        outputs = allocate_outputs(covariances.shape)
        for dtype in options.dtype, "float64":
            sums, centres, is_float32 = self._run_pass(parameters, stages, plan, dtype)
            reduce_sums(sums, plan.calls[0], centres, *outputs)
            if not is_float32 or float32.has_accurate_moments(centres, covariances, *outputs[1:]):
                break
        return create_statistics(parameters, *outputs)

    def _whiten_parameters(self, parameters: MixtureParameters) -> KernelParameters | None:
        is_plain = not (self._is_extended(parameters) or len(self._samples.interval_variances))
        return tied.whiten_parameters(parameters, len(self.batch.X)) if is_plain else None

    def compute_moments(self, form: type[ExplicitCovariance]) -> SufficientStatistics:
        """The statistics of one component. They are not finite if any value is not."""
        heaviest = 0 if self.batch.weights is None else int(np.argmax(self.batch.weights))
        origin = self.batch.X[heaviest : heaviest + 1].astype(float)
        return self.accumulate_statistics(create_moment_parameters(origin, form))

    @cached_property
    def _total_moments(self) -> SufficientStatistics:
        return self.compute_moments(FullCovariance)

    def _accumulate_pooled(self, parameters: MixtureParameters, options: EStepOptions) -> SufficientStatistics | None:
        if not (spheres := self._whiten_parameters(parameters)):
            return None
        plan = self._plan(parameters)._replace(sum_size=layout.compute_sum_size(parameters.n_features, 1))
        sums, _ = call_kernel(
            self._samples, spheres, None, get_summing_stages(options), plan, plan.workspace_size, NO_OUTPUTS
        )
        outputs = allocate_outputs(spheres.precision_factors.shape)
        reduce_sums(sums, plan.calls[0], spheres.means, *outputs)
        statistics = create_statistics(parameters, *outputs)
        return statistics if tied.restore_moments(statistics, parameters, spheres, self._total_moments) else None

    @cached_property
    def _truncations(self) -> WeakKeyDictionary[Task, _Truncation]:
        return WeakKeyDictionary()

    def _accumulate_truncated(self, parameters: MixtureParameters, options: EStepOptions) -> SufficientStatistics:
        task, log_likelihood = get_current_task(), None
        truncation = self._truncations.pop(task, None)
        if truncation is None or not truncation.lists.update_lists(parameters):
            # The previous order, if any, lets this pass skip more components.
            source, order = (truncation.samples, truncation.order) if truncation else (self, None)
            labels, lists, log_likelihood = source._find_candidates(parameters, options)
            del truncation, source  # frees the previous copy of the samples
            sorting = np.argsort(labels.astype(np.uint16), kind="stable")
            order = sorting if order is None else order[sorting]
            X, weights, _, _, intervals = (a[order] if isinstance(a, np.ndarray) else None for a in self.batch)
            truncation = _Truncation(order, CpuBatch(Batch(X, weights, interval_variances=intervals)), lists, 0.0)
        plan = plan_pass(len(self.batch.X), parameters.covariances.values.shape, is_truncated=True)
        plan = plan._replace(candidate_lists=truncation.lists.values)
        statistics = truncation.samples._accumulate(parameters, options, plan)
        if log_likelihood is not None:
            truncation = truncation._replace(dropped_log_likelihood=log_likelihood - statistics.log_likelihood)
        statistics.log_likelihood += truncation.dropped_log_likelihood
        self._truncations[task] = truncation
        self.has_finite_scores &= truncation.samples.has_finite_scores
        return statistics

    def _find_candidates(
        self, parameters: MixtureParameters, options: EStepOptions
    ) -> tuple[np.ndarray, CandidateLists, float]:
        """Score under all components. Return the labels, the lists, and the log-likelihood."""
        n_samples, weights = len(self.batch.X), self._samples.weights
        labels, log_densities = np.empty(n_samples, np.int64), np.empty(n_samples)
        neighbours = np.zeros((len(parameters), len(parameters)), bool)
        outputs = KernelOutputs(
            labels,
            log_densities,
            NO_VECTOR,
            NO_MATRIX,
            neighbours.view(np.uint8),
            MIN_RESPONSIBILITY,
        )
        stages = Stages(float(options.cutoff), find_labels=True, normalize=True)
        self._run_pass(parameters, stages, self._plan(parameters), options.dtype, outputs)
        log_likelihood = (log_densities * weights if len(weights) else log_densities).sum()
        return labels, CandidateLists(parameters, labels, neighbours), float(log_likelihood)

    def _restore_order(self, values: np.ndarray) -> np.ndarray:
        if self._order is None:
            return values
        restored = np.empty_like(values)
        restored[self._order] = values
        return restored

    def _is_extended(self, parameters: MixtureParameters) -> bool:
        return self._needs_extensions or parameters.dofs is not None or parameters.noise is not None

    @cached_property
    def _has_float32_weights(self) -> bool:
        return float32.has_float32_range(self._samples.weights)

    def _run_pass(
        self,
        parameters: MixtureParameters,
        stages: Stages,
        plan: Plan,
        dtype: Dtype = "float64",
        outputs: KernelOutputs = NO_OUTPUTS,
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return the sums of the first call's jobs, which include the later calls'; their centres; and whether they
        are float32 ones.
        """
        covariances, n_features = parameters.explicit_covariances, self.batch.X.shape[1]
        if parameters.means.shape[1] != n_features:
            raise ValueError(f"X has {n_features} features, but the model has {parameters.n_features}.")
        samples, is_diagonal, precision_diagonals = self._samples, covariances.is_diagonal, NO_MATRIX
        spheres = None if stages.sum_occupancy else self._whiten_parameters(parameters)
        tries_float32 = dtype == "float32" and self._has_float32_weights and not spheres
        if tries_float32 or len(samples.interval_variances):
            precision_diagonals = np.ascontiguousarray(covariances.compute_precision_diagonals())
        exact = KernelParameters(
            np.ascontiguousarray(parameters.means), covariances.precision_factors, precision_diagonals,
            parameters.log_normalizers, is_diagonal, get_zero_origins(n_features), 0.0,
        )  # fmt: skip
        extensions, workspace_size = None, plan.workspace_size
        if self._is_extended(parameters):
            extensions = create_extensions(parameters, self._patterns, self._known_labels)
            imputes_correlated = self._order is not None and not is_diagonal
            workspace_size += layout.compute_extension_size(n_features, len(extensions.dofs), imputes_correlated)
        if outputs is NO_OUTPUTS and not extensions and self._grouped_samples:
            samples = self._grouped_samples
        if outputs is not NO_OUTPUTS and len(samples.weights):  # responsibilities must sum to 1
            samples = KernelSamples(samples.X64, samples.X32, NO_VECTOR, samples.interval_variances)
        if tries_float32:
            values, centres = np.ascontiguousarray(covariances.values), np.empty(exact.means.shape)
            rounded = float32.allocate_parameters(values.shape, is_diagonal, float(exact.log_normalizers.max()))
            if float32.round_parameters(exact, values, rounded, centres):
                rounded_stages = stages._replace(cutoff=max(stages.cutoff, float32.MIN_CUTOFF))
                sums, is_finite = call_kernel(
                    samples, rounded, extensions, rounded_stages, plan, workspace_size, outputs
                )
                if is_finite:
                    return sums, centres, True
        sums, is_finite = call_kernel(samples, spheres or exact, extensions, stages, plan, workspace_size, outputs)
        self.has_finite_scores &= is_finite
        return sums, exact.means, False
