"""Converts between image files, QImage and NumPy."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from PySide6.QtGui import QImage

_FORMATS = {1: QImage.Format.Format_Grayscale8, 3: QImage.Format.Format_RGB888, 4: QImage.Format.Format_RGBA8888}


def load_pixels(path: Path) -> np.ndarray:
    """Return an image file, rotated by its EXIF tag, as a (height, width, 4) uint8 RGBA array."""
    with Image.open(path) as file_image:
        image = ImageOps.exif_transpose(file_image)
    if image.mode.startswith(("I", "F")):  # Pillow's conversion would clip these 16-bit and 32-bit modes at 255
        levels = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        levels = levels - levels.min(initial=0)
        image = Image.fromarray((levels * (255 / (levels.max() or 1))).round().astype(np.uint8))
    return np.asarray(image.convert("RGBA"))


def convert_to_array(image: QImage) -> np.ndarray:
    """Return an image of any format as a new (height, width, 4) uint8 RGBA array, not premultiplied."""
    if image.isNull():
        raise ValueError("The image is empty or damaged.")
    rgba = image.convertToFormat(QImage.Format.Format_RGBA8888)
    scanlines = np.frombuffer(rgba.constBits(), np.uint8).reshape(rgba.height(), rgba.bytesPerLine())
    # A view would not keep `rgba` alive.
    return scanlines[:, : 4 * rgba.width()].reshape(rgba.height(), rgba.width(), 4).copy()


def convert_to_qimage(pixels: np.ndarray) -> QImage:
    """Return a grey (height, width), RGB (height, width, 3) or RGBA (height, width, 4) uint8 array as a new image."""
    n_channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3) or n_channels not in _FORMATS:
        raise ValueError(f"pixels must be grey, RGB or RGBA in uint8; got {pixels.dtype} of shape {pixels.shape}.")
    pixels = np.ascontiguousarray(pixels)
    height, width = pixels.shape[:2]
    return QImage(pixels.data, width, height, width * n_channels, _FORMATS[n_channels]).copy()
