"""Decodes a text file, and splits it into segments of UTF-8 that end at row boundaries."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy import chardet

from gaussmix.io.messages import Message, Option
from gaussmix.io.tables.inputs import InputFile
from gaussmix.io.tables.source import BLOCK_BYTES

FIRST_SEGMENT_BYTES = 1 << 20  # smaller than the rest, because it is parsed as text to infer the column formats
FOOTER_BYTES = 1 << 14

_MAX_SEGMENT_LINES = 1 << 17  # a short line takes many times its length in memory
_MAX_LINE_BYTES = 32 << 20
_MAX_CELL_BYTES = 1 << 17
_BLANK_BYTES = b" \t\r\n,;|"
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1250", "cp1251", "cp932", "gb18030", "big5", "euc-kr")
_PRIOR_WEIGHTS: dict[str | None, int] = {"Windows-1252": 2}  # the most common, so it wins a near tie
_PHRASE = re.compile(rb'[^0-9,;\t\r\n"]+')
# A lone ° ± µ € £ or no-break space, or the exponent of m² or m³, in a Windows code page.
_UNIT_SYMBOL = re.compile(rb"(?<![\x80-\xff])(?:[\xb0\xb1\xb5\x80\xa0]|\xa3(?![a-z])|m[\xb2\xb3])(?![\x80-\xff])")


class Segment(NamedTuple):
    data: bytes
    progress: float  # the fraction of the file read so far
    is_last: bool


class TextFile:
    """A text file in any encoding, read as UTF-8."""

    def __init__(self, file: InputFile, encoding: str | None) -> None:
        self._file = file
        self._encoding = encoding  # None while every byte so far is ASCII
        self.encoding_note: str | None = None
        self.has_byte_order_mark = file.read_prefix(3).startswith(_BYTE_ORDER_MARKS)
        self.first_segment = next((segment.data for segment in self.iterate_segments()), b"")
        if count_occurrences("\0", self.first_segment) > len(self.first_segment) / 3:
            option = Option("encoding", "utf-16-le")
            raise ValueError(Message(t"This is not text. If it is UTF-16 with no byte-order mark, set {option}."))

    def iterate_segments(self) -> Iterator[Segment]:
        remainder = b""
        for data, progress, is_last in self._iterate_decoded():
            data = remainder + data
            if b"\n" not in data:
                data = data.replace(b"\r", b"\n")
            end = len(data) if is_last else _find_row_boundary(data)
            data, remainder = data[:end], data[end:]
            if len(remainder) > _MAX_LINE_BYTES:
                raise ValueError(f"A line is over {_MAX_LINE_BYTES >> 20} MB long, so this is not a table.")
            if data or is_last:
                yield Segment(data, progress, is_last)

    def _iterate_decoded(self) -> Iterator[Segment]:
        decoder = _make_decoder(self._encoding) if self._encoding else None
        with self._file.open_cursor() as cursor:
            data = cursor.stream.read(FIRST_SEGMENT_BYTES)
            line_count = max(1, count_occurrences("\n", data), count_occurrences("\r", data))
            read_size = min(BLOCK_BYTES, _MAX_SEGMENT_LINES * (len(data) // line_count))
            while data:
                if decoder is None and not data.isascii():
                    data += cursor.stream.readline(_MAX_CELL_BYTES)  # completes the last character
                    decoder = _make_decoder(self._detect_encoding(data))
                progress = cursor.get_progress()
                next_data = cursor.stream.read(read_size)
                if decoder:
                    data = _transcode(data, decoder, is_last=not next_data)
                yield Segment(data, progress, not next_data)
                data = next_data

    def _detect_encoding(self, data: bytes) -> str:
        candidates = chardet.detect_all(
            _extract_phrases(data),
            ignore_threshold=True,
            include_encodings=_ENCODINGS,
            no_match_encoding=None,
            empty_input_encoding="Windows-1252",
        )
        encoding = max(candidates, key=lambda c: c["confidence"] * _PRIOR_WEIGHTS.get(c["encoding"], 1))["encoding"]
        if encoding is None:
            raise ValueError(Message(t"This is not text in a known encoding. If it is text, set {Option('encoding')}."))
        if not encoding.lower().startswith("utf"):
            self.encoding_note = Message(
                t"Read the text as {encoding}; if its letters are wrong, set {Option('encoding')}."
            )
        self._encoding = encoding
        return encoding


def _extract_phrases(data: bytes) -> bytes:
    """Return the distinct non-ASCII phrases, because digits and delimiters would outweigh a table's few words."""
    phrases = b" ".join(dict.fromkeys(phrase for phrase in _PHRASE.findall(data) if not phrase.isascii())) + b" "
    return b"" if _UNIT_SYMBOL.sub(b"", phrases).isascii() else phrases  # symbols alone identify no language


def count_occurrences(character: str, data: bytes, end: int = -1) -> int:
    """Like `bytes.count`, and several times faster."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord(character)))


def split_lines(segment: bytes) -> list[str]:
    return io.StringIO(segment.decode(), newline="").readlines()


def _make_decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "a".encode(encoding)  # rejects codecs that are not text encodings, such as zlib
        return codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise ValueError(Message(t"{Option('encoding', encoding)} is not a known text encoding.")) from None


def _transcode(data: bytes, decoder: codecs.IncrementalDecoder, is_last: bool) -> bytes:
    try:
        return decoder.decode(data, final=is_last).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise ValueError(Message(t"The text cannot be decoded ({error}). Set {Option('encoding')}.")) from None


def _find_row_boundary(data: bytes) -> int:
    """Return the offset after a late line end outside quotes. A possible footer stays after the offset."""
    ends_blank = not data[-FOOTER_BYTES // 8 :].strip(_BLANK_BYTES)
    content_end = len(data.rstrip(_BLANK_BYTES)) if ends_blank else len(data)
    end = data.rfind(b"\n", 0, max(0, content_end - FOOTER_BYTES)) + 1
    if len(data) - end > 2 * BLOCK_BYTES:
        end = data.rfind(b"\n") + 1
    quote_count = count_occurrences('"', data, end) if b'"' in data else 0
    balanced_end = end
    while quote_count % 2 and balanced_end > max(0, end - _MAX_CELL_BYTES):
        line_start = data.rfind(b"\n", 0, balanced_end - 1) + 1
        quote_count -= data.count(b'"', line_start, balanced_end)
        balanced_end = line_start
    return end if quote_count % 2 else balanced_end  # an odd count that persists is an inch mark, not an open cell
