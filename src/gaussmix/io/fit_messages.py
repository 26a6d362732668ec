"""A fit's diagnostics and errors with `Option` references, so that each interface can spell its own options."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from gaussmix.io.messages import Message, Option
lazy from gaussmix.fitting.diagnostics import Diagnostic
lazy from gaussmix.fitting.result import FitResult

_COMPOUND_NAMES = "n_components|covariance_type|max_components|equal_weights|sample_weight|weight_type|n_resamples"
_WORD_NAMES = "rank|dof|family|noise|prior|labels|dtype|contamination"
# A name that is also an ordinary word counts only at the start, or with a value. Quoted text is the user's.
_REFERENCE = re.compile(
    rf"""(?<![\w])'[^']*'|\b(?P<name>{_COMPOUND_NAMES}|^(?:{_WORD_NAMES})|(?:{_WORD_NAMES})(?==))\b"""
    r"""(?:=(?P<value>"[^"]*"|'[^']*'|\w+(?:\.\d+)?)| (?P<quoted>"[^"]*"))?"""
)


def describe_diagnostic(diagnostic: Diagnostic) -> str:
    """Return a sentence for a user who has a table, with what to do about it."""
    match diagnostic.kind:
        case "small_component":
            return Message(t"{diagnostic} With {Option('noise', True)}, scattered outliers count as noise.")
        case "singular_covariance":
            return f"{diagnostic} If a column is computed from others, leave it out."
        case "growth_stopped":
            return Message(
                t"More components would explain too little to matter, so the search stopped at {diagnostic.value:.0f}. "
                t"The rows are no small mixture; for a closer density, set {Option('n_components')}."
            )
    return mark_options(str(diagnostic))


def describe_weight_type(result: FitResult, column: str) -> Message:
    """Say how the weights in `column` were interpreted when `weight_type` was "auto"."""
    if result.weight_type == "frequency":
        return Message(
            t"Took {column!r} as frequency weights, which count rows, because all are integers. "
            t"For survey weights, set {Option('weight_type', 'sampling')}."
        )
    return Message(
        t"Took {column!r} as sampling weights, whose scale does not matter, because not all are integers. "
        t"For counts, set {Option('weight_type', 'frequency')}."
    )


def mark_options(text: str) -> Message:
    """Turn the parameters of `fit` that `text` names, such as `covariance_type="diag"`, into `Option` references."""
    parts: list[str | Option] = []
    start = 0
    for match in _REFERENCE.finditer(text):
        if match["name"]:
            value = match["value"] or match["quoted"]
            parsed = {None: None, "True": True, "False": False}.get(value, value and value.strip("\"'"))
            parts += [text[start : match.start()], Option(match["name"], parsed)]
            start = match.end()
    return Message((*parts, text[start:]))


@contextmanager
def mark_options_in_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if any(isinstance(argument, Message) for argument in error.args):
            raise
        raise ValueError(mark_options(str(error))) from error
