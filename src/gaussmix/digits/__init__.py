"""Reads tables of numbers from screenshots."""

from gaussmix.extras import require

require("PIL", extra="digits")
require("cv2", extra="digits")

from gaussmix.digits.model import ReaderModel, load_model  # noqa: E402
from gaussmix.digits.reading import Reading, read, read_glyph  # noqa: E402
lazy from gaussmix.digits.training import train  # noqa: E402

__all__ = ["ReaderModel", "Reading", "load_model", "read", "read_glyph", "train"]
