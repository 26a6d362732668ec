"""Sources of glyph shapes for training: font files, and directories of glyph images."""

import os
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gaussmix.digits.alphabet import CHARACTERS_BY_DIRECTORY, DIGITS
from gaussmix.digits.images import list_image_files, load_glyph_foreground

OVERSAMPLED_HEIGHT = 40  # unhinted digits are rendered this tall, and then downscaled
REFERENCE_SIZE = 200  # at which an outline font is measured
FONT_SUFFIXES = (".ttf", ".otf", ".ttc", ".woff", ".woff2")
BITMAP_FONT_SUFFIXES = (".pcf", ".pcf.gz", ".bdf")
MAX_BITMAP_FONT_SIZE = 64

# An image of one glyph does not show its size or position, so it gets typical ones: its longer side, and the height
# of its centre above the baseline, both in digit heights.
TYPICAL_METRICS = {".": (0.18, 0.08), ",": (0.36, -0.02), "-": (0.42, 0.4), "+": (0.7, 0.45), "e": (0.76, 0.37)}
TYPICAL_METRICS |= {"(": (1.3, 0.38), ")": (1.3, 0.38), "$": (1.22, 0.5)}


class Sprite(NamedTuple):
    """A glyph's bitmap, its offset from the origin on the baseline, and its advance."""

    bitmap: np.ndarray
    left: int
    top: int
    advance: float


class Typeface(Protocol):
    fixed_height: int | None = None  # the only digit height of a bitmap font

    def render_glyph(self, character: str, rng: np.random.Generator, height: int, aliased: bool) -> Sprite:
        """Render `character` with digits about `height` pixels tall. Raise KeyError if the typeface lacks it."""

    def sample_image(self, character: str, rng: np.random.Generator) -> np.ndarray | None:
        """Return the foreground of a random image of `character` at its original size, or None if there is none."""


class FontFace(Typeface):
    """A font file, or Pillow's default font if `path` is None."""

    def __init__(self, path: Path | None = None) -> None:
        self._get_sprite = cache(self._rasterize_glyph)
        self._get_font = cache(self._load_font)
        try:
            font = _open_font(path) if path else ImageFont.load_default(REFERENCE_SIZE)
        except OSError as error:
            raise ValueError(f"{path} cannot be read as a font ({error}).") from None
        assert isinstance(font, ImageFont.FreeTypeFont)
        self._reference_font = font
        self._missing_glyph = bytes(font.getmask("\uffff"))
        if not all(map(self._has_glyph, DIGITS)):
            raise ValueError(f"{path} lacks some of the digits 0 to 9.")
        _, top, _, bottom = font.getmask("7").getbbox()
        self._em_per_digit_height = font.size / (bottom - top)
        if font.size != REFERENCE_SIZE:
            self.fixed_height = bottom - top

    def _has_glyph(self, character: str) -> bool:
        return bytes(self._reference_font.getmask(character)) not in (self._missing_glyph, b"")

    def _load_font(self, height: int) -> ImageFont.FreeTypeFont:
        size = round(height * self._em_per_digit_height)
        return self._reference_font.font_variant(size=size, layout_engine=ImageFont.Layout.BASIC)

    def _rasterize_glyph(self, character: str, height: int, aliased: bool) -> Sprite | None:
        if self.fixed_height not in (None, height) or (character != " " and not self._has_glyph(character)):
            return None
        font, mode = self._get_font(height), "1" if aliased else "L"
        left, top, right, bottom = map(int, font.getbbox(character, mode=mode, anchor="ls"))
        image = Image.new("L", (max(right - left, 1), max(bottom - top, 1)))
        draw = ImageDraw.Draw(image)
        draw.fontmode = mode
        draw.text((-left, -top), character, 255, font, anchor="ls")
        return Sprite(np.asarray(image), left, top, font.getlength(character, mode=mode))

    def render_glyph(self, character: str, rng: np.random.Generator, height: int, aliased: bool) -> Sprite:
        sprite = self._get_sprite(character, height, aliased)
        if sprite is None:
            raise KeyError(character)
        return sprite

    def sample_image(self, character: str, rng: np.random.Generator) -> None:
        return None


def _open_font(path: Path) -> ImageFont.FreeTypeFont:
    if path.name.lower().endswith(BITMAP_FONT_SUFFIXES):
        for size in range(1, MAX_BITMAP_FONT_SIZE + 1):  # FreeType accepts only the font's own size
            with suppress(OSError):
                return ImageFont.truetype(path, size)
    return ImageFont.truetype(path, REFERENCE_SIZE)


class ImageFace(Typeface):
    """A directory with one subdirectory of glyph images per class.

    Letters, and classes that the directory lacks, are rendered in Pillow's default font: a model trained without
    words or commas would classify them as digits and dots.
    """

    def __init__(self, directory: Path) -> None:
        self._fallback = FontFace()
        self._bitmaps: dict[str, list[np.ndarray]] = {}
        for child in sorted(directory.iterdir()):
            if child.name.lower() in CHARACTERS_BY_DIRECTORY and child.is_dir():
                if bitmaps := [_load_trimmed_glyph(file) for file in list_image_files(child)]:
                    self._bitmaps[CHARACTERS_BY_DIRECTORY[child.name.lower()]] = bitmaps
            elif child.is_dir() and not child.name.startswith((".", "__")):
                class_names = ", ".join(CHARACTERS_BY_DIRECTORY)
                warnings.warn(f"{child} is ignored: the classes are {class_names}.", stacklevel=2)
        if missing := ", ".join(digit for digit in DIGITS if digit not in self._bitmaps):
            raise ValueError(f"{directory} has no images of {missing}: each digit needs a subdirectory of its name.")

    def render_glyph(self, character: str, rng: np.random.Generator, height: int, aliased: bool) -> Sprite:
        bitmap = self.sample_image(character, rng)
        if bitmap is None:
            return self._fallback.render_glyph(character, rng, height, aliased)
        size, centre = TYPICAL_METRICS.get(character, (1.0, 0.5))
        if character in TYPICAL_METRICS:
            size *= rng.uniform(0.8, 1.7 if character == "-" else 1.1)
        scale = size * height / (max(bitmap.shape) if character in TYPICAL_METRICS else len(bitmap))
        rows, columns = (max(1, round(side * scale)) for side in bitmap.shape)
        bitmap = cv2.resize(bitmap, (columns, rows), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
        advance = max(columns + rng.uniform(0.08, 0.25) * height, 0.72 * height * (character in DIGITS))
        return Sprite(bitmap, round((advance - columns) / 2), round(-centre * height - rows / 2), advance)

    def sample_image(self, character: str, rng: np.random.Generator) -> np.ndarray | None:
        bitmaps = self._bitmaps.get(character)
        return bitmaps[rng.integers(len(bitmaps))] if bitmaps else None


def _load_trimmed_glyph(file: Path) -> np.ndarray:
    foreground = load_glyph_foreground(file)
    if not foreground.any():
        raise ValueError(f"{file} is blank.")
    bitmap = (foreground * (255 / foreground.max())).astype(np.uint8)
    left, top, width, height = cv2.boundingRect((bitmap > 64).view(np.uint8))
    return bitmap[top : top + height, left : left + width]


def load_typefaces(source: str | os.PathLike[str]) -> list[Typeface]:
    """Load a font file, a directory of font files, or a directory with one subdirectory of images per class."""
    path = Path(source)
    if not path.is_dir():
        path.stat()  # reports a missing file as FileNotFoundError
        return [FontFace(path)]
    files = (file for file in sorted(path.iterdir()) if not file.name.startswith("."))
    fonts = [file for file in files if file.name.lower().endswith(FONT_SUFFIXES + BITMAP_FONT_SUFFIXES)]
    return [FontFace(file) for file in fonts] if fonts and not (path / "0").is_dir() else [ImageFace(path)]
