"""Renders feature names as literal text, with fallback fonts for characters that the default font lacks."""

import re
import textwrap
from contextlib import suppress
from functools import cache
from pathlib import Path

lazy from matplotlib import font_manager, rcParams
lazy from matplotlib.axis import Axis
lazy from matplotlib.text import Text

_WORD_BOUNDARY = re.compile(r"(\s+|(?<=\w[-_]))")


def set_axis_label(axis: Axis, name: str, line_length: int = 48, font_size: str | None = None) -> None:
    """Label `axis` with `name` in at most two lines of `line_length` characters."""
    label = axis.set_label_text(wrap_name(name, line_length))
    if font_size is not None:
        label.set_fontsize(font_size)
    render_literally(label)


def wrap_name(name: str, line_length: int) -> str:
    """Return `name` in about two lines of `line_length` printable characters."""
    printable = "".join(character if character.isprintable() else " " for character in name)
    if len(printable) > 2 * line_length:  # long names tend to differ at one end or the other
        printable = f"{printable[: line_length - 1]}… {printable[2 - line_length :]}"
    wrapper = textwrap.TextWrapper(line_length)
    wrapper.wordsep_re = _WORD_BOUNDARY
    return wrapper.fill(printable)


def render_literally(artist: Text) -> str:
    """Disable math parsing in `artist`, and add fallback fonts. Return its text, with "?" where no font has a glyph."""
    text = artist.get_text()
    families = list(rcParams["font.family"])
    paths = [str(font_manager.findfont(font_manager.FontProperties()))]
    for character in dict.fromkeys(text):
        if character.isascii() or any(_has_glyph(path, character) for path in paths):
            continue
        path = _find_font(character)
        if path is None:
            text = text.replace(character, "?")
        else:
            paths.append(path)
            families.append(_register_font(path))
    artist.set(text=text, parse_math=False, usetex=False, fontfamily=families)
    return text


def _has_glyph(path: str, character: str) -> bool:
    with suppress(OSError, RuntimeError):  # a file that FreeType cannot load
        font = font_manager.get_font(path)
        return bool(font.scalable and font.get_char_index(ord(character)))
    return False


@cache
def _find_font(character: str) -> str | None:
    return next((path for path in _list_installed_fonts() if _has_glyph(path, character)), None)


@cache
def _list_installed_fonts() -> list[str]:
    """Return font paths, regular sans-serif faces first. Matplotlib's cache misses fonts installed after it."""

    def get_sort_key(path: str) -> tuple[bool, bool, str]:
        name = Path(path).name.lower()
        is_styled = any(style in name for style in ("bold", "italic", "oblique", "thin", "light"))
        return is_styled, "sans" not in name, name

    paths = (path for path in font_manager.findSystemFonts() if "lastresort" not in path.lower())
    return sorted(paths, key=get_sort_key)


@cache
def _register_font(path: str) -> str:
    """Register the font with Matplotlib, and return its family name."""
    font_manager.fontManager.addfont(path)
    return font_manager.get_font(path).family_name
