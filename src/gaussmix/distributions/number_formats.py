"""Formats numbers for summaries and messages."""

import math

import numpy as np

_MAX_DECIMALS, _MAX_FIXED_POINT = 7, 1e13


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_weight(weight: float) -> str:
    return f"{weight:.2g}" if 0 < weight < 0.001 else f"{weight:.3f}"


def format_percent(weight: float) -> str:
    return f"{weight:.1%}" if weight >= 0.01 else f"{100 * weight:.2g}%"


def format_at_scale(values: np.ndarray, scale: float, n_digits: int = 3) -> list[str]:
    """Format all `values` alike, down to significant digit `n_digits` of `scale`."""
    largest = max(float(np.abs(values).max(initial=0.0)), scale) or 1.0
    decimals = n_digits - 1 - math.floor(math.log10(max(scale, largest / _MAX_FIXED_POINT)))
    if decimals <= _MAX_DECIMALS and largest < _MAX_FIXED_POINT:
        return [f"{value:z.{max(0, decimals)}f}" for value in values]
    return [f"{value:z.{max(0, math.floor(math.log10(largest)) + decimals)}e}" for value in values]
