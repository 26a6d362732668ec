"""The base of text formats that declare their columns and are parsed one record at a time."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched

from gaussmix.io.tables.arrays import make_text_table
from gaussmix.io.tables.segments import TextFile, split_lines
from gaussmix.io.tables.source import Block, Source

BLOCK_CELLS = 1 << 18


class RecordSource(Source):
    """Numbers are kept as their literals, so that no digit is lost before a cell is written again."""

    is_untyped = True
    default_decimal_marks: Mapping[str, str] = {".": ".", ",": "."}

    def __init__(self, file: TextFile) -> None:
        super().__init__()
        self._file = file
        self._progress = 0.0
        self.has_byte_order_mark = file.has_byte_order_mark

    def iterate_lines(self) -> Iterator[str]:
        for segment in self._file.iterate_segments():
            self._progress = segment.progress
            yield from split_lines(segment.data)

    @abstractmethod
    def iterate_rows(self) -> Iterator[Sequence[str | None]]:
        """Yield `column_count` cells for each record, with None for a missing value."""

    def iterate_blocks(self, plain_columns: Mapping[int, str] | None) -> Iterator[Block]:
        batches = batched(self.iterate_rows(), max(1, BLOCK_CELLS // self.column_count), strict=False)
        rows = next(batches, ())
        while rows:
            next_rows = next(batches, ())
            yield Block(make_text_table(rows, self.column_count), self._progress, is_last=not next_rows)
            rows = next_rows
        if self._file.encoding_note:
            self.add_note(self._file.encoding_note)
