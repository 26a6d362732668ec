"""A failure to write gives one line that names the user's file, and leaves no temporary file."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gaussmix.io.atomic import write_atomically

resource = pytest.importorskip("resource")


def run_with_size_limit(arguments, max_bytes, **options):
    """A file size limit makes writes fail as a full disk does."""
    Path("tmp").mkdir()
    script = (
        "import resource, sys; from gaussmix.cli import main\n"
        "main(['sample', 'model.json', '-n', '1', '-o', 'out.csv'])\n"  # any caches are written before the limit
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({max_bytes}, {max_bytes})); sys.exit(main())"
    )
    environment = os.environ | {"TMPDIR": os.path.abspath("tmp")}
    command = [sys.executable, "-c", script, *arguments.split()]
    return subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize(
    ("name", "row_count", "max_bytes"),
    [("big.csv", 9000, 9000), ("big.parquet", 9000, 9000), ("big.xlsx", 9000, 9000), ("big.xlsx", 1, 3000)],
)
def test_full_disk(mixture, name, row_count, max_bytes):
    Path(name).write_text("previous")
    run = run_with_size_limit(f"sample model.json -n {row_count} -o {name}", max_bytes)
    assert (run.returncode, run.stderr) == (1, f"gaussmix: {name}: {os.strerror(errno.EFBIG)}.\n")
    assert sorted(map(str, Path().rglob("*"))) == [name, "model.json", "out.csv", "tmp"]
    assert Path(name).read_text() == "previous"


def test_full_standard_output(mixture):
    with open("redirected.csv", "w") as stdout:
        run = run_with_size_limit("sample model.json -n 9000", 9000, stdout=stdout)
    assert (run.returncode, run.stderr) == (1, f"gaussmix: standard output: {os.strerror(errno.EFBIG)}.\n")


@pytest.mark.parametrize("option", ["--model m.json", "--labels out.xlsx"])
def test_locked_target(gaussmix, X, monkeypatch, option):
    name, replace = option.split()[1], Path.replace

    def replace_unless_locked(path, target):
        if target.name == name:
            raise PermissionError(errno.EACCES, "Access is denied", str(path), None, str(target))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    run = gaussmix(f"fit data.csv -k 1 --covariance diag {option}")
    assert (
        run.err == f"gaussmix: {name}: Access is denied. If it is open in another program, such as Excel, close it.\n"
    )
    assert (run.status, os.listdir()) == (1, ["data.csv"])


def test_file_is_synced_before_it_is_renamed(monkeypatch):
    calls = []
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: calls.append((os.fstat(descriptor).st_size, Path("t").exists()))
    )
    with write_atomically("t") as temporary:
        temporary.write_text("abc")
    assert calls == [(3, False)]
