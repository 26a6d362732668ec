"""Data and timing that the benchmarks share."""

import time
from pathlib import Path

import numpy as np

import gaussmix as gm

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
gm.fit(np.random.default_rng(0).random((50, 2)), 2)  # keeps compilation out of the timings


def random_mixture(n_features, n_components, rng, separation=5.0, unevenness=2.0):
    """Return uneven, anisotropic components, `separation` standard deviations from their nearest neighbours."""
    means = rng.standard_normal((n_components, n_features))
    if n_components > 1:
        distances = np.linalg.norm(means[:, None] - means, axis=2) + np.diag(np.full(n_components, np.inf))
        means *= separation / np.median(distances.min(axis=1))
    axes = np.linalg.qr(rng.standard_normal((n_components, n_features, n_features)))[0]
    variances = np.exp(rng.uniform(-1.4, 1.4, (n_components, 1, n_features)))
    weights = rng.dirichlet(np.full(n_components, unevenness)) + 0.1 / n_components
    return gm.Mixture(weights / weights.sum(), means, (axes * variances) @ axes.mT)


def best_time(call, repeats=5, budget=3.0):
    """Return the minimum time of several calls, and the last result. Slow calls get fewer repeats."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def row(*cells):
    """Print one line of a Markdown table."""
    print(
        "| "
        + " | ".join(
            f"{cell:.3g}" if isinstance(cell, float) and cell < 1000 else _format_cell(cell) for cell in cells
        ),
        "|",
        flush=True,
    )


def _format_cell(cell):
    return f"{cell:,.0f}" if isinstance(cell, int | float) else str(cell)


def header(*names):
    print()
    row(*names)
    print("|" + "---|" * len(names))
