"""The classes of the glyph classifier. Model files store indices into `CLASSES`, so new classes go at its end."""

DIGITS = "0123456789"
CURRENCIES = "$€£"
PIPE = "|"  # the column border of a plain-text table
OTHER = "?"  # a whole glyph that is not part of a number
NOISE = "~"  # compression noise, or the antialiased edge of an adjacent glyph
MISSEGMENTED = "#"  # part of a glyph, or more than one glyph

SYMBOLS = DIGITS + ".,-+%eE()" + CURRENCIES
MIDDLE_DOT, APOSTROPHE, ASTERISK, BRACKETS = "·", "'", "*", "[]"  # as in 0·25, 1'000, 0.31** and [[1 2]]
PUNCTUATION = MIDDLE_DOT + APOSTROPHE + ASTERISK + BRACKETS
CLASSES = SYMBOLS + PIPE + OTHER + NOISE + MISSEGMENTED + PUNCTUATION

# The character that each subdirectory of a directory of training images holds.
CHARACTERS_BY_DIRECTORY = {digit: digit for digit in DIGITS} | {
    "dot": ".",
    "comma": ",",
    "bar": "-",
    "plus": "+",
    "percent": "%",
    "e": "e",
    "capital-e": "E",
    "open": "(",
    "close": ")",
    "dollar": "$",
    "euro": "€",
    "pound": "£",
}


def get_class_index(character: str) -> int:
    """Return the index in `CLASSES` of a rendered character."""
    character = {"−": "-", "–": "-", "’": APOSTROPHE}.get(character, character)
    return CLASSES.index(character if character in SYMBOLS + PIPE + PUNCTUATION else OTHER)
