import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from matplotlib import font_manager
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw, ImageFont
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox, QToolBar

import gaussmix as gm
from gaussmix.app import fit_actions, plot_view
from gaussmix.app.images import convert_to_array, convert_to_qimage
from gaussmix.app.reading_dialog import ReadingDialog, list_option_names
from gaussmix.app.window import Window
from gaussmix.plot import report_figures
from gaussmix.plot.fit_history import HistoryPlotter
from gaussmix.plot.style import create_detached_figure

LABELS = np.arange(60) % 3 == 0
SAMPLES = (np.random.default_rng(0).normal(size=(60, 2)) + 20 * LABELS[:, None]).round(2)
TEXT = "x\ty\tname\n" + "".join(f"{x:g}\t{y:g}\tcase\n" for x, y in SAMPLES)
IMAGE_CELLS = [["12.5", "-340"], ["7.25", "1,806"], ["90.75", "52"]]
TIMEOUT_MS = 300_000  # the first fit on a fresh machine compiles


@pytest.fixture
def window(qtbot, monkeypatch):
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Discard)
    window = Window()
    window.show()
    with qtbot.waitActive(window):
        window.activateWindow()
    QApplication.clipboard().clear()
    yield window
    window.close()
    window.deleteLater()
    QApplication.clipboard().clear()


@pytest.fixture
def run_command(qtbot, window):
    """Press Ctrl and a key, or trigger a command by name, and wait for any task that it starts."""

    def run_command(command=""):
        if len(command) == 1:
            qtbot.keyClick(window.table, command, Qt.KeyboardModifier.ControlModifier)
        elif command:
            window.commands[command].trigger()
        qtbot.waitUntil(lambda: not window.worker.is_busy and window.fit_panel.plot.is_up_to_date, timeout=TIMEOUT_MS)

    return run_command


@pytest.fixture
def pasted(window, run_command):
    QApplication.clipboard().setText(TEXT)
    run_command("v")
    return window


def render_table_image():
    image = Image.new("RGB", (301, 140), "white")
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 18)
    for (i, j), text in np.ndenumerate(IMAGE_CELLS):
        ImageDraw.Draw(image).text((30 + 140 * j, 20 + 36 * i), text, "black", font)
    return image


def test_empty_clipboard_shows_a_message(window, run_command):
    run_command("v")
    assert "clipboard is empty" in window.status.text()


def test_pasted_cells_copy_out_unchanged_and_paste_is_undoable(pasted, run_command):
    QApplication.clipboard().clear()
    run_command("a")
    run_command("c")
    assert QApplication.clipboard().text() == TEXT
    run_command("z")
    assert pasted.model.rowCount() == 0


def test_pasted_image_is_read_and_cells_link_to_their_boxes(window, run_command):
    QApplication.clipboard().setImage(convert_to_qimage(np.asarray(render_table_image())))
    run_command("v")
    assert window.image_view.isVisible()
    assert window.model.sheet.cells.numbers.tolist() == [[12.5, -340], [7.25, 1806], [90.75, 52]]
    assert window.model.index(1, 1).data() == "1806"
    window.table.select_cell(1, 1)
    assert window.image_view.highlight.rect().contains(190, 66)
    assert not window.image_view.highlight.rect().contains(50, 66)
    window.image_view.clicked.emit(50, 102)
    run_command("c")
    assert QApplication.clipboard().text() == "90.75\n"


def test_dropped_image_is_read_and_blank_image_is_undoable(window, run_command, tmp_path):
    render_table_image().save(tmp_path / "numbers.PNG")
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(tmp_path / "numbers.PNG")])
    actions, button = Qt.DropAction.CopyAction | Qt.DropAction.MoveAction, Qt.MouseButton.LeftButton
    window.dropEvent(drop := QDropEvent(QPointF(), actions, data, button, Qt.KeyboardModifier.ShiftModifier))
    run_command()
    assert drop.dropAction() == Qt.DropAction.CopyAction
    Image.new("L", (80, 60), 255).save(tmp_path / "blank.png")
    window.open_path(tmp_path / "blank.png")
    run_command()
    assert "No numbers found" in window.status.text()
    assert window.image_view.isVisible()
    run_command("z")
    assert window.model.sheet.cells.numbers[1].tolist() == [7.25, 1806]


def test_refused_file_can_be_read_again_with_an_option(window, run_command, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("a,b\n1.5,2\n2.5,lost\n3.5,4\n4.5,9\n")
    window.open_path(tmp_path / "t.csv")
    run_command()
    assert "'lost'" in window.status.text() and "“Missing-value mark”" in window.status.text()
    monkeypatch.setattr(ReadingDialog, "exec", lambda dialog: dialog.editors["missing"].setText("lost") or 1)
    run_command("Read again…")
    assert_allclose(window.model.sheet.cells.numbers[:, 1], [2, np.nan, 4, 9])


def test_fit_step_label_and_save(pasted, run_command, tmp_path, monkeypatch):
    run_command("Fit")
    result_pixels = convert_to_array(pasted.fit_panel.plot.image)
    pasted.fit_panel.slider.setValue(0)
    run_command()
    assert not np.array_equal(convert_to_array(pasted.fit_panel.plot.image), result_pixels)
    run_command("Add labels")
    assert pasted.model.sheet.find_measurement_columns() == [0, 1]

    monkeypatch.setattr(report_figures, "_DPI", 30)
    monkeypatch.setattr(QFileDialog, "exec", lambda dialog: 1)
    monkeypatch.setattr(QFileDialog, "selectedFiles", lambda dialog: [str(tmp_path / f"out.{dialog.defaultSuffix()}")])
    for command in ("Save model…", "Save report…", "Save table…"):
        run_command(command)
    assert_allclose(gm.load(tmp_path / "out.json").means, [SAMPLES[~LABELS].mean(axis=0), SAMPLES[LABELS].mean(axis=0)])
    assert "2 components" in (tmp_path / "out.html").read_text("utf-8")
    assert_allclose(gm.read_table(tmp_path / "out.csv").values, np.column_stack([SAMPLES, LABELS]))

    pasted.model.setData(pasted.model.index(0, 0), "1")
    assert "has changed since" in pasted.fit_panel.summary.text()


def test_options_and_selected_column_reach_the_fit(pasted, run_command):
    pasted.table.selectColumn(1)
    pasted.fit_panel.options.n_components.setValue(3)
    pasted.fit_panel.options.structure.setCurrentText("tied")
    pasted.fit_panel.options.assignment.setCurrentText("hard")
    pasted.fit_panel.options.prior.setChecked(True)
    run_command("Fit")
    result = pasted.model.sheet.document.fit.result
    assert result.mixture.columns == ("y",)
    assert_allclose(result.mixture.means, gm.fit(SAMPLES[:, 1:], 3, "tied", "hard", prior=True).mixture.means)
    run_command("Add labels")
    assert pasted.table.get_selected_indices()[1] == [1]


def test_robust_and_low_rank_options_reach_the_fit(pasted, run_command):
    options = pasted.fit_panel.options
    options.n_components.setValue(2)
    options.structure.setCurrentText("low_rank")
    options.rank.setValue(2)
    run_command("Fit")
    assert pasted.status.text().startswith("“Rank” must be below")
    options.rank.setValue(1)
    options.family.setCurrentText("t")
    options.dof.setValue(7)
    options.noise.setChecked(True)
    options.dtype.setCurrentText("float32")
    run_command("Fit")
    result = pasted.model.sheet.document.fit.result
    assert (result.mixture.dofs.tolist(), result.mixture.loadings.shape) == ([7, 7], (2, 2, 1))
    assert result.options.dtype == "float32" and not pasted.fit_panel.plot.image.isNull()
    assert "2 Student-t components and noise" in pasted.fit_panel.summary.text()
    options.structure.setCurrentText("full")
    options.family.setCurrentText("gaussian")
    assert (options.get_request().keywords["rank"], options.get_request().keywords["dof"]) == ("auto", None)


def test_weights_known_labels_and_bootstrap(window, run_command):
    weights, classes = 1 + np.arange(60) % 2, np.where(LABELS, "high", "low")
    lines = [f"{x:g}\t{weights[i]}\t{classes[i] if i < 6 else ''}\n" for i, x in enumerate(SAMPLES[:, 0])]
    QApplication.clipboard().setText("x\tn\tkind\n" + "".join(lines))
    run_command("v")
    options = window.fit_panel.options
    options.weights.setCurrentText("n")
    options.known_labels.setCurrentText("kind")
    options.n_resamples.setValue(20)
    run_command("Fit")
    assert "“Weight type: sampling”" in window.status.text()
    summary = window.model.sheet.document.fit.summary
    expected = [[np.average(SAMPLES[mask, 0], weights=weights[mask])] for mask in (LABELS, ~LABELS)]
    assert_allclose(summary.result.mixture.means, expected)
    table = window.fit_panel.component_table.model()
    assert table.index(1, 0).data() == "std. error"
    assert_allclose(float(table.index(1, 4).data()), summary.bootstrap.standard_errors.means[0, 0], rtol=0.05)
    run_command("Add labels")
    assert window.model.sheet.names[-2:] == ("component", "class")
    assert window.model.sheet.cells.texts[:, -1].tolist() == classes.tolist()


def test_text_column_is_refused_by_name(pasted, run_command):
    pasted.table.selectColumn(2)
    run_command("Fit")
    assert "'name' holds no numbers" in pasted.status.text()


def test_escape_cancels_a_fit(qtbot, pasted, monkeypatch):
    resume, ended, finished = threading.Event(), threading.Event(), []

    def wait_then_fit(*arguments, **options):
        resume.wait()
        try:
            finished.append(gm.fit(*arguments, **options))
        finally:
            ended.set()

    monkeypatch.setattr(fit_actions, "fit", wait_then_fit)
    pasted.commands["Fit"].trigger()
    qtbot.keyClick(pasted.table, Qt.Key.Key_Escape)
    resume.set()
    ended.wait()
    assert (finished, pasted.status.text(), pasted.commands["Fit"].isEnabled()) == ([], "Cancelled.", True)


def test_close_prompts_for_unsaved_edits_even_after_a_copy(pasted, run_command, monkeypatch):
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Cancel)
    pasted.model.setData(pasted.model.index(0, 0), "1")
    assert not pasted.close()
    run_command("Copy")
    assert not pasted.close()
    run_command("Undo")
    assert pasted.close()


@pytest.mark.parametrize(
    ("setup", "advice"),
    [
        ("sys.modules['PySide6'] = None", "'app' extra"),
        ("sys.platform = 'linux'", "no display"),
        ("os.environ['QT_QPA_PLATFORM'] = 'absent'", "apt install"),
    ],
)
def test_startup_failure_names_the_remedy(setup, advice):
    environment = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")}
    code = f"import os, sys, gaussmix.app; {setup}; sys.exit(gaussmix.app.main())"
    ended = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert (ended.returncode, advice in ended.stderr, "Traceback" in ended.stderr) == (1, True, False)


def test_dragged_rectangle_is_read_with_boxes_in_image_coordinates(qtbot, window, run_command):
    QApplication.clipboard().setImage(convert_to_qimage(np.asarray(render_table_image())))
    run_command("v")
    view = window.image_view
    qtbot.waitUntil(lambda: view.width() > 0)  # the pane is laid out one event after it is shown
    qtbot.mousePress(view.viewport(), Qt.MouseButton.LeftButton, pos=view.mapFromScene(290, 135) + QPoint(60, 60))
    qtbot.mouseRelease(view.viewport(), Qt.MouseButton.LeftButton, pos=view.mapFromScene(150, 48))
    run_command()
    assert window.model.sheet.cells.numbers.tolist() == [[1806], [52]]
    qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=view.mapFromScene(190, 66))
    assert window.table.currentIndex().data() == "1806"
    run_command("z")
    assert window.model.sheet.cells.shape == (3, 2)


def test_16_bit_png_is_displayed_like_its_8_bit_version(window, run_command, tmp_path):
    grey = np.asarray(render_table_image().convert("L")).clip(40, None)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "scan.png")
    window.open_path(tmp_path / "scan.png")
    run_command()
    assert_allclose(window.model.sheet.document.image[..., 0], grey, atol=1)


def test_file_opened_during_a_fit_cancels_the_fit(pasted, run_command, tmp_path, monkeypatch):
    resume = threading.Event()
    monkeypatch.setattr(fit_actions, "fit", lambda *_, **__: resume.wait())
    pasted.commands["Fit"].trigger()
    (tmp_path / "t.csv").write_text("a,b\n1.5,2.5\n3.5,4.5\n")
    pasted.open_path(tmp_path / "t.csv")
    run_command()
    resume.set()
    assert (pasted.model.sheet.names, pasted.model.sheet.document.fit) == (("a", "b"), None)


@pytest.mark.parametrize(
    ("name", "is_closed"), [("out.csv", True), (None, False), ("absent/out.csv", False), ("out.doc", False)]
)
def test_save_on_close_closes_only_if_the_file_is_written(pasted, tmp_path, monkeypatch, name, is_closed):
    pasted.model.setData(pasted.model.index(0, 0), "123.5")
    with monkeypatch.context() as patch:
        patch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Save)
        patch.setattr(QFileDialog, "exec", lambda dialog: name is not None)
        patch.setattr(QFileDialog, "selectedFiles", lambda dialog: [str(tmp_path / name)])
        assert pasted.close() == is_closed
    assert [gm.read_table(path).values[0, 0] for path in tmp_path.iterdir()] == [123.5] * is_closed


def test_new_table_prompts_unless_the_edits_were_copied(pasted, run_command, monkeypatch, tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1.5,2.5\n3.5,4.5\n")
    pasted.model.setData(pasted.model.index(0, 0), "1")
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Cancel)
    for expected_row_count in (60, 2):
        pasted.open_path(tmp_path / "t.csv")
        run_command()
        assert pasted.model.rowCount() == expected_row_count
        run_command("Copy")


def test_save_dialogs_suggest_names_beside_the_source(window, run_command, tmp_path, monkeypatch):
    (tmp_path / "sales.tsv").write_text(TEXT)
    window.open_path(tmp_path / "sales.tsv")
    run_command()
    run_command("Fit")
    suggestions = []
    monkeypatch.setattr(QFileDialog, "exec", lambda dialog: suggestions.extend(map(Path, dialog.selectedFiles())))
    for command in ("Save table…", "Save model…", "Save report…"):
        run_command(command)
    assert suggestions == [tmp_path / f"sales-{name}" for name in ("table.csv", "model.json", "report.html")]


def test_component_table_and_structure_description_are_shown(pasted, run_command):
    pasted.fit_panel.options.structure.setCurrentText("VVI")
    run_command("Fit")
    model = pasted.fit_panel.component_table.model()
    x = SAMPLES[LABELS, 0]
    assert [model.index(1, column).data() for column in range(3)] == ["1", "20", "33.3%"]
    assert_allclose([float(text) for text in model.index(1, 4).data().split("±")], [x.mean(), x.std()], atol=0.01)
    assert "axis-aligned" in pasted.fit_panel.summary.text()


def test_added_label_column_is_scrolled_into_view(window, run_command):
    QApplication.clipboard().setText("".join("\t".join(map(str, row)) + "\n" for row in np.tile(SAMPLES, 15)))
    run_command("v")
    window.table.selectColumn(0)
    run_command("Fit")
    run_command("Add labels")
    assert window.table.viewport().rect().contains(window.table.visualRect(window.model.index(0, 30)))


@pytest.mark.parametrize("n_features", [1, 2, 3, 7])
def test_result_and_steps_have_the_same_axes(n_features):
    X = np.random.default_rng(0).normal(size=(60, n_features)) + 8 * LABELS[:, None]
    plotter = HistoryPlotter(gm.fit(X, keep_history=True), X)
    layouts = []
    for index in (0, plotter.last_index):
        figure = create_detached_figure((6, 5), 30)
        plot_view.draw_step(figure, plotter, index)
        layouts.append([(ax.get_xlim(), ax.get_ylim(), ax.get_xlabel(), ax.get_ylabel()) for ax in figure.axes])
    assert plotter.last_index > 0
    assert layouts[0] == layouts[1]


def test_reading_options_match_the_source():
    assert list_option_names(Path("a.PNG")) == ["decimal"]
    assert list_option_names(Path("a.parquet")) == list_option_names(Path("a.jsonl.gz")) == ["missing", "exclude"]
    assert {"sheet", "separator", "encoding"}.intersection(list_option_names(Path("a.xlsx"))) == {"sheet"}
    assert {"sheet", "separator", "encoding"}.intersection(list_option_names("1,2")) == {"separator"}
    assert {"sheet", "encoding"}.intersection(list_option_names(Path("a.csv.gz"))) == {"encoding"}


def test_reading_dialog_returns_its_initial_options(qapp):
    options = {"decimal": ",", "header": False, "skip": 3, "encoding": "cp1251"}
    assert ReadingDialog(Path("a.csv"), options).get_options() == options


def test_toolbar_and_help_menu(window, run_command, monkeypatch):
    texts = []
    monkeypatch.setattr(QMessageBox, "about", lambda parent, title, text: texts.append(text))
    for command in ("How to use", "Keyboard shortcuts", "About gaussmix"):
        run_command(command)
    assert ["rectangle" in texts[0], "Ctrl+L" in texts[1], gm.__version__ in texts[2]] == [True] * 3
    assert window.commands["Fit"] in window.findChild(QToolBar).actions()


def test_saved_csv_keeps_its_byte_order_mark_and_cells(window, run_command, tmp_path, monkeypatch):
    content = "\ufeffZip Code,Größe,Rate\n02134,1.10,5.2%\n95828,2.50,7%\n10001,3,1.0%\n".encode()
    (tmp_path / "in.csv").write_bytes(content)
    window.open_path(tmp_path / "in.csv")
    run_command()
    assert window.model.sheet.find_measurement_columns() == [1, 2]
    monkeypatch.setattr(QFileDialog, "exec", lambda dialog: 1)
    run_command("Save table…")
    assert (tmp_path / "in-table.csv").read_bytes() == content


def test_components_are_copied_as_numbers_in_the_locale(pasted, run_command, set_locale):
    options = pasted.fit_panel.options
    options.n_components.setValue(2)
    options.structure.setCurrentText("full")
    options.noise.setChecked(True)
    options.n_resamples.setValue(5)
    run_command("Fit")
    set_locale("de_DE")
    run_command("Copy components")
    header, *rows = (line.split("\t") for line in QApplication.clipboard().text().splitlines())
    assert header == ["component", "size", "weight", "mean posterior", "x", "x sd", "y", "y sd"]
    assert [row[0] for row in rows[::2]] == ["0", "1", "noise"]
    mixture = pasted.model.sheet.document.fit.result.mixture
    weight, _, mean, deviation = (float(text.replace(",", ".")) for text in rows[2][2:6])
    expected = mixture.weights[1], mixture.means[1, 0], mixture.variances[1, 0] ** 0.5
    assert_allclose([weight, mean, deviation], expected, atol=0.01)


def test_collapsed_options_that_apply_are_named(window):
    options = window.fit_panel.options
    options.rank.setValue(2)  # disabled without low_rank
    assert options.more_button.text() == "More options"
    options.n_resamples.setValue(99)
    options.prior.setChecked(True)
    assert options.more_button.text() == "More options: Bootstrap resamples, Prior"


def test_cut_needs_a_selection(pasted, run_command):
    run_command("Cut")
    assert pasted.status.text() == "Select the cells to cut."


@pytest.mark.parametrize(("height", "axes_count"), [(6, 5 * 5 + 1), (3.6, 1 + 1)])
def test_low_plot_shows_a_projection_in_place_of_pairs(height, axes_count):
    X = np.random.default_rng(0).normal(size=(60, 5)) + 8 * LABELS[:, None]
    figure = create_detached_figure((8, height), 30)
    plot_view.draw_step(figure, HistoryPlotter(gm.fit(X, 2, keep_history=True), X), 0)
    assert len(figure.axes) == axes_count


def test_digits_typed_after_a_click_replace_auto(qtbot, window):
    spin_box = window.fit_panel.options.n_components
    qtbot.mouseClick(spin_box.lineEdit(), Qt.MouseButton.LeftButton)
    qtbot.keyClicks(spin_box, "12")
    assert window.fit_panel.options.get_request().keywords["n_components"] == 12


def test_tab_order_follows_the_layout(qtbot, pasted):
    options = pasted.fit_panel.options
    options.more_button.click()
    options.more_button.setFocus()
    for expected in options.assignment, options.dtype, options.weights, options.known_labels, options.n_resamples:
        qtbot.keyClick(pasted.focusWidget(), Qt.Key.Key_Tab)
        assert pasted.focusWidget() is expected
