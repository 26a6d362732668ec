"""File suffixes, for the filters of file dialogs. `read_table` itself detects a format by its content."""

from collections.abc import Iterable

lazy from gaussmix.digits.images import IMAGE_SUFFIXES

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TYPED_SUFFIXES = (".parquet", ".pq", ".npy", ".json", ".jsonl", ".ndjson", ".arff")
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *TYPED_SUFFIXES, *COMPRESSED_SUFFIXES)


def format_name_filter(description: str, suffixes: Iterable[str]) -> str:
    return f"{description} ({' '.join(f'*{suffix}' for suffix in suffixes)})"


def list_open_filters() -> list[str]:
    return [
        format_name_filter("Tables and images", TABLE_SUFFIXES + IMAGE_SUFFIXES),
        format_name_filter("Tables", TABLE_SUFFIXES),
        format_name_filter("Images", IMAGE_SUFFIXES),
        "All files (*)",
    ]
