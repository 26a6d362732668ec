"""Checks each kernel against another backend before its first use, since GPUs, drivers and compilers differ."""

import logging
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from gaussmix.compute.batch import Batch, EStepOptions
from gaussmix.compute.covariance import DiagonalCovariance, FullCovariance
from gaussmix.compute.origins import create_statistics, find_shared_origin
from gaussmix.compute.parameters import MixtureParameters, NoiseComponent, create_parameters
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.compute.triton.plans import Plan
from gaussmix.compute.triton.runner import KernelRunner
lazy from gaussmix.compute.backend import Backend

_SAMPLE_COUNT = 700
_TOLERANCES = {"float64": 1e-10, "float32": 1e-4}  # of the largest expected value
_MIN_MARGIN = 0.01  # between a sample's two best scores; rounding may decide a closer assignment either way


class Variant(NamedTuple):
    """What selects the compiled kernels of one operation. `is_summing` is False for the per-sample operations."""

    plan: Plan
    device: torch.device
    sample_dtype: torch.dtype
    is_summing: bool
    hard: bool
    has_weights: bool
    has_noise: bool


def _create_problem(variant: Variant, reference: Backend) -> tuple[Batch, MixtureParameters]:
    """Overlapping components, whose count leaves padding and takes as many blocks as the plan allows, up to two."""
    plan, rng = variant.plan, np.random.default_rng(0)
    n_components, n_features = plan.block_components + (-1 if plan.fused else 1), plan.n_features
    means = 5 + rng.normal(size=(n_components, n_features)) * 2 / np.sqrt(n_features)
    variances = np.exp(rng.normal(size=means.shape) / np.sqrt(4 * n_features))
    covariances: DiagonalCovariance | FullCovariance = DiagonalCovariance.from_variances(variances)
    if not plan.is_diagonal:
        covariances = covariances.to_full().add_outer_products(rng.normal(size=means.shape) / np.sqrt(n_features))
    noise = NoiseComponent(0.1, np.full(n_features, 1.42)) if variant.has_noise else None  # a unit Gaussian's entropy
    parameters = create_parameters(rng.dirichlet(np.full(n_components, 20.0)), means, covariances, noise=noise)
    assert parameters is not None
    X = means[rng.integers(n_components, size=_SAMPLE_COUNT)] + rng.normal(size=(_SAMPLE_COUNT, n_features))
    X = X.astype(np.float32).astype(float)
    scores = np.sort(reference(Batch(X)).compute_log_joint(parameters), axis=1)
    X = X[scores[:, -1] - scores[:, -2] > _MIN_MARGIN]
    return Batch(X, rng.integers(4, size=len(X)) / 2 if variant.has_weights else None), parameters


def _compare_results(variant: Variant, reference: Backend) -> None:
    batch, parameters = _create_problem(variant, reference)
    X = torch.as_tensor(batch.X, dtype=variant.sample_dtype, device=variant.device)
    weights = None if batch.weights is None else torch.as_tensor(batch.weights, device=variant.device)
    runner = KernelRunner(variant.plan, parameters, find_shared_origin(parameters.means), X, weights)
    oracle, options = reference(batch), EStepOptions(variant.hard)
    if variant.is_summing:
        statistics = create_statistics(parameters, runner.formulation.origins, runner.accumulate_sums(variant.hard))
        actual, expected = map(_list_sums, (statistics, oracle.accumulate_statistics(parameters, options)))
    else:
        tensors = runner.compute_responsibilities(variant.hard), *(() if variant.hard else runner.assign_samples())
        actual = [values.cpu().numpy() for values in tensors]
        expected = [oracle.compute_responsibilities(parameters, options), *oracle.assign_samples(parameters)]
    tolerance = _TOLERANCES[variant.plan.dtype] * max(1.0, variant.plan.n_features / 32)
    for values, expected_values in zip(actual, expected, strict=False):
        error, scale = np.abs(values - expected_values).max(), np.abs(expected_values).max()
        if not error <= tolerance * scale:
            raise ArithmeticError(f"A result has an error of {error:.3g} in values of up to {scale:.3g}.")


def _list_sums(statistics: SufficientStatistics) -> list[np.ndarray]:
    """Moments are weighted by the occupancy, since those of a nearly empty component are imprecise."""
    occupancy = statistics.occupancy
    return [
        np.array([statistics.log_likelihood, statistics.classification_log_likelihood]),
        np.append(occupancy, statistics.noise_occupancy),
        occupancy[:, None] * statistics.means,
        occupancy[:, None, None] * statistics.covariances.values,
    ]


@cache
def verify_variant(variant: Variant, reference: Backend) -> bool:
    """Whether the kernels of `variant` compile, run, and agree with `reference` on a small batch."""
    try:
        _compare_results(variant, reference)
    except Exception as error:  # Triton, its C compiler and the driver have no common exception class
        logging.getLogger("gaussmix").warning(
            "A GPU kernel failed its check on %s, so the Array API backend is used: %s", variant.device, error
        )
        return False
    return True
