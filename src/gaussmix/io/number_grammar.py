"""The grammar of written numbers, shared by table files, screenshots and the GUI.

A plain number has an optional sign or accounting parentheses, digit grouping, a decimal mark and an exponent.
It may carry one unit. A percent sign divides the value by 100; any other unit leaves it unchanged.
The patterns are valid both in Python's `re` and in Arrow's RE2.
"""

import math
import re

DECIMAL_MARKS = ".,"
DECIMAL_MARKS_BY_NAME = {"point": ".", "comma": ",", ".": ".", ",": ","}
PERCENT = "%"
CURRENCY_SYMBOLS = "$€£¥₹₩₽"
PADDING = " \t\r\n\0\u00a0\u2009\u200b\u200e\u202f\u3000\ufeff"
GROUP_SEPARATORS = " \u00a0\u2009\u202f'’"  # valid with either decimal mark

# NFKC normalization is not used, because it would turn 10² into 102.
ASCII_EQUIVALENTS = dict(zip("０１２３４５６７８９．，＋－−–％", "0123456789.,+---%", strict=True))


def _build_number_pattern(decimal: str, group: str) -> str:
    thousands = f"[1-9][0-9]{{0,2}}(?:(?:[{group}][0-9]{{3}})+|(?:[{GROUP_SEPARATORS}][0-9]{{3}})+)"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if group == "," else ""
    grouped = f"(?:{thousands}{lakhs})(?:[{decimal}][0-9]*)?"
    mantissa = f"(?:[0-9]+(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    magnitude = f"(?:{grouped}|{mantissa}(?:[eE][+-]?[0-9]+|[dD][+-][0-9]+)?)"
    return rf"^(?:[+-]?(?:{magnitude}|(?i:inf|infinity))|\(-?{magnitude}\))$"


NUMBER_PATTERNS = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}  # by decimal mark

# Applied in order, these rewrite a plain number with a decimal point in the syntax of `float`.
FLOAT_SYNTAX_REWRITES = ((rf"[{GROUP_SEPARATORS})]|^\+", ""), (r"\(-?", "-"), ("[dD]", "e"))

_NUMBERS = {mark: re.compile(pattern) for mark, pattern in NUMBER_PATTERNS.items()}
_TO_ASCII = str.maketrans(ASCII_EQUIVALENTS)
_CURRENCY = re.compile(f"[A-Z]{{0,2}}[{CURRENCY_SYMBOLS}]")
_PREFIXED = re.compile(rf"([-+(]?)\s*({_CURRENCY.pattern})\s*(.+)")
_SUFFIXED = re.compile(rf"(.*?[0-9][.)]?)\s*((?:[^\W\d_]|[%‰°℃℉{CURRENCY_SYMBOLS}])(?:[^\W\d_]|[/²³·]){{0,9}})(\)?)")
_NON_UNIT_SUFFIXES = {"am", "pm", "st", "nd", "rd", "th"}


def normalize_text(text: str) -> str:
    """Strip padding, and replace full-width digits and typographic signs with ASCII."""
    text = text.strip(PADDING)
    return text if text.isascii() else text.translate(_TO_ASCII)


def find_plain_decimal_marks(text: str) -> str:
    """Return the decimal marks under which normalized `text` is a number without a unit: "", ".", "," or ".,"."""
    return "".join(mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(text))


def split_unit(text: str) -> tuple[str, str]:
    """Split normalized `text` into a plain number and its unit. Return `(text, "")` if it is not such a pair."""
    match = _PREFIXED.fullmatch(text) or _SUFFIXED.fullmatch(text)
    if not match:
        return text, ""
    number, unit = match[1] + match[3], match[2]
    if unit.lower() in _NON_UNIT_SUFFIXES or not find_plain_decimal_marks(number):
        return text, ""
    return number, unit


def _split_symbol(text: str) -> tuple[str, str]:
    """Like `split_unit`, for raw text and only for a percent sign or a currency symbol."""
    text = normalize_text(text)
    number, unit = split_unit(text)
    return (number, unit) if unit == PERCENT or _CURRENCY.fullmatch(unit) else (text, "")


def find_decimal_marks(text: str) -> str:
    """Return the decimal marks under which `parse_number` accepts `text`: "", ".", "," or ".,"."""
    number, _ = _split_symbol(text)
    return find_plain_decimal_marks(number)


def parse_number(text: str, decimal: str) -> float:
    """Parse one number, which may carry a percent sign or a currency symbol.

    Parameters
    ----------
    text : str
        The number as written. Accounting parentheses mean a negative value.
    decimal : {".", ","}
        The decimal mark. The other of the two may group thousands.

    Returns
    -------
    float
        The correctly rounded value, or NaN if `text` is not a number with that decimal mark. "inf" is a number.

    Examples
    --------
    >>> parse_number("5.2%", "."), parse_number("(1.234,50 €)", ","), parse_number("5 kg", ".")
    (0.052, -1234.5, nan)
    """
    number, unit = _split_symbol(text)
    if not _NUMBERS[decimal].fullmatch(number):
        return math.nan
    group = "." if decimal == "," else ","
    number = number.replace(group, "").replace(decimal, ".")
    for pattern, replacement in FLOAT_SYNTAX_REWRITES:
        number = re.sub(pattern, replacement, number)
    return parse_percentage(number) if unit == PERCENT else float(number)


def parse_percentage(number: str) -> float:
    """Return `number`, in the syntax of `float`, divided by 100 with a single rounding (5.2 / 100 != 0.052)."""
    mantissa, _, exponent = number.lower().partition("e")
    if "inf" in mantissa:
        return float(mantissa)
    return float(f"{mantissa}e{int(exponent or 0) - 2}")
