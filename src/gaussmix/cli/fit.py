"""`gaussmix fit`: from a table to a mixture, a summary and any output files."""

import argparse
import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

lazy from numpy.typing import ArrayLike

from gaussmix.cli.arguments import (
    Commands,
    add_column_options,
    add_command,
    add_read_options,
    get_read_keywords,
    parse_non_negative_integer,
    parse_positive_integer,
)
from gaussmix.cli.model_options import add_model_options, get_fit_keywords
from gaussmix.cli.outputs import STANDARD_STREAM, check_outputs, is_terminal_output, parse_output_path, write_rows
from gaussmix.cli.terminal import format_message, print_note, show_progress
from gaussmix.extras import require
lazy from gaussmix.cli.executors import Executor, open_executor
lazy from gaussmix.cli.summary import create_summary, make_json_summary
lazy from gaussmix.distributions.mixture import Mixture
lazy from gaussmix.distributions.validation import Samples
lazy from gaussmix.fitting.api import fit
lazy from gaussmix.fitting.result import FitResult, Progress
lazy from gaussmix.inference.bootstrap import BootstrapResult, bootstrap
lazy from gaussmix.inference.resampling import as_resample_count
lazy from gaussmix.inference.summary import Summary
lazy from gaussmix.io.atomic import write_atomically
lazy from gaussmix.io.fit_messages import describe_weight_type, mark_options_in_errors
lazy from gaussmix.io.known_labels import read_known_labels
lazy from gaussmix.io.labels import Labeller, iterate_labelled_batches, make_component_labeller
lazy from gaussmix.io.models import save
lazy from gaussmix.io.table_writers import get_output_format, write_batches
lazy from gaussmix.io.tables import Chunks, open_chunks
lazy from gaussmix.plot.report import write_report

_MAX_REPORT_SAMPLES, _MAX_REPORT_VALUES = 200_000, 1_000_000  # a larger table is subsampled, to bound memory

_EXAMPLES = """\
examples:
  gaussmix fit measurements.xlsx --report out.html --labels out.csv
  gaussmix fit data.csv -k 3 --covariance full --columns height,weight
  gaussmix fit data.csv --model model.json --json
  gaussmix fit data.csv.gz --exclude year
  gaussmix fit survey.csv --covariance diag --weights wt --bootstrap 999
  gaussmix fit cells.csv --family t --noise

Columns of text, dates, row numbers and codes are left out, and missing values are allowed.
A file too large for memory is streamed."""


def register_command(commands: Commands) -> None:
    summary = "fit a mixture to the numeric columns of a table"
    parser = add_command(commands, "fit", run_fit, summary, _EXAMPLES)
    add_column_options(parser)
    parser.add_argument("--weights", metavar="COLUMN", help="the column that holds each row's weight")
    parser.add_argument(
        "--weight-type",
        type=str.lower,
        choices=["auto", "frequency", "sampling"],
        default="auto",
        help="counts of rows, or survey weights of any scale (default: auto, which takes integers as counts)",
    )
    parser.add_argument(
        "--known-labels", metavar="COLUMN", help="the column that holds each row's class, and is empty where unknown"
    )
    add_model_options(parser)

    output = parser.add_argument_group("output")
    output.add_argument(
        "--model", type=parse_output_path, metavar="OUT.json", help="save the mixture, for predict and sample"
    )
    output.add_argument(
        "--labels",
        type=parse_output_path,
        metavar="OUT.csv",
        help="every row with its component: .csv, .tsv, .xlsx, .parquet or -",
    )
    output.add_argument(
        "--report", type=parse_output_path, metavar="OUT.html", help="a page with the model and its plots"
    )
    output.add_argument("--json", action="store_true", help="print the result as JSON")
    output.add_argument(
        "--bootstrap",
        type=parse_positive_integer,
        metavar="N",
        help="add standard errors from N resamples, such as 999",
    )
    output.add_argument(
        "--seed", type=parse_non_negative_integer, default=0, metavar="S", help="of the resamples (default: 0)"
    )

    hardware = parser.add_argument_group("where to compute").add_mutually_exclusive_group()
    hardware.add_argument("--scheduler", metavar="ADDRESS", help="a running Dask cluster")
    hardware.add_argument(
        "--device", default="cpu", help="cpu (the default), cuda or cuda:N; a GPU needs PyTorch or CuPy"
    )
    add_read_options(parser)


def run_fit(options: argparse.Namespace) -> int:
    keywords = get_fit_keywords(options)
    _validate_options(options)
    with ExitStack() as stack:
        executor = stack.enter_context(open_executor(options.scheduler, options.device))
        with show_progress("Reading") as progress:
            opened_chunks = open_chunks(
                options.file,
                options.columns,
                exclude=_list_excluded_columns(options),
                weights=options.weights,
                progress=progress.set_fraction,
                **get_read_keywords(options),
            )
            chunks = stack.enter_context(opened_chunks)
        notes, classes = list(chunks.notes), tuple[str, ...]()
        if options.known_labels:
            n_components = None if options.components == "auto" else options.components
            known = read_known_labels(chunks.reader, options.known_labels, n_components, options.missing)
            keywords |= {"labels": known.labels, "n_components": known.n_components}
            notes, classes = [*notes, known.describe()], known.classes
        # An interactive user can stop a long fit of the wrong columns; a script that fails gets only the error.
        n_early_notes = len(notes) if sys.stderr.isatty() else 0
        for text in notes[:n_early_notes]:
            print_note(text)
        if options.labels:
            get_output_format(options.labels, chunks.n_rows)
        with mark_options_in_errors():
            result = _fit_chunks(chunks, executor, keywords)
            errors = _run_bootstrap(result, chunks, keywords, options) if options.bootstrap else None
        if options.weights and options.weight_type == "auto":
            notes.append(describe_weight_type(result, chunks.reader.weight_name))
        summary = create_summary(result, errors)
        _write_outputs(summary, chunks, notes, classes, options)
    for text in notes[n_early_notes:]:
        print_note(text)
    if options.json:
        print(json.dumps(make_json_summary(summary, notes)))
    else:
        stream = sys.stderr if options.labels == STANDARD_STREAM else sys.stdout
        print(summary.to_text(encoding=stream.encoding), file=stream)
    return 0


def _list_excluded_columns(options: argparse.Namespace) -> str | None:
    """The column of known labels is not fitted."""
    excluded = [name.strip().casefold() for name in (options.exclude or "").split(",")]
    if not options.known_labels or options.known_labels.casefold() in excluded:
        return options.exclude
    return ",".join(filter(None, [options.exclude, options.known_labels]))


def _validate_options(options: argparse.Namespace) -> None:
    if options.weight_type != "auto" and not options.weights:
        raise ValueError(f"--weight-type {options.weight_type} needs --weights COLUMN.")
    if options.known_labels and options.scheduler:
        raise ValueError("--known-labels cannot be combined with --scheduler.")
    if options.bootstrap:
        with mark_options_in_errors():
            as_resample_count(options.bootstrap, minimum=2)
    if STANDARD_STREAM in (options.model, options.report) or (options.labels == STANDARD_STREAM and options.json):
        raise ValueError("Standard output (-) can take only --labels, and not together with --json.")
    check_outputs({"--model": options.model, "--labels": options.labels, "--report": options.report}, [options.file])
    if options.labels:
        get_output_format(options.labels)
    if options.report:
        require("matplotlib", extra="plot")
        require("jinja2", extra="plot")


def _fit_chunks(chunks: Chunks, executor: Executor, keywords: dict[str, Any]) -> FitResult:
    def fit_samples(X: Samples, sample_weight: ArrayLike | None) -> FitResult:
        return fit(
            X,
            sample_weight=sample_weight,
            columns=chunks.columns,
            progress=lambda state: progress.set_task(_describe_progress(state)),
            **keywords,
        )

    with show_progress("Fitting") as progress:
        chunks.progress = None if chunks.table is not None else progress.set_fraction
        result = executor(fit_samples, chunks)
        chunks.progress = None
    return result


def _describe_progress(state: Progress) -> str:
    if state.stage == "search":
        return f"Searching, k = {state.n_components}"
    return f"Fitting k = {state.n_components} to all rows, iteration {state.iteration + 1}"


def _run_bootstrap(
    result: FitResult, chunks: Chunks, keywords: dict[str, Any], options: argparse.Namespace
) -> BootstrapResult:
    with show_progress("Resampling") as progress:
        return bootstrap(
            result,
            chunks,
            options.bootstrap,
            options.seed,
            labels=keywords.get("labels"),
            progress=progress.set_fraction,
        )


def _write_outputs(
    summary: Summary, chunks: Chunks, notes: list[str], classes: tuple[str, ...], options: argparse.Namespace
) -> None:
    """No file is replaced until all are written."""
    mixture = summary.result.mixture
    with ExitStack() as stack:
        if options.model:
            save(_drop_default_names(mixture, chunks), stack.enter_context(write_atomically(options.model)))
        if options.report:
            _write_report(stack.enter_context(write_atomically(options.report)), summary, chunks, notes, options.file)
        if options.labels and options.labels != STANDARD_STREAM:
            temporary = stack.enter_context(write_atomically(options.labels))
            _write_labels(temporary, options.labels, make_component_labeller(mixture, classes), chunks)
    for path in (options.model, options.labels, options.report):
        if path and path != STANDARD_STREAM and sys.stderr.isatty():
            print_note(f"Wrote {path}")
    if options.labels == STANDARD_STREAM:
        _write_labels(None, STANDARD_STREAM, make_component_labeller(mixture, classes), chunks)


def _drop_default_names(mixture: Mixture, chunks: Chunks) -> Mixture:
    """Default names are kept only where they identify which of a file's columns were fitted."""
    reader = chunks.reader
    if reader.source.header is None and reader.measurement_columns == reader.output_columns:
        return mixture.rename_columns(None)
    return mixture


def _write_labels(temporary: Path | None, name: str, labeller: Labeller, chunks: Chunks) -> None:
    """Write the labels that are meant for `name` to a temporary file, or with None to standard output."""
    reader, output_format = chunks.reader, get_output_format(name)
    byte_order_mark = reader.source.has_byte_order_mark
    with show_progress("Labelling", enabled=not is_terminal_output(name)) as progress:
        batches = iterate_labelled_batches(reader, labeller, output_format, progress.set_fraction)
        if temporary is None:
            write_rows(STANDARD_STREAM, batches, byte_order_mark)
        else:
            with temporary.open("wb") as stream:
                write_batches(stream, output_format, batches, byte_order_mark=byte_order_mark)


def _write_report(path: Path, summary: Summary, chunks: Chunks, notes: list[str], file: str) -> None:
    max_samples = min(_MAX_REPORT_SAMPLES, _MAX_REPORT_VALUES // len(chunks.columns))
    X = chunks.table if chunks.table is not None and chunks.n_rows <= max_samples else chunks.sample(max_samples)
    source = "standard input" if file == STANDARD_STREAM else file
    notes = list(map(format_message, notes))
    write_report(path, summary.result, X, source=source, notes=notes, bootstrap=summary.bootstrap)
