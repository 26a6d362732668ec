"""Formats typed Arrow columns as text without loss, for the outputs that lack their type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gaussmix.io.tables.arrays import Column, from_floats, from_strings, to_floats

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_MIN_SCIENTIFIC = 1e10  # Arrow writes a float of this magnitude with an exponent
_MAX_INT64 = 2.0**63


def format_non_scalar(column: Column) -> Column:
    """Convert lists, structs, bytes and extension types, which only Parquet can hold, to text."""
    data_type = column.type
    if not (pa.types.is_nested(data_type) or "binary" in str(data_type) or isinstance(data_type, pa.BaseExtensionType)):
        return column
    try:
        cells = _replace_temporal(column).to_pylist()
    except pa.ArrowNotImplementedError:
        cells = column.to_pylist()
    return from_strings([None if cell is None else str(cell) for cell in cells])


def _replace_temporal(column: Column) -> Column:
    """Cast the timestamps inside a nested column to text, because Python's datetime has no nanoseconds."""

    def replace_type(data_type: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(data_type):
            return pa.struct([field.with_type(replace_type(field.type)) for field in data_type])
        if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
            return pa.large_list(replace_type(data_type.value_type))
        return pa.string() if pa.types.is_temporal(data_type) and not pa.types.is_duration(data_type) else data_type

    return column.cast(replace_type(column.type))


def format_large_floats(column: Column) -> Column:
    """Write integer-valued floats in full, so that a barcode does not become 4.006381333931e+12."""
    extremes = pc.min_max(column).as_py().values()
    if not any(abs(extreme or 0) >= _MIN_SCIENTIFIC for extreme in extremes):
        return column
    values = to_floats(column)
    is_large_integer = (
        (values == np.floor(values)) & (np.abs(values) >= _MIN_SCIENTIFIC) & (np.abs(values) < _MAX_INT64)
    )
    integers = from_floats(np.where(is_large_integer, values, np.nan)).cast(pa.int64())
    return pc.coalesce(integers.cast(pa.string()), column.cast(pa.string()))


def format_temporal(column: Column) -> Column:
    """Return dates, times and timestamps in ISO 8601, and durations as hours:minutes:seconds."""
    if not pa.types.is_duration(column.type):
        return column.cast(pa.string())
    ticks_per_second = TICKS_PER_SECOND[column.type.unit]
    durations = column.cast(pa.int64()).to_pylist()
    return from_strings([None if ticks is None else _format_duration(ticks, ticks_per_second) for ticks in durations])


def _format_duration(ticks: int, ticks_per_second: int) -> str:
    total_seconds, fraction = divmod(abs(ticks), ticks_per_second)
    total_minutes, seconds = divmod(total_seconds, 60)
    hours, minutes = divmod(total_minutes, 60)
    digit_count = len(str(ticks_per_second)) - 1
    decimals = f".{fraction:0{digit_count}}".rstrip("0") if fraction else ""
    return f"{'-' if ticks < 0 else ''}{hours:02}:{minutes:02}:{seconds:02}{decimals}"
