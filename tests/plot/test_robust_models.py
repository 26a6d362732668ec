"""Plots of noise, Student-t and low-rank mixtures, of thresholds, and of other libraries' estimators."""

import numpy as np
import pytest
from matplotlib.patches import Ellipse
from numpy.testing import assert_allclose
from scipy.stats import f
from sklearn.mixture import GaussianMixture

import gaussmix as gm
from gaussmix.plot.style import NOISE_COLOR

pytestmark = pytest.mark.filterwarnings("error")


def make_contaminated_samples(n_features):
    rng = np.random.default_rng(0)
    clusters = rng.normal(size=(150, n_features)) + 9 * (np.arange(150) % 3 == 0)[:, None]
    X = np.vstack([clusters, rng.uniform(-40, 40, (15, n_features))])
    if n_features > 1:
        X[::16, 0] = np.nan
    return X


@pytest.mark.parametrize(
    ("n_features", "options"),
    [(1, {}), (3, {"family": "t"}), (7, {}), (120, {"covariance_type": "low_rank", "rank": 1, "family": "t"})],
)
def test_every_plot_draws_a_robust_fit(n_features, options):
    X = make_contaminated_samples(n_features)
    result = gm.fit(X, 2, noise=True, keep_history=True, max_iter=10, **options)
    plots = [gm.plot.mixture, gm.plot.uncertainty, gm.plot.step, gm.plot.principal]
    for plot in plots + [gm.plot.surface] * (n_features > 1):
        for ax in np.ravel(plot(result, X)):
            assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_noise_is_grey_and_in_the_legend():
    mixture = gm.Mixture([0.9], [[0, 0]], [1], noise_weight=0.1, noise_widths=[40, 40])
    X = np.array([[0, 0], [1, 0], [15, 15], [-18, 12]])
    ax = gm.plot.mixture(mixture, X)
    points = ax.collections[-1]
    is_grey = np.isclose(points.get_facecolor()[:, :3], NOISE_COLOR).all(axis=1)
    assert sorted(points.get_offsets()[is_grey].tolist()) == [[-18, 12], [15, 15]]
    assert ax.get_xlim()[0] < -18
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == ["0: 90.0%", "noise: 10.0%"]


def test_student_ellipse_contains_its_mass():
    ax = gm.plot.mixture(gm.StudentMixture([1], [[0, 0]], [1], dofs=3))
    (ellipse,) = [artist for artist in ax.get_children() if isinstance(artist, Ellipse)]
    assert_allclose((ellipse.width / 2) ** 2, 2 * f(2, 3).ppf(0.95))


def test_thresholds_are_drawn_only_for_a_model_of_one_feature():
    def list_thresholds(ax):
        return [line.get_xdata()[0] for line in ax.lines if line.get_label() == "threshold"]

    mixture = gm.Mixture([0.5, 0.5], [[0, 0], [4, 4]], [1, 1])
    assert_allclose(list_thresholds(gm.plot.mixture(mixture.marginal(0))), [2])
    assert list_thresholds(gm.plot.mixture(mixture, columns=0)) == []


def test_any_fitted_estimator_is_drawn():
    X = make_contaminated_samples(2)[1:16]
    labels = np.arange(1, 16) % 3 == 0
    for model in GaussianMixture(2, random_state=0).fit(X), gm.GaussianMixtureClassifier(1).fit(X, labels):
        ellipses = [artist for artist in gm.plot.mixture(model, X).get_children() if isinstance(artist, Ellipse)]
        assert_allclose(sorted(e.center for e in ellipses), [X[~labels].mean(axis=0), X[labels].mean(axis=0)], atol=0.1)
