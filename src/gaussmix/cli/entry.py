"""Parses the arguments, runs a command, and turns any failure into one line and an exit status."""

import argparse
import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

from gaussmix import __version__
from gaussmix.cli import app, demo, fit, outliers, predict, read, sample, train_reader
from gaussmix.cli.signals import Terminated, raise_on_termination
from gaussmix.cli.terminal import format_message, print_note

_EXIT_INTERRUPTED, _EXIT_BROKEN_PIPE = 130, 141

_EXAMPLES = """\
examples:
  gaussmix demo
  gaussmix fit measurements.xlsx --report out.html --labels out.csv
  gaussmix fit data.csv -k 3 --model model.json
  gaussmix predict model.json new.csv
  gaussmix outliers data.csv -o scored.csv
  gaussmix sample model.json -n 1000
  gaussmix read screenshot.png

`gaussmix COMMAND --help` describes each command."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        print_note(f"gaussmix: {message} (see {self.prog} --help)")
        raise SystemExit(2)


def build_parser() -> argparse.ArgumentParser:
    make_parser = partial(_Parser, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser = make_parser(
        prog="gaussmix", description="Find the clusters in a table with a Gaussian mixture.", epilog=_EXAMPLES
    )
    parser.add_argument("--version", action="version", version=f"gaussmix {__version__}")
    parser.set_defaults(run=lambda _: parser.print_help())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", parser_class=make_parser)  # type: ignore[call-overload]
    for command in (fit, predict, outliers, sample, demo, app, read, train_reader):
        command.register_command(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command in this process.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments after the program's name; by default `sys.argv[1:]`.

    Returns
    -------
    int
        The exit status. A wrong option, `--help` and `--version` raise `SystemExit` instead.

    Examples
    --------
    >>> import gaussmix as gm
    >>> gm.save(gm.Gaussian([0], [[1]]), "model.json")
    >>> main(["sample", "model.json", "-n", "5", "-o", "samples.csv"])
    0
    """
    if argv is None:
        atexit.register(gc.freeze)  # collecting Numba's objects at exit is a third of a small fit's time
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # column names must print in any locale
    try:
        with raise_on_termination(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print_note(format_message(message))
            options = build_parser().parse_args(argv)
            status = options.run(options)
            sys.stdout.flush()
            return status or 0
    except KeyboardInterrupt as interrupt:
        _report_stop("interrupted", interrupt)
        return _EXIT_INTERRUPTED
    except Terminated as termination:
        _report_stop(f"stopped by {termination.signal.name}", termination)
        return 128 + termination.signal
    except BrokenPipeError:
        _discard_standard_output()
        return _EXIT_BROKEN_PIPE
    except (ValueError, OSError, ImportError, MemoryError) as error:
        if not _try_flush_standard_output() and isinstance(error, OSError) and error.filename is None:
            error.filename = "standard output"
        print_note(f"gaussmix: {_describe_error(error)}")
        return 1


def _report_stop(reason: str, exception: BaseException) -> None:
    print_note(" ".join([f"gaussmix: {reason}.", *getattr(exception, "__notes__", [])]))


def _try_flush_standard_output() -> bool:
    try:
        sys.stdout.flush()
    except OSError:
        _discard_standard_output()
        return False
    return True


def _discard_standard_output() -> None:
    """Otherwise Python's flush at exit would fail again and print a second error."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {error}"
    return " ".join(line.strip() for line in format_message(error).splitlines())
