"""Weka's ARFF format, dense or sparse."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import arff

from gaussmix.io.messages import quote_text
from gaussmix.io.tables.records import RecordSource
from gaussmix.io.tables.segments import TextFile

_TYPED_ATTRIBUTE = re.compile(
    r"""\s*@attribute\s+('.*?'|".*?"|\S+)\s+(?:numeric|real|integer|date)\b.*""", re.IGNORECASE | re.DOTALL
)
_KEYWORD = re.compile(r"^\s*(@\w+)\s+")


class ArffSource(RecordSource):
    def __init__(self, file: TextFile) -> None:
        super().__init__(file)
        with _report_arff_errors():
            dataset = arff.load(self._iterate_untyped_lines(), return_type=arff.DENSE_GEN)
        self.header = [name for name, _ in dataset["attributes"]]
        self.column_count = len(self.header)

    def iterate_rows(self) -> Iterator[list[str | None]]:
        with _report_arff_errors():
            yield from arff.load(self._iterate_untyped_lines(), return_type=arff.DENSE_GEN)["data"]

    def _iterate_untyped_lines(self) -> Iterator[str]:
        """Declare numbers and dates as strings: the library would round the former, and rejects the latter."""
        for line in self.iterate_lines():
            if attribute := _TYPED_ATTRIBUTE.fullmatch(line):
                yield f"@attribute {attribute[1]} string"
            else:
                yield _KEYWORD.sub(r"\1 ", line)  # the library needs a space, not a tab, after a keyword


@contextmanager
def _report_arff_errors() -> Iterator[None]:
    try:
        yield
    except arff.ArffException as error:
        # The library gives no line number for the data section, which it streams.
        reason = re.sub(",? (?:at|in) line %d", "", error.message, count=1) if error.line < 0 else str(error)
        raise ValueError(f"This ARFF file is invalid: {quote_text(reason, 200)}.") from None
