"""The search's thresholds, budgets and optional heuristics. `docs/architecture.md` explains its rules."""

from dataclasses import dataclass

from gaussmix.fitting.em.loop import StoppingRule


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """Gains and tolerances are in log-likelihood. `benchmarks/ablation.py` measures each `use_` switch."""

    # EM runs. Tolerances are per sample, and fall in proportion from `few_components` to `many_components`.
    rough_rule: StoppingRule = StoppingRule(2e-2, 6, accelerate=False)  # for a candidate that is about to be changed
    growth_rule: StoppingRule = StoppingRule(1e-3, 25)  # for one that is scored on the way to a larger one
    ranking_rule: StoppingRule = StoppingRule(3e-4, 60)  # for one that may win
    slow_rule: StoppingRule = StoppingRule(2e-5, 20)  # among many neighbours, a change takes a while to pay
    few_components: int = 8
    many_components: int = 100

    # Growth
    joint_split_fraction: float = 0.3  # splits that gain this fraction of the best one's gain are made with it
    max_stalled_sizes: int = 2  # sizes past the best one
    # Beyond `small_mixture_size`, with an assignment entropy of `min_smooth_entropy`, a component is negligible if
    # it adds under `min_gain_fraction` of the gain so far. Growth stops once these have grown the size by the ratio.
    small_mixture_size: int = 16
    min_smooth_entropy: float = 0.15
    min_gain_fraction: float = 0.004
    negligible_growth_ratio: float = 1.5
    flat_polish_work: float = 5e10  # multiply-adds of the final EM run after that
    use_kmeans_restart: bool = True
    min_tangled_entropy: float = 0.25  # the assignment entropy from which components count as overlapping
    use_regularized_start: bool = True
    min_samples_per_parameter: float = 4.0  # with fewer, and at least `min_regularized_features`, fits are regularized
    min_regularized_features: int = 5
    max_regularized_size: int = 10  # k-means misses some of many clusters, and only the full search finds them
    use_shrinkage: bool = True

    # Trial splits
    use_variance_splits: bool = True
    use_peak_splits: bool = True
    use_chain_splits: bool = True
    use_early_thinning: bool = True  # up to this size and fraction of a given size, trials use only some samples
    max_thinned_size: int = 16
    thinned_fraction: float = 0.99

    # Split-and-merge moves
    min_gain: float = 1e-4  # per sample, to accept a move
    move_optimism: float = 3.0  # a move is tried unless its merge loses this many times what its split gains
    single_move_count: int = 4
    move_work_ratio: float = (
        2.0  # moves that fail may cost this many times the work of growth, and that of accepted moves
    )
    max_move_work_ratio: float = 12.0  # all moves may cost this, falling with the square of the size past the next
    full_budget_size: int = 32
    abandon_horizon: float = 10.0  # a run is abandoned if this many steps like its last would not beat its rival
    use_multiple_moves: bool = True
    use_single_moves: bool = True
    use_removal: bool = True

    # Model selection
    finalist_count: int = 3
    use_size_probes: bool = True
    use_rare_samples: bool = True
    use_enlargement: bool = True
    enlargement_factor: int = 4


DEFAULT_CONFIG = SearchConfig()
