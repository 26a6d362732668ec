"""The notations that the reader accepts: the shared number grammar, with middle dots and significance stars."""

import math
import re
from functools import lru_cache

from gaussmix.digits.alphabet import MIDDLE_DOT
from gaussmix.io import number_grammar

# Stars must follow a fraction, since the exponent in 10⁴ resembles one.
_STARS = re.compile(r"((?:.*[.,·]\d+)\)?)\*{1,3}")
# The grammar allows these, but in an image they are more likely a list, or a misread glyph.
_IMPLAUSIBLE = re.compile(r"(?<!\d)[,·]|[,·](?!\d)|[eE][-+]?\d{4}|\d[$£]")


def _normalize_number(text: str) -> str:
    if match := _STARS.fullmatch(text):
        text = match[1]
    return text.replace(MIDDLE_DOT, ".")


@lru_cache(maxsize=4096)
def find_decimal_marks(text: str) -> str:
    """Return the decimal marks under which `text` is a number: "", ".", "," or ".,"."""
    if _IMPLAUSIBLE.search(text):
        return ""
    marks = number_grammar.find_decimal_marks(_normalize_number(text))
    return marks.replace(",", "") if MIDDLE_DOT in text else marks


def is_ambiguous(text: str) -> bool:
    """Return whether the value of `text` depends on the decimal mark, as that of 1,234 does."""
    return len(find_decimal_marks(text)) == 2 and ("." in text or "," in text)


def parse_number(text: str, decimal: str, *, parentheses_negate: bool = True) -> float:
    """Return the value of `text`, or NaN if it is not a number with the decimal mark `decimal`."""
    if MIDDLE_DOT in text:
        decimal = "."
    if decimal not in find_decimal_marks(text):
        return math.nan
    text = _normalize_number(text)
    if not parentheses_negate:
        text = text.replace("(", "").replace(")", "")
    return number_grammar.parse_number(text, decimal)
