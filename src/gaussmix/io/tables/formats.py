"""Identifies an input's format from its first bytes, and opens the matching `Source`."""

import os
import re
from pathlib import Path, PurePosixPath
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zipfile
lazy from compression import zstd

from gaussmix.io.messages import Message, Option, format_names
from gaussmix.io.tables.inputs import CompressedFile, Input, InputFile, ZipMember, open_input, report_corruption
from gaussmix.io.tables.source import ReadOptions, Source
lazy from gaussmix.io.tables.arff import ArffSource
lazy from gaussmix.io.tables.json_records import JsonSource
lazy from gaussmix.io.tables.npy import NpySource
lazy from gaussmix.io.tables.parquet import open_parquet_directory, open_parquet_file
lazy from gaussmix.io.tables.segments import TextFile
lazy from gaussmix.io.tables.text import TextSource
lazy from gaussmix.io.tables.workbook import WorkbookSource

_SIGNATURE_BYTES = 512
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"[content_types].xml", "mimetype", "xl/workbook.xml"}
_ANCILLARY_MEMBER = re.compile(r"\.|readme|licen[cs]e", re.IGNORECASE)

_JSON = re.compile(rb'(?:\s*+(?:#|//|```)[^\r\n]*+)*+\s*+(?:\{\s*"|\[\s*[{\[\]])')
_ARFF = re.compile(rb"(?:\s*+%[^\r\n]*+)*+\s*+@relation\s", re.IGNORECASE)
_MARKUP = re.compile(rb"\s*<(?:\?xml|!doctype|html|table)[\s>]", re.IGNORECASE)

_UNSUPPORTED_SIGNATURES = {
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*|RIFF....WEBP|BM....\x00{4}": "an image",
    rb"RIFF....WAVE": "a WAV audio file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"\x89HDF": "an HDF5 file",
    rb"CDF[\x01\x02\x05]": "a NetCDF file",
    rb"SQLite format 3\x00": "an SQLite database",
    rb".{8}DUCK.\x00": "a DuckDB database",
    rb"ARROW1\x00|FEA1\x00": "an Arrow or Feather file",
    rb"ORC[\x00-\x08\x11-\x1f]|ORC\n[\x00-\x1f]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"\x80[\x02-\x05]": "a Python pickle, which is never loaded",
    rb"\$FL[23]@": "an SPSS file",
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\x00": "a Stata file",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": "a SAS file",
    rb"RD[XA][23]\n|X\n\x00\x00\x00": "an R data file",
    rb"FCS\d\.\d {4}": "an FCS flow cytometry file",
    rb"SIMPLE  = ": "a FITS file",
    rb"\{\\rtf": "an RTF document",
    rb"7z\xbc\xaf": "a 7z archive",
    rb"Rar!\x1a": "a RAR archive",
    rb".{257}ustar[\x00 ]": "a tar archive",
}
_UNSUPPORTED_MEMBERS = {
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
    "index/document.iwa": "an Apple Numbers document",
}


def open_source(source: Input, options: ReadOptions) -> Source:
    if isinstance(source, str | os.PathLike) and source != "-" and Path(source).expanduser().is_dir():
        _reject_sheet(options)
        return open_parquet_directory(Path(source).expanduser())
    file = _decompress(open_input(source))
    signature = file.read_prefix(_SIGNATURE_BYTES)
    if signature.startswith((_ZIP, _OLE)):
        return WorkbookSource(file.make_seekable(), options)
    for pattern, description in _UNSUPPORTED_SIGNATURES.items():
        if re.match(pattern, signature, re.DOTALL):
            raise _make_format_error(description)
    _reject_sheet(options)
    if signature.startswith(b"PAR1") and not signature[:8].decode("latin-1").isprintable():
        return open_parquet_file(file.make_seekable())
    if signature.startswith(b"\x93NUMPY"):
        return NpySource(file.make_seekable())
    return _open_text_source(TextFile(file, options.encoding), options)


def _open_text_source(file: TextFile, options: ReadOptions) -> Source:
    # An explicit separator or skip says that the file is delimited text, whatever it starts with.
    if not options.separator and not options.skip:
        if _JSON.match(file.first_segment):
            return JsonSource(file)
        if _ARFF.match(file.first_segment):
            return ArffSource(file)
        if _MARKUP.match(file.first_segment):
            raise _make_format_error("an HTML or XML document")
    return TextSource(file, options)


def _decompress(file: InputFile) -> InputFile:
    """Remove one layer of compression, if there is one."""
    signature = file.read_prefix(10)
    if signature.startswith(b"\x1f\x8b"):
        return CompressedFile(file, "gzip", lambda stream: gzip.GzipFile(fileobj=stream, mode="rb"))
    if re.match(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", signature):
        return CompressedFile(file, "bzip2", bz2.BZ2File)
    if signature.startswith(b"\xfd7zXZ"):
        return CompressedFile(file, "xz", lzma.LZMAFile)
    if signature.startswith(b"\x28\xb5\x2f\xfd"):
        return CompressedFile(file, "Zstandard", zstd.ZstdFile)
    return _open_zip_archive(file) if signature.startswith(_ZIP) else file


def _open_zip_archive(file: InputFile) -> InputFile:
    """Return the archive's only data file, or the archive itself if it is a workbook."""
    with report_corruption("zip or xlsx"), file.open_cursor() as cursor, zipfile.ZipFile(cursor.stream) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
    names = {member.filename.lower() for member in members}
    for name, description in _UNSUPPORTED_MEMBERS.items():
        if name in names:
            raise _make_format_error(description)
    if names & _WORKBOOK_MEMBERS:
        return file
    data_files = [member for member in members if not _ANCILLARY_MEMBER.match(PurePosixPath(member.filename).name)]
    if len(data_files) != 1:
        contents = format_names([member.filename for member in members]) or "no files"
        raise ValueError(f"This zip archive holds {contents}, not a single table. Extract the file to read.")
    if data_files[0].flag_bits & 1:
        raise ValueError("This zip archive is encrypted. Extract the file to read.")
    return ZipMember(file, data_files[0])


def _reject_sheet(options: ReadOptions) -> None:
    if options.sheet is not None:
        raise ValueError(Message(t"This is not a workbook, so {Option('sheet', options.sheet)} does not apply."))


def _make_format_error(description: str) -> ValueError:
    return ValueError(f"This is {description}. Save the table as CSV, xlsx, Parquet, JSON Lines, ARFF or npy.")
