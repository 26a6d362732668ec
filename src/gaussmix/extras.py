"""Imports an optional dependency where it is used."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an ImportError that names the extra which installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, from gaussmix's '{extra}' extra. "
            f'In the gaussmix source directory, run: pip install ".[{extra}]"'
        ) from error
