"""Writes batches of rows as CSV, TSV, xlsx or Parquet."""

import codecs
import csv
import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Literal

import pyarrow as pa
import pyarrow.csv
lazy import pyarrow.parquet

from gaussmix.extras import require
from gaussmix.io.atomic import write_atomically
from gaussmix.io.cell_text import format_large_floats, format_non_scalar, format_temporal
from gaussmix.io.formulas import escape_formulas
from gaussmix.io.tables.arrays import Column
lazy from gaussmix.io.xlsx_writer import check_sheet_size, write_xlsx

type OutputFormat = Literal["csv", "tsv", "xlsx", "parquet"]

_FORMATS_BY_SUFFIX: dict[str, OutputFormat] = {
    "": "csv",
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".xlsx": "xlsx",
    ".parquet": "parquet",
    ".pq": "parquet",
}


def get_output_format(path: str | os.PathLike[str], n_rows: int = 0) -> OutputFormat:
    """Return the format of a path's suffix. Raise if it cannot hold `n_rows`, so call this before long work."""
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS_BY_SUFFIX:
        raise ValueError(f"Cannot write a {suffix} table. End {os.fspath(path)} with .csv, .tsv, .xlsx or .parquet.")
    if _FORMATS_BY_SUFFIX[suffix] == "xlsx":
        require("xlsxwriter", extra="excel")
        check_sheet_size(n_rows, 0)
    return _FORMATS_BY_SUFFIX[suffix]


def write_table(path: str | os.PathLike[str], batches: Iterable[pa.Table], *, byte_order_mark: bool = False) -> None:
    """Write tables of one schema in the format of the suffix. A failure leaves `path` as it was.

    `byte_order_mark` applies to CSV and TSV, where it makes Excel read the file as UTF-8.
    """
    output_format = get_output_format(path)
    with write_atomically(path) as temporary, temporary.open("wb") as stream:
        write_batches(stream, output_format, batches, byte_order_mark=byte_order_mark)


def write_batches(
    stream: IO[bytes], output_format: OutputFormat, batches: Iterable[pa.Table], *, byte_order_mark: bool = False
) -> None:
    if output_format == "xlsx":
        write_xlsx(stream, batches)
    elif output_format == "parquet":
        _write_parquet(stream, batches)
    else:
        _write_text(stream, batches, "\t" if output_format == "tsv" else ",", byte_order_mark)


def _write_text(stream: IO[bytes], batches: Iterable[pa.Table], separator: str, byte_order_mark: bool) -> None:
    for index, batch in enumerate(batches):
        if index == 0:
            header = io.StringIO()
            csv.writer(header, delimiter=separator, lineterminator="\n").writerow(
                map(escape_formulas, batch.column_names)
            )
            stream.write((codecs.BOM_UTF8 if byte_order_mark else b"") + header.getvalue().encode())
        prepared = pa.Table.from_arrays(list(map(_prepare_text_column, batch.columns)), names=batch.column_names)
        try:
            stream.write(_encode_rows(prepared, separator, "none"))
        except pa.ArrowInvalid:  # a cell needs quotes, and Arrow quotes all text or none
            stream.write(_encode_rows(prepared, separator, "needed"))


def _prepare_text_column(column: Column) -> Column:
    if pa.types.is_float64(column.type):
        return format_large_floats(column)
    if pa.types.is_duration(column.type):  # Arrow would write a count of ticks with no unit
        return format_temporal(column)
    return escape_formulas(format_non_scalar(column))


def _encode_rows(batch: pa.Table, separator: str, quoting_style: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting_style)
    pyarrow.csv.write_csv(batch, sink, options)
    return sink.getvalue()


def _write_parquet(stream: IO[bytes], batches: Iterable[pa.Table]) -> None:
    remaining = iter(batches)
    first = next(remaining)
    dictionary_columns = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with pyarrow.parquet.ParquetWriter(stream, first.schema, use_dictionary=dictionary_columns) as writer:
        writer.write_table(first)
        for batch in remaining:
            writer.write_table(batch)
