"""The interface that every file format implements: column names and blocks of cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import pyarrow as pa

from gaussmix.io.messages import Message, Option
from gaussmix.io.number_grammar import DECIMAL_MARKS_BY_NAME

BLOCK_BYTES = 4 << 20
MIN_ROW_BYTES = 64  # the memory that a row's labels take, however few columns it has

type MissingMarks = Sequence[str | float] | str | float


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions` as keyword arguments."""

    sheet: str | int | None
    separator: str | None
    decimal: str | None
    header: bool | None
    skip: int
    missing: MissingMarks
    encoding: str | None


@dataclass(frozen=True)
class ReadOptions:
    """The options that resolve an ambiguous file. `read_table` describes each."""

    sheet: str | int | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int = 0
    missing: MissingMarks = ()
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, *DECIMAL_MARKS_BY_NAME):
            raise ValueError(Message(t"{Option('decimal', self.decimal)} is invalid: it must be 'point' or 'comma'."))
        if self.skip < 0:
            raise ValueError(Message(t"{Option('skip', self.skip)} is invalid: it must be 0 or more."))

    @property
    def decimal_mark(self) -> str | None:
        return None if self.decimal is None else DECIMAL_MARKS_BY_NAME[self.decimal]

    @property
    def missing_marks(self) -> frozenset[str]:
        marks = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        return frozenset(str(mark).strip().lower() for mark in marks)


@dataclass
class Block:
    """Consecutive rows of a file."""

    cells: pa.Table
    progress: float = 1.0  # the fraction of the file read so far
    is_last: bool = True
    get_line_number: Callable[[int], int] | None = None  # row index in the block -> line or sheet row, from 1
    # By column index: the numeric cells of a workbook column that also holds text, with NaN elsewhere.
    native_numbers: dict[int, np.ndarray] = field(default_factory=dict)
    matrix: np.ndarray | None = None  # all columns, from a format that stores a matrix


class Source(ABC):
    """One table in one format. Its blocks can be read any number of times."""

    header: list[str] | None = None
    column_count: int
    row_count = 0  # if it is known without reading
    is_free_form = False  # may hold blank rows and an unlabelled row of totals
    is_untyped = False  # every cell is text
    is_matrix = False  # a plain array: every column is a measurement
    has_byte_order_mark = False
    has_percent_format = False  # some numeric cells are displayed as percentages
    location_format = "line {}"
    # The decimal mark to assume, by the mark in an ambiguous cell such as 1.234 or 1,234. No entry means an error.
    default_decimal_marks: Mapping[str, str] = {".": "."}

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.label_columns: dict[int, str] = {}  # index -> content, where the file's metadata rules out a measurement
        # By the index of a column of vectors: the further columns, which the file lacks, that hold their elements.
        self.element_columns: dict[int, range] = {}

    def add_note(self, note: str) -> None:
        if note not in self.notes:  # every pass over the file finds it again
            self.notes.append(note)

    def read_number_formats(self, row_count: int) -> dict[int, str]:
        """Return, by column index, any format code such as "0.0%" that the first `row_count` data rows share."""
        return {}

    @abstractmethod
    def iterate_blocks(self, plain_columns: Mapping[int, str] | None) -> Iterator[Block]:
        """Yield the rows. With `plain_columns=None`, every cell is as it was written.

        Otherwise `plain_columns` maps the columns known to hold plain numbers to their decimal mark ("" for
        integers), and the source may parse those itself. The caller updates it between blocks.
        """
