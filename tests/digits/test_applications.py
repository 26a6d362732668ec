"""Screenshots with more than a clean table in them: windows, plots, scans, terminals and journals."""

import io
import json
import runpy
from collections import Counter

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from shared_data import get_shared_path

from gaussmix.digits import read

BODY = [["26.71", "16,738", "-2"], ["53.49", "3,995", "14"], ["-20.18", "623", "9"], ["14.87", "3,125", "0"]]
TABLE = [["Weight", "Total", "Change"], *BODY]
EXPECTED = [[None] * 3, *BODY]


@pytest.fixture
def draw_sheet(draw_table):
    def draw_sheet(rows, row_count, first_row_number=1):
        rows = [[*row, "", ""] for row in rows] + [[""] * 5] * (row_count - len(rows))
        rows = [["", *"ABCDE"], *([str(number), *row] for number, row in enumerate(rows, first_row_number))]
        return draw_table(rows, grid="#ccc", get_colours=lambda i, j: None if i and j else ("#eee", "#333"))

    return draw_sheet


def add_window_controls(content, font):
    window = ImageOps.expand(content, (0, 90, 160, 60), "#f4f4f4")
    draw = ImageDraw.Draw(window)
    draw.text((8, 6), "File    Edit    View    Insert    Format    Tools", "black", font)
    draw.text((8, 34), "Sans          11", "black", font)
    draw.text((8, 62), "B3", "black", font)
    draw.text((window.width - 130, 62), "3995", "black", font)
    draw.text((8, window.height - 24), "Sheet 1 of 3        Ready        Normal view", "black", font)
    draw.text((window.width - 60, window.height - 24), "100%", "black", font)
    return window


@pytest.mark.parametrize(("row_count", "first_row_number"), [(5, 1), (14, 1), (14, 97)])
def test_spreadsheet_window_gives_only_the_used_range(draw_sheet, load_font, row_count, first_row_number):
    window = add_window_controls(draw_sheet(TABLE, row_count, first_row_number), load_font(size=14))
    assert read(window).cells == EXPECTED


def test_blank_row_in_a_window_is_kept(draw_sheet, load_font):
    window = add_window_controls(draw_sheet([*TABLE[:3], [""] * 3, *TABLE[3:]], 12), load_font(size=14))
    assert read(window).cells == [*EXPECTED[:3], [""] * 3, *EXPECTED[3:]]


def test_unused_rows_are_not_data(draw_sheet):
    assert read(draw_sheet(TABLE, 12)).cells == EXPECTED


def test_table_in_another_window(draw_table, load_font):
    content = ImageOps.expand(draw_table(TABLE), (30, 70, 0, 70), "white")
    assert read(add_window_controls(content, load_font(size=14))).cells == EXPECTED


def test_sidebar_is_not_a_column(draw_table, load_font):
    page = ImageOps.expand(draw_table(TABLE), (150, 100, 0, 100), "white")
    ImageDraw.Draw(page).text((8, 8), "Home\nReports\nArchive\nContact\n" * 2, "black", load_font(), spacing=19)
    assert read(page).cells == EXPECTED


def test_data_column_that_counts_up_is_kept(draw_table, load_font):
    rows = [[str(number), *row] for number, row in enumerate(BODY, start=1)]
    for header, grid in (["", "x", "y", "z"], None), (["Trial", "Mass", "Total", "Gain"], "#ccc"):
        content = ImageOps.expand(draw_table([header, *rows], grid=grid), (30, 70, 0, 70), "white")
        assert read(add_window_controls(content, load_font(size=14))).cells[1:] == rows


def test_rows_after_a_gap_or_a_subheading_are_kept(draw_table):
    rows = [*BODY, *[["", "", ""]] * 4, ["Group", "", ""], BODY[0]]
    assert read(draw_table(rows)).cells == [[None if text == "Group" else text for text in row] for row in rows]


@pytest.mark.parametrize("orientation", ["vertical", "horizontal"])
def test_colour_bar_ticks_are_not_data(orientation):
    values = np.random.default_rng(0).integers(0, 200, (4, 4))
    figure = Figure((6, 5), 100)
    axes = figure.subplots()
    figure.colorbar(axes.imshow(values, cmap="Blues"), orientation=orientation)
    axes.set_axis_off()
    for (i, j), value in np.ndenumerate(values):
        axes.text(j, i, value, ha="center", va="center", color="white" if value > 110 else "black")
    figure.savefig(stored := io.BytesIO(), format="png")
    assert read(Image.open(stored)).numbers.tolist() == values.tolist()


@pytest.mark.parametrize("angle", [-2, -0.6, 0, 1.2, 2])
def test_tilted_noisy_scan(draw_table, angle):
    page = draw_table(TABLE, font="DejaVuSerif", size=26, padding=40, background="#eee").convert("L")
    page = page.rotate(angle, Image.BICUBIC, expand=True, fillcolor=238).filter(ImageFilter.GaussianBlur(0.7))
    scan = (np.asarray(page) + np.random.default_rng(0).normal(0, 6, page.size[::-1])).clip(0, 255)
    reading = read(scan)
    assert reading.cells == EXPECTED
    for left, top, right, bottom in (box for row in reading.boxes for box in row):
        scan[top:bottom, left:right] = 238
    assert scan.min() > 150  # the boxes cover the text in the original image


def test_cursor_and_selection(draw_table):
    image = draw_table(TABLE, grid="#ccc", padding=4, get_colours=lambda i, j: ("#cde", "black") if i > 1 else None)
    left, top, right, bottom = read(image).boxes[2][1]
    draw = ImageDraw.Draw(image)
    draw.rectangle((left - 13, top - 6, right + 4, bottom + 5), outline="#27d", width=3)
    draw.rectangle((right + 1, bottom + 2, right + 6, bottom + 7), "#27d")
    assert read(image).cells == EXPECTED


@pytest.mark.parametrize("to_text", [str, repr])
def test_numpy_array(load_font, to_text):
    values = np.array([[-21.51, 8.07, 34.0], [32.6, 8.33, -17.5], [8.53, -7.73, 0.81]])
    image = Image.new("L", (330, 80), 255)
    ImageDraw.Draw(image).text((6, 6), to_text(values), 0, load_font("DejaVuSansMono", 15))
    assert read(image).numbers.tolist() == values.tolist()


def test_bracketed_references_are_not_numbers(draw_table):
    assert read(draw_table([["[12]", "3.5"], ["[7]", "4.25"]])).cells == [[None, "3.5"], [None, "4.25"]]


@pytest.mark.parametrize("font", ["DejaVuSans", "DejaVuSerif"])
def test_journal_notations(draw_table, font):
    rows = [["0·193", "0.346**", "1\u2009819\u2009917", "510²"], ["12·057", "-1.303", "469\u2009883", "234"]]
    numbers = read(draw_table(rows, font=font, size=19, padding=16)).numbers
    np.testing.assert_array_equal(numbers, [[0.193, 0.346, 1819917, np.nan], [12.057, -1.303, 469883, 234]])


@pytest.mark.parametrize("size", [13, 17, 19, 22])
def test_middle_dot_that_touches_a_digit_is_right_or_rejected(draw_table, size):
    values = np.random.default_rng(size).random((6, 3)).round(3)
    rows = [[f"{value:.3f}".replace(".", "·") for value in row] for row in values]
    numbers = read(draw_table(rows, font="STIXGeneral", size=size)).numbers
    assert ((numbers == values) | np.isnan(numbers)).all()


def test_standard_errors_are_positive(draw_table):
    rows = [["Income", "0.346", "52.6 (0.5)"], ["", "(0.745)", ""], ["Age", "-1.303", "96.9 (1.6)"], ["", "(0.12)", ""]]
    numbers = read(draw_table(rows, size=17)).numbers
    assert numbers[:, 1].tolist() == [0.346, 0.745, -1.303, 0.12]
    assert numbers[::2, 2:].tolist() == [[52.6, 0.5], [96.9, 1.6]]


def test_dots_below_the_baseline_are_not_commas(load_font):
    """Hinting lowers the dot of some fonts by a pixel."""
    font, image = load_font(size=14), Image.new("L", (260, 110), 255)
    for i, row in enumerate(BODY):
        for j, text in enumerate(row):
            for index, character in enumerate(text):
                origin = 10 + 90 * j + round(font.getlength(text[:index])), 10 + 22 * i + (character == ".")
                ImageDraw.Draw(image).text(origin, character, 0, font)
    assert read(image).numbers.tolist() == [[float(text.replace(",", "")) for text in row] for row in BODY]


@pytest.mark.parametrize("size", [26, 29, 32, 35])
def test_tiny_text_is_right_or_rejected(draw_table, size):
    values = np.random.default_rng(size).integers(100, 999, (6, 4)) / 10
    image = draw_table([[f"{value:.1f}" for value in row] for row in values], font="STIXGeneral", size=size, padding=40)
    numbers = read(image.reduce(4)).numbers
    assert not numbers.size or ((numbers == values) | np.isnan(numbers)).all()


def test_number_with_a_faint_minus_is_not_positive(draw_table):
    image = draw_table([["1.5"], ["7.25"], ["3.5"]], padding=20)
    left, top, _, bottom = read(image).boxes[1][0]
    ImageDraw.Draw(image).line((left - 8, (top + bottom) // 2, left - 1, (top + bottom) // 2), "#e0e0e0")
    assert read(image).cells == [["1.5"], [None], ["3.5"]]


def test_application_screenshots():
    directory = get_shared_path("screenshots/applications")
    score_image, counts = runpy.run_path(directory / "score.py")["score_image"], Counter()
    for name, truth in json.loads((directory / "truth.json").read_text("utf-8")).items():
        has_standard_errors = "stars" in name or "plusminus" in name  # (0.745) below an estimate, and 52.6 (0.5)
        decimal = "," if "european" in name else "."
        counts += score_image(truth["cells"], read(directory / name), decimal, not has_standard_errors)
    assert counts["plain right"] >= 0.96 * counts["plain"]
    assert counts["wrong"] <= 0.003 * counts["plain"]
    assert counts["extra"] <= 10
