"""Every kernel configuration compiles for Ampere and Hopper GPUs, within their shared memory."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

DIRECTORY = Path(__file__).parent


@pytest.mark.parametrize(("architecture", "max_kibibytes"), [(80, 99), (90, 227)])  # 99 is the limit of sm_86 and sm_89
def test_kernels_fit_in_shared_memory(architecture, max_kibibytes):
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, DIRECTORY / "compile_kernels.py", str(architecture)]
    shared_bytes = json.loads(subprocess.check_output(command, env=environment))
    assert len({name.split()[0] for name in shared_bytes}) >= 7
    assert {name: size for name, size in shared_bytes.items() if size > 1024 * max_kibibytes} == {}
