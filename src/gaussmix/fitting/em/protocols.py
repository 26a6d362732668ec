"""What the EM loop needs from an E-step and from an M-step."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gaussmix.compute.batch import EStepOptions
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.statistics import SufficientStatistics

type EStep = Callable[[MixtureParameters, EStepOptions], SufficientStatistics]
# It receives the parameters, their statistics and the objective, and stops the run by returning True.
type Callback = Callable[[MixtureParameters, SufficientStatistics, float], bool | None]


class MStep(Protocol):
    """One that the compiled M-step can serve also has an `update_rule`."""

    @property
    def hard(self) -> bool:
        """Whether it takes the statistics of hard assignment."""

    def update_parameters(
        self, statistics: SufficientStatistics, previous: MixtureParameters | None = None
    ) -> MixtureParameters:
        """`previous`, if given, satisfies this M-step's constraints, and the result is at least as good as it."""

    def compute_objective(self, parameters: MixtureParameters, statistics: SufficientStatistics) -> float:
        """What EM maximizes, given the statistics of `parameters`."""


class ExtrapolatingMStep(MStep, Protocol):
    """An M-step that L-BFGS can accelerate."""

    def project_parameters(
        self,
        weights: np.ndarray,
        means: np.ndarray,
        covariances: np.ndarray,
        dofs: np.ndarray | None,
        nearby: MixtureParameters,
    ) -> MixtureParameters | None:
        """Valid parameters near extrapolated values, or None. `weights` include the noise component's, last."""
