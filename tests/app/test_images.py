import gc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from PySide6.QtGui import QColor, QImage

from gaussmix.app.images import convert_to_array, convert_to_qimage

Format = QImage.Format


def get_qt_pixels(image):
    return np.array([[image.pixelColor(x, y).getRgb() for x in range(image.width())] for y in range(image.height())])


@pytest.mark.parametrize("width", [1, 3, 5, 8])
@pytest.mark.parametrize(
    "name", ["RGB32", "ARGB32", "ARGB32_Premultiplied", "RGB888", "BGR888", "RGB16", "Grayscale8", "RGBA64"]
)
def test_every_format_and_width_matches_qt_pixels(name, width):
    image = QImage(width, 4, Format[f"Format_{name}"])
    for (x, y), rgba in zip(
        np.ndindex(width, 4), np.random.default_rng(0).integers(100, 256, (32, 4)).tolist(), strict=False
    ):
        image.setPixelColor(x, y, QColor(*rgba))
    assert_allclose(convert_to_array(image), get_qt_pixels(image), atol=1)


@pytest.mark.parametrize("image_format", [Format.Format_Indexed8, Format.Format_Mono])
def test_indexed_image_uses_its_palette(image_format):
    image = QImage(3, 1, image_format)
    image.setColorTable([0xFFFF0000, 0x800000FF])
    image.fill(0)
    image.setPixel(1, 0, 1)
    assert convert_to_array(image).tolist() == [[[255, 0, 0, 255], [0, 0, 255, 128], [255, 0, 0, 255]]]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(arrays(np.uint8, st.tuples(st.integers(1, 7), st.integers(1, 7), st.sampled_from([1, 3, 4]))))
def test_arrays_round_trip(pixels):
    transposed = pixels.transpose(1, 0, 2)[::-1]
    expected = np.full((*transposed.shape[:2], 4), 255)
    expected[..., : max(3, pixels.shape[2])] = transposed
    image = convert_to_qimage(transposed[..., 0] if pixels.shape[2] == 1 else transposed)
    assert_array_equal(get_qt_pixels(image), expected)
    assert_array_equal(convert_to_array(image), expected)


def test_conversions_copy_memory():
    pixels = np.full((50, 51, 4), 7, np.uint8)
    image = convert_to_qimage(pixels)
    pixels[:] = 0
    converted = convert_to_array(image)
    image.fill(0)
    del image
    gc.collect()
    assert (converted == 7).all()


def test_invalid_images_are_refused():
    with pytest.raises(ValueError, match="empty"):
        convert_to_array(QImage())
    with pytest.raises(ValueError, match="float64"):
        convert_to_qimage(np.zeros((2, 2)))
