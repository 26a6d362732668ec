"""Splits a range of indices into blocks, which bound the size of temporary arrays."""

from collections.abc import Iterator


def iterate_blocks(length: int, block_size: int) -> Iterator[slice]:
    """Consecutive slices that cover `range(length)`. A `block_size` of 0 counts as 1."""
    step = max(block_size, 1)
    return (slice(start, start + step) for start in range(0, length, step))
