import itertools
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager, pyplot
from numpy.testing import assert_allclose
from PIL import Image

import gaussmix as gm
from gaussmix.plot.fit_history import HistoryPlotter

TRUTH = gm.Mixture([0.2, 0.3, 0.5], [[0.0, 0.0], [9.0, 1.0], [3.0, 8.0]], np.tile(np.eye(2), (3, 1, 1)))
SAMPLES = TRUTH.sample(150, random_state=0)


@pytest.fixture(scope="module")
def result():
    return gm.fit(SAMPLES, keep_history=True)


def test_selection_shows_every_candidate_and_marks_the_chosen(result):
    *lines, chosen_marker = gm.plot.selection(result).lines
    points = sorted(tuple(point) for line in lines for point in line.get_xydata())
    assert_allclose(points, sorted((c.n_components, c.bic) for c in result.selection))
    assert_allclose(chosen_marker.get_xydata(), [[3, result.bic]])


def test_history_shows_start_split_and_result(result):
    *panels, curve = gm.plot.history(result, SAMPLES, panels=4)
    titles = [panel.get_title("left") for panel in panels]
    assert titles[0].endswith("start, 1 component")
    assert any("split" in title for title in titles)
    assert titles[-1].endswith("result, 3 components")
    assert_allclose(curve.lines[0].get_ydata(), [step.objective for step in result.history])


def test_poor_structures_do_not_set_selection_limits():
    result = gm.fit(SAMPLES * [1, 1000], covariance_type="auto")
    low, high = gm.plot.selection(result).get_ylim()
    assert low < result.bic < high < min(c.bic for c in result.selection if c.covariance_type == "EII")


def test_nearly_identical_steps_are_skipped():
    converged = gm.fit(SAMPLES, start=TRUTH, tol=0, max_iter=30, keep_history=True)
    assert len(HistoryPlotter(converged, SAMPLES).select_steps(8)) == 2


def test_objective_marks_every_event_and_labels_its_axis(result):
    events = ("start", "split", "merge", "structure", "rows", "step")
    all_events = replace(result, history=tuple(result.history[-1]._replace(event=event) for event in events))
    ax = gm.plot.objective(all_events)
    assert ax.get_legend_handles_labels()[1] == ["split", "merge", "new structure", "new rows"]
    assert ax.get_ylabel() == "log-likelihood"
    assert gm.plot.objective(gm.fit(SAMPLES, 6, assignment="hard", keep_history=True)).get_ylabel() == "objective"


def test_outlier_component_does_not_set_limits():
    X = np.vstack([SAMPLES, [900, 0]])
    result = gm.fit(X, start=[*TRUTH.means, [900, 0]], keep_history=True)
    for ax in (gm.plot.mixture(result, X), gm.plot.step(result, X, index=0)[0]):
        assert ax.get_xlim()[1] < 20
        assert "1 outside the axes" in [text.get_text() for text in ax.texts]


def test_components_keep_colors_when_reordered(result):
    m, last = result.mixture, result.history[-1]
    reversed_mixture = gm.Mixture(m.weights[::-1], m.means[::-1], m.covariances[::-1])
    reordered = replace(result, history=(last._replace(mixture=reversed_mixture), last))
    colors_by_center = []
    for index in (0, 1):
        HistoryPlotter(reordered, SAMPLES).draw_step(ax := pyplot.figure().add_subplot(), index)
        colors_by_center.append({patch.center: patch.get_edgecolor() for patch in ax.patches})
    assert len(colors_by_center[0]) == 3
    assert colors_by_center[0] == colors_by_center[1]


def test_animation_saves_gif_and_renders_html(result, tmp_path):
    animation = gm.plot.animation(result, SAMPLES, frames=3, fps=0.5)
    animation.save(tmp_path / "fit.gif", dpi=40)
    with Image.open(tmp_path / "fit.gif") as gif:
        assert gif.n_frames == 3
    assert animation._repr_html_().count("data:image/png;base64") == 4
    assert not pyplot.get_fignums()


def test_multi_panel_plot_stays_within_ax():
    figure, (left, right) = pyplot.subplots(1, 2)
    position = right.get_position()
    axes = gm.plot.geometry(TRUTH[0], ax=right)
    assert figure.axes == [left, *axes]
    assert all(position.x0 - 1e-9 <= ax.get_position().x0 < ax.get_position().x1 <= position.x1 + 1e-9 for ax in axes)


@pytest.mark.filterwarnings("error")
def test_feature_names_are_not_parsed_as_math():
    ax = gm.plot.mixture(TRUTH, pd.DataFrame(SAMPLES, columns=["$a_$", "身長\x1b\U0010fffd"]))
    ax.figure.canvas.draw()  # a formula would raise here, and a missing glyph would warn
    assert ax.get_xlabel() == "$a_$"
    has_font = any("NotoSansCJK" in path for path in font_manager.findSystemFonts())
    assert ax.get_ylabel() in (["身長"] if has_font else ["身長", "??"])


def test_constant_feature_is_omitted_unless_selected():
    frame = pd.DataFrame({"a": SAMPLES[:, 0], "same": 7.0, "b": SAMPLES[:, 1]})
    fitted = gm.fit(frame, 3)
    ax = gm.plot.mixture(fitted, frame)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    low, high = gm.plot.mixture(fitted, frame, columns=["a", "same"]).get_ylim()
    assert low < 7 < high


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: gm.plot.mixture(TRUTH, columns=["height"]), "column 'height'"),
        (lambda: gm.plot.mixture(TRUTH, columns=[0, 0]), "twice"),
        (lambda: gm.plot.mixture(SAMPLES), "must be a Mixture"),
        (lambda: gm.plot.history(gm.fit(SAMPLES, 1), SAMPLES), "keep_history=True"),
        (lambda: gm.plot.surface(TRUTH.marginal([0])), "two features"),
        (lambda: gm.plot.geometry(TRUTH), r"m\[k\]"),
        (lambda: gm.plot.pairs(gm.Gaussian(np.zeros(13), np.eye(13))), "at most 12"),
        (lambda: gm.plot.ml_and_map(SAMPLES, sizes=[500]), "150"),
        (lambda: gm.plot.ml_and_map(SAMPLES, sizes=[2.5]), "sizes must be an integer"),
        (lambda: gm.plot.ml_and_map(SAMPLES, "weak"), "prior must be"),
        (lambda: gm.plot.mixture(TRUTH, mass=95), "mass must lie"),
        (lambda: gm.plot.selection(TRUTH), "result must be"),
        (lambda: gm.plot.animation(gm.fit(SAMPLES, 1, keep_history=True), SAMPLES, fps=0), "fps must be"),
    ],
)
def test_invalid_arguments_raise_and_leave_no_figure(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
    assert not pyplot.get_fignums()


def test_missing_matplotlib_error_names_the_extra():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import gaussmix as gm; gm.plot.mixture(gm.Gaussian([0], [[1]]))"
    )
    assert "'plot' extra" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@pytest.mark.parametrize("size", [(9, 8.2), (5.5, 5)])
def test_tick_labels_do_not_overlap(size):
    means, deviations = [250_000, 95_828, 0.0012, -1.5e7, 2010], np.array([80_000, 700, 0.0004, 4e6, 5])
    figure = pyplot.figure(figsize=size, layout="constrained")
    axes = gm.plot.pairs(gm.Gaussian(means, np.diag(deviations**2)), ax=figure.add_subplot())
    figure.canvas.draw()
    boxes = []
    for ax in axes[-1]:
        low, high = ax.get_xlim()
        labels = [label for label in ax.get_xticklabels() if low <= label.get_position()[0] <= high]
        assert labels
        boxes += [label.get_window_extent() for label in labels]
    assert all(left.x1 < right.x0 for left, right in itertools.pairwise(boxes))


def test_large_ticks_are_abbreviated_and_years_are_not():
    ax = gm.plot.mixture(gm.Gaussian([2e6, 2010], np.diag([5e5, 5]) ** 2))
    assert "2M" in [label.get_text() for label in ax.get_xticklabels()]
    assert "2010" in [label.get_text() for label in ax.get_yticklabels()]


def test_selection_defaults_to_the_criterion_of_the_fit():
    assert gm.plot.selection(gm.fit(SAMPLES, criterion="icl")).get_ylabel() == "ICL (lower is better)"


def test_y_labels_of_low_pair_panels_do_not_overlap():
    names = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body mass in grams"]
    figure = pyplot.figure(figsize=(7, 3.8), layout="constrained")
    axes = gm.plot.pairs(gm.Gaussian(np.zeros(4), np.eye(4), names), ax=figure.add_subplot())
    figure.draw_without_rendering()
    labels = [ax.yaxis.label for ax in axes[1:, 0]]
    assert labels[1].get_text() == "flipper_\nlength_mm"
    assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in pairwise(labels))
