"""A Parquet file or a directory of parts, read one batch at a time however large the row groups are."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from gaussmix.io.tables.arrays import from_strings, make_unnamed_table
from gaussmix.io.tables.inputs import DiskFile, InputFile
from gaussmix.io.tables.periods import format_periods, get_period_frequency
from gaussmix.io.tables.source import BLOCK_BYTES, MIN_ROW_BYTES, Block, Source

_MAX_VECTOR_LENGTH = 10_000  # the most features that a fit takes
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class _Part:
    file: InputFile
    description: str = "This Parquet file"
    partition: dict[str, str | None] = field(default_factory=dict)  # from directories named key=value

    @contextmanager
    def open_parquet(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            with self.file.open_cursor() as cursor:
                yield pyarrow.parquet.ParquetFile(cursor.stream, pre_buffer=False, buffer_size=1 << 16)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.description} is damaged or truncated ({error}).") from None


def open_parquet_file(file: InputFile) -> Source:
    return ParquetSource([_Part(file)])


def open_parquet_directory(directory: Path) -> Source:
    """Open the parts that Spark, Dask or pyarrow wrote, in the natural order of their names."""
    if (directory / "_delta_log").is_dir():  # its parts include deleted and superseded rows
        raise ValueError("This is a Delta Lake table. Export its current version as Parquet.")
    parts = []
    for path in sorted(_find_parts(directory), key=_make_natural_key):
        relative = path.relative_to(directory)
        pairs = (name.split("=", 1) for name in relative.parent.parts if "=" in name)
        partition = {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}
        parts.append(_Part(DiskFile(path), f"The part {relative}", partition))
    if not parts:
        raise ValueError("This is a directory with no Parquet files. Name a file, or a directory of Parquet parts.")
    return ParquetSource(parts)


def _find_parts(directory: Path) -> Iterator[Path]:
    for path in directory.iterdir():
        if path.name.startswith((".", "_")) and "=" not in path.name:  # checksums, _SUCCESS and _metadata
            continue
        if path.is_dir() and "=" in path.name:
            yield from _find_parts(path)
        elif path.is_file() and path.suffix.lower() in (".parquet", ".parq", ".pq"):
            yield path


def _make_natural_key(path: Path) -> list[str | int]:
    """Sort part.2 before part.10."""
    return [int(token) if index % 2 else token for index, token in enumerate(re.split("([0-9]+)", str(path)))]


class ParquetSource(Source):
    def __init__(self, parts: list[_Part]) -> None:
        super().__init__()
        self._parts = parts
        schemas = []
        for part in parts:
            with part.open_parquet() as file:
                schemas.append(file.schema_arrow)
                self.row_count += file.metadata.num_rows
            if sorted(schemas[-1].names) != sorted(schemas[0].names):
                raise ValueError(f"{part.description} has other columns than the first part.")
        self._schema = _unify_schemas(schemas)
        partition_keys = dict.fromkeys(key for part in parts for key in part.partition)
        self._partition_keys = [key for key in partition_keys if key not in self._schema.names]
        names = ["" if name.startswith("__index_level_") else name for name in self._schema.names]
        self.header = names + self._partition_keys
        self.column_count = len(self.header)

        index_names = (schemas[0].pandas_metadata or {}).get("index_columns", [])
        for j, column in enumerate(self._schema):
            if get_period_frequency(column):
                self.label_columns[j] = "dates"
            elif column.name in index_names:
                self.label_columns[j] = "a pandas index"
        self.label_columns |= dict.fromkeys(range(len(names), self.column_count), "partition keys")
        for j, column in enumerate(self._schema):
            if length := self._find_vector_length(column):
                self.element_columns[j] = range(self.column_count, self.column_count + length)
                self.header += [f"{column.name}[{index}]" for index in range(length)]
                self.column_count += length

    def _find_vector_length(self, column: pa.Field) -> int | None:
        """The length of a column's lists of floats, such as embeddings, if all that are present have the same one."""
        is_list = isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        if not (is_list and pa.types.is_floating(column.type.value_type)):
            return None
        lengths = set()
        for part in self._parts:
            with part.open_parquet() as file:
                size = self._choose_batch_size(file.metadata)
                for batch in file.iter_batches(size, columns=[column.name], use_threads=False):
                    lengths.update(batch.column(0).value_lengths().drop_null().unique().to_pylist())
                    if len(lengths) > 1:
                        return None
        return next((length for length in lengths if length <= _MAX_VECTOR_LENGTH), None)

    def iterate_blocks(self, plain_columns: Mapping[int, str] | None) -> Iterator[Block]:
        rows_read = 0
        for part in self._parts:
            with part.open_parquet() as file:
                for batch in file.iter_batches(self._choose_batch_size(file.metadata), use_threads=False):
                    rows_read += len(batch)
                    yield Block(
                        self._convert_batch(batch, part), rows_read / self.row_count, rows_read == self.row_count
                    )

    def _choose_batch_size(self, metadata: pyarrow.parquet.FileMetaData) -> int:
        stored_bytes = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
        row_bytes = max(8 * self.column_count, stored_bytes // max(1, metadata.num_rows), MIN_ROW_BYTES)
        return max(1, BLOCK_BYTES // row_bytes)

    def _convert_batch(self, batch: pa.RecordBatch, part: _Part) -> pa.Table:
        if batch.schema != self._schema:
            batch = batch.select(self._schema.names).cast(self._schema)
        columns = list(map(_decode_column, batch.columns, self._schema, strict=True))
        columns += [from_strings([part.partition.get(key)] * len(batch)) for key in self._partition_keys]
        for j, elements in self.element_columns.items():
            columns += [pc.list_element(columns[j], index) for index in range(len(elements))]
        return make_unnamed_table(columns)


def _unify_schemas(schemas: list[pa.Schema]) -> pa.Schema:
    if len(schemas) == 1:
        return schemas[0]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"The Parquet parts have incompatible column types ({error}).") from None


def _decode_column(column: pa.Array, column_field: pa.Field) -> pa.Array:
    if frequency := get_period_frequency(column_field):
        return format_periods(column, frequency)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(pa.string()) if column.type in (pa.large_string(), pa.string_view()) else column
