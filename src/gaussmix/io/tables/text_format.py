"""Infers a text file's separator, header and first data line from its first lines."""

import re
from dataclasses import dataclass

from gaussmix.distributions.number_formats import format_count
from gaussmix.io.messages import Message, Option, quote_text
from gaussmix.io.number_grammar import PADDING
from gaussmix.io.tables.cells import CellType, classify_cell, count_used_cells
from gaussmix.io.tables.header import HEAD_ROWS, infer_layout
from gaussmix.io.tables.separators import (
    NO_SEPARATOR,
    SPACES,
    WIDE_SPACES,
    infer_separator,
    is_comment,
    resolve_separator,
    split_rows,
)
from gaussmix.io.tables.source import ReadOptions

HASH_LABEL = re.compile(r"\s*#\w")  # starts a row labelled #12 or #ff0000, or a comment

_HEAD_CHARACTERS = 40_000
_MIN_HEAD_ROWS = 12
_MIN_ROWS_OF_TENTHS = 20  # this many one-digit second cells may well be tenths
_INTEGER_PAIR = re.compile(r"-?[0-9]+,[0-9]+")
_SEPARATOR_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_COMMENT_PREFIX = re.compile(r"^\s*(?:#+|//|%(?=\s))(?!\s*[,;|]|\t| of )\s*")  # but "#" and "# of legs" are names


@dataclass(frozen=True)
class TextFormat:
    separator: str
    column_count: int
    header: list[str] | None
    first_data_line: int  # from 0
    min_cell_count: int  # a row may lack a trailing separator, but nothing more
    has_row_labels: bool  # the first column is text
    needs_csv_module: bool  # Arrow cannot split these lines
    notes: list[str]


def infer_text_format(lines: list[str], options: ReadOptions) -> TextFormat:
    skip = options.skip
    separator = options.separator and resolve_separator(options.separator)
    if len(lines) > skip and (declaration := _SEPARATOR_DECLARATION.fullmatch(lines[skip])):
        skip += 1
        separator = separator or resolve_separator(declaration[1])
    head_indices = _select_head(lines, skip)
    if not head_indices:
        raise ValueError("There are no rows of data." if "".join(lines).strip() else "The input is empty.")
    head = [lines[i] for i in head_indices]
    separator_notes: list[str] = []
    if not separator:
        separator, separator_notes = _resolve_single_commas(head, infer_separator(head), options.decimal_mark)
    row_starts, rows = zip(*split_rows(head, separator), strict=True)
    if not any(map(count_used_cells, rows)):
        raise ValueError("There are no rows of data.")

    layout = infer_layout(list(rows), options)
    header, layout_notes = layout.header, layout.notes
    data_start = (*row_starts, len(head))[layout.data_start]  # an index into `head`
    if header is not None:  # the data starts just below it, even with a row that looks like a comment
        first_data_line = head_indices[data_start - 1] + 1
    else:
        first_data_line = head_indices[data_start]
        lines_above = [i for i in range(skip, first_data_line) if lines[i].strip(PADDING)]
        if options.header is not False and lines_above:
            index = lines_above[-1]
            header = _parse_irregular_header(lines[index], index + 1, separator, layout.column_count)
            if header and head_indices[0] >= index:
                layout_notes = []
    complete_rows = [row for row in rows[layout.data_start :] if len(row) == layout.column_count]
    return TextFormat(
        separator,
        layout.column_count,
        header,
        first_data_line,
        min_cell_count=max(map(count_used_cells, [header or [], *complete_rows])),
        has_row_labels=0 not in layout.numeric_columns and layout.column_count > 1,
        needs_csv_module=separator == WIDE_SPACES or any(separator + ' "' in line for line in head),
        notes=layout_notes + separator_notes,
    )


def _select_head(lines: list[str], skip: int) -> list[int]:
    """Return the indices of the first lines that are neither blank nor comments."""
    nonblank = [line for line in lines[skip : skip + HEAD_ROWS] if line.strip(PADDING)]
    hash_label_count = sum(bool(HASH_LABEL.match(line)) for line in nonblank)
    has_hash_labels = hash_label_count > len(nonblank) / 2 and HASH_LABEL.match(nonblank[-1])
    indices: list[int] = []
    character_count = 0
    for i in range(skip, len(lines)):
        line = lines[i]
        if not line.strip(PADDING) or (is_comment(line) and not (has_hash_labels and HASH_LABEL.match(line))):
            continue
        indices.append(i)
        character_count += len(line)
        if len(indices) == HEAD_ROWS or (character_count > _HEAD_CHARACTERS and len(indices) >= _MIN_HEAD_ROWS):
            break
    return indices


def _resolve_single_commas(lines: list[str], separator: str, decimal: str | None) -> tuple[str, list[str]]:
    """Lines like 12,5 are one number or two. Return the separator, and a note if it is uncertain."""
    rows = [line.strip() for line in lines]
    first = next((i for i, row in enumerate(rows) if _INTEGER_PAIR.fullmatch(row)), None)
    if first is None or not all(map(_INTEGER_PAIR.fullmatch, rows[first:])) or (first and "," in rows[first - 1]):
        return separator, []
    if decimal:
        return "," if decimal == "." and separator == "," else NO_SEPARATOR, []
    pair = quote_text(rows[first])
    as_one, as_two = Option("decimal", "comma"), Option("separator", "comma")
    if separator != ",":
        return separator, [Message(t"Read {pair} as one number; set {as_two} if it is two.")]
    if len(rows) >= _MIN_ROWS_OF_TENTHS and all(row[-2] == "," for row in rows[first:]):
        raise ValueError(Message(t"Rows like {pair} could be one number or two. Set {as_one} or {as_two}."))
    return separator, [Message(t"Read {pair} as two numbers; set {as_one} if it is one.")]


def _parse_irregular_header(line: str, line_number: int, separator: str, column_count: int) -> list[str] | None:
    """The line above the data may hold names in a comment, as NumPy writes them, or names that contain spaces."""
    if line.startswith("```"):
        return None
    is_spaced = separator in (SPACES, WIDE_SPACES)
    text = _COMMENT_PREFIX.sub("", line)
    separators = [separator, WIDE_SPACES] if is_spaced else [separator]
    splits = [next(split_rows([text], candidate), (0, []))[1] for candidate in separators]
    for names in splits:
        is_prose = any(name.endswith(":") for name in names) or (column_count == 1 and " " in text.strip())
        is_complete = count_used_cells(names) == column_count
        if is_complete and classify_cell(names[column_count - 1]) is CellType.TEXT and not is_prose:
            return names[:column_count]
    names = splits[0]
    are_names = len(names) > 1 and all(classify_cell(name) is CellType.TEXT for name in names)
    if are_names and len(names) != column_count and not is_spaced and not is_comment(line):
        raise ValueError(
            Message(
                t"Line {line_number} names {len(names)} columns, but the rows below it have "
                t"{format_count(column_count, 'cell')}. Quote numbers that contain commas, "
                t"or set {Option('skip', line_number)} if that line is a title."
            )
        )
    return None
