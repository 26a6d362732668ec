"""One fit from end to end: summarize the data, search on a subsample, and polish on all samples."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from numpy.typing import ArrayLike

from gaussmix.compute.threads import limit_blas_threads
from gaussmix.distributions.conversion import Model
from gaussmix.distributions.prior import NormalInverseWishart
from gaussmix.distributions.validation import Samples, is_dask
from gaussmix.fitting.assembly import assemble_result
from gaussmix.fitting.data.dataset import Dataset, open_dataset
from gaussmix.fitting.data.subsample import choose_subsample_size, draw_subsample
from gaussmix.fitting.initialization.given import Start, as_fixed_parameters, as_start
from gaussmix.fitting.initialization.labels import as_labels, propose_labelled_starts
from gaussmix.fitting.m_step.factory import MStepFactory
from gaussmix.fitting.options import FitOptions, Fixed, parse_options
from gaussmix.fitting.polish import polish_model
from gaussmix.fitting.progress import ProgressDisplay, is_interactive
from gaussmix.fitting.result import FitResult, Progress
from gaussmix.fitting.search.config import DEFAULT_CONFIG, SearchConfig
from gaussmix.fitting.search.context import SearchContext, SearchResult
from gaussmix.fitting.strategy import compile_kernels, find_initial_model


def fit(
    X: Samples,
    n_components: int | str = "auto",
    covariance_type: str | None = None,
    assignment: str = "soft",
    prior: NormalInverseWishart | bool | None = None,
    sample_weight: ArrayLike | None = None,
    start: Model | ArrayLike | None = None,
    keep_history: bool = False,
    *,
    criterion: str = "bic",
    max_components: int | None = None,
    equal_weights: bool = False,
    weight_prior: float | None = None,
    weight_type: str = "auto",
    rank: int | str = "auto",
    family: str = "gaussian",
    dof: float | None = None,
    noise: bool = False,
    fixed: Fixed | None = None,
    labels: ArrayLike | None = None,
    reg_covar: float | None = None,
    tol: float = 1e-6,
    max_iter: int = 1000,
    dtype: str = "auto",
    columns: Iterable[str] | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> FitResult:
    """Fit a mixture by expectation-maximization (EM). It needs no seed and no restarts.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Samples, with NaN for a missing value: an array, a data frame, a path, a re-iterable of chunks (or of pairs of
        a chunk and its weights), a Dask array or frame, or a PyTorch or CuPy array. A flat array is one feature.
    n_components : int or "auto", default "auto"
        "auto" chooses it by `criterion`.
    covariance_type : str, optional
        "full", "diag", "tied", "spherical", "low_rank", one of mclust's "EII" to "VVV", or "auto" to choose. The
        default is "auto" if the number of components is chosen too, and otherwise "full".
    assignment : {"soft", "hard"}, default "soft"
        "hard" gives each sample entirely to its most probable component (classification EM).
    prior : NormalInverseWishart or bool, optional
        The fit is then the posterior mode (MAP). True is a weak prior made from the data.
    sample_weight : array-like of shape (n_samples,), optional
        A weight of 0 is an absent sample. See `weight_type`.
    start : Mixture, FitResult, estimator or array-like of shape (n_components, n_features), optional
        Initial parameters, or just means. Their order is kept, and there is no search.
    keep_history : bool, default False
        Keep the mixture and objective of every iteration.
    criterion : {"bic", "icl"}, default "bic"
        The information criterion of model selection.
    max_components : int, optional
        The most that "auto" may choose.
    equal_weights : bool, default False
        Give every component the same weight.
    weight_prior : float, optional
        The concentration, at least 1, of a Dirichlet prior on the weights.
    weight_type : {"auto", "frequency", "sampling"}, default "auto"
        Frequency weights are counts: 2 is a repeated sample. The scale of sampling weights changes nothing. "auto"
        takes integers as frequency weights and any others as sampling weights.
    rank : int or "auto", default "auto"
        The number of axes of each "low_rank" covariance.
    family : {"gaussian", "t"}, default "gaussian"
        "t" fits Student-t components, and gives a `StudentMixture`.
    dof : float, optional
        The degrees of freedom of all Student-t components. By default each component's are fitted.
    noise : bool, default False
        Add a uniform noise component with a fitted weight.
    fixed : mapping, optional
        Holds "weights", "means" or "covariances" at their values in `start`: True for all, or component indices.
    labels : array-like of shape (n_samples,), optional
        Each sample's component where it is known, and -1 elsewhere (semi-supervised EM).
    reg_covar : float, optional
        Added to every variance, as in scikit-learn, in place of the variance floor.
    tol : float, default 1e-6
        Stop this near the objective's limit, per sample. With 0, take exactly `max_iter` plain EM steps.
    max_iter : int, default 1000
        The most steps on all the samples. The search's steps do not count.
    dtype : {"auto", "float64", "float32"}, default "auto"
        The precision of the E-steps. "auto" uses float32 only where the result keeps float64 accuracy.
    columns : iterable of str, optional
        Names for the features, where X has none.
    progress : callable, optional
        Called with a `Progress` at each step; an exception that it raises ends the fit. By default a long fit shows
        its progress on a terminal or in a notebook.

    Returns
    -------
    FitResult

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Mixture([0.7, 0.3], [0, 8], [1, 1]).sample(2000, random_state=0)
    >>> gm.fit(X).mixture.weights.round(1)
    array([0.7, 0.3])
    """
    if covariance_type is None:
        covariance_type = "auto" if start is None and str(n_components).lower() == "auto" else "full"
    options = parse_options(
        n_components,
        covariance_type,
        assignment=assignment,
        prior=prior,
        criterion=criterion,
        max_components=max_components,
        equal_weights=equal_weights,
        weight_prior=weight_prior,
        reg_covar=reg_covar,
        tol=tol,
        max_iter=max_iter,
        weight_type=weight_type,
        rank=rank,
        dtype=dtype,
        noise=noise,
        family=family,
        dof=dof,
        fixed=fixed,
    )
    compile_kernels(options, start)
    if labels is not None and is_dask(X):
        raise ValueError("labels cannot be combined with a Dask collection as X. Compute X first, or pass chunks.")
    dataset = open_dataset(X, sample_weight, columns, options.weight_type, needs_float64=options.dtype != "float32")
    if progress or not is_interactive():
        return fit_dataset(dataset, options, start, labels, keep_history, progress)
    with ProgressDisplay() as display:
        return fit_dataset(dataset, options, start, labels, keep_history, display)


@limit_blas_threads
def fit_dataset(
    dataset: Dataset,
    options: FitOptions,
    start: Model | ArrayLike | None = None,
    labels: ArrayLike | None = None,
    keep_history: bool = False,
    progress: Callable[[Progress], None] | None = None,
    config: SearchConfig = DEFAULT_CONFIG,
) -> FitResult:
    compile_kernels(options, start)
    given = None if start is None else as_start(start, dataset)
    options = _resolve_component_count(options, given, labels is not None)
    size = options.n_components
    options.check_size(size or 1, dataset.n_features)
    known_labels = None if labels is None else as_labels(labels, dataset.summary.n_samples, size)
    subsample_size = choose_subsample_size(size, dataset.n_features, is_searched=given is None and size != 1)
    # One component cannot collapse onto repeated values, so it stays exactly the maximum-likelihood one.
    subsample = draw_subsample(dataset, subsample_size, use_intervals=size != 1 and options.reg_covar is None)
    if size and size > len(subsample):
        raise ValueError(f"X has only {len(subsample)} distinct samples, too few for n_components={size}.")

    # Without the variance floor, a trial component that collapses would end the search.
    search_options = replace(options, reg_covar=None) if options.reg_covar == 0 and given is None else options
    context = SearchContext(subsample, search_options, keep_history, progress, config)
    factory = MStepFactory(search_options, subsample)
    initials = [find_initial_model(context, factory, given)]
    if known_labels is not None:
        dataset.set_labels(known_labels)
        if given is None:
            initials = _restart_from_labels(initials[0], context, factory)
    if search_options is not options:
        initials = [initial._replace(m_step=replace(initial.m_step, reg_covar=0.0)) for initial in initials]
    if options.fixed:
        assert given
        initials = [_hold_fixed_parameters(initials[0], options.fixed, given)]
    runs = [(initial, polish_model(initial, options, keep_history, progress)) for initial in initials]
    initial, polished = max(runs, key=lambda run: run[1].em.objective)
    return assemble_result(initial, polished, options, keep_order=given is not None or labels is not None)


def _resolve_component_count(options: FitOptions, start: Start | None, has_labels: bool) -> FitOptions:
    if start is None:
        if options.fixed:
            raise ValueError("fixed needs start, which holds the values to keep.")
        if has_labels and options.n_components is None:
            raise ValueError('labels cannot be combined with n_components="auto". Give n_components.')
        return options
    if options.n_components not in (None, len(start.means)):
        raise ValueError(f"n_components is {options.n_components}, but start has {len(start.means)}.")
    if options.fixed and options.covariance_type == "auto":
        raise ValueError('fixed cannot be combined with covariance_type="auto". Give the structure.')
    return replace(options, n_components=len(start.means))


def _restart_from_labels(
    unsupervised: SearchResult, context: SearchContext, factory: MStepFactory
) -> list[SearchResult]:
    matched, at_labelled_means = propose_labelled_starts(context.subsample.dataset, unsupervised.parameters)
    options = replace(context.options, covariance_type=unsupervised.m_step.covariance_type)
    second = find_initial_model(
        replace(context, options=options), MStepFactory(options, factory.subsample), at_labelled_means
    )
    rule = unsupervised.rule and unsupervised.rule._replace(max_iter=options.max_iter)
    return [SearchResult(unsupervised.m_step, matched, unsupervised.subsample, rule=rule), second]


def _hold_fixed_parameters(initial: SearchResult, fixed: Fixed, start: Start) -> SearchResult:
    for name, given in ("weights", start.weights), ("covariances", start.covariances):
        if given is None and fixed.get(name, False) is not False:
            raise ValueError(f"fixed holds the {name}, so start must be a mixture and not just means.")
    values = initial.parameters
    if values.means is not start.means:  # the initialization has already taken EM steps
        values = replace(values, means=start.means, weights=values.weights if start.weights is None else start.weights)
    m_step = replace(initial.m_step, fixed=as_fixed_parameters(fixed, values))
    return initial._replace(m_step=m_step, is_feasible=False)
