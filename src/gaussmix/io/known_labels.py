"""Turns a column of partly known classes into the `labels` of a semi-supervised fit."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gaussmix.distributions.number_formats import format_count
from gaussmix.io.messages import Message, Option, format_names, quote_text
from gaussmix.io.tables.cells import MISSING_MARKS
from gaussmix.io.tables.columns import find_columns
from gaussmix.io.tables.reader import TableReader

_UNKNOWN = "-1"
_MAX_LISTED_CLASSES = 12


class KnownLabels(NamedTuple):
    """`labels` has each row's component, or -1. `classes` names the components, or is empty if the cells index them."""

    column: str
    labels: np.ndarray
    n_components: int
    classes: tuple[str, ...]

    def describe(self) -> str:
        text = f"Took the components of {format_count(int((self.labels >= 0).sum()), 'row')} from {self.column!r}"
        pairs = [f"{index} is {quote_text(name)}" for index, name in enumerate(self.classes[:_MAX_LISTED_CLASSES])]
        if len(self.classes) > len(pairs):
            pairs.append("and so on in sorted order")
        return f"{text}: {', '.join(pairs)}." if pairs else f"{text}."


def read_known_labels(
    reader: TableReader, column: str, n_components: int | None, missing_marks: Iterable[str] = ()
) -> KnownLabels:
    (index,) = find_columns([column], reader.names)
    blocks = reader.iterate_blocks(keep_cells=True)
    cells = [chunk for block in blocks for chunk in block.nonblank_cells.column(index).cast(pa.string()).chunks]
    return encode_known_labels(reader.names[index], pa.chunked_array(cells, pa.string()), n_components, missing_marks)


def encode_known_labels(
    column: str, cells: pa.ChunkedArray, n_components: int | None, missing_marks: Iterable[str] = ()
) -> KnownLabels:
    """Integers below `n_components` are component indices. Any other classes are numbered in sorted order.

    An empty cell, -1 and a mark such as NA are unknown. Without `n_components`, each class is a component.
    """
    texts = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    texts = pc.replace_substring_regex(texts, r"^(-?[0-9]+)[.,]0*$", r"\1")  # pandas writes 1.0 in a column with NaN
    unknown_marks = MISSING_MARKS | {_UNKNOWN, *(mark.lower() for mark in missing_marks)}
    classes = [text for text in texts.drop_null().unique().to_pylist() if text.lower() not in unknown_marks]
    if not classes:
        raise ValueError(Message(t"{Option('labels')} needs some known classes, but {column!r} has none."))
    are_integers = all(text.isdecimal() for text in classes)
    classes.sort(key=int if are_integers else str)
    if n_components is None and len(classes) == 1:
        raise ValueError(Message(t"{column!r} has only one class, so set {Option('n_components')}."))
    n_components = n_components or len(classes)
    if len(classes) > n_components:
        raise ValueError(
            Message(
                t"{column!r} has {len(classes):,} classes ({format_names(classes)}), "
                t"which is more than {Option('n_components', n_components)}."
            )
        )
    are_indices = are_integers and int(classes[-1]) < n_components
    components = np.array([*(map(int, classes) if are_indices else range(len(classes))), -1])
    positions = pc.index_in(texts, pa.array(classes)).fill_null(-1).to_numpy()
    return KnownLabels(column, components[positions], n_components, () if are_indices else tuple(classes))
