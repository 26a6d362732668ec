"""The program as a process: imports, pipes, signals and terminals."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

GAUSSMIX = [sys.executable, "-m", "gaussmix"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def get_imported_modules(*arguments):
    script = "import sys, gaussmix.cli as c\ntry: assert not c.main()\nfinally: print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, check=True)
    return set(run.stdout.decode().splitlines()[-1].split())


def test_commands_import_only_what_they_need(X):
    heavy = {"pandas", "sklearn", "matplotlib", "scipy.stats", "tqdm", "dask"}
    assert not get_imported_modules("fit", "data.csv", "-k", "2", "--model", "m.json", "--labels", "out.xlsx") & heavy
    assert not get_imported_modules("predict", "m.json", "out.xlsx", "-o", "out.parquet") & heavy
    assert not get_imported_modules("--help") & {"numpy", "pyarrow"}


@pytest.mark.parametrize("command", ["", "fit", "predict", "sample", "demo", "app", "read", "train-reader"])
def test_help_has_examples(gaussmix, command):
    run = gaussmix(f"{command} --help")
    assert run.status == 0 and f"  gaussmix {command}" in run.out.partition("examples:")[2]


def test_app_gets_the_file(gaussmix, monkeypatch):
    monkeypatch.setattr("gaussmix.cli.app.main", lambda path: 7 if path == "data.csv" else 0)
    assert gaussmix("app data.csv").status == 7


def test_standard_input_in_an_ascii_locale(X):
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    text = Path("data.csv").read_text().replace("x,y", "é,y").encode("utf-16")
    run = subprocess.run(
        [*GAUSSMIX, "fit", "-", "-k", "2", "--model", "m.json"], input=text, env=ascii_only, capture_output=True
    )
    assert run.returncode == 0 and b"\\xe9" in run.stdout
    assert json.loads(Path("m.json").read_bytes())["columns"] == ["é", "y"]


def test_a_redirected_input_is_not_replaced(X):
    with open("data.csv") as stdin:
        run = subprocess.run([*GAUSSMIX, "fit", "-", "--labels", "data.csv"], stdin=stdin, capture_output=True)
    assert b"would replace the input" in run.stderr


@posix_only
def test_a_closed_pipe_ends_quietly(mixture):
    with subprocess.Popen(
        [*GAUSSMIX, "sample", "model.json", "-n", "100000000"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"x,y\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", None)])
def test_signal_names_the_output_and_leaves_no_temporary_file(mixture, number):
    import termios

    primary, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [*GAUSSMIX, "sample", "model.json", "-n", "100000000", "-o", "out.csv"]
    with subprocess.Popen(
        command, stderr=terminal, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        os.close(terminal)
        output = b""
        while b"%|" not in output:
            output += os.read(primary, 4096)
        process.send_signal(number)
    output += os.read(primary, 1 << 16)
    os.close(primary)
    assert process.returncode == 128 + number and b"Traceback" not in output
    assert os.listdir() == ["model.json"] and b"out.csv was not written." in output


def test_the_package_can_be_listed_without_extras():
    script = "import sys, pydoc; sys.modules.update(cv2=None, matplotlib=None, dask=None); from gaussmix import *"
    assert subprocess.run([sys.executable, "-c", script + "; pydoc.render_doc('gaussmix')"]).returncode == 0
