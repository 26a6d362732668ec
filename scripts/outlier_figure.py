"""Draws docs/images/outliers.png: `python scripts/outlier_figure.py`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import gaussmix as gm

OUTPUT_PATH = Path(__file__).resolve().parents[1] / "docs" / "images" / "outliers.png"
LIMITS = [-8, -7], [16, 13]
INLIER_COLOR, OUTLIER_COLOR = "#0072B2", "#D55E00"


def create_samples():
    """Two clusters, with a small cluster of anomalies and uniform clutter."""
    rng = np.random.default_rng(0)
    clusters = gm.Mixture([0.55, 0.45], [[0, 0], [8, 1]], [[[2, 1.2], [1.2, 1.5]], [[1, -0.6], [-0.6, 2]]])
    return np.vstack([clusters.sample(920, rng), rng.normal([4, 8], 0.6, (40, 2)), rng.uniform(*LIMITS, (40, 2))])


def draw_figure():
    X, grid = create_samples(), np.stack(np.meshgrid(*np.linspace(*LIMITS, 300).T), axis=-1)
    gaussian, with_noise = gm.fit(X).mixture, gm.fit(X, 2, noise=True).mixture
    detector = gm.GaussianMixtureOutlierDetector().fit(X)
    rules = {
        "gm.fit(X), then is_outlier": gaussian.is_outlier,
        "gm.fit(X, 2, noise=True)": lambda samples: with_noise.predict(samples) < 0,
        "GaussianMixtureOutlierDetector": lambda samples: detector.predict(samples) < 0,
    }
    figure = Figure(figsize=(11, 3.9), layout="constrained")
    for axes, (title, flag_samples) in zip(figure.subplots(1, 3, sharex=True, sharey=True), rules.items(), strict=True):
        is_flagged, is_outside = flag_samples(X), flag_samples(grid.reshape(-1, 2)).reshape(grid.shape[:2])
        axes.contourf(grid[..., 0], grid[..., 1], is_outside, [-0.5, 0.5], colors=INLIER_COLOR, alpha=0.12)
        axes.scatter(*X[~is_flagged].T, s=5, color=INLIER_COLOR, linewidths=0, label="Inlier")
        axes.scatter(*X[is_flagged].T, s=16, color=OUTLIER_COLOR, marker="x", linewidths=1, label="Flagged")
        axes.set(title=f"{title}\n{is_flagged[-80:].sum()} of 80 anomalies flagged", aspect="equal")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False, markerscale=2)
    figure.savefig(OUTPUT_PATH, dpi=110)


if __name__ == "__main__":
    draw_figure()
