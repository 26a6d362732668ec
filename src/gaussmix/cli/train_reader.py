"""`gaussmix train-reader`: train the screenshot reader on fonts or glyph images."""

import argparse

from gaussmix.cli.arguments import Commands, add_command, expand_wildcards, parse_positive_integer
from gaussmix.cli.outputs import STANDARD_STREAM, check_outputs, parse_output_path
from gaussmix.cli.terminal import print_note
lazy from gaussmix.digits import train
lazy from gaussmix.digits.training import MAX_LINES, MIN_LINES

_EXAMPLES = """\
The class directories are 0 to 9, and any of dot, bar, comma, plus, percent, e, capital-e,
open, close, dollar, euro and pound.

examples:
  gaussmix train-reader Meter-Regular.ttf Meter-Bold.ttf -o mine.npz
  gaussmix train-reader glyphs/ -o mine.npz
  gaussmix read screenshot.png --model mine.npz"""


def register_command(commands: Commands) -> None:
    summary = "train the number reader on your own fonts or glyphs"
    parser = add_command(commands, "train-reader", run_train, summary, _EXAMPLES)
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a font file, a directory of them, or a directory with one subdirectory of images per class",
    )
    parser.add_argument(
        "-o",
        "--output",
        "--model",
        type=parse_output_path,
        required=True,
        metavar="OUT.npz",
        help="where to save the model",
    )
    parser.add_argument(
        "--lines",
        type=parse_positive_integer,
        default=15_000,
        metavar="N",
        help="lines of text to train on (default: %(default)s)",
    )


def run_train(options: argparse.Namespace) -> int:
    if options.output == STANDARD_STREAM:
        raise ValueError("--output must be a file name; got -.")
    if not MIN_LINES <= options.lines <= MAX_LINES:
        raise ValueError(f"--lines must be from {MIN_LINES:,} to {MAX_LINES:,}; got {options.lines}.")
    sources = expand_wildcards(options.sources)
    check_outputs({"--output": options.output}, sources)
    train(sources, n_lines=options.lines, progress=print_note).save(options.output)
    print_note(f"Saved {options.output}. Use it with: gaussmix read IMAGE --model {options.output}")
    return 0
