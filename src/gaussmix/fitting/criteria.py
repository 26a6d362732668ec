"""Information criteria. Lower is better, and `n_samples` is the effective sample size."""

import math

CRITERIA = "bic", "icl"


def compute_bic(log_likelihood: float, n_parameters: int, n_samples: float) -> float:
    return n_parameters * math.log(n_samples) - 2 * log_likelihood


def compute_aic(log_likelihood: float, n_parameters: int) -> float:
    return 2 * n_parameters - 2 * log_likelihood


def compute_sabic(log_likelihood: float, n_parameters: int, n_samples: float) -> float:
    """The sample-size adjusted BIC of Sclove (1987)."""
    return compute_bic(log_likelihood, n_parameters, (n_samples + 2) / 24)


def compute_relative_entropy(assignment_entropy: float, n_classes: int, n_samples: float) -> float:
    """1 for certain assignments and 0 for uniform ones, from the total of -z ln z over responsibilities z."""
    return 1.0 if n_classes == 1 else min(1.0, max(0.0, 1 - assignment_entropy / (n_samples * math.log(n_classes))))
