"""Reads the number formats of an xlsx file, which Calamine does not expose."""

import re
import zipfile
from collections import defaultdict
from contextlib import suppress
from pathlib import PurePosixPath
from typing import IO
from xml.etree import ElementTree

_MAX_STYLE_BYTES = 1 << 22
# Built-in xlsx formats 9 and 10, a custom xlsx format, or an OpenDocument style.
_PERCENT_STYLE = re.compile(rb'<cellXfs.*?numFmtId="(?:9|10)"|formatCode="[^"]*%|percentage-style', re.DOTALL)
# A file gives these by their identifiers alone (ECMA-376, part 1, 18.8.30). Dates are typed, and need no format.
_BUILT_IN_FORMATS = {
    "1": "0",
    "2": "0.00",
    "3": "#,##0",
    "4": "#,##0.00",
    "9": "0%",
    "10": "0.00%",
    "11": "0.00E+00",
    "37": "#,##0 ;(#,##0)",
    "38": "#,##0 ;[Red](#,##0)",
    "39": "#,##0.00;(#,##0.00)",
    "40": "#,##0.00;[Red](#,##0.00)",
}


def has_percent_style(stream: IO[bytes]) -> bool:
    """Return whether a workbook, in xlsx or OpenDocument, defines a percent format."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(stream) as archive:
        for name in {"xl/styles.xml", "styles.xml", "content.xml"}.intersection(archive.namelist()):
            with archive.open(name) as styles:
                if _PERCENT_STYLE.search(styles.read(_MAX_STYLE_BYTES)):
                    return True
    return False


def read_number_formats(stream: IO[bytes], sheet_name: str, row_numbers: range) -> dict[int, str]:
    """Return, by column index in the sheet, the format that all numbers of a column share in `row_numbers`.

    Formats affect only the display, so a workbook of another kind or layout has none and is no error.
    """
    with suppress(zipfile.BadZipFile, KeyError, ValueError, ElementTree.ParseError), zipfile.ZipFile(stream) as archive:
        formats_by_style = _read_styles(archive)
        formats_by_column = defaultdict[str, set[str]](set)
        with archive.open(_find_sheet_member(archive, sheet_name)) as sheet:
            for _, element in ElementTree.iterparse(sheet):
                if not element.tag.endswith("}row"):
                    continue
                for cell in element if int(element.attrib["r"]) in row_numbers else ():
                    if cell.get("t", "n") == "n" and cell.findtext("{*}v"):
                        letters = cell.attrib["r"].rstrip("0123456789")
                        formats_by_column[letters].add(formats_by_style[cell.get("s", "0")])
                element.clear()
        shared = {letters: formats.pop() for letters, formats in formats_by_column.items() if len(formats) == 1}
        return {_parse_column_letters(letters): code for letters, code in shared.items() if code}
    return {}


def _read_styles(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return each cell style's number format, which is "" for General."""
    root = ElementTree.fromstring(archive.read("xl/styles.xml"))
    custom = {item.attrib["numFmtId"]: item.attrib["formatCode"] for item in root.iterfind("{*}numFmts/{*}numFmt")}
    codes, styles = _BUILT_IN_FORMATS | custom, root.iterfind("{*}cellXfs/{*}xf")
    return {str(index): codes.get(style.get("numFmtId", "0"), "") for index, style in enumerate(styles)}


def _find_sheet_member(archive: zipfile.ZipFile, sheet_name: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[sheet_name]
    (identifier,) = (value for key, value in attributes.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {item.get("Id"): item.attrib["Target"] for item in relationships}[identifier]
    return str(PurePosixPath("/xl", target)).lstrip("/")  # the target is absolute, or relative to xl


def _parse_column_letters(letters: str) -> int:
    """A is 0 and AA is 26."""
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1
