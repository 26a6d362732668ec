from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import gaussmix as gm

MIXTURE = gm.Mixture([0.75, 0.25], [[1.0, 20.0, -3.0], [5.0, 10.0, 0.0]], [1.0, 1.0], columns=["a", "$b_$", "c"])
ERRORS = np.array([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])


def get_profile_values(ax):
    return np.array([line.get_ydata() for line in ax.get_legend_handles_labels()[0]])


def get_error_intervals(ax):
    return np.array([np.array(bars.get_segments())[:, :, 1] for bars in ax.collections])


def test_lines_are_the_means_of_the_selected_features():
    ax = gm.plot.profiles(MIXTURE, columns=["c", "$b_$"])
    ax.figure.canvas.draw()  # parsing the name as math would raise here
    assert_allclose(get_profile_values(ax), MIXTURE.means[:, [2, 1]])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["c", "$b_$"]
    assert not ax.collections


@pytest.mark.parametrize(
    "errors", [ERRORS, SimpleNamespace(means=ERRORS), SimpleNamespace(standard_errors=SimpleNamespace(means=ERRORS))]
)
def test_error_bars_span_one_error_on_each_side(errors):
    expected = np.stack([MIXTURE.means - ERRORS, MIXTURE.means + ERRORS], axis=-1)
    assert_allclose(get_error_intervals(gm.plot.profiles(MIXTURE, errors)), expected)


def test_standardize_scales_means_and_errors():
    ax, scales = gm.plot.profiles(MIXTURE, ERRORS, standardize=True), np.sqrt(np.diag(MIXTURE.covariance))
    assert_allclose(get_profile_values(ax), (MIXTURE.means - MIXTURE.mean) / scales)
    assert_allclose(np.diff(get_error_intervals(ax))[..., 0], 2 * ERRORS / scales)


@pytest.mark.parametrize("errors", [ERRORS.T, -ERRORS, "large"])
def test_invalid_errors_raise_and_leave_no_figure(errors):
    with pytest.raises(ValueError, match=r"errors must .* \(2, 3\)"):
        gm.plot.profiles(MIXTURE, errors)
    assert not pyplot.get_fignums()
