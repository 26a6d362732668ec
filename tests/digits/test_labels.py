import numpy as np
import pytest
from PIL import ImageDraw, ImageOps

from gaussmix.digits import read

ROWS = [["City", "Unit cost", "Weight"], ["New York", "1.5", "20"], ["Lima", "2.5", "n/a"], ["North", "3.5", "40"]]
STYLES = {
    "plain": {},
    "grid": {"grid": "black", "padding": 5},
    "dark": {"background": "#1e1e1e", "foreground": "#d4d4d4"},
    "filled header": {"get_colours": lambda i, j: None if i else ("navy", "white")},
}


@pytest.mark.parametrize("style", STYLES)
def test_header_and_row_labels(draw_table, with_tesseract, style):
    reading = read(draw_table(ROWS, **STYLES[style]))
    assert reading.header == ("City", "Unit cost", "Weight")
    assert reading.row_labels == ("", "New York", "Lima", "North")
    assert (reading.header_row_count, reading.label_column, reading.notes) == (1, 0, ())
    assert np.isnan(reading.numbers[0]).all()
    assert np.isnan(reading.numbers[:, 0]).all()


def test_names_below_the_columns_are_the_header(draw_table, with_tesseract):
    reading = read(draw_table([["North", "1.5", "20"], ["South", "2.5", "30"], ["", "Price", "Total"]]))
    assert (reading.header, reading.header_row_count, len(reading.cells)) == (("", "Price", "Total"), 0, 2)


def test_names_one_space_apart_are_split_by_column(draw_table, with_tesseract):
    lines = [
        "       Estimate Std. Error  ratio",
        "mass   5.442200   1.316755 1.4968",
        "size  -3.123403   0.933410 3.3462",
    ]
    reading = read(draw_table([[line] for line in lines], font="DejaVuSansMono"))
    assert reading.header == ("", "Estimate", "Std. Error", "ratio")


def test_title_is_not_a_header(draw_table, load_font, with_tesseract):
    image = ImageOps.expand(draw_table([["11.5", "20", "300"], ["2.5", "30", "400"]]), (0, 24, 60, 0), "white")
    ImageDraw.Draw(image).text((12, 5), "Measurements by station", "black", load_font())
    reading = read(image)
    assert (reading.header, reading.header_row_count) == (None, 1)


def test_table_without_words_has_no_labels(draw_table, without_tesseract):
    reading = read(draw_table([["1.5", "20"], ["2.5", "30"]]))
    assert (reading.header, reading.row_labels, reading.label_column, reading.notes) == (None, None, None, ())


def test_missing_tesseract_is_named(draw_table, without_tesseract):
    reading = read(draw_table(ROWS))
    assert (reading.header, reading.row_labels, reading.cells[1]) == (None, None, [None, "1.5", "20"])
    assert "tesseract-ocr" in reading.notes[0]


def test_failing_tesseract_warns(draw_table, with_tesseract, monkeypatch, tmp_path):
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path))  # has no language data
    reading = read(draw_table(ROWS))
    with pytest.warns(UserWarning, match="Tesseract failed.*eng"):
        assert reading.header is None
    assert reading.numbers[1, 1] == 1.5


def test_rejected_number_does_not_return_as_a_label(draw_table, with_tesseract):
    reading = read(draw_table([["North", "1.5"], ["₹5", "2.5"], ["South", "3.5"], ["1.2.3", "4"]]))
    assert (reading.row_labels[0], reading.row_labels[2]) == ("North", "South")
    assert not any(label.isdigit() for label in reading.row_labels)
