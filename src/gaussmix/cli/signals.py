"""Turns a termination signal into an exception, so that temporary files are removed."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

_TERMINATION_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]
_RETRY_SECONDS = 0.05


class Terminated(SystemExit):
    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.signal = signal.Signals(number)


def _raise_terminated(number: int, frame: FrameType | None) -> NoReturn:
    raise Terminated(number)


def restore_default_handlers() -> None:
    for number in _TERMINATION_SIGNALS:
        if signal.getsignal(number) is _raise_terminated:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def raise_on_termination() -> Iterator[None]:
    """Raise `Terminated` in the main thread on a termination signal. One that is ignored, as by nohup, stays so."""
    previous_hook = sys.unraisablehook

    def repeat_lost_signal(unraisable: sys.UnraisableHookArgs) -> None:
        """An exception is discarded if it is raised in a callback, as happens while Numba compiles."""
        error = unraisable.exc_value
        if isinstance(error, KeyboardInterrupt | Terminated):
            number = error.signal if isinstance(error, Terminated) else signal.SIGINT
            threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]).start()
        else:
            previous_hook(unraisable)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    for number in _TERMINATION_SIGNALS:
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _raise_terminated)
    sys.unraisablehook = repeat_lost_signal
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook
        restore_default_handlers()
