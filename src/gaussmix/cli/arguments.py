"""Argument types and options that several commands share."""

import argparse
import glob
import os
import re
from collections.abc import Callable, Iterable

from gaussmix.io.number_grammar import DECIMAL_MARKS_BY_NAME
lazy from gaussmix.io.tables.source import ReadKeywords

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]  # argparse has no public name for it

TABLE_HELP = (
    "CSV, TSV, aligned text, xlsx, Parquet (a file or a directory), JSON records, ARFF or npy, "
    "compressed or not; - for standard input"
)


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], int], summary: str, epilog: str
) -> argparse.ArgumentParser:
    """`summary` is a phrase that starts in lowercase, and `run` returns the exit status."""
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", epilog=epilog)
    parser.set_defaults(run=run)
    return parser


def parse_positive_integer(text: str) -> int:
    if (number := parse_non_negative_integer(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} must be 1 or more")
    return number


def parse_non_negative_integer(text: str) -> int:
    if not re.fullmatch(r"\d+(?:_\d+)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not an integer of 0 or more")
    return int(text)


def expand_wildcards(arguments: Iterable[str]) -> list[str]:
    """Expand patterns such as `*.png`, which Windows shells pass through unexpanded.

    An existing path is never treated as a pattern. A pattern without a match is kept, so that opening it reports it.
    """
    paths = []
    for argument in arguments:
        path = os.path.expanduser(argument)
        is_pattern = not os.path.lexists(path) and ("*" in path or "?" in path)
        matches = glob.glob(path.replace("[", "[[]"), recursive=True) if is_pattern else []  # brackets are literal
        paths += sorted(matches) or [path]
    return paths


def parse_input_path(text: str) -> str:
    """Expand an argument that must name one file."""
    paths = expand_wildcards([text])
    if len(paths) > 1:
        raise argparse.ArgumentTypeError(f"{text!r} matches {len(paths)} files, but one is expected")
    return paths[0]


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=parse_input_path, metavar="MODEL", help="a file from fit --model or gaussmix.save"
    )


def add_column_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=parse_input_path, metavar="FILE", help=TABLE_HELP)
    parser.add_argument("--columns", metavar="A,B", help="the columns to fit, by name or by number from 1")
    parser.add_argument("--exclude", metavar="A,B", help="columns to leave out")


def add_read_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file (seldom needed)")
    group.add_argument("--sheet", metavar="NAME", help="a workbook's sheet, by name or by number from 1")
    group.add_argument("--separator", "--sep", metavar="CHAR", help="one character, or tab, space or none")
    group.add_argument("--decimal", choices=DECIMAL_MARKS_BY_NAME, metavar="point|comma", help="the decimal mark")
    group.add_argument("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    group.add_argument(
        "--skip", type=parse_non_negative_integer, default=0, metavar="N", help="lines to skip at the top"
    )
    group.add_argument(
        "--missing",
        action="append",
        default=[],
        metavar="MARK",
        help="another mark of a missing value; may be repeated",
    )
    group.add_argument("--encoding", metavar="NAME", help="the text encoding, if it is detected wrongly")


def get_read_keywords(options: argparse.Namespace) -> ReadKeywords:
    return {
        "sheet": options.sheet,
        "separator": options.separator,
        "decimal": options.decimal,
        "header": options.header,
        "skip": options.skip,
        "missing": options.missing,
        "encoding": options.encoding,
    }
