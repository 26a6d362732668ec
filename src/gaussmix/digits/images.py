"""Converts a path, a Pillow image or an array to grey levels."""

import os
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

type ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray

MAX_PIXELS = 40_000_000  # an 8K screen has 33 million
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM")  # not EPS, which Pillow would pass to Ghostscript
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".pbm", ".pgm", ".ppm")
CHANNEL_WEIGHTS = ((0.6, 0.25, 0.15), (0.2, 0.35, 0.45), (0.1, 0.8, 0.1))  # alternatives to luma, for R, G and B


def load_greyscale(source: ImageSource) -> np.ndarray:
    """Return grey levels as (height, width) uint8. Transparent pixels get a background that contrasts with the text."""
    if isinstance(source, str | os.PathLike):
        return _load_file(source)
    image = source if isinstance(source, Image.Image) else _convert_array(np.asarray(source))
    return _convert_image(image, "image")


def load_glyph_foreground(source: ImageSource) -> np.ndarray:
    """Return the foreground of an image of one glyph; it is all zero if the image is blank."""
    grey = load_greyscale(source).astype(np.float32)
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    if np.ptp(grey) < 16:  # a tightly cropped dot or dash is uniform
        return np.full_like(grey, grey.mean() < 200 and min(grey.shape) <= 16)
    if np.ptp(border) < 0.25 * np.ptp(grey):
        return np.abs(grey - np.median(border))
    return 255 - grey if grey.max() < 200 else grey.max() - grey  # tightly cropped: assume dark on light


def list_image_files(directory: Path) -> list[Path]:
    """Return the image files in `directory`, without metadata files such as .DS_Store, ._1.png and Thumbs.db."""
    files = (file for file in directory.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES)
    return sorted(file for file in files if file.is_file() and not file.name.startswith("."))


def _check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{name} is {width} × {height} pixels; the limit is {MAX_PIXELS:,}. Crop it to the numbers.")
    if not width * height:
        raise ValueError(f"{name} has no pixels.")


def _load_file(path: str | os.PathLike[str]) -> np.ndarray:
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        try:
            image = Image.open(file, formats=FORMATS)
        except Image.DecompressionBombError:
            raise ValueError(f"{path} is over the limit of {MAX_PIXELS:,} pixels. Crop it to the numbers.") from None
        except UnidentifiedImageError:
            raise ValueError(f"{path} is damaged, or is not an image in one of {', '.join(FORMATS)}.") from None
        except (OSError, ValueError) as error:
            raise ValueError(f"{path} is damaged ({error}).") from None
        return _convert_image(image, os.fspath(path))


def _convert_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.dtype.kind not in "buif" or not (array.ndim == 2 or (array.ndim == 3 and 2 <= array.shape[2] <= 4)):
        raise ValueError(
            "image must be a path, a Pillow image, or a numeric array of shape (height, width) with up to 4 channels "
            f"last; got {array.dtype} of shape {array.shape}."
        )
    _check_size(array.shape[1], array.shape[0], "image")
    return Image.fromarray(_scale_to_uint8(array))


def _scale_to_uint8(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    low, high = min(float(array.min()), 0), float(array.max())
    if not np.isfinite(high - low):
        raise ValueError("image contains NaN or an infinity.")
    white = 1 if high <= 1 else max(high, 255)
    return np.rint((array.astype(np.float32) - low) * (255 / (white - low))).astype(np.uint8)


def _convert_image(image: Image.Image, name: str) -> np.ndarray:
    _check_size(*image.size, name)
    try:
        image.load()
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            image = ImageOps.exif_transpose(image)
    except (OSError, SyntaxError, ValueError) as error:
        raise ValueError(f"{name} is damaged ({error}).") from None
    if image.mode.startswith(("I", "F")):
        return _scale_to_uint8(np.asarray(image))
    if not image.has_transparency_data:
        return _mix_channels(image)
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    histogram = np.array(image.convert("L").histogram(mask=alpha))
    is_light = histogram @ np.arange(256) > 150 * histogram.sum()
    background = Image.new("RGBA", image.size, "black" if is_light and not _has_fills(alpha) else "white")
    return _mix_channels(Image.alpha_composite(background, image))


def _mix_channels(image: Image.Image) -> np.ndarray:
    """Return luma, unless other channel weights keep text that luma would lose, such as red on green."""
    luma = np.asarray(image.convert("L"))
    if image.mode in ("1", "L") or min(luma.shape) < 5:
        return luma
    colour = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    rows = colour[::2]
    gradients = cv2.absdiff(rows[:, 2:], rows[:, :-2])
    edges = cv2.inRange(gradients, np.zeros(3), np.full(3, 80.0)) == 0
    edges &= ~cv2.morphologyEx(edges.view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 1))).view(bool)  # sides of fills

    def count_lost_edges(grey: np.ndarray) -> int:
        contrast = cv2.dilate(cv2.absdiff(grey[::2, 2:], grey[::2, :-2]), np.ones((1, 5)))
        return int(np.count_nonzero(edges & (contrast < 36)))

    if (lost_in_luma := count_lost_edges(luma)) < 8:
        return luma
    best = min((cv2.transform(colour, np.array([weights])) for weights in CHANNEL_WEIGHTS), key=count_lost_edges)
    return best if 2 * count_lost_edges(best) < lost_in_luma else luma


def _has_fills(alpha: Image.Image) -> bool:
    """Return whether the visible pixels are mostly opaque, as in filled cells and not in bare text."""
    counts = alpha.histogram()
    return counts[255] > 0.9 * sum(counts[1:]) and counts[255] > 0.3 * sum(counts)
