"""`gaussmix predict`: label a table's rows with a saved model."""

import argparse
from collections.abc import Mapping

lazy import numpy as np

from gaussmix.cli.arguments import (
    TABLE_HELP,
    Commands,
    add_command,
    add_model_argument,
    add_read_options,
    get_read_keywords,
    parse_input_path,
)
from gaussmix.cli.outputs import add_table_output, check_outputs, is_terminal_output, write_rows
from gaussmix.cli.terminal import print_note, show_progress
lazy from gaussmix.distributions.conversion import as_mixture
lazy from gaussmix.io.labels import iterate_labelled_batches, make_labeller
lazy from gaussmix.io.model_columns import select_given_columns, select_model_columns
lazy from gaussmix.io.models import read_model_file
lazy from gaussmix.io.scale_checks import PercentRescaler, RangeMonitor
lazy from gaussmix.io.table_writers import get_output_format
lazy from gaussmix.io.tables.reader import TableReader
lazy from gaussmix.io.tables.source import ReadOptions

_EXAMPLES = """\
examples:
  gaussmix predict model.json new.csv > labelled.csv
  gaussmix predict model.json new.xlsx --labels labelled.xlsx

Each row is written with its own columns, then its component, that component's
probability and the row's log density. Columns are matched by name."""


def register_command(commands: Commands) -> None:
    summary = "give each row of a table its component under a saved model"
    parser = add_command(commands, "predict", run_predict, summary, _EXAMPLES)
    add_model_argument(parser)
    parser.add_argument("file", type=parse_input_path, metavar="FILE", help=TABLE_HELP)
    add_table_output(parser, "-o", "--labels", "--output")
    parser.add_argument(
        "--columns", metavar="A,B", help="the file's columns in the model's order, if their names differ"
    )
    add_read_options(parser)


def run_predict(options: argparse.Namespace) -> int:
    check_outputs({"--labels": options.labels}, [options.model, options.file])
    output_format = get_output_format(options.labels)
    model, version = read_model_file(options.model)
    mixture = as_mixture(model)
    reader = TableReader(options.file, ReadOptions(**get_read_keywords(options)))
    if options.columns is not None:
        select_given_columns(reader, options.columns, mixture.columns, mixture.n_features)
    elif assumption := select_model_columns(reader, mixture.columns, mixture.n_features):
        print_note(assumption)

    labeller, monitor, rescaler = make_labeller(model), RangeMonitor(mixture), PercentRescaler(mixture, reader)

    def label_samples(X: np.ndarray) -> Mapping[str, np.ndarray]:
        if version == 1:
            X = rescaler.rescale(X)
        monitor.update(X)
        return labeller(X)

    with show_progress("Labelling", enabled=not is_terminal_output(options.labels)) as progress:
        batches = iterate_labelled_batches(reader, label_samples, output_format, progress.set_fraction)
        write_rows(options.labels, batches, reader.source.has_byte_order_mark)
    for text in (*reader.notes, *rescaler.notes):
        print_note(text)
    for warning in monitor.describe_mismatches(reader.measurement_names):  # last, so that they stay in view
        print_note(f"WARNING: {warning}")
    return 0
