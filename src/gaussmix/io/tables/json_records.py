"""JSON Lines, which is streamed, and a JSON array of records, which is read whole."""

import json
from collections.abc import Iterator
from itertools import islice

from gaussmix.io.tables.records import RecordSource
from gaussmix.io.tables.segments import TextFile

type JsonValue = str | bool | list[JsonValue] | dict[str, JsonValue] | None
type Record = dict[str, str | None]

_NOT_RECORDS = (
    "This is JSON, but not a table of records. Write an array of objects or one object per line, "
    "as pandas does with to_json(orient='records')."
)


class _NumberLiteral(str):
    """The text of a JSON number."""


# pyarrow's JSON reader would round long numbers, turn strings into timestamps, and reject a column of mixed types.
_DECODER = json.JSONDecoder(parse_float=_NumberLiteral, parse_int=_NumberLiteral, parse_constant=_NumberLiteral)


class JsonSource(RecordSource):
    """Nested objects become columns named "outer.inner". A key that a record lacks is a missing value."""

    def __init__(self, file: TextFile) -> None:
        super().__init__(file)
        self._records: list[Record] | None = None
        if next(filter(str.strip, self.iterate_lines())).lstrip().startswith("["):
            document = _decode_json("".join(self.iterate_lines()), first_line=1)
            self._records = [_flatten_record(value) for value in document] if isinstance(document, list) else []
        else:
            self._check_json_lines()
        keys: Record = {}
        for record in self._iterate_records():  # any record may add a key
            keys |= record
        if not keys:
            raise ValueError("There are no rows of data.")
        self.header = list(keys)
        self.column_count = len(keys)

    def iterate_lines(self) -> Iterator[str]:
        """Blank out comment lines and code fences, so that line numbers stay right."""
        return ("\n" if line.lstrip().startswith(("#", "//", "```")) else line for line in super().iterate_lines())

    def _check_json_lines(self) -> None:
        """Reject a single object that holds a whole table, such as one keyed by column."""
        lines = list(islice(filter(str.strip, self.iterate_lines()), 2))
        if not lines[0].rstrip().endswith("}"):
            raise ValueError(_NOT_RECORDS)
        first = _decode_json(lines[0], first_line=1)
        if len(lines) == 1 and isinstance(first, dict) and any(isinstance(v, list | dict) for v in first.values()):
            raise ValueError(_NOT_RECORDS)

    def _iterate_records(self) -> Iterator[Record]:
        if self._records is not None:
            yield from self._records
            return
        for line_number, line in enumerate(self.iterate_lines(), 1):
            if line.strip():
                yield _flatten_record(_decode_json(line.rstrip(), line_number))

    def iterate_rows(self) -> Iterator[list[str | None]]:
        keys = self.header or []
        return (list(map(record.get, keys)) for record in self._iterate_records())


def _decode_json(text: str, first_line: int) -> JsonValue:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line_number = first_line + error.lineno - 1
        raise ValueError(f"Line {line_number}, character {error.colno} is not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise ValueError(_NOT_RECORDS) from None


def _flatten_record(value: JsonValue) -> Record:
    if not isinstance(value, dict):
        raise ValueError(_NOT_RECORDS)
    record: Record = {}
    try:
        for key, item in value.items():
            if item is None or isinstance(item, str):
                record[key] = item
            elif isinstance(item, dict) and item:
                record |= {f"{key}.{inner_key}": cell for inner_key, cell in _flatten_record(item).items()}
            else:
                record[key] = _encode_json(item)
    except RecursionError:
        raise ValueError(_NOT_RECORDS) from None
    return record


def _encode_json(value: JsonValue) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_encode_json, value))}]"
    if isinstance(value, dict):
        members = (f"{_encode_json(key)}: {_encode_json(item)}" for key, item in value.items())
        return f"{{{', '.join(members)}}}"
    return value if isinstance(value, _NumberLiteral) else json.dumps(value, ensure_ascii=False)
