"""`gaussmix sample`: draw rows from a saved model."""

import argparse
from collections.abc import Iterator

lazy import numpy as np
lazy import pyarrow as pa

from gaussmix.cli.arguments import (
    Commands,
    add_command,
    add_model_argument,
    parse_non_negative_integer,
    parse_positive_integer,
)
from gaussmix.cli.outputs import add_table_output, check_outputs, is_terminal_output, write_rows
from gaussmix.cli.terminal import ProgressLine, show_progress
lazy from gaussmix.distributions.conversion import as_mixture
lazy from gaussmix.distributions.mixture import Mixture
lazy from gaussmix.io.models import load
lazy from gaussmix.io.table_writers import get_output_format
lazy from gaussmix.io.tables.arrays import from_numpy
lazy from gaussmix.io.tables.columns import make_default_name, make_unique_names

_BATCH_VALUES = 1 << 19

_EXAMPLES = """\
examples:
  gaussmix sample model.json -n 1000 > synthetic.csv
  gaussmix sample model.json -n 1000000 --seed 1 --component -o synthetic.parquet"""


def register_command(commands: Commands) -> None:
    summary = "draw rows at random from a saved model"
    parser = add_command(commands, "sample", run_sample, summary, _EXAMPLES)
    add_model_argument(parser)
    parser.add_argument("-n", "--rows", type=parse_positive_integer, required=True, metavar="N", help="how many rows")
    parser.add_argument(
        "--seed", type=parse_non_negative_integer, metavar="S", help="the same seed gives the same rows"
    )
    parser.add_argument(
        "--component", action="store_true", help="add the component that each row came from (-1 for noise)"
    )
    add_table_output(parser, "-o", "--output")


def run_sample(options: argparse.Namespace) -> int:
    check_outputs({"--output": options.output}, [options.model])
    get_output_format(options.output, options.rows)
    mixture = as_mixture(load(options.model))
    with show_progress("Sampling", enabled=not is_terminal_output(options.output)) as progress:
        write_rows(options.output, _draw_batches(mixture, options, progress))
    return 0


def _draw_batches(mixture: Mixture, options: argparse.Namespace, progress: ProgressLine) -> Iterator[pa.Table]:
    rng = np.random.default_rng(options.seed)
    feature_names = list(mixture.columns or map(make_default_name, range(mixture.n_features)))
    names = make_unique_names([*feature_names, "component"] if options.component else feature_names)
    batch_size = max(1, _BATCH_VALUES // mixture.n_features)
    for start in range(0, options.rows, batch_size):
        X, labels = mixture.sample_with_labels(min(batch_size, options.rows - start), rng)
        columns = [*X.T, labels] if options.component else list(X.T)
        yield pa.Table.from_arrays([from_numpy(column) for column in columns], names=names)
        progress.set_fraction((start + batch_size) / options.rows)
