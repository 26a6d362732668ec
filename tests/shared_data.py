"""Access to the public data kept beside the checkout, which a clone may lack."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def get_shared_path(relative):
    """The path of a shared file; skips the test when it is absent."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}")
    return path
