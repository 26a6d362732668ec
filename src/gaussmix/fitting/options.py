"""The checks on a fit's options, and its limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from gaussmix.compute.batch import Dtype
from gaussmix.distributions.prior import NormalInverseWishart
from gaussmix.distributions.validation import as_choice, as_count, as_number
from gaussmix.fitting.criteria import CRITERIA
from gaussmix.fitting.data.summary import WEIGHT_TYPES, WeightType
from gaussmix.fitting.m_step.structures import LOW_RANK, as_covariance_type, get_structure
from gaussmix.fitting.m_step.student import MIN_DOF

MAX_COMPONENTS = 10_000
MAX_COVARIANCE_ELEMENTS = 1 << 26
FIXABLE_PARAMETERS = "weights", "means", "covariances"
_DTYPES: tuple[Dtype | Literal["auto"], ...] = "auto", "float64", "float32"

type Fixed = Mapping[str, bool | Sequence[int]]


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """Checked options of `fit`. None stands for "auto" in `n_components` and `rank`, and for a fitted `dof`."""

    n_components: int | None
    covariance_type: str
    hard: bool
    prior: NormalInverseWishart | bool
    criterion: str
    max_components: int
    equal_weights: bool
    weight_prior: float
    reg_covar: float | None
    tol: float
    max_iter: int
    weight_type: WeightType
    rank: int | None
    dtype: Dtype | Literal["auto"]
    noise: bool
    is_student: bool
    dof: float | None
    fixed: Fixed | None

    @property
    def is_diagonal(self) -> bool:
        return self.covariance_type not in ("auto", LOW_RANK) and get_structure(self.covariance_type).form.is_diagonal

    @property
    def is_robust(self) -> bool:
        return self.noise or self.is_student

    def compute_component_limit(self, n_features: int) -> int:
        """The most components whose covariances are within the memory limit. "auto" can always be diagonal."""
        if self.covariance_type == LOW_RANK:
            return MAX_COVARIANCE_ELEMENTS // (n_features * (1 + (self.rank or 1)))
        return MAX_COVARIANCE_ELEMENTS // n_features ** (1 if self.is_diagonal or self.covariance_type == "auto" else 2)

    def check_size(self, n_components: int, n_features: int) -> None:
        if n_components > self.compute_component_limit(n_features):
            raise ValueError(
                f"{n_components:,} covariances of {n_features:,} features exceed the limit of "
                f'{MAX_COVARIANCE_ELEMENTS:,} numbers. Use covariance_type "low_rank" or "diag", or fewer components.'
            )
        if self.rank is not None and self.rank >= max(n_features, 2):
            raise ValueError(f"rank must be below n_features={n_features}; got {self.rank}.")


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value.lower() == "auto"


def as_component_count(n_components: object) -> int | None:
    if _is_auto(n_components):
        return None
    count = as_count(n_components, 'n_components, unless "auto",')
    if count > MAX_COMPONENTS:
        raise ValueError(f"n_components is {count:,}, and the limit is {MAX_COMPONENTS:,}.")
    return count


def parse_options(
    n_components: object = "auto",
    covariance_type: object = "full",
    *,
    assignment: object = "soft",
    prior: object = None,
    criterion: object = "bic",
    max_components: object = None,
    equal_weights: object = False,
    weight_prior: object = None,
    reg_covar: object = None,
    tol: object = 1e-6,
    max_iter: object = 1000,
    weight_type: object = "auto",
    rank: object = "auto",
    dtype: object = "auto",
    noise: object = False,
    family: object = "gaussian",
    dof: object = None,
    fixed: object = None,
) -> FitOptions:
    if not isinstance(prior, NormalInverseWishart | bool | None):
        raise ValueError(f"prior must be a NormalInverseWishart, or True for the default one; got {prior!r}.")
    if fixed is not None and not (isinstance(fixed, Mapping) and set(fixed) <= set(FIXABLE_PARAMETERS)):
        raise ValueError(f"fixed must be a mapping with keys among {FIXABLE_PARAMETERS}; got {fixed!r}.")
    options = FitOptions(
        n_components=as_component_count(n_components),
        covariance_type=as_covariance_type(covariance_type),
        hard=as_choice(assignment, "assignment", ("soft", "hard")) == "hard",
        prior=prior or False,
        criterion=as_choice(criterion, "criterion", CRITERIA),
        max_components=MAX_COMPONENTS if max_components is None else as_count(max_components, "max_components"),
        equal_weights=bool(equal_weights),
        weight_prior=1.0 if weight_prior is None else as_number(weight_prior, "weight_prior", minimum=1),
        reg_covar=None if reg_covar is None else as_number(reg_covar, "reg_covar"),
        tol=as_number(tol, "tol"),
        max_iter=as_count(max_iter, "max_iter", minimum=0),
        weight_type=as_choice(weight_type, "weight_type", WEIGHT_TYPES),
        rank=None if _is_auto(rank) else as_count(rank, 'rank, unless "auto",'),
        dtype=as_choice(getattr(dtype, "__name__", str(dtype)), "dtype", _DTYPES),
        noise=bool(noise),
        is_student=as_choice(family, "family", ("gaussian", "t")) == "t",
        dof=None if dof is None or _is_auto(dof) else as_number(dof, "dof", MIN_DOF),
        fixed=fixed or None,
    )
    _check_combinations(options)
    return options


def _check_combinations(options: FitOptions) -> None:
    fixed, is_low_rank = options.fixed or {}, options.covariance_type == LOW_RANK
    if options.rank is not None and not is_low_rank:
        raise ValueError(f'rank needs covariance_type="low_rank"; got covariance_type={options.covariance_type!r}.')
    if options.dof is not None and not options.is_student:
        raise ValueError('dof needs family="t"; got family="gaussian".')
    if is_low_rank and options.prior:
        raise ValueError('prior cannot be combined with covariance_type="low_rank", which has no conjugate prior.')
    if is_low_rank and fixed.get("covariances", False) is not False:
        raise ValueError('fixed covariances cannot be combined with covariance_type="low_rank".')
    if options.equal_weights and fixed.get("weights", False) is not False:
        raise ValueError("fixed weights cannot be combined with equal_weights=True.")
