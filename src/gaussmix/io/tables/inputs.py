"""Byte inputs that can be read from the start any number of times: files, pipes and compressed files."""

import io
import os
import shutil
import sys
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast
lazy import lzma
lazy import zipfile
lazy import zlib
lazy from compression import zstd

type Input = str | os.PathLike[str] | IO[bytes] | IO[str]

MAX_BUFFERED_BYTES = 16 << 20  # a smaller input is read once and kept in memory


@dataclass(frozen=True)
class Cursor:
    """An open stream, and a function that returns the fraction of the input consumed."""

    stream: IO[bytes]
    get_progress: Callable[[], float]


class InputFile(ABC):
    @abstractmethod
    def open_cursor(self) -> AbstractContextManager[Cursor]: ...

    def read_prefix(self, byte_count: int) -> bytes:
        with self.open_cursor() as cursor:
            return cursor.stream.read(byte_count)

    def make_seekable(self) -> InputFile:
        """Return an equivalent input with efficient random access."""
        return self


def _make_cursor(stream: IO[bytes], size: int) -> Cursor:
    return Cursor(stream, lambda: stream.tell() / max(1, size))


class MemoryFile(InputFile):
    def __init__(self, data: bytes) -> None:
        self._data = data

    @contextmanager
    def open_cursor(self) -> Iterator[Cursor]:
        yield _make_cursor(io.BytesIO(self._data), len(self._data))


class DiskFile(InputFile):
    """A file that is reopened for each pass, and must not change between or during passes."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._status = path.stat()

    @contextmanager
    def open_cursor(self) -> Iterator[Cursor]:
        with self._path.open("rb") as stream:
            self._check_unchanged(stream)
            yield _make_cursor(stream, self._status.st_size)
            self._check_unchanged(stream)

    def _check_unchanged(self, stream: IO[bytes]) -> None:
        before, now = self._status, os.fstat(stream.fileno())
        if (now.st_ino, now.st_size, now.st_mtime_ns) != (before.st_ino, before.st_size, before.st_mtime_ns):
            raise ValueError("The file changed while it was being read.")


class SpooledFile(InputFile):
    """A copy of a stream in an anonymous temporary file."""

    def __init__(self, prefix: bytes, stream: IO[bytes]) -> None:
        self._file = tempfile.TemporaryFile(prefix="gaussmix-")  # noqa: SIM115  (closed by the finalizer)
        weakref.finalize(self, self._file.close)
        with report_temporary_directory():
            self._file.write(prefix)
            shutil.copyfileobj(stream, self._file)
            self._file.flush()
        self._size = self._file.tell()

    @contextmanager
    def open_cursor(self) -> Iterator[Cursor]:
        self._file.seek(0)
        yield _make_cursor(self._file, self._size)


class _DecompressedFile(InputFile):
    def make_seekable(self) -> InputFile:
        with self.open_cursor() as cursor:
            return _copy_stream(cursor.stream)


class CompressedFile(_DecompressedFile):
    """The content of a gzip, bzip2, xz or Zstandard file, decompressed as it is read."""

    def __init__(self, file: InputFile, format_name: str, decompress: Callable[[IO[bytes]], io.BufferedIOBase]) -> None:
        self._file, self._format_name, self._decompress = file, format_name, decompress

    @contextmanager
    def open_cursor(self) -> Iterator[Cursor]:
        with (
            report_corruption(self._format_name),
            self._file.open_cursor() as compressed,
            self._decompress(compressed.stream) as stream,
        ):
            yield Cursor(cast(IO[bytes], stream), compressed.get_progress)


class ZipMember(_DecompressedFile):
    """One file of a zip archive, decompressed as it is read."""

    def __init__(self, file: InputFile, member: zipfile.ZipInfo) -> None:
        self._file, self._member = file, member

    @contextmanager
    def open_cursor(self) -> Iterator[Cursor]:
        with (
            report_corruption("zip"),
            self._file.open_cursor() as compressed,
            zipfile.ZipFile(compressed.stream) as archive,
            archive.open(self._member.filename) as stream,
        ):
            yield _make_cursor(stream, self._member.file_size)


@contextmanager
def report_corruption(format_name: str) -> Iterator[None]:
    """Turn each decompressor's own exception into a ValueError."""
    try:
        yield
    except NotImplementedError as error:
        raise ValueError(f"This {format_name} file cannot be decompressed ({error}). Extract it first.") from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile) as error:
        if isinstance(error, OSError) and error.errno is not None:  # from the system, not from the decompressor
            raise
        raise ValueError(f"This {format_name} file is damaged or truncated ({error}).") from None


@contextmanager
def report_temporary_directory() -> Iterator[None]:
    """Name the temporary directory in a failure to write an anonymous file there."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        reason = f"{error.strerror} for a temporary file. Set TMPDIR to a directory with more free space"
        raise OSError(error.errno, reason, tempfile.gettempdir()) from None


def get_input_name(source: Input) -> str:
    """Return the name of the input for messages, or "" for a stream."""
    if not isinstance(source, str | os.PathLike):
        return ""
    return "standard input" if source == "-" else os.fspath(source)


def open_input(source: Input) -> InputFile:
    if isinstance(source, io.TextIOBase):
        return MemoryFile(source.read().encode(errors="replace"))
    if not isinstance(source, str | os.PathLike):
        return _copy_stream(cast(IO[bytes], source))
    if source == "-":
        return _copy_stream(sys.stdin.buffer)
    path = Path(source).expanduser()
    if path.is_file() and path.stat().st_size > MAX_BUFFERED_BYTES:
        return DiskFile(path)
    with open(os.path.expanduser(source), "rb") as stream:
        return _copy_stream(stream)


def _copy_stream(stream: IO[bytes]) -> InputFile:
    prefix = stream.read(MAX_BUFFERED_BYTES + 1)
    return MemoryFile(prefix) if len(prefix) <= MAX_BUFFERED_BYTES else SpooledFile(prefix, stream)
