"""Appends a model's predictions to every row of an input."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gaussmix.distributions.conversion import Model, as_mixture
from gaussmix.distributions.mixture import Mixture
from gaussmix.inference.clusters import find_clusters
from gaussmix.io.output_types import OutputType, infer_output_types
from gaussmix.io.table_writers import OutputFormat
from gaussmix.io.tables.arrays import (
    Column,
    from_floats,
    from_numpy,
    from_strings,
    is_text,
    map_columns,
    set_null_where,
    to_contiguous,
)
from gaussmix.io.tables.columns import make_unique_names
from gaussmix.io.tables.reader import ParsedBlock, TableReader
lazy from gaussmix.io.xlsx_writer import NUMBER_FORMAT_KEY, make_fixed_format

type Labeller = Callable[[np.ndarray], Mapping[str, np.ndarray]]


def make_labeller(model: Model) -> Labeller:
    """Return a function that labels samples with a classifier's classes, or with any other model's components."""
    is_classifier = hasattr(model, "classes_")
    return partial(_predict_classes, model) if is_classifier else make_component_labeller(as_mixture(model))


def _predict_classes(classifier: Model, X: np.ndarray) -> dict[str, np.ndarray]:
    """Each sample's most probable class, that class's probability, and the sample's log density."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")  # the reader has matched them
        probabilities, log_density = classifier.predict_proba(X), classifier.score_samples(X)
    best = classifier.classes_[probabilities.argmax(axis=1)]
    return {"class": best, "probability": probabilities.max(axis=1), "log_density": log_density}


def make_component_labeller(mixture: Mixture, classes: Sequence[str] = ()) -> Labeller:
    """Return a function that gives each sample's most probable component, its probability, and the log density.

    It adds the cluster if some components share one, and the class if `classes` names the first components. Noise is
    component -1 and cluster -1.
    """
    lookups = {}
    if (clusters := find_clusters(mixture)) is not None:
        lookups["cluster"] = np.append(clusters, -1)
    if classes:
        lookups["class"] = np.array([*classes, *[""] * (len(mixture) + 1 - len(classes))], object)

    def label_samples(X: np.ndarray) -> dict[str, np.ndarray]:
        components, probabilities, log_densities = mixture.assign(X)
        columns = {"component": components, "probability": probabilities, "log_density": log_densities}
        return columns | {name: lookup[components] for name, lookup in lookups.items()}

    return label_samples


def iterate_labelled_batches(
    reader: TableReader,
    labeller: Labeller,
    output_format: OutputFormat,
    progress: Callable[[float], None] | None = None,
) -> Iterator[pa.Table]:
    """Yield the input's rows in order, with their own columns and the labels, typed for `output_format`."""
    converter = _CellConverter(reader, output_format)
    output_columns: Sequence[int] = ()
    for block in reader.iterate_blocks(keep_cells=True):
        if not output_columns:  # a column that is empty so far is dropped only if it is known to stay empty
            is_final = block.is_whole_file or reader.is_validated
            output_columns = reader.output_columns if is_final else reader.stored_columns
        labels = labeller(reader.take_measurements(block.values))
        columns = converter.convert_columns(block, output_columns)
        columns += [_convert_labels(values, block.blank_mask) for values in labels.values()]
        names = make_unique_names([*(reader.names[j] for j in output_columns), *labels])
        metadata = [*converter.list_metadata(block, output_columns), *[None] * len(labels)]
        fields = [pa.field(name, c.type, metadata=m) for name, c, m in zip(names, columns, metadata, strict=True)]
        yield pa.Table.from_arrays(columns, schema=pa.schema(fields))
        if progress:
            progress(block.progress)


def _convert_labels(values: np.ndarray, blank_mask: np.ndarray | None) -> Column:
    if values.dtype.kind in "fiub":
        return from_numpy(values, blank_mask)
    text = from_strings([str(value) for value in values])
    return text if blank_mask is None else set_null_where(from_numpy(blank_mask), text)


class _CellConverter:
    """Passes input cells through, and gives numbers that were read as text a numeric type where the output has one."""

    def __init__(self, reader: TableReader, output_format: OutputFormat) -> None:
        self._reader, self._format = reader, output_format
        self._types: dict[int, OutputType] = {}
        if output_format in ("xlsx", "parquet") and reader.source.is_untyped:
            self._types = infer_output_types(reader, count_decimals=output_format == "xlsx")

    def list_metadata(self, block: ParsedBlock, indices: Sequence[int]) -> list[dict[bytes, str] | None]:
        """Return the columns' field metadata, which gives xlsx their number formats. A workbook is one block."""
        formats: dict[int, str] = {}
        if self._format == "xlsx":
            formats = {j: make_fixed_format(output_type.decimal_places) for j, output_type in self._types.items()}
            formats |= self._reader.source.read_number_formats(len(block.cells))
        return [{NUMBER_FORMAT_KEY: formats[j]} if j in formats else None for j in indices]

    def convert_columns(self, block: ParsedBlock, indices: Sequence[int]) -> list[Column]:
        measurements = set(self._reader.measurement_columns)
        return map_columns(lambda j: self._convert_column(block, j, j in measurements), indices, len(block.cells))

    def _convert_column(self, block: ParsedBlock, j: int, is_measurement: bool) -> Column:
        cells, parser = block.cells.column(j), self._reader.parsers[j]
        if not is_text(cells):
            return cells
        if self._format == "xlsx":
            if j in block.native_numbers:
                return _merge_numbers(from_floats(block.native_numbers[j]), cells)
            return _merge_numbers(self._types[j].convert(cells), cells) if j in self._types else cells
        if self._format == "parquet":
            if j in block.native_numbers and is_measurement and not parser.unit:
                return from_floats(block.values[:, self._reader.parsed_columns.index(j)])
            return self._types[j].convert(cells) if j in self._types else cells
        if is_measurement and parser.decimal == "," and not parser.unit:  # CSV output has decimal points
            literals = parser.get_literals(cells if j not in block.native_numbers else _mask_native(block, j))
            return pc.coalesce(literals, cells)
        return cells


def _mask_native(block: ParsedBlock, j: int) -> Column:
    return set_null_where(from_floats(block.native_numbers[j]).is_valid(), block.cells.column(j))


def _merge_numbers(numbers: Column, text: Column) -> Column:
    """Return the number where there is one, and otherwise the text, such as "NA" or "#DIV/0!"."""
    numbers = to_contiguous(numbers)
    if not numbers.null_count:
        return numbers
    return pa.UnionArray.from_sparse(numbers.is_null().cast(pa.int8()), [numbers, to_contiguous(text)])
