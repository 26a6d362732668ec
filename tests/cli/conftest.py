from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

from gaussmix.cli import main
from gaussmix.distributions.mixture import Mixture
from gaussmix.io.models import save

Run = namedtuple("Run", "status out err")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")


@pytest.fixture
def gaussmix(capfd):
    """Runs a command line in this process."""

    def run(line):
        capfd.readouterr()
        try:
            status = main(line.split() if isinstance(line, str) else line)
        except SystemExit as exit_request:
            status = exit_request.code
        return Run(status, *capfd.readouterr())

    return run


@pytest.fixture
def X(use_temporary_directory):
    """120 rows around (0, 0), then 80 around (10, 20); also in data.csv, with a name for each row."""
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(0, 1, (120, 2)), rng.normal([10, 20], [2, 1], (80, 2))])
    Path("data.csv").write_text("name,x,y\n" + "".join(f"r{i},{x},{y}\n" for i, (x, y) in enumerate(rows)))
    return rows


@pytest.fixture
def mixture(use_temporary_directory):
    """Also in model.json."""
    model = Mixture([0.6, 0.4], [[0, 0], [2, 3]], [np.eye(2), [[4, 1], [1, 1]]], columns=["x", "y"])
    save(model, "model.json")
    return model
