"""The guard against formula injection, for text that a spreadsheet will open or paste."""

import re
from typing import overload

lazy import pyarrow as pa
lazy import pyarrow.compute as pc

lazy from gaussmix.io.tables.arrays import is_text, try_cast

# The patterns are valid both in Python's `re` (with re.ASCII) and in Arrow's RE2.
_FORMULA = "[\\s\\x00\u00a0\u3000]*[=+\\-@＝＋－＠]"
# Only operator characters, or a signed number with a short unit: neither can call a function or refer to a cell.
_NUMBER = r"[$€£¥]?[0-9.,\s]*[0-9][.,]?(?:[eE][+-]?[0-9]+)?\s*[%°$€£¥]?[A-Za-z]{0,4}"
_INERT = rf"\s*(?:[-+=@]+|[+-](?:{_NUMBER}|(?i:inf|infinity|nan)))\s*$"


@overload
def escape_formulas(text: str, *, reversible: bool = False) -> str: ...
@overload
def escape_formulas(text: pa.Array | pa.ChunkedArray, *, reversible: bool = False) -> pa.Array | pa.ChunkedArray: ...
def escape_formulas(
    text: str | pa.Array | pa.ChunkedArray, *, reversible: bool = False
) -> str | pa.Array | pa.ChunkedArray:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula.

    Parameters
    ----------
    text : str, pyarrow.Array or pyarrow.ChunkedArray
        One cell or a column. A column that is not of a string type is returned unchanged.
    reversible : bool
        Also escape text that is already escaped, so that `unescape_formula` is an exact inverse.

    Examples
    --------
    >>> escape_formulas("=1+1"), escape_formulas("-5 kg")
    ("'=1+1", '-5 kg')
    """
    prefix = "^'*" if reversible else "^"
    if isinstance(text, str):
        return f"'{text}" if _is_formula(text, prefix) else text
    if not is_text(text) or try_cast(text) is not None:  # casting numbers is cheaper than matching them
        return text
    is_formula = pc.match_substring_regex(text, prefix + _FORMULA)
    if not pc.any(is_formula).as_py():
        return text
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, prefix + _INERT))
    return pc.if_else(is_formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unescape_formula(text: str) -> str:
    """Invert `escape_formulas(text, reversible=True)`."""
    return text[1:] if _is_formula(text, "^'+") else text


def _is_formula(text: str, prefix: str) -> bool:
    return bool(re.match(prefix + _FORMULA, text, re.ASCII)) and not re.match(prefix + _INERT, text, re.ASCII)
