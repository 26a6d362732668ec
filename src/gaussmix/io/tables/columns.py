"""Names columns, and finds them by name or index."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from gaussmix.io.messages import format_names
from gaussmix.io.number_grammar import PADDING

type Selection = Sequence[str | int] | str | int

MAX_LISTED_COLUMNS = 30

_MAX_COMMAS_IN_NAME = 3


def make_default_name(index: int) -> str:
    return f"column{index + 1}"


def are_default_names(names: Iterable[str]) -> bool:
    return all(re.fullmatch(r"column[0-9]+", name) for name in names)


def make_column_names(header: Sequence[str] | None, column_count: int) -> list[str]:
    """Return a distinct name for each of `column_count` columns: a second "x" becomes "x_2"."""
    single_lines = [re.sub(r"(?<!\s)\s*[\r\n]\s*", " ", cell.strip(PADDING)) for cell in header or [""] * column_count]
    names = [unicodedata.normalize("NFC", name) for name in single_lines]
    return make_unique_names([name or make_default_name(index) for index, name in enumerate(names)])


def make_unique_names(names: Sequence[str]) -> list[str]:
    original_names = set(names)
    unique_names: dict[str, None] = {}
    for name in names:
        candidate, suffix = name, 1
        while candidate in unique_names or (suffix > 1 and candidate in original_names):
            suffix += 1
            candidate = f"{name}_{suffix}"
        unique_names[candidate] = None
    return list(unique_names)


def find_columns(selection: Selection, names: list[str]) -> list[int]:
    """Return the indices of columns given by name, by index from 0, or by digits that count from 1."""
    if isinstance(selection, str) and not _find_matches(selection, names):
        selection = _split_names(selection, names)
    selectors = [selection] if isinstance(selection, str | int) else selection
    indices_by_name: dict[str | int, int] = {name: index for index, name in enumerate(names)}
    indices = [indices_by_name[key] if key in indices_by_name else _find_column(key, names) for key in selectors]
    if len(set(indices)) < len(indices):
        duplicate = next(index for index in indices if indices.count(index) > 1)
        raise ValueError(f"The column {names[duplicate]!r} is named twice.")
    return indices


def has_column(name: str, names: list[str]) -> bool:
    return name in names or bool(_find_matches(name, names))


def _split_names(text: str, names: list[str]) -> list[str]:
    """Split at commas, except those inside a name such as "Weight, kg"."""
    tokens, selectors = text.split(","), []
    while tokens:
        lengths = range(min(len(tokens), _MAX_COMMAS_IN_NAME + 1), 1, -1)
        length = next((n for n in lengths if _find_matches(",".join(tokens[:n]), names)), 1)
        selectors.append(",".join(tokens[:length]).strip())
        del tokens[:length]
    return [selector for selector in selectors if selector]


def _find_matches(name: str, names: list[str]) -> list[int]:
    """Return the indices that match exactly, or else in any letter case, or else with any spacing."""
    for normalize in (str, _fold_case, _fold_spacing):
        key = normalize(name)
        if indices := [index for index, other in enumerate(names) if normalize(other) == key]:
            return indices
    return []


def _fold_case(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()


def _fold_spacing(name: str) -> str:
    return re.sub(r"[\s_.]+", " ", _fold_case(name)).strip()


def _find_column(selector: str | int, names: list[str]) -> int:
    if not isinstance(selector, str):
        if not -len(names) <= selector < len(names):
            raise ValueError(f"There is no column at index {selector}: the table has {len(names)}.")
        return int(selector) % len(names)
    indices = _find_matches(selector, names)
    if len(indices) > 1:
        raise ValueError(
            f"{selector!r} could be any of {format_names([names[j] for j in indices])}. Give the exact name."
        )
    if indices:
        return indices[0]
    if selector.isdecimal() and 1 <= int(selector) <= len(names):
        return int(selector) - 1
    raise ValueError(f"There is no column {selector!r}. The columns are {format_names(names, MAX_LISTED_COLUMNS)}.")
