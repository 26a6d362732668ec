"""The 14 covariance structures: volume, shape and orientation, each Equal, Variable or the Identity."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from gaussmix.compute.covariance import DiagonalCovariance, ExplicitCovariance, FullCovariance
from gaussmix.compute.covariance.kernels import allocate_scratch
from gaussmix.compute.covariance.structures import Constraints, fit_linear, fit_nonlinear
from gaussmix.compute.updates import UpdateRule

STRUCTURE_NAMES = ("EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")
ALIASES = {"full": "VVV", "diag": "VVI", "tied": "EEE", "spherical": "VII"}
LOW_RANK = "low_rank"
COVARIANCE_TYPES = ("auto", *ALIASES, LOW_RANK, *STRUCTURE_NAMES)


@dataclass(frozen=True)
class Structure:
    """`name` is the user's `covariance_type`."""

    volume: str
    shape: str
    orientation: str
    name: str

    @cached_property
    def letters(self) -> str:
        return self.volume + self.shape + self.orientation

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(*map(ord, self.letters))

    @cached_property
    def update_rule(self) -> UpdateRule:
        """For the compiled M-step, without a floor."""
        return UpdateRule(self.constraints, self.is_linear)

    @cached_property
    def form(self) -> type[ExplicitCovariance]:
        return DiagonalCovariance if self.orientation == "I" else FullCovariance

    @cached_property
    def is_spherical(self) -> bool:
        return self.shape == "I"

    @cached_property
    def is_shared(self) -> bool:
        """Whether all components have the same covariance."""
        return "V" not in self.letters

    @cached_property
    def is_linear(self) -> bool:
        """Whether an average of two sets of covariances with this structure has it too."""
        return self.is_shared or "E" not in self.letters

    def count_parameters(self, n_components: int, n_features: int) -> int:
        """The free parameters of the covariances."""
        copies = {"I": 0, "E": 1, "V": n_components}
        n_angles = n_features * (n_features - 1) // 2
        return copies[self.volume] + copies[self.shape] * (n_features - 1) + copies[self.orientation] * n_angles

    def fit_covariances(
        self, sample_covariances: ExplicitCovariance, occupancy: np.ndarray, previous: ExplicitCovariance | None = None
    ) -> ExplicitCovariance:
        """The maximum-likelihood covariances of this structure.

        Where there is no closed form, `previous` covariances are improved and not iterated to convergence.
        """
        if self.letters in ("VVV", "VVI"):
            return sample_covariances
        values, weights = sample_covariances.values.copy(), occupancy / occupancy.sum()
        if self.is_linear:
            fit_linear(self.constraints, values, weights, allocate_scratch(values.shape))
        else:
            start = values[:0] if previous is None else np.ascontiguousarray(previous.values)
            fit_nonlinear(self.constraints, values, weights, start, allocate_scratch(values.shape))
        return sample_covariances.with_values(values)


def as_covariance_type(name: object) -> str:
    """The canonical spelling of a `covariance_type` in any letter case."""
    for choice in COVARIANCE_TYPES:
        if str(name).lower() == choice.lower():
            return choice
    raise ValueError(f"covariance_type must be one of {', '.join(COVARIANCE_TYPES)}; got {name!r}.")


@cache
def get_structure(name: str) -> Structure:
    name = as_covariance_type(name)
    letters = ALIASES.get(name, name)
    return Structure(letters[0], letters[1], letters[2], name)


def describe_structure(name: str) -> str:
    """Spell out a `covariance_type`: "VEI" gives "axis-aligned, with varying volume and equal shape"."""
    if as_covariance_type(name) == LOW_RANK:
        return "low rank, with a few varying axes and equal noise"
    structure, words = get_structure(name), {"E": "equal", "V": "varying"}
    if structure.is_spherical:
        return f"spherical, with {words[structure.volume]} volume"
    volume = f"{words[structure.volume]} volume"
    shape = f"{words[structure.shape]} shape"
    if structure.form.is_diagonal:
        return f"axis-aligned, with {volume} and {shape}"
    return f"ellipsoidal, with {volume}, {shape} and {words[structure.orientation]} orientation"
