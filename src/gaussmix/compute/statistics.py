"""Sufficient statistics: an E-step accumulates them, they merge, and only an M-step turns them into parameters."""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from gaussmix.compute.covariance import ExplicitCovariance, SecondMoments
from gaussmix.compute.covariance.base import Selection
from gaussmix.compute.parameters import MixtureParameters

TINY = 1e-300  # added to an occupancy before dividing by it
SPLIT_OFFSET = 0.8  # in standard deviations: the mean of each half of a Gaussian
_MAX_MERGE_ELEMENTS = 1_000_000


class TailStatistics(NamedTuple):
    """Per Student-t component: its dof, and its samples' means of the latent scale u and of d log density / d dof."""

    dofs: np.ndarray
    scales: np.ndarray
    dof_gradients: np.ndarray


@dataclass(slots=True, eq=False)
class SufficientStatistics:
    """Centred moments of each component's samples.

    Attributes:
        occupancy: (n_components,), the sum of weighted responsibilities.
        means: (n_components, n_features). Student-t components weight each sample by its latent scale u.
        covariances: the scatter about `means`, likewise weighted, divided by `occupancy`.
        log_likelihood: the weighted total; under hard assignment, that of the assigned components.
        classification_log_likelihood: the total if each sample is scored by its most probable component alone.
        noise_occupancy: the occupancy of the noise component.
        group_log_likelihoods: where the components are those of several mixtures, each one's at its first component.
    """

    occupancy: np.ndarray
    means: np.ndarray
    covariances: SecondMoments
    log_likelihood: float = 0.0
    classification_log_likelihood: float = 0.0
    noise_occupancy: float = 0.0
    tails: TailStatistics | None = None
    group_log_likelihoods: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.occupancy)

    @property
    def total_weight(self) -> float:
        return float(self.occupancy.sum()) + self.noise_occupancy

    @property
    def explicit_covariances(self) -> ExplicitCovariance:
        """`covariances`, for code that serves only the diagonal and full forms."""
        return cast(ExplicitCovariance, self.covariances)

    def get_group_log_likelihoods(self, group_size: int) -> np.ndarray:
        assert self.group_log_likelihoods is not None
        return self.group_log_likelihoods[::group_size]

    def take(self, components: Selection) -> SufficientStatistics:
        return SufficientStatistics(
            self.occupancy.take(components),
            self.means.take(components, axis=0),
            self.covariances.take(components),
            self.log_likelihood,
            self.classification_log_likelihood,
            self.noise_occupancy,
            self.tails and TailStatistics(*(field.take(components) for field in self.tails)),
        )

    def convert_form(self, form: type[ExplicitCovariance]) -> SufficientStatistics:
        return replace(self, covariances=form.convert(self.covariances))

    def scale(self, factor: float) -> SufficientStatistics:
        """The statistics if every sample's weight were multiplied by `factor`."""
        return replace(
            self,
            occupancy=self.occupancy * factor,
            log_likelihood=self.log_likelihood * factor,
            classification_log_likelihood=self.classification_log_likelihood * factor,
            noise_occupancy=self.noise_occupancy * factor,
        )


def create_empty_statistics(parameters: MixtureParameters) -> SufficientStatistics:
    """The statistics of no samples."""
    zeros = np.zeros(len(parameters))
    tails = None if parameters.dofs is None else TailStatistics(parameters.dofs, zeros + 1, zeros)
    return SufficientStatistics(zeros, parameters.means, parameters.covariances.create_empty_moments(), tails=tails)


def concatenate_statistics(first: SufficientStatistics, *others: SufficientStatistics) -> SufficientStatistics:
    """The components of all arguments, in order. The noise occupancy is that of `first`."""
    parts = first, *others
    tails = [part.tails for part in parts if part.tails]
    return SufficientStatistics(
        np.concatenate([part.occupancy for part in parts]),
        np.concatenate([part.means for part in parts]),
        first.explicit_covariances.with_values(np.concatenate([part.covariances.values for part in parts])),
        noise_occupancy=first.noise_occupancy,
        tails=TailStatistics(*map(np.concatenate, zip(*tails, strict=True))) if len(tails) == len(parts) else None,
    )


def merge_statistics(a: SufficientStatistics, b: SufficientStatistics) -> SufficientStatistics:
    """The statistics of both sets of samples, component by component (Chan's update)."""
    occupancy = a.occupancy + b.occupancy
    fraction_a = a.occupancy / (occupancy + TINY)
    fraction_b = b.occupancy / (occupancy + TINY)
    mean_weight_a, mean_weight_b, scales, tails = fraction_a, fraction_b, 1.0, None
    if a.tails and b.tails:
        averages = (x + fraction_b * (y - x) for x, y in zip(a.tails, b.tails, strict=True))
        tails = TailStatistics(*averages)
        scales = tails.scales + TINY
        mean_weight_a = fraction_a * a.tails.scales / scales
        mean_weight_b = fraction_b * b.tails.scales / scales
    difference = b.means - a.means
    between = a.covariances.compute_outer_products(
        difference * np.sqrt(mean_weight_a * mean_weight_b * scales)[:, None]
    )
    values = (
        fraction_a[:, None, None] * a.covariances.values + fraction_b[:, None, None] * b.covariances.values + between
    )
    # Stepping from the heavier side keeps its digits, and keeps a constant feature exactly constant.
    means = np.where(
        (mean_weight_a >= mean_weight_b)[:, None],
        a.means + mean_weight_b[:, None] * difference,
        b.means - mean_weight_a[:, None] * difference,
    )
    return SufficientStatistics(
        occupancy,
        means,
        a.covariances.with_values(values),
        a.log_likelihood + b.log_likelihood,
        a.classification_log_likelihood + b.classification_log_likelihood,
        a.noise_occupancy + b.noise_occupancy,
        tails,
    )


def pool_statistics(statistics: SufficientStatistics) -> SufficientStatistics:
    """All components as one."""
    total = statistics.occupancy.sum(keepdims=True)
    fractions = statistics.occupancy / total
    origin = statistics.means[np.argmax(fractions)]
    mean = origin + fractions @ (statistics.means - origin)
    about_mean = statistics.explicit_covariances.add_outer_products(statistics.means - mean)
    return SufficientStatistics(total, mean[None], about_mean.average(fractions))


def compute_assignment_entropy(parameters: MixtureParameters, statistics: SufficientStatistics) -> float:
    """The total of -z ln z over the responsibilities z of an E-step of Gaussian components on complete samples."""
    about_means = statistics.explicit_covariances.add_outer_products(statistics.means - parameters.means)
    mean_distances = parameters.explicit_covariances.compute_precisions().compute_traces(about_means)
    mean_scores, is_occupied = parameters.log_normalizers - mean_distances / 2, statistics.occupancy > 0
    return statistics.log_likelihood - float(statistics.occupancy[is_occupied] @ mean_scores[is_occupied])


def compute_merge_costs(statistics: SufficientStatistics, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Runnalls' bound on the log-likelihood that is lost by merging each pair of components."""
    log_volumes = statistics.occupancy * statistics.explicit_covariances.compute_log_determinants()
    costs = -log_volumes[first] - log_volumes[second]
    block_size = max(1, _MAX_MERGE_ELEMENTS // statistics.covariances.values[0].size)
    for start in range(0, len(first), block_size):
        block = slice(start, start + block_size)
        merged = merge_statistics(statistics.take(first[block]), statistics.take(second[block]))
        costs[block] += merged.occupancy * merged.explicit_covariances.compute_log_determinants()
    return costs / 2


def split_statistics(
    statistics: SufficientStatistics, axes: np.ndarray
) -> tuple[SufficientStatistics, SufficientStatistics]:
    """Halve each component along its axis, which is one standard deviation long. The halves keep its moments."""
    offsets = SPLIT_OFFSET * axes
    halved = replace(
        statistics,
        occupancy=statistics.occupancy / 2,
        covariances=statistics.covariances.add_outer_products(offsets, -1.0),
    )
    return replace(halved, means=statistics.means - offsets), replace(halved, means=statistics.means + offsets)
