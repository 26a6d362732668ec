"""The `gaussmix` command. Nothing heavy is imported until a command needs it."""

from gaussmix.cli.entry import main

__all__ = ["main"]
