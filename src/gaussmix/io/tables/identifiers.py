"""Detects numeric columns that label rows instead of measuring them, from a column's name and values together."""

import re
from dataclasses import dataclass

import numpy as np

from gaussmix.io.tables.arrays import Column, count_matches, is_text

_MIN_NUMBERED_ROWS = 8  # fewer values may be 1, 2, 3 by chance
# YYYYMMDD, and spreadsheet serial dates from 1954 to 2064.
_DATE_RANGES = ((1500_01_01, 2200_12_31), (20_000, 60_000))

# The patterns below match names as lowercase words, so "CustomerID" and "customer_id" are both "customer id".
_ROW_NUMBER_NAME = re.compile(r"no|nr|num|n°|№|#|s ?no|obs|case|record")
_INDEX_NAME = re.compile(r"idx|index|row|row ?(?:no|num|number|id|name)s?")
_DATE_NAME = re.compile(r"datum|fecha|(?:.* )?(?<!to )date|date .*")
# A quantity or a unit overrides every rule on codes: "account balance", "lines of code", "pipe ID (mm)".
_QUANTITY_NAME = re.compile(
    r"\b(?:of|per|count|total|sum|mean|avg|average|amount|balance|price|cost|value|rate|size|age|length|height|weight"
    r"|mass|depth|speed|temp|temperature|pressure|humidity|direction|bearing|score|mm|cm|km|kg|deg|usd|eur)\b"
)
_NUMBER_WORD = "(?:no|nr|num|nbr|number|nummer|numero|n°|№|#)"
_ENTITY = (
    "(?:account|acct|konto|invoice|rechnungs|order|receipt|ticket|transaction|reference|ref|serial|customer|client|kunden"
    "|member|employee|staff|student|patient|subject|policy|contract|claim|card|tracking|part|item|article|artikel"
    "|product|batch|lot|store|registration|licen[cs]e|passport|social security|routing|po|id)"
)


@dataclass(frozen=True)
class _CodeRule:
    """A column holds `content` if its name ends with `name_pattern` and its integers have such digit counts."""

    content: str
    name_pattern: str
    min_digits: int = 1
    max_digits: int = 40
    needs_fixed_length: bool = False

    def matches_name(self, words: str) -> bool:
        return bool(re.search(rf"(?:^| )(?:{self.name_pattern})(?: [0-9]+)?$", words))


_CODE_RULES = (
    _CodeRule("postcodes", "zip|zip ?code|post ?code|postal|postal ?code|pin ?code|plz|postleitzahl|cep", 3, 9),
    _CodeRule(
        "phone numbers", f"(?:phone|telephone|telefon|tel|cellphone|mobile|fax|contact|msisdn)(?: ?{_NUMBER_WORD})?", 7
    ),
    _CodeRule("identifiers", f"id|uid|identifier|{_ENTITY}id|(?:user|sample|movie|session)id"),
    _CodeRule("identifiers", f"(?:sku|ean|upc|gtin|isbn|barcode|ssn|mrn|imei|fips)(?: ?{_NUMBER_WORD})?", 3),
    _CodeRule("identifiers", f"{_ENTITY} ?(?:{_NUMBER_WORD}|key)|{_NUMBER_WORD} {_ENTITY}", 3),
    _CodeRule(
        "identifiers",
        "account|acct|konto|invoice|order|ticket|ref|reference|serial|customer",
        5,
        needs_fixed_length=True,
    ),
    _CodeRule("codes", f"code|{_ENTITY}code"),
)


def _split_words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[A-Za-z])(?=[0-9#])", " ", name)
    return " ".join(re.findall(r"(?:[^\W_]|[°№#])+", spaced.lower()))


class IdentifierDetector:
    """Accumulates statistics of one column, block by block."""

    def __init__(self, name: str) -> None:
        self._words = _split_words(name)
        self._is_quantity = bool(_QUANTITY_NAME.search(self._words))
        self._has_date_name = bool(_DATE_NAME.fullmatch(self._words))
        self._rules = [] if self._is_quantity else [rule for rule in _CODE_RULES if rule.matches_name(self._words)]
        self._are_integers = self._are_distinct = self._are_increasing = True
        self._has_leading_zeros = self._has_missing = False
        self._count, self._minimum, self._maximum = 0, np.inf, -np.inf
        self._min_positive = np.inf

    def update(self, values: np.ndarray, cells: Column) -> None:
        """Add a block's parsed values, and its cells, which show leading zeros if they are text."""
        if not (self._are_distinct or self._rules or self._has_leading_zeros or self._has_date_name):
            return  # no later value can change the classification
        if not self._are_integers or not self._are_integer_values(values[:16]) or not self._are_integer_values(values):
            self._are_integers = False
            return
        if (is_missing := np.isnan(values)).any():
            self._has_missing, values = True, values[~is_missing]
        if not len(values):
            return
        if not self._count and is_text(cells) and not self._is_quantity:
            is_zero_padded = count_matches(cells, r"^\s*0+[1-9][0-9]*\s*$") > 0
            self._has_leading_zeros = is_zero_padded and not count_matches(cells, r"[0-9][.,]|-[0-9]")
        if self._are_distinct:
            is_increasing = bool(values[0] > self._maximum and (np.diff(values) > 0).all())
            self._are_increasing &= is_increasing
            self._are_distinct = is_increasing or len(np.unique(values)) == len(values)
        self._count += len(values)
        self._minimum, self._maximum = min(self._minimum, values.min()), max(self._maximum, values.max())
        if self._rules:
            self._min_positive = values.min(where=values > 0, initial=self._min_positive)

    @staticmethod
    def _are_integer_values(values: np.ndarray) -> bool:
        return not (np.floor(values) < values).any()  # NaN compares false

    def classify(self) -> str:
        """Return what the column holds, or "" if it may be a measurement."""
        if not self._are_integers or not self._count:
            return ""
        is_in_date_range = any(low <= self._minimum and self._maximum <= high for low, high in _DATE_RANGES)
        if is_in_date_range and self._has_date_name:
            return "dates"
        if self._are_distinct and not self._has_missing:
            is_range = self._minimum in (0, 1) and self._maximum - self._minimum + 1 == self._count
            is_named_counter = _ROW_NUMBER_NAME.fullmatch(self._words) and self._are_increasing and self._count > 2
            if (is_range and self._count >= _MIN_NUMBERED_ROWS) or is_named_counter:
                return "row numbers"
            if _INDEX_NAME.fullmatch(self._words):
                return "identifiers"
        if rule := next(filter(self._matches_values, self._rules), None):
            return rule.content
        return "codes with leading zeros" if self._has_leading_zeros else ""

    def _matches_values(self, rule: _CodeRule) -> bool:
        if self._minimum < -1 or self._maximum < 1:  # -1 and 0 often mean "unknown"
            return False
        shortest, longest = len(f"{self._min_positive:.0f}"), len(f"{self._maximum:.0f}")
        if rule.needs_fixed_length and shortest != longest:
            return False
        return rule.min_digits <= shortest and longest <= rule.max_digits

    def classify_alphanumeric(self, cells: Column) -> str:
        """Return what a column of integers and cells such as C5363 or 95828-1234 holds, or "" if they are errors."""
        if not self._rules or not self._are_integers or count_matches(cells, r"^\s*-?[0-9]*[.,][0-9]+\s*$"):
            return ""
        rule = self._rules[0]
        return rule.content if count_matches(cells, f"[0-9]{{{rule.min_digits}}}") else ""
