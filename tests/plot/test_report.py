import datetime
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gaussmix as gm
from gaussmix.cli.entry import main
from gaussmix.plot import report, report_figures, report_tables
from gaussmix.plot.densities import draw_component_panels
from gaussmix.plot.plot_data import PlotData
from gaussmix.plot.style import create_detached_figure

pytestmark = pytest.mark.filterwarnings("error")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.urls, self.text = [], [], ""
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href", "srcset")]

    def handle_data(self, data):
        self.text += data + " " * (self.lasttag in ("td", "th"))


@pytest.fixture
def write_page(tmp_path, monkeypatch):
    monkeypatch.setattr(report_figures, "_DPI", 40)

    def write_page(result, X, **options):
        report.write_report(tmp_path / "report.html", result, X, **options)
        return Page(tmp_path / "report.html")

    return write_page


def make_two_clusters(n_features, n_samples=120):
    return np.random.default_rng(0).normal(size=(n_samples, n_features)) + 9 * (np.arange(n_samples) % 3 == 0)[:, None]


def get_cell_texts(rows):
    return [[f"{cell.text} {cell.suffix}".strip() for cell in row] for row in rows]


def test_page_is_self_contained_and_escapes_names(write_page, tmp_path):
    name, rows = "<script>alert(1)</script> $a_$ {{ 7 * 7 }}", make_two_clusters(2).round(2)
    pd.DataFrame({name: rows[:, 0], "身長": rows[:, 1], "tag": "<img src=x>"}).to_csv(tmp_path / "t.csv", index=False)
    table = gm.read_table(tmp_path / "t.csv")
    page = write_page(gm.fit(table), table, source="/private/directory/<i>.csv", notes=["<b>A note"])
    assert not {"script", "b", "i"} & set(page.tags)
    assert all(url.startswith(("data:", "#")) for url in page.urls)
    assert page.tags.count("img") == 3
    for expected in (
        name,
        "身長",
        "<img src=x>",
        "<i>.csv",
        "<b>A note",
        table.notes[0],
        "2 components",
        "120 rows",
    ):
        assert expected in page.text
    assert "private" not in page.text


@pytest.mark.parametrize("n_features", [1, 3, 9])
def test_missing_values_and_constant_feature_are_reported(write_page, n_features):
    rows = np.column_stack([make_two_clusters(n_features), np.full(120, 2.5)])
    rows[5, 0] = rows[7] = np.nan
    result = gm.fit(rows, 2)
    page = write_page(result, rows)
    assert "2.5 constant" in page.text
    assert f"{result.missing_cells} missing cells" in page.text
    assert all(repair in page.text for repair in result.repairs)
    assert "nan" not in page.text.split()


def test_subsample_is_stated_and_has_no_row_numbers(write_page):
    rows = make_two_clusters(1)
    page = write_page(gm.fit(rows, 1), rows[:50])
    assert "a sample of 50 rows" in page.text
    assert "row component" not in page.text


def test_failure_keeps_existing_report(write_page, tmp_path):
    (tmp_path / "report.html").write_text("old")
    with pytest.raises(ValueError, match="3 features"):
        write_page(gm.fit(make_two_clusters(2), 1), make_two_clusters(3))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_noise_clusters_thresholds_and_standard_errors_are_reported(write_page):
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.normal(0, 1, 300), rng.normal(1.5, 1, 200), rng.normal(12, 1, 200), [-60, 45, 80]])
    result = gm.fit(rows, start=[[0], [1.5], [12]], covariance_type="tied", noise=True)
    errors = gm.bootstrap(result, rows, 10, 0)
    page = write_page(result, rows, bootstrap=errors)
    assert "3 components in 2 clusters and noise" in page.text
    assert result.summary().describe_thresholds() in page.text
    assert f"{result.mixture.weights[:2].sum():.1%}" in page.text.partition("pooled mean")[2]
    assert f"{errors.standard_errors.weights[2]:.1%}" in page.text.partition("10 bootstrap resamples")[2]
    assert re.search(r"703\s*noise", page.text)


def test_bold_cell_is_the_one_that_the_other_cells_contradict():
    covariance = [[1, 0.95, 0], [0.95, 1, 0], [0, 0, 1]]
    data = PlotData.from_model(gm.Gaussian([0, 0, 0], covariance), [[2.0, -1.0, 3.0]])
    (_, row) = report_tables.build_outlier_table(data, None, include_row_numbers=False)
    assert [cell.is_bold for cell in row[2:]] == [True, False, False]


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_outlier_order_is_independent_of_missing_feature_units(unit):
    rows = np.array([[0.1, 0.0], [0.2, np.nan], [0.3, 4 * unit], [np.nan, np.nan], [3.0, np.nan]])
    table = report_tables.build_outlier_table(
        PlotData.from_model(gm.Gaussian([0, 0], np.diag([1, unit**2])), rows), None, include_row_numbers=True
    )
    assert [row[0].text for row in table[1:]] == ["3", "5", "2", "1"]
    assert [cell.is_bold for cell in table[1][3:]] == [False, True]


def test_outlier_with_own_component_ranks_first():
    rows = make_two_clusters(2)
    rows[17, 1] = 950
    result = gm.fit(rows, start=[[0, 0], [9, 9], rows[17]])
    assert result.mixture.logpdf(rows).argmax() == 17
    first = report_tables.build_outlier_table(PlotData.from_model(result, rows), None, include_row_numbers=True)[1]
    assert (first[0].text, first[1].text, first[4].is_bold) == ("18", "2", True)


def test_identifiers_are_shown_as_typed():
    original = pa.table({"invoice": [100797.0, 2.5], "day": [datetime.datetime(2024, 3, 1), None]})
    data = PlotData.from_model(gm.Gaussian([0], [[1]]), [[3.0], [1.0]])
    rows = get_cell_texts(report_tables.build_outlier_table(data, original, include_row_numbers=True))
    assert [row[:3] for row in rows] == [["row", "invoice", "day"], ["1", "100797", "2024-03-01"], ["2", "2.5", ""]]


def test_model_count_agrees_with_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(report_figures, "_DPI", 30)
    np.savetxt(tmp_path / "t.csv", make_two_clusters(2), delimiter=",")
    main(["fit", str(tmp_path / "t.csv"), "--report", str(tmp_path / "report.html")])
    model_count = re.search(r"of ([\d,]+) models", capsys.readouterr().out)[1]
    assert f"first of {model_count} models" in Page(tmp_path / "report.html").text


def test_many_components_get_a_panel_each():
    X = np.random.default_rng(0).normal(size=(270, 2))
    mixture = gm.Mixture(np.full(9, 1 / 9), X[:9], np.full(9, 0.1))
    figure = create_detached_figure((9, 8), 30)
    draw_component_panels(PlotData.from_model(mixture, X), figure.add_subplot(), (3, 3))
    assert len(figure.axes) == 9
    for label, ax in enumerate(figure.axes):
        assert np.array_equal(ax.lines[1].get_xydata(), X[mixture.predict(X) == label])
