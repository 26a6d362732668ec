"""Atomic file replacement."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCKED_FILE_HINT = "If it is open in another program, such as Excel, close it"


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which is synced and renamed to `path` if the block succeeds.

    On failure the temporary file is removed. An `OSError` names `path`, and an interrupt gets a note that names it.
    """
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("r+b") as stream:
            os.fsync(stream.fileno())
        _replace_file(temporary, target)
    except OSError as error:
        if error.filename is not None and str(error.filename) != str(temporary):
            raise
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    except (KeyboardInterrupt, SystemExit) as interrupt:
        # A nested call has noted this call's temporary path, which means nothing to the user.
        notes = [note for note in getattr(interrupt, "__notes__", []) if note != _describe_unwritten(temporary)]
        interrupt.__notes__ = [*notes, _describe_unwritten(path)]
        raise
    finally:
        with suppress(OSError):  # it was renamed or never created
            temporary.unlink()


def _replace_file(temporary: Path, target: Path) -> None:
    try:
        temporary.replace(target)
    except PermissionError as error:
        raise PermissionError(error.errno, f"{error.strerror}. {LOCKED_FILE_HINT}") from None


def _describe_unwritten(path: str | os.PathLike[str]) -> str:
    return f"{os.fspath(path)} was not written."
