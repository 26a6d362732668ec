import shutil
from pathlib import Path

import matplotlib
import pytest
from PIL import Image, ImageDraw, ImageFont

FONT_DIRECTORY = Path(matplotlib.get_data_path(), "fonts/ttf")


def _load_font(name="DejaVuSans", size=15):
    return ImageFont.truetype(FONT_DIRECTORY / f"{name}.ttf", size)


def _draw_table(
    rows,
    *,
    font="DejaVuSans",
    size=15,
    background="white",
    foreground="black",
    grid=None,
    get_colours=None,
    padding=10,
    align_left=False,
):
    """Render a table. `get_colours(i, j)` returns a cell's own (fill, text colour), or None."""
    face = _load_font(font, size)
    widths = [round(max(map(face.getlength, column))) + 2 * padding for column in zip(*rows, strict=True)]
    height = round(1.6 * size)
    image = Image.new("RGBA", (sum(widths) + 11, height * len(rows) + 11), background)
    draw = ImageDraw.Draw(image)
    for i, row in enumerate(rows):
        for j, text in enumerate(row):
            x, y = 5 + sum(widths[:j]), 5 + i * height
            fill, colour = (get_colours and get_colours(i, j)) or (None, foreground)
            if fill or grid:
                draw.rectangle((x, y, x + widths[j], y + height), fill, grid)
            origin = (x + padding if align_left else x + widths[j] - padding, y + round(1.15 * size))
            draw.text(origin, text, colour, face, anchor="ls" if align_left else "rs")
    return image


def _draw_glyph(character, font="DejaVuSans", size=22):
    image = Image.new("L", (40, 40), 255)
    ImageDraw.Draw(image).text((20, 28), character, 0, _load_font(font, size), anchor="ms")
    return image


@pytest.fixture(scope="session")
def draw_table():
    return _draw_table


@pytest.fixture(scope="session")
def draw_glyph():
    return _draw_glyph


@pytest.fixture(scope="session")
def load_font():
    return _load_font


@pytest.fixture
def with_tesseract():
    if not shutil.which("tesseract"):
        pytest.skip("needs Tesseract")


@pytest.fixture
def without_tesseract(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
