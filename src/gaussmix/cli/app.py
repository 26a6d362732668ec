"""`gaussmix app`: open the GUI."""

import argparse

from gaussmix.cli.arguments import Commands, add_command, parse_input_path
from gaussmix.cli.signals import restore_default_handlers
from gaussmix.extras import require
lazy from gaussmix.app import main


def register_command(commands: Commands) -> None:
    examples = "examples:\n  gaussmix app\n  gaussmix app measurements.xlsx"
    parser = add_command(commands, "app", run_app, "open the window", examples)
    parser.add_argument("file", nargs="?", type=parse_input_path, metavar="FILE", help="a table or an image of one")


def run_app(options: argparse.Namespace) -> int:
    require("PySide6", extra="app")
    restore_default_handlers()  # a Python signal handler cannot run inside Qt's event loop
    return main(options.file)
