"""A reader that commit 2c596e7 trained on DejaVu Sans loads and reads."""

from pathlib import Path

import matplotlib
import pytest
from PIL import Image, ImageDraw, ImageFont

from gaussmix import digits

ROWS = [["12.5", "340", "-7"], ["98.25", "61", "405"]]


@pytest.mark.parametrize("classifier", ["gaussian", "neighbors", "both"])
def test_stored_reader_reads_a_table(classifier):
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 16)
    image = Image.new("L", (320, 90), 255)
    for row_index, row in enumerate(ROWS):
        for column_index, text in enumerate(row):
            ImageDraw.Draw(image).text((15 + 100 * column_index, 12 + 36 * row_index), text, 0, font)
    model = digits.load_model(Path(__file__).parent / "release_0_1_0" / "reader.npz")
    reading = digits.read(image, model=model, classifier=classifier)
    assert reading.numbers.tolist() == [[float(text) for text in row] for row in ROWS]
