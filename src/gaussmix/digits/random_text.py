"""Generates the random numbers and words on which the reader is trained."""

import string
from typing import SupportsInt

import numpy as np

from gaussmix.digits.alphabet import CURRENCIES, DIGITS, PIPE, SYMBOLS

LETTERS = "eeeaaaooiiinnttssrrllhdcumpfgybwvkxjqz" + string.ascii_lowercase
SIGNS = "//::;*#=<>_&@!?[]{}'\"^~°×±½µ¥→▲▼•"
CONFUSABLE = "OoIlSsZzBDQGgqbiJjTCc[]{}!|_•/;"  # in isolation and at an unknown size, these equal one of SYMBOLS
SUPERSCRIPTS = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻ᵃᵇᶜᵈ†‡", "0123456789−abcd†‡", strict=True))  # rendered by scaling the second
ISOLATED_GLYPHS = SYMBOLS * 5 + DIGITS * 3 + "".join(sorted(set(string.ascii_letters + SIGNS) - set(CONFUSABLE)))


def sample_characters(rng: np.random.Generator, characters: str, count: SupportsInt = 1) -> str:
    return "".join(characters[i] for i in rng.integers(len(characters), size=int(count)))


def _generate_number(rng: np.random.Generator) -> str:
    # Separators fall anywhere, so that their position in a number carries no information about their class.
    group_count = rng.choice([1, 1, 2, 2, 2, 3])
    groups = [sample_characters(rng, DIGITS + "017", rng.integers(1, 4)) for _ in range(group_count)]
    separators = ".," if rng.random() < 0.9 else "··'’"
    text = groups[0] + "".join(sample_characters(rng, separators) + group for group in groups[1:])
    suffix_draw, prefix_draw, sign_draw = rng.random(3)
    if suffix_draw < 0.1:
        text += sample_characters(rng, "eE") + sample_characters(rng, "+-−", rng.random() < 0.85)
        text += sample_characters(rng, DIGITS + "000", rng.integers(1, 3))
    elif suffix_draw < 0.24:
        text += sample_characters(rng, "%%%%%%%€..,")
    elif suffix_draw < 0.27:
        text += "*" * int(rng.integers(1, 4))
    elif suffix_draw < 0.33:
        text += sample_characters(rng, "".join(SUPERSCRIPTS) + "¹²³°°", rng.choice([1, 1, 2]))
    if prefix_draw < 0.15:
        text = sample_characters(rng, CURRENCIES + "$$$..") + text
    if sign_draw < 0.3:
        text = sample_characters(rng, "---−−–++") + text
    elif sign_draw < 0.43:
        text = f"({text})"
    return text


def _generate_word(rng: np.random.Generator) -> str:
    word, draw = sample_characters(rng, LETTERS, rng.integers(1, 7)), rng.random()
    if draw < 0.25:
        return sample_characters(rng, string.ascii_uppercase, rng.integers(1, 5))
    if draw < 0.35:  # a label such as Q1, or a number with a unit
        letter = sample_characters(rng, "ABCDFGHKMNPQRSTVWXZabdghkmnpqstvxy")
        digits = sample_characters(rng, DIGITS, rng.integers(1, 4))
        return letter + digits if draw < 0.31 else digits + letter
    return word.capitalize() if draw < 0.7 else word


def _generate_array_text(rng: np.random.Generator) -> str:
    """Return the start or the end of a row of a printed array."""
    brackets = sample_characters(rng, "[]") * rng.choice([1, 1, 2])
    padding, number = " " * (rng.random() < 0.3), _generate_number(rng)[:5] * (rng.random() < 0.85)
    if brackets[0] == "[":
        return "y(" * (rng.random() < 0.2) + brackets + padding + number
    return number + padding + brackets + sample_characters(rng, ",,)", rng.random() < 0.5)


def generate_text(rng: np.random.Generator) -> str:
    draw = rng.random()
    if draw < 0.04:
        return _generate_array_text(rng)
    if draw < 0.6:
        return _generate_number(rng)
    if draw < 0.65:
        first = _generate_number(rng) + sample_characters(rng, " ") + sample_characters(rng, PIPE, rng.random() < 0.4)
        return f"{first} {_generate_number(rng)}"
    if draw < 0.67:  # signs that resemble a minus, a plus or a parenthesis
        return sample_characters(rng, "~~~≈<>=±±×*#") + sample_characters(rng, DIGITS, rng.integers(1, 4))
    if draw < 0.75:
        parts = [_generate_number(rng)[:4], sample_characters(rng, SIGNS + "---–+||±×"), _generate_number(rng)[:4]]
        return "".join(parts[rng.integers(2) : rng.integers(2, 4)])
    return _generate_word(rng) + (sample_characters(rng, "   .,-(/") + _generate_word(rng) if draw < 0.82 else "")
