"""How many steps the final EM run may take when there are fewer samples than parameters."""

from gaussmix.compute.covariance import DiagonalCovariance, LowRankCovariance
from gaussmix.fitting.diagnostics import Diagnostic
from gaussmix.fitting.em.loop import StoppingRule
from gaussmix.fitting.options import FitOptions
from gaussmix.fitting.search.context import SearchResult
from gaussmix.fitting.wide.shrunk_m_step import RobustShrunkMStep, ShrunkMStep
from gaussmix.fitting.wide.working_set import count_independent_samples

_SAMPLES_PER_FEATURE_AND_STEP = 5  # in a component, for each step of a structure with correlations
_MIN_ACCELERATED_SAMPLES = 10  # per feature and component
_LOW_RANK_WORK = 5e9  # multiply-adds; low rank is regularized already, so only the cost limits its steps
_MIN_FITTING_STEPS = 10  # where the partition leaves parameters to be fitted


def allow_decrease(result: SearchResult, options: FitOptions) -> SearchResult:
    """Give a result whose M-step shrinks covariances the stopping rule that it needs."""
    if not isinstance(result.m_step, ShrunkMStep):
        return result
    # L-BFGS multiplies (n_features, n_features) matrices, which costs more than an E-step on so few samples.
    is_ample = count_independent_samples(result.subsample) > _MIN_ACCELERATED_SAMPLES * result.parameters.means.size
    accelerate = is_ample and not isinstance(result.m_step, RobustShrunkMStep)  # that one never maximizes
    return result._replace(rule=StoppingRule(options.tol, options.max_iter, allow_decrease=True, accelerate=accelerate))


def stop_early(result: SearchResult, options: FitOptions, is_whole: bool) -> SearchResult:
    """`result` is the M-step of a partition, which is of all samples if `is_whole`."""
    m_step = result.m_step
    parameters = result.parameters
    dataset = result.subsample.dataset
    sample_count = count_independent_samples(result.subsample)
    samples_per_parameter = sample_count / m_step.count_parameters(len(parameters))
    if samples_per_parameter >= 1 or isinstance(parameters.covariances, DiagonalCovariance) or not options.tol:
        return allow_decrease(result, options)
    if isinstance(parameters.covariances, LowRankCovariance):
        work_per_step = dataset.summary.n_used * parameters.covariances.values.size
        max_iter = max(_MIN_FITTING_STEPS, int(_LOW_RANK_WORK / work_per_step))
    else:
        max_iter = int(sample_count / parameters.means.size / _SAMPLES_PER_FEATURE_AND_STEP)
        if dataset.has_missing or options.is_robust:
            max_iter = max(max_iter, _MIN_FITTING_STEPS)
        elif not is_whole or not result.is_feasible:
            max_iter += 2  # one M-step on all samples, and one that can confirm it
    may_decrease = isinstance(m_step, ShrunkMStep) or options.reg_covar is not None
    rule = StoppingRule(options.tol, min(max_iter, options.max_iter), may_decrease, accelerate=False)
    return result._replace(rule=rule, diagnostics=(Diagnostic("regularized", value=samples_per_parameter),))
