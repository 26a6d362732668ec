"""Finds the clusters of embedded samples: several initial partitions compete under a low-rank mixture."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np

from gaussmix.compute.threads import map_in_threads
from gaussmix.fitting.wide.embedding import Embedding
from gaussmix.fitting.wide.partitions import count_landmarks, partition_by_graph, partition_by_kmeans
from gaussmix.fitting.wide.subspace_em import SubspaceEM, SubspaceFit

_GRAPH_STARTS = 3
_FEW_SAMPLES = 300  # below it, starts are cheap and EM hardly moves from them, so all are tried
# Per round: the highest rank, the most EM steps, and how many fits take part. A high rank fitted at once would keep its
# initial partition, since each component's axes explain whichever samples it holds.
_ROUNDS = (4, 3, 4), (8, 4, 3), (12, 5, 2), (12, 10, 1)
_SCORE_RESOLUTION = 1e-4  # fits whose scores are this close are the same fit
_SIZE_RATIO = 1.5  # between the numbers of components that are tried first
_MIN_SIGNAL_DIMENSIONS = 8
_EXTRA_DIMENSIONS = 1  # beside the signal's, so that there is always noise to estimate

_get_score = attrgetter("score")


@dataclass(frozen=True)
class ClusterSearch:
    """`report_progress` receives a number of components and a round, and may end the search with an exception."""

    embedding: Embedding
    shares_noise: bool
    is_spherical: bool
    report_progress: Callable[[int, int], None]

    def find_clusters(self, n_components: int) -> SubspaceFit:
        embedding = self.embedding
        if self.shares_noise and embedding.is_projection:
            # A dimension of shared noise tells no clusters apart, but makes each axis cost one more parameter.
            embedding = embedding.truncate(2 * max(embedding.signal_dimensions, n_components, _MIN_SIGNAL_DIMENSIONS))
        return self._run_rounds(SubspaceEM(embedding, self.shares_noise), n_components, _GRAPH_STARTS)

    def choose_size(self, max_components: int, criterion: str) -> int:
        """The number of components with the best penalized likelihood in the dimensions that hold signal.

        Counting the parameters of the other dimensions too would leave one component for any wide data.
        """
        embedding = self.embedding.truncate(self.embedding.signal_dimensions + _EXTRA_DIMENSIONS)
        em = SubspaceEM(embedding, self.shares_noise, compares_sizes=True)
        scores: dict[int, float] = {}

        def evaluate_size(size: int) -> None:
            fit = self._run_rounds(em, size, 1)
            scores[size] = fit.score - fit.entropy * (criterion == "icl")

        def get_best_size() -> int:
            return max(scores, key=scores.__getitem__)

        evaluate_size(size := 1)
        # Each cluster can add one dimension of signal, and until all are found a component's axes stand in for them.
        while size < max_components and size <= max(2 * get_best_size(), embedding.Z.shape[1]):
            evaluate_size(size := min(max(size + 1, int(size * _SIZE_RATIO)), max_components))
        while True:
            best = get_best_size()
            below = max((size for size in scores if size < best), default=best)
            above = min((size for size in scores if size > best), default=best)
            if not (untried := {(below + best + 1) // 2, (best + above) // 2} - set(scores)):
                return best
            for size in sorted(untried):
                evaluate_size(size)

    def _run_rounds(self, em: SubspaceEM, n_components: int, n_graph_starts: int) -> SubspaceFit:
        starts = self._list_starts(em.embedding, n_components, n_graph_starts)

        def improve_fit(index: int, fit: SubspaceFit) -> SubspaceFit:
            max_rank, max_iter, _ = _ROUNDS[index]
            return em.improve_fit(fit, 0 if self.is_spherical else max_rank, max_iter)

        def fit_start(start: Callable[[], np.ndarray]) -> SubspaceFit:
            return improve_fit(0, em.create_fit(start(), n_components))

        self.report_progress(n_components, 0)
        is_small = len(em.embedding.Z) < _FEW_SAMPLES
        fits = _rank_distinct_fits(map_in_threads(fit_start, starts[:2]))
        if len(fits) > 1 or is_small:  # two methods that agree have found distinct clusters
            fits = _rank_distinct_fits(fits + map_in_threads(fit_start, starts[2:]))
        for index in range(1, len(_ROUNDS)):
            self.report_progress(n_components, index)
            fits = _rank_distinct_fits(map_in_threads(partial(improve_fit, index), fits[: _ROUNDS[index][2]]))
        return fits[0]

    def _list_starts(
        self, embedding: Embedding, n_components: int, n_graph_starts: int
    ) -> list[Callable[[], np.ndarray]]:
        # Beyond the signal's dimensions there is only noise, which can hide the clusters from k-means.
        signal = embedding.truncate(max(embedding.signal_dimensions, n_components))
        starts: list[Callable[[], np.ndarray]] = [partial(partition_by_kmeans, signal.Z, signal.weights, n_components)]
        if n_components == 1 or self.is_spherical:
            return starts
        if count_landmarks(len(signal.Z), n_components):
            starts += [partial(partition_by_graph, signal, n_components, seed) for seed in range(n_graph_starts)]
        # Whitening keeps a few strong factors from hiding the clusters.
        leading = embedding.Z[:, : 2 * n_components]
        if leading.shape[1] < embedding.Z.shape[1] or len(starts) == 1:
            whitened = leading / (np.sqrt(embedding.weights @ leading**2) + np.float32(1e-30))
            starts.append(partial(partition_by_kmeans, whitened, embedding.weights, n_components))
        return starts


def _rank_distinct_fits(fits: list[SubspaceFit]) -> list[SubspaceFit]:
    kept: list[SubspaceFit] = []
    for fit in sorted(fits, key=_get_score, reverse=True):
        if not kept or kept[-1].score - fit.score > _SCORE_RESOLUTION:
            kept.append(fit)
    return kept
