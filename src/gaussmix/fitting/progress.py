"""The progress display of a long fit that has no `progress` callback."""

import sys
import threading
import time
from contextlib import AbstractContextManager

lazy from tqdm.auto import tqdm

from gaussmix.fitting.result import Progress

_DELAY_SECONDS, _REFRESH_SECONDS = 3.0, 0.2


def is_interactive() -> bool:
    """Whether this is the main thread of a program on a terminal or in a notebook."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return is_watched and threading.current_thread() is threading.main_thread()


class ProgressDisplay(AbstractContextManager):
    """A callback that shows one line on standard error after a few seconds, and clears it at exit."""

    def __init__(self) -> None:
        self._next_refresh = time.monotonic() + _DELAY_SECONDS
        self._bar: tqdm | None = None

    def __call__(self, progress: Progress) -> None:
        if time.monotonic() < self._next_refresh:
            return
        self._next_refresh = time.monotonic() + _REFRESH_SECONDS
        if self._bar is None:
            self._bar = tqdm(bar_format="{desc} [{elapsed}]", leave=False)
        activity = "searching" if progress.stage == "search" else f"EM step {progress.iteration} on all samples"
        self._bar.set_description_str(f"gaussmix: {progress.n_components} components, {activity}")

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
