"""Reads numeric tables from files.

A `Source` turns one file format into blocks of cells. A `TableReader` parses those blocks and selects the
measurement columns. `read_table` concatenates the result and `open_chunks` streams it, so the two always agree.
"""

from gaussmix.io.tables.chunks import Chunks, open_chunks
from gaussmix.io.tables.table import Table, parse_text, read_table

__all__ = ["Chunks", "Table", "open_chunks", "parse_text", "read_table"]
