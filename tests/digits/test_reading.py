import io
import json
import runpy
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.cbook import get_sample_data
from numpy.testing import assert_array_equal
from PIL import Image, ImageChops, ImageDraw, ImageOps
from shared_data import get_shared_path

from gaussmix.digits import read, read_glyph

TABLE = [
    ["1,234.50", "-0.75", "12%", "6.02e+23"],
    ["(987.60)", "+3.10", "100%", "1.5E-07"],
    ["$45.00", "", "8%", "9.11e-31"],
    ["7", "-11.11", "0.5%", "4.00e+00"],
]
VALUES = [[1234.5, -0.75, 0.12, 6.02e23], [-987.6, 3.1, 1, 1.5e-7], [45, np.nan, 0.08, 9.11e-31], [7, -11.11, 0.005, 4]]
STYLES = {
    "plain": {},
    "grid": {"grid": "#ccc"},
    "tight black grid": {"grid": "black", "padding": 3},
    "dark": {"background": "#1e1e1e", "foreground": "#d4d4d4", "grid": "#555"},
    "zebra": {"get_colours": lambda i, j: ("#dde5f0", "black") if i % 2 else None},
    "chessboard": {"get_colours": lambda i, j: ("#203880", "white") if (i + j) % 2 else ("#ffe080", "#c00000")},
    "red on green": {"get_colours": lambda i, j: ("#00a000", "#ff2020") if (i, j) == (1, 1) else None},
    "small": {"size": 10},
    "huge": {"size": 90, "padding": 50},
    "bold": {"font": "DejaVuSans-Bold"},
    "italic": {"font": "DejaVuSerif-Italic"},
    "serif": {"font": "STIXGeneral", "align_left": True},
    "monospaced": {"font": "DejaVuSansMono"},
    "dark on transparent": {"background": (0, 0, 0, 0)},
    "light on transparent": {"background": (255, 255, 255, 0), "foreground": "white"},
}


@pytest.mark.parametrize("style", STYLES)
def test_table_styles(draw_table, style):
    assert read(draw_table(TABLE, **STYLES[style])).cells == TABLE


@pytest.mark.parametrize("classifier", ["gaussian", "neighbors", "both"])
def test_each_classifier_gives_cells_and_values(draw_table, classifier):
    reading = read(draw_table(TABLE, size=18), classifier=classifier, min_confidence=0.5)
    assert reading.cells == TABLE
    assert_array_equal(reading.numbers, VALUES)


@pytest.mark.parametrize("factor", [0.7, 1.0, 1.3])
def test_rescaled_jpeg(draw_table, factor):
    image = ImageOps.scale(draw_table(TABLE, size=17, grid="#bbb").convert("RGB"), factor)
    image.save(stored := io.BytesIO(), "JPEG", quality=80)
    assert read(Image.open(stored)).cells == TABLE


numbers = st.builds(
    str.format,
    st.sampled_from(["{:.0f}", "{:.2f}", "{:,.1f}", "{:+.3f}", "{:.2e}", "{:.1f}%"]),
    st.integers(-(10**8), 10**8).map(lambda n: n / 1000),
)
tables = st.integers(1, 4).flatmap(
    lambda n: st.lists(st.lists(numbers, min_size=n, max_size=n), min_size=1, max_size=4)
)


@given(tables, st.sampled_from(["DejaVuSans", "DejaVuSerif", "DejaVuSansMono"]), st.integers(13, 24), st.booleans())
def test_rendered_tables_round_trip(draw_table, rows, name, size, has_grid):
    assert read(draw_table(rows, font=name, size=size, grid="#aaa" if has_grid else None)).cells == rows


def test_boxes_contain_their_cells(draw_table):
    image = draw_table(TABLE, grid="#ccc")
    reading = read(image)
    assert reading.boxes[2][1] is None
    for text, box in zip(TABLE[1], reading.boxes[1], strict=True):
        assert read(image.crop(box)).cells == [[text]]
    assert np.min(reading.confidence) > 0.9


def test_words_are_rejected_and_keep_their_positions(draw_table):
    rows = [["Name", "ID", "O", "Q1", "Week 1"], ["Oslo", "1", "2.5", "30", "4"], ["lot 7", "5", "n/a", "70", "8"]]
    for name in ("DejaVuSans", "DejaVuSansMono"):
        reading = read(
            draw_table(rows, font=name, grid="#ccc", get_colours=lambda i, j: None if i else ("navy", "white"))
        )
        assert reading.cells == [[None] * 5, [None, "1", "2.5", "30", "4"], [None, "5", None, "70", "8"]]
        assert reading.confidence[0] == [0] * 5


@pytest.mark.parametrize("text", ["2024-01-05", "12.03.2024", "10:30", "3/4", "5 kg", "<0.001", "1.2k", "3 - 2", "~12"])
def test_compound_values_are_rejected(draw_table, text):
    assert read(draw_table([["1.5"], [text], ["2.5"]])).cells == [["1.5"], [None], ["2.5"]]


@pytest.mark.parametrize("name", ["DejaVuSans", "DejaVuSansMono", "STIXGeneral"])
@pytest.mark.parametrize("text", ["12 34 56", "1 2 3", "11 11", "1.5 -2.25 3", "10, 20, 30"])
def test_single_spaces_separate_numbers(draw_table, name, text):
    assert read(draw_table([[text]], font=name, size=18)).cells == [text.replace(",", "").split()]


@pytest.mark.parametrize("name", ["DejaVuSansMono", "cmtt10", "DejaVuSerif"])
def test_decimal_comma_is_not_a_list_separator(draw_table, name):
    assert read(draw_table([["50,64", "-210,10"]], font=name)).numbers.tolist() == [[50.64, -210.1]]


def test_spaces_that_may_group_thousands(draw_table):
    assert read(draw_table([["1 234,50", "7"], ["12 345 678,00", "8"]])).numbers.tolist() == [
        [1234.5, 7],
        [12345678, 8],
    ]
    assert read(draw_table([["12 345"], ["6"], ["7"]])).cells == [[None], ["6"], ["7"]]


def test_accounting_format_and_plain_text_borders(draw_table):
    assert read(draw_table([["$", "1,200.00"], ["$", "(35.10)"]])).cells == [["$1,200.00"], ["$(35.10)"]]
    lines = [["| 1.5 |  20 |"], ["| 3.0 | -41 |"]]
    assert read(draw_table(lines, font="DejaVuSansMono")).cells == [["1.5", "20"], ["3.0", "-41"]]


def test_a_leading_dot_keeps_its_sign(draw_table):
    assert read(draw_table([["-.5"], ["0.25"]], font="DejaVuSansMono", size=18)).numbers.tolist() == [[-0.5], [0.25]]


def test_empty_rows_and_columns_are_preserved(draw_table):
    column = [["1"], ["2"], [""], ["4"], ["5"]]
    assert read(draw_table(column, grid="#ccc")).cells == column
    rows = [["1.5", "", "3"], ["4", "", "6.5"]]
    assert read(draw_table([["Left", "Middle", "Right"], *rows])).cells[1:] == rows


def test_a_large_title_neither_merges_columns_nor_is_misread(draw_table, load_font):
    rows = [["12", "345"], ["6", "78"], ["90", "1"]]
    image = ImageOps.expand(draw_table(rows), (0, 60, 60, 0), "white")
    ImageDraw.Draw(image).text((12, 5), "1174", "black", load_font(size=40))
    title, *body = read(image).cells
    assert body[-3:] == rows
    assert [text for text in title if text] == ["1174"]


def test_clipped_cells_are_rejected(draw_table):
    image = draw_table([["5", "1238"], ["6", "7.5"], ["7", "888"]], align_left=True)
    right, bottom = read(image).boxes[0][1][2], read(image).boxes[2][1][3]
    assert read(image.crop((0, 0, right - 5, image.height))).cells[0] == ["5", None]
    assert not any(text for row in read(image.crop((0, 0, image.width, bottom - 6))).cells[2:] for text in row)


@pytest.mark.parametrize("text", ["7", "1", "-41.5", "(10)"])
def test_image_trimmed_to_its_text(draw_table, text):
    image = draw_table([[text]], size=20).convert("L")
    assert read(image.crop(ImageChops.invert(image).getbbox())).cells == [[text]]


@pytest.mark.parametrize("rows", [[["$20.15"]], [["17"], ["2"], ["44"], ["25"]]])
def test_image_cropped_to_its_grid(draw_table, rows):
    image = draw_table(rows, grid="black", padding=12 if len(rows) == 1 else 7, size=18).convert("L")
    assert read(image.crop(ImageChops.invert(image).getbbox())).cells == rows


def test_images_without_a_table_give_no_cells(draw_table):
    rng = np.random.default_rng(0)
    prose = [["It was the best of 3 long"], ["seasons, so I sold 120 lots"], ["of old boots in 1984 or so."]]
    photograph = Image.open(get_sample_data("grace_hopper.jpg"))
    images = [np.full((40, 90), 255), np.zeros((1, 1)), rng.integers(0, 256, (200, 300, 3)), photograph]
    images += [photograph.reduce(3), draw_table([[""] * 3] * 3, grid="black")]
    images += [
        draw_table(prose, font=name, align_left=True) for name in ("DejaVuSans", "DejaVuSansMono", "STIXGeneral")
    ]
    for image in images:
        reading = read(image)
        assert not reading
        assert reading.cells == []
        assert reading.numbers.shape == (0, 0)


def test_isolated_glyphs(draw_glyph):
    for character in "0123456789.-+%$(":
        image = draw_glyph(character)
        assert read_glyph(image)[0] == character
        assert read_glyph(ImageChops.invert(image))[0] == character
        assert read_glyph(image.crop(ImageChops.invert(image).getbbox()))[0] == character
    assert read_glyph(draw_glyph("W"))[0] is None
    assert read_glyph(draw_glyph(" ")) == (None, 0)


@pytest.mark.parametrize("setting", [{"classifier": "svm"}, {"decimal": ";"}, {"min_confidence": 90}])
def test_invalid_options_are_named(setting):
    with pytest.raises(ValueError, match=str(*setting.values())):
        read(np.zeros((9, 9)), **setting)


def test_browser_screenshots():
    directory = get_shared_path("screenshots")
    score, counts = runpy.run_path(directory / "score.py")["score"], Counter()
    for name, item in json.loads((directory / "truth.json").read_text("utf-8")).items():
        counts.update(score(item["cells"], read(directory / name).cells))
    assert counts["right"] >= 0.98 * counts["cells"]
    assert counts["wrong"] <= 0.005 * counts["cells"]
