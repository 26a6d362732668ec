"""Drawn geometry, read back from the artists and compared with SciPy, on asymmetric distributions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from numpy.testing import assert_allclose
from scipy import stats

import gaussmix as gm

MEAN, COVARIANCE = np.array([20.0, -50.0]), np.array([[34.0, 12.0], [12.0, 41.0]])
CORRELATED = gm.Gaussian(MEAN, COVARIANCE)
SEPARATED = gm.Mixture([0.7, 0.3], [MEAN, MEAN + np.array([90, 25])], [COVARIANCE, COVARIANCE / 4])


def compute_squared_distances(points, mean=MEAN, covariance=COVARIANCE):
    return np.einsum("ni,ij,nj->n", points - mean, np.linalg.inv(covariance), points - mean)


def get_ellipse_points(ax):
    angles = np.linspace(0, 2 * np.pi, 12)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return [patch.get_patch_transform().transform(circle) for patch in ax.patches if isinstance(patch, Ellipse)]


def get_scatter_artists(ax):
    return [artist for artist in ax.collections if isinstance(artist, PathCollection)]


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.floats(-0.95, 0.95), st.floats(0.01, 100), st.floats(0.05, 0.99))
def test_ellipse_contains_its_mass(correlation, ratio, mass):
    covariance = np.array([[1, correlation * ratio], [correlation * ratio, ratio**2]])
    (outline,) = get_ellipse_points(
        gm.plot.mixture(gm.Gaussian(MEAN, covariance), ax=Figure().add_subplot(), mass=mass)
    )
    assert_allclose(compute_squared_distances(outline, MEAN, covariance), stats.chi2(2).ppf(mass), rtol=1e-6)


def test_contours_contain_their_masses():
    lines = next(c for c in gm.plot.mixture(CORRELATED).collections if isinstance(c, ContourSet) and not c.filled)
    for path, mass in zip(lines.get_paths(), (0.99, 0.9, 0.75, 0.5, 0.25), strict=True):
        assert_allclose(stats.chi2(2).cdf(compute_squared_distances(path.vertices)), mass, atol=0.012)


def test_columns_set_axis_order():
    (outline,) = get_ellipse_points(gm.plot.mixture(CORRELATED, columns=[1, 0]))
    assert_allclose(compute_squared_distances(outline[:, ::-1]), stats.chi2(2).ppf(0.95))


def test_points_have_component_colors():
    (artist,) = get_scatter_artists(gm.plot.mixture(SEPARATED, SEPARATED.sample(200, random_state=0)))
    is_second = np.asarray(artist.get_offsets())[:, 0] > 70
    assert_allclose(artist.get_facecolors()[:, :3], gm.plot.colors(2)[is_second.astype(int)])


def test_many_samples_are_rasterized_and_an_outlier_stays_visible():
    outlier = np.array([60.0, -5.0])
    ax = gm.plot.mixture(SEPARATED, np.vstack([SEPARATED.sample(50_000, random_state=0), outlier]))
    (image,) = ax.images
    pixels, (left, right, bottom, top) = image.get_array(), image.get_extent()

    def get_pixel(x, y):
        return pixels[int((y - bottom) / (top - bottom) * len(pixels)), int((x - left) / (right - left) * len(pixels))]

    assert image.origin == "lower"
    assert not get_scatter_artists(ax)
    assert_allclose([get_pixel(*mean)[:3] for mean in SEPARATED.means], gm.plot.colors(2))
    assert get_pixel(*outlier)[3] > 0.3
    assert get_pixel(60, -60)[3] == 0


def get_density_curve(ax):
    return next(line for line in ax.lines if line.get_label() == "density")


def test_one_feature_shows_density_over_normalized_histogram():
    m = gm.Mixture([0.7, 0.3], [[1.0], [6.0]], [[[1.0]], [[0.25]]])
    ax = gm.plot.mixture(m, m.sample(500, random_state=0))
    x, y = get_density_curve(ax).get_data()
    assert_allclose(y, 0.7 * stats.norm(1, 1).pdf(x) + 0.3 * stats.norm(6, 0.5).pdf(x))
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)


def test_histogram_of_quantized_data_has_no_aliasing():
    X = np.repeat(np.arange(37.0), 20)[:, None] / 10
    heights = gm.plot.mixture(gm.Gaussian.fit(X), X).patches[0].get_data().values
    assert np.ptp(np.trim_zeros(heights)[1:-1]) < 1e-9


def test_narrow_component_keeps_its_peak():
    m = gm.Mixture([0.5, 0.5], [[0.0], [1e6]], [[[1.0]], [[4.0]]])
    assert get_density_curve(gm.plot.mixture(m)).get_ydata().max() == pytest.approx(0.5 * stats.norm.pdf(0))


def test_pairs_show_the_right_marginals():
    covariance = np.array([[4.0, 1.0, -2.0], [1.0, 1.0, 0.3], [-2.0, 0.3, 9.0]])
    mean = np.array([1.0, 20.0, -300.0])
    axes = gm.plot.mixture(gm.Gaussian(mean, covariance, columns=["a", "b", "c"]))
    for i, j in ((1, 0), (2, 0), (2, 1)):
        distances = compute_squared_distances(
            get_ellipse_points(axes[i, j])[0], mean[[j, i]], covariance[np.ix_([j, i], [j, i])]
        )
        assert_allclose(distances, stats.chi2(2).ppf(0.95))
    assert [ax.get_xlabel() for ax in axes[-1]] == ["a", "b", "c"]
    assert [ax.get_ylabel() for ax in axes[1:, 0]] == ["b", "c"]


def test_principal_projection_matches_standardized_pca():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 7)) @ rng.normal(size=(7, 7)) * 10.0 ** np.arange(-3, 4) + 5
    left, singular, _ = np.linalg.svd(stats.zscore(X), full_matrices=False)
    artist = get_scatter_artists(gm.plot.principal(gm.Gaussian.fit(X), X))[0].get_offsets()
    assert_allclose(np.sort(np.abs(artist), axis=0), np.sort(np.abs(left * singular)[:, :2], axis=0), atol=1e-7)


def test_geometry_centres_and_whitens_samples_and_arrows():
    X = CORRELATED.sample(300, random_state=1)
    axes = gm.plot.geometry(CORRELATED, X)
    raw, centred, whitened = (np.asarray(get_scatter_artists(ax)[0].get_offsets()) for ax in axes)
    assert_allclose(centred, raw - MEAN)
    assert_allclose((whitened**2).sum(axis=1), compute_squared_distances(raw))
    tips = [np.abs([text.xy for text in ax.texts if not text.get_text()]) for ax in axes[1:]]
    assert_allclose(tips[0], [2 * 50**0.5 * np.array([0.6, 0.8]), 10 * np.array([0.8, 0.6])])
    assert_allclose(tips[1], 2 * np.eye(2), atol=1e-12)


def test_surface_matches_density(monkeypatch):
    ax, grids = Figure().add_subplot(projection="3d"), []
    monkeypatch.setattr(ax, "plot_surface", lambda *grid, **style: grids.append(grid))
    assert gm.plot.surface(CORRELATED, ax=ax) is ax
    ((x, y, z),) = grids
    assert_allclose(z, stats.multivariate_normal(MEAN, COVARIANCE).pdf(np.dstack([x, y])))


def test_uncertainty_is_one_minus_largest_posterior():
    m = gm.Mixture([0.7, 0.3], [[0.0], [2.0]], [[[1.0]], [[1.0]]])
    x, uncertainty = np.asarray(
        get_scatter_artists(gm.plot.uncertainty(m, m.sample(50, random_state=0)))[0].get_offsets()
    ).T
    joint = np.array([0.7 * stats.norm(0).pdf(x), 0.3 * stats.norm(2).pdf(x)])
    assert_allclose(uncertainty, joint.min(axis=0) / joint.sum(axis=0), atol=1e-9)


def test_ml_and_map_match_closed_forms():
    X, prior = CORRELATED.sample(40, random_state=0), gm.NormalInverseWishart([15.0, -45.0], 2.0, 4.0, 200 * np.eye(2))
    *_, ml, posterior = get_ellipse_points(gm.plot.ml_and_map(X, prior, sizes=[5, 30])[0])
    mean, scatter = X[:5].mean(axis=0), 4 * np.cov(X[:5].T)
    shift = mean - [15, -45]
    covariance = (200 * np.eye(2) + scatter + 10 / 7 * np.outer(shift, shift)) / 13
    assert_allclose(compute_squared_distances(ml, mean, scatter / 5), stats.chi2(2).ppf(0.95))
    assert_allclose(compute_squared_distances(posterior, mean - 2 / 7 * shift, covariance), stats.chi2(2).ppf(0.95))


def test_imputed_sample_is_hollow_and_within_its_component():
    X = np.array([[20.0, -50.0], [112.0, np.nan], [np.nan, np.nan]])
    solid, hollow = get_scatter_artists(gm.plot.mixture(SEPARATED, X))
    assert_allclose(solid.get_offsets(), [[20, -50]])
    assert_allclose(hollow.get_offsets(), [[112, -25 + 2 * 12 / 34]])
    assert not len(hollow.get_facecolors())


def test_outlier_is_counted_and_does_not_set_limits():
    ax = gm.plot.mixture(CORRELATED, np.vstack([CORRELATED.sample(100, random_state=0), [1e9, -50]]))
    assert ax.get_xlim()[1] < 100
    assert "1 outside the axes" in [text.get_text() for text in ax.texts]
