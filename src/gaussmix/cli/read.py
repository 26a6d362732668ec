"""`gaussmix read`: read numbers from screenshots."""

import argparse
import csv
import json
import math
import os
import sys
from collections import Counter
from pathlib import Path
from typing import NotRequired, TypedDict

from gaussmix.cli.arguments import Commands, add_command, expand_wildcards
from gaussmix.cli.terminal import print_note
from gaussmix.inference.tables import escape_control_characters
from gaussmix.io.formulas import escape_formulas
from gaussmix.io.number_grammar import DECIMAL_MARKS_BY_NAME
lazy from gaussmix.digits import ReaderModel, Reading, load_model, read, read_glyph
lazy from gaussmix.digits.images import list_image_files
lazy from gaussmix.digits.labels import MISSING_TESSERACT_NOTE
lazy from gaussmix.distributions.number_formats import format_count

type Rows = list[list[str | float | None]]
type _OptionalModel = ReaderModel | None  # evaluated lazily, so that --help does not import the reader

_REJECTED = "?"

_EXAMPLES = """\
A cell that is text, or too unclear to trust, is printed as ? (null in JSON).
Headers and row labels are read if Tesseract is installed.

examples:
  gaussmix read screenshot.png
  gaussmix read screenshot.png --csv --numbers > table.csv
  gaussmix read *.png --json
  gaussmix read --glyphs unlabelled/ --model mine.npz"""


class _Settings(TypedDict):
    """The arguments common to `read` and `read_glyph`, whose defaults differ."""

    model: _OptionalModel
    classifier: NotRequired[str]
    min_confidence: NotRequired[float]


def register_command(commands: Commands) -> None:
    summary = "read a table of numbers from a screenshot"
    parser = add_command(commands, "read", run_read, summary, _EXAMPLES)
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="an image file, or a directory of them")
    formats = parser.add_mutually_exclusive_group()
    for name, text in (
        ("tsv", "tab-separated (the default)"),
        ("csv", "comma-separated"),
        ("json", "{file name: cells}"),
    ):
        formats.add_argument(f"--{name}", dest="format", action="store_const", const=name, help=text)
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--numbers", action="store_true", help="print values: -1234.5 for (1,234.50), 0.12 for 12%%")
    shown.add_argument("--details", action="store_true", help="print JSON with values, confidence, boxes and labels")
    shown.add_argument("--glyphs", action="store_true", help="each image is one glyph: print its name and character")
    parser.add_argument(
        "--decimal", choices=DECIMAL_MARKS_BY_NAME, metavar="point|comma", help="the decimal mark (default: by column)"
    )
    parser.add_argument("--model", type=os.path.expanduser, metavar="FILE", help="a model from train-reader")
    parser.add_argument(
        "--classifier", choices=["gaussian", "neighbors", "both"], help="default: gaussian, or both with --glyphs"
    )
    parser.add_argument("--min-confidence", type=float, metavar="P", help="reject less confident cells (default: 0.9)")
    parser.set_defaults(format="tsv")


def run_read(options: argparse.Namespace) -> int:
    """Read every image. One that fails is reported and does not stop the others; the exit status is then 1."""
    if not 0 <= (options.min_confidence or 0) <= 1:
        raise ValueError(f"--min-confidence must be from 0 to 1; got {options.min_confidence}.")
    settings = _Settings(model=load_model(options.model) if options.model else None)
    if options.classifier:
        settings["classifier"] = options.classifier
    if options.min_confidence is not None:
        settings["min_confidence"] = options.min_confidence
    characters: dict[str, str | None] = {}
    readings: dict[str, Reading] = {}
    has_failed = False
    for name, path in _collect_images(options.images).items():
        try:
            if options.glyphs:
                characters[name], _ = read_glyph(path, **settings)
            else:
                readings[name] = read(path, decimal=DECIMAL_MARKS_BY_NAME.get(options.decimal), **settings)
        except (OSError, ValueError) as error:
            print_note(f"gaussmix: {path}: {error.strerror}." if isinstance(error, OSError) else f"gaussmix: {error}")
            has_failed = True
    if options.glyphs:
        _print_characters(characters, options.format)
    else:
        _print_readings(readings, options)
    return int(has_failed or not all(readings.values()))


def _collect_images(arguments: list[str]) -> dict[str, Path]:
    """Return the image paths by file name, or by path where names repeat."""
    paths: list[Path] = []
    for path in map(Path, expand_wildcards(arguments)):
        if not (files := list_image_files(path) if path.is_dir() else [path]):
            raise ValueError(f"The directory {path} contains no images.")
        paths += files
    name_counts = Counter(path.name for path in set(paths))
    return {path.name if name_counts[path.name] == 1 else str(path): path for path in paths}


def _print_characters(characters: dict[str, str | None], output_format: str) -> None:
    if output_format == "json":
        print(json.dumps(characters))
        return
    rows: Rows = []
    for name, character in characters.items():
        path = name if escape_formulas(name) == name else f"./{name}"  # unlike an apostrophe, ./ keeps the path valid
        rows.append([escape_control_characters(path), character])
    _write_tables([rows], output_format)


def _print_readings(readings: dict[str, Reading], options: argparse.Namespace) -> None:
    is_json = options.format == "json" or options.details
    tables = {}
    for name, reading in readings.items():
        rows: Rows = _list_values(reading) if options.numbers else [[*row] for row in reading.cells]
        tables[name] = rows if is_json else _insert_labels(rows, reading)
        for message in _list_messages(reading, tables[name], options):
            print_note(f"{name}: {message}")
    if options.details:
        print(json.dumps({name: _get_details(reading) for name, reading in readings.items()}))
    elif is_json:
        print(json.dumps(tables))
    else:
        _write_tables([rows for rows in tables.values() if rows], options.format)


def _list_values(reading: Reading) -> Rows:
    def convert_cell(text: str | None, number: float) -> str | float | None:
        if not math.isfinite(number):
            return "" if text == "" else None
        return int(number) if number.is_integer() and abs(number) < 2**53 else number

    rows = zip(reading.cells, reading.numbers.tolist(), strict=True)
    return [list(map(convert_cell, texts, numbers, strict=True)) for texts, numbers in rows]


def _insert_labels(rows: Rows, reading: Reading) -> Rows:
    """Put the row labels in their column, and the header in place of the title and header rows."""
    if reading.row_labels and reading.label_column is not None:
        for row, label in zip(rows, reading.row_labels, strict=True):
            if label and row[reading.label_column] is None:
                row[reading.label_column] = escape_formulas(escape_control_characters(label))
    if not reading.header:
        return rows
    return [
        [escape_formulas(escape_control_characters(name)) for name in reading.header],
        *rows[reading.header_row_count :],
    ]


def _get_details(reading: Reading) -> dict[str, object]:
    numbers = [[number if math.isfinite(number) else None for number in row] for row in reading.numbers.tolist()]
    fields = "confidence", "boxes", "doubtful", "header", "row_labels", "header_row_count", "label_column"
    return {"cells": reading.cells, "numbers": numbers} | {field: getattr(reading, field) for field in fields}


def _list_messages(reading: Reading, rows: Rows, options: argparse.Namespace) -> list[str]:
    if not reading:
        return ["no numbers found."]
    shows_values, shows_labels = options.numbers or options.details, options.format != "json" or options.details
    messages = [text for text in reading.notes if (shows_labels if text == MISSING_TESSERACT_NOTE else shows_values)]
    if rejected_count := sum(row.count(None) for row in rows):
        messages.append(f"{format_count(rejected_count, 'cell')} rejected as text or unclear.")
    return messages


def _write_tables(tables: list[Rows], output_format: str) -> None:
    writer = csv.writer(sys.stdout, delimiter="\t" if output_format == "tsv" else ",", lineterminator="\n")
    for index, rows in enumerate(tables):
        if index:
            print()
        writer.writerows([_REJECTED if cell is None else cell for cell in row] for row in rows)
