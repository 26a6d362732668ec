"""`gaussmix outliers`: score and flag the unusual rows of a table."""

import argparse
from collections import Counter

lazy import numpy as np

from gaussmix.cli.arguments import (
    Commands,
    add_column_options,
    add_command,
    add_read_options,
    get_read_keywords,
)
from gaussmix.cli.model_options import parse_count_or_auto
from gaussmix.cli.outputs import add_table_output, check_outputs, is_terminal_output, write_rows
from gaussmix.cli.terminal import print_note, show_progress
lazy from gaussmix.distributions.number_formats import format_count
lazy from gaussmix.estimators.outlier_detector import GaussianMixtureOutlierDetector
lazy from gaussmix.io.fit_messages import mark_options_in_errors
lazy from gaussmix.io.labels import iterate_labelled_batches
lazy from gaussmix.io.messages import quote_text
lazy from gaussmix.io.table_writers import get_output_format
lazy from gaussmix.io.tables import Chunks, open_chunks

_MAX_TRAINING_VALUES, _MIN_TRAINING_ROWS = 4_000_000, 10_000  # a streamed table is subsampled, to bound memory
_MAX_CONTAMINATION = 0.5
_MAX_LISTED_COLUMNS = 3

_EXAMPLES = """\
examples:
  gaussmix outliers orders.xlsx -o checked.xlsx
  gaussmix outliers readings.csv --contamination 2% --exclude year > scored.csv

Each row is written with its own columns, then outlier_score (positive for an outlier), is_outlier,
and the unusual_column whose value the row's other values least predict, with its z_score."""


def register_command(commands: Commands) -> None:
    summary = "score and flag the unusual rows of a table"
    parser = add_command(commands, "outliers", run_outliers, summary, _EXAMPLES)
    add_column_options(parser)
    add_table_output(parser, "-o", "--output")
    parser.add_argument(
        "--contamination",
        type=_parse_contamination,
        default="auto",
        metavar="FRACTION|auto",
        help="the fraction of rows to flag, such as 0.02 or 2%% (default: auto)",
    )
    parser.add_argument(
        "-k",
        "--components",
        type=parse_count_or_auto,
        default="auto",
        metavar="N|auto",
        help="how many components the ordinary rows have (default: auto)",
    )
    add_read_options(parser)


def _parse_contamination(text: str) -> float | str:
    try:
        fraction = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 < fraction <= _MAX_CONTAMINATION:
            return fraction
    except ValueError:
        if text.lower() == "auto":
            return "auto"
    raise argparse.ArgumentTypeError(f"{text!r} is neither auto nor a fraction above 0 and up to {_MAX_CONTAMINATION}")


def run_outliers(options: argparse.Namespace) -> int:
    check_outputs({"--output": options.output}, [options.file])
    get_output_format(options.output)
    with show_progress("Reading", enabled=not is_terminal_output(options.output)) as progress:
        keywords = get_read_keywords(options)
        with open_chunks(
            options.file, options.columns, exclude=options.exclude, progress=progress.set_fraction, **keywords
        ) as chunks:
            output_format = get_output_format(options.output, chunks.n_rows)
            progress.set_task("Fitting")
            scorer = _RowScorer(_fit_detector(chunks, options), chunks.columns)
        progress.set_task("Scoring")
        batches = iterate_labelled_batches(chunks.reader, scorer.score_rows, output_format, progress.set_fraction)
        write_rows(options.output, batches, chunks.reader.source.has_byte_order_mark)
    for text in (*chunks.notes, scorer.describe_outliers(chunks.n_rows)):
        print_note(text)
    return 0


def _fit_detector(chunks: Chunks, options: argparse.Namespace) -> GaussianMixtureOutlierDetector:
    max_rows = max(_MIN_TRAINING_ROWS, _MAX_TRAINING_VALUES // len(chunks.columns))
    X = chunks.sample(max_rows) if chunks.table is None else chunks.table.values
    with mark_options_in_errors():
        return GaussianMixtureOutlierDetector(options.contamination, n_components=options.components).fit(X)


class _RowScorer:
    """Computes the added columns, and counts the outliers by their most unusual column."""

    def __init__(self, detector: GaussianMixtureOutlierDetector, feature_names: tuple[str, ...]) -> None:
        self._detector, self._feature_names = detector, np.array(feature_names, object)
        self._counts = Counter[str]()

    def score_rows(self, X: np.ndarray) -> dict[str, np.ndarray]:
        """A row with no measurement has no score, and is not flagged."""
        is_empty = np.isnan(X).all(axis=1)
        scores = np.where(is_empty, np.nan, -self._detector.decision_function(X))
        z_scores = self._detector.explain(X)
        features = np.nan_to_num(np.abs(z_scores), nan=-1.0).argmax(axis=1)
        names, is_outlier = np.where(is_empty, "", self._feature_names[features]), scores > 0
        self._counts.update(names[is_outlier])
        return {
            "outlier_score": scores,
            "is_outlier": is_outlier,
            "unusual_column": names,
            "z_score": z_scores[np.arange(len(X)), features],
        }

    def describe_outliers(self, n_rows: int) -> str:
        count = self._counts.total()
        text = f"Flagged {count:,} of {format_count(n_rows, 'row')} ({count / n_rows:.1%})"
        if count == 0 or len(self._feature_names) == 1:
            return f"{text}."
        columns = (f"{quote_text(name)} ({n:,})" for name, n in self._counts.most_common(_MAX_LISTED_COLUMNS))
        return f"{text}, most often for {', '.join(columns)}."
