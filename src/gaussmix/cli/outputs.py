"""Validates output paths before the work starts, and writes rows to a file or to standard output."""

import argparse
import errno
import io
import os
import sys
import tempfile
from collections.abc import Buffer, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

lazy import pyarrow as pa

from gaussmix.inference.tables import escape_control_characters
lazy from gaussmix.io.atomic import LOCKED_FILE_HINT
lazy from gaussmix.io.table_writers import write_batches, write_table

STANDARD_STREAM = "-"


def check_outputs(outputs: Mapping[str, str | None], inputs: Iterable[str]) -> None:
    """Reject any output path, keyed by its flag, that cannot be written or would replace an input or another output."""
    input_statuses = []
    for source in inputs:
        with suppress(OSError):  # an unreadable input is reported when it is read
            is_stdin = source == STANDARD_STREAM
            input_statuses.append(os.fstat(sys.stdin.fileno()) if is_stdin else os.stat(os.path.expanduser(source)))
    flags_by_path: dict[str, str] = {}
    for flag, name in outputs.items():
        if name is None or name == STANDARD_STREAM:
            continue
        path = Path(os.path.realpath(name))
        if (other_flag := flags_by_path.setdefault(os.path.normcase(path), flag)) != flag:
            raise ValueError(f"{other_flag} and {flag} both name {name}. Give each its own file.")
        if _is_input(path, input_statuses):
            raise ValueError(f"{flag} {name} would replace the input. Choose another name.")
        if path.suffix.lower() in (".parquet", ".pq") and any(_is_input(p, input_statuses) for p in path.parents):
            raise ValueError(f"{flag} {name} would become a part of the input directory. Choose another directory.")
        if (os.path.exists(name) and not path.is_file()) or name.endswith(("/", os.sep)):
            raise ValueError(f"{flag} needs the name of a file, but {name!r} is a directory or a device.")
        _check_writable(name, path)


def _is_input(path: Path, input_statuses: list[os.stat_result]) -> bool:
    return os.path.exists(path) and any(os.path.samestat(path.stat(), status) for status in input_statuses)


def _check_writable(name: str, path: Path) -> None:
    if path.exists():
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
        try:
            os.close(os.open(path, os.O_WRONLY))  # on Windows, this fails while another program holds the file
        except PermissionError as error:
            raise PermissionError(error.errno, f"{error.strerror}. {LOCKED_FILE_HINT}", name) from None
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise ValueError(f"Cannot write {name} in the directory {path.parent}: {error.strerror}.") from None


def parse_output_path(text: str) -> str:
    return os.path.expanduser(text)


def add_table_output(parser: argparse.ArgumentParser, *flags: str) -> None:
    parser.add_argument(
        *flags,
        type=parse_output_path,
        default=STANDARD_STREAM,
        metavar="OUT.csv",
        help="a .csv, .tsv, .xlsx or .parquet file (default: CSV on standard output)",
    )


def write_rows(path: str, batches: Iterable[pa.Table], byte_order_mark: bool = False) -> None:
    """Write to a file in the format of its suffix, or for "-" as CSV to standard output."""
    if path != STANDARD_STREAM:
        write_table(path, batches, byte_order_mark=byte_order_mark)
    elif sys.stdout.isatty():
        write_batches(_TerminalStream(), "csv", batches)
    else:
        write_batches(_RedirectedStream(), "csv", batches, byte_order_mark=byte_order_mark)


def is_terminal_output(path: str) -> bool:
    """Whether rows written to `path` appear on the terminal, where a progress line would garble them."""
    return path == STANDARD_STREAM and sys.stdout.isatty()


class _TerminalStream(io.BytesIO):
    """Writes UTF-8 to a terminal with its control characters escaped."""

    def write(self, data: Buffer, /) -> int:
        return sys.stdout.write(escape_control_characters(bytes(data).decode(), keep="\n\t"))


class _RedirectedStream(io.BytesIO):
    """Writes to a redirected standard output, and names it in a failure."""

    def write(self, data: Buffer, /) -> int:
        remaining = view = memoryview(data)
        try:
            while remaining:  # an unbuffered stream may take only a part
                remaining = remaining[sys.stdout.buffer.write(remaining) :]
        except OSError as error:
            error.filename = "standard output"
            raise
        return len(view)
