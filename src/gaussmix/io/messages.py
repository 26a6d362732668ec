"""The parts of errors and notes: text from a file, and options, which each interface spells in its own syntax."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Self


@dataclass(frozen=True)
class Option:
    """A reference to a parameter of `read_table` or `fit`, with a suggested value or None."""

    name: str
    value: str | int | bool | None = None


def format_keyword(option: Option) -> str:
    """Spell an option as a Python keyword argument."""
    return f"the {option.name!r} parameter" if option.value is None else f"{option.name}={option.value!r}"


class Message(str):
    """A string in Python's wording that remembers its `Option` references. Use it as a note or an error's argument.

    Examples
    --------
    >>> message = Message(t"Set {Option('skip', 4)}.")
    >>> message
    'Set skip=4.'
    >>> render_message(ValueError(message), lambda option: f"--{option.name} {option.value}")
    'Set --skip 4.'
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, template: Template | tuple[str | Option, ...]) -> Self:
        parts = _flatten_template(template) if isinstance(template, Template) else template
        message = super().__new__(cls, _join_parts(parts, format_keyword))
        message.parts = parts
        return message

    def __getnewargs__(self) -> tuple[tuple[str | Option, ...]]:  # type: ignore[override]
        return (self.parts,)


def render_message(message: str | BaseException, format_option: Callable[[Option], str]) -> str:
    """Return a note or an exception as text, with each option spelled by `format_option`."""
    return _join_parts(_get_parts(message), format_option)


def _get_parts(message: str | BaseException) -> tuple[str | Option, ...]:
    text = message.args[0] if isinstance(message, BaseException) and len(message.args) == 1 else message
    return text.parts if isinstance(text, Message) else (str(message),)


def _flatten_template(template: Template) -> tuple[str | Option, ...]:
    parts: list[str | Option] = []
    for item in template:
        if isinstance(item, str):
            parts.append(item)
        elif isinstance(item.value, Option):
            parts.append(item.value)
        elif isinstance(item.value, Message | BaseException):
            parts += _get_parts(item.value)
        else:
            parts.append(format(convert(item.value, item.conversion), item.format_spec))
    return tuple(parts)


def _join_parts(parts: tuple[str | Option, ...], format_option: Callable[[Option], str]) -> str:
    return "".join(format_option(part) if isinstance(part, Option) else part for part in parts)


def quote_text(text: str, max_length: int = 40) -> str:
    """Quote, truncate and escape text from a file for a message."""
    return repr(text if len(text) <= max_length else text[: max_length - 1] + "…")


def format_names(names: Sequence[str], max_count: int = 12) -> str:
    remainder = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(quote_text(name) for name in names[:max_count]) + remainder
