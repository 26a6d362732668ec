"""pandas Period columns, which Parquet stores as integer ordinals, decoded without pandas."""

import json
import re

import numpy as np
import pyarrow as pa

from gaussmix.io.tables.arrays import from_strings

_EXTENSION_NAME = "pandas.period"
_NUMPY_UNITS = {
    "Y": "Y",
    "A": "Y",
    "M": "M",
    "D": "D",
    "h": "h",
    "min": "m",
    "s": "s",
    "ms": "ms",
    "us": "us",
    "ns": "ns",
}
_WEEK_ENDS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def get_period_frequency(field: pa.Field) -> str | None:
    """Return the frequency of a Period column, such as "M" or "Q-DEC", or None for any other column."""
    if isinstance(field.type, pa.ExtensionType) and field.type.extension_name == _EXTENSION_NAME:  # pandas is loaded
        return json.loads(field.type.__arrow_ext_serialize__()).get("freq")
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == _EXTENSION_NAME.encode():
        return json.loads(metadata.get(b"ARROW:extension:metadata", "{}")).get("freq")
    return None


def format_periods(column: pa.Array, frequency: str) -> pa.Array:
    """Return periods as text such as "2024-05" or "2024Q2"."""
    ordinals = (column.storage if isinstance(column, pa.ExtensionArray) else column).to_pylist()
    unit, _, anchor = re.sub("^[0-9]+", "", frequency).partition("-")
    return from_strings([None if ordinal is None else _format_period(ordinal, unit, anchor) for ordinal in ordinals])


def _format_period(ordinal: int, unit: str, anchor: str) -> str:
    if unit in _NUMPY_UNITS:
        return str(np.array(ordinal).astype(f"datetime64[{_NUMPY_UNITS[unit]}]"))
    if unit == "Q":
        return f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}"
    if unit == "W" and anchor in _WEEK_ENDS:
        last_day = np.datetime64("1969-12-28") + np.timedelta64(7 * ordinal + _WEEK_ENDS.index(anchor), "D")
        return f"{last_day - np.timedelta64(6, 'D')}/{last_day}"
    if unit == "B":
        return str(np.busday_offset(np.datetime64("1970-01-01"), ordinal))
    return f"{ordinal} ({unit})"
