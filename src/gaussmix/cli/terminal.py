"""Notes and progress on standard error."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

lazy from tqdm import tqdm

from gaussmix.inference.tables import escape_control_characters
from gaussmix.io.messages import Option, render_message

_FLAG_NAMES = {
    "n_components": "components",
    "covariance_type": "covariance",
    "sample_weight": "weights",
    "labels": "known_labels",
    "n_resamples": "bootstrap",
}
_FORMAT_WITH_BAR, _FORMAT_WITHOUT_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}", "{desc} {elapsed}"


def format_message(message: str | BaseException) -> str:
    """Return a note or an error with its options spelled as command-line flags."""
    return render_message(message, _format_flag)


def _format_flag(option: Option) -> str:
    name = _FLAG_NAMES.get(option.name, option.name).replace("_", "-")
    if option.value is None or option.value is True:
        return f"--{name}"
    return f"--no-{name}" if option.value is False else f"--{name} {shlex.quote(str(option.value))}"


def print_note(text: str) -> None:
    """Print one line to standard error."""
    with suppress(OSError):  # the terminal may have hung up
        print(escape_control_characters(format_message(text)), file=sys.stderr)


class ProgressLine:
    """Shows the current task and, where it is known, the fraction done. Without a `bar` it shows nothing."""

    def __init__(self, bar: tqdm | None = None) -> None:
        self._bar = bar

    def set_task(self, task: str) -> None:
        if self._bar is not None:
            self._bar.set_description_str(task, refresh=False)
            self._bar.update(0)

    def set_fraction(self, fraction: float) -> None:
        if self._bar is not None:
            self._bar.bar_format = _FORMAT_WITH_BAR if fraction < 1 else _FORMAT_WITHOUT_BAR  # another pass may follow
            self._bar.n = min(fraction, 1.0)
            self._bar.update(0)


@contextmanager
def show_progress(task: str, enabled: bool = True) -> Iterator[ProgressLine]:
    """The line appears only on a terminal, after half a second, and is erased at the end."""
    if not (enabled and sys.stderr.isatty()):
        yield ProgressLine()
        return
    with tqdm(
        desc=task, total=1.0, bar_format=_FORMAT_WITHOUT_BAR, delay=0.5, miniters=0, leave=False, dynamic_ncols=True
    ) as bar:
        yield ProgressLine(bar)
