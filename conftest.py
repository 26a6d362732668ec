"""Settings shared by the tests and the manual's examples."""

import os

import pytest
from hypothesis import Phase, settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("MPLBACKEND", "Agg")

# Collecting docstring examples imports each module, and these need the gpu extra.
collect_ignore = ["src/gaussmix/compute/triton", "tests/gpu/compile_kernels.py"]

settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def run_doctests_in_temporary_directory(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
