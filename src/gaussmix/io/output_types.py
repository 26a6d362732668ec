"""Chooses a type in xlsx or Parquet for each column of a text file. A column is numeric only if no cell changes."""

from decimal import Decimal
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from gaussmix.io.tables.arrays import Column, count_matches, count_true, map_columns, try_cast
from gaussmix.io.tables.column_parser import ColumnParser, nullify_missing
from gaussmix.io.tables.reader import TableReader

_SAFE_LENGTH = 15  # float64 preserves any decimal of this many digits
# How a number prints. Codes such as 007, +44, 1E5 and the version 1.10 do not match.
_CANONICAL_NUMBER = (
    r"^(?:0|-?[1-9][0-9]*|-?(?:0|[1-9][0-9]*|)\.(?:0|[0-9]*[1-9])|-?[0-9](?:\.[0-9]+)?[eE][+-][0-9]{1,2})$"
)


class OutputType:
    """The narrowest of int64, float64 and string that holds every cell of a column seen so far."""

    def __init__(self, parser: ColumnParser | None) -> None:
        """`parser` is that of a measurement column, whose notation (1.234,5) is not part of its content."""
        self._parser = parser
        self.data_type = pa.null()
        self._is_exact_as_float = True
        self._decimal_places: set[int] = set()

    @property
    def is_numeric(self) -> bool:
        return self.data_type in (pa.int64(), pa.float64())

    @property
    def decimal_places(self) -> int:
        """The number of decimals if every cell has the same, and otherwise 0."""
        return min(self._decimal_places) if len(self._decimal_places) == 1 else 0

    def convert(self, cells: Column) -> Column:
        """Return the cells of a numeric column as numbers, with null for a missing value."""
        is_literal = not self._parser or self._parser.decimal != ","
        numbers = try_cast(cells, self.data_type) if is_literal else None
        return self._get_literals(cells).cast(self.data_type) if numbers is None else numbers

    def _get_literals(self, cells: Column) -> Column:
        return self._parser.get_literals(cells) if self._parser else nullify_missing(cells)

    def update(self, cells: Column, count_decimals: bool) -> None:
        if self.data_type == pa.string():
            return
        if self._parser and self._parser.unit:  # a number would lose the unit
            self.data_type = pa.string()
            return
        literals = self._get_literals(cells).drop_null()
        if len(literals):
            self.data_type = self._widen_type(literals)
        if len(literals) and count_decimals and self.is_numeric:
            fractions = pc.replace_substring_regex(literals, r"^[^.]*$|^.*[eE].*$|^[^.]*\.", "", max_replacements=1)
            self._decimal_places.update(pc.unique(pc.binary_length(fractions)).to_pylist())

    def _widen_type(self, literals: Column) -> pa.DataType:
        if not self._parser and count_matches(literals, _CANONICAL_NUMBER) < len(literals):
            return pa.string()
        self._is_exact_as_float = self._is_exact_as_float and _are_exact_as_float(literals)
        if self.data_type != pa.float64() and try_cast(literals, pa.int64()) is not None:
            return pa.string() if count_matches(literals, "^0[0-9]") else pa.int64()
        return pa.float64() if self._is_exact_as_float else pa.string()


def _are_exact_as_float(literals: Column) -> bool:
    """Whether each literal is its float64 value, correctly rounded to the literal's own number of digits."""
    if pc.max(pc.binary_length(literals)).as_py() <= _SAFE_LENGTH:
        return True
    reprinted = literals.cast(pa.float64()).cast(pa.string())
    is_computed = pc.match_substring(literals, "e", ignore_case=True)  # scientific notation is a float's printout
    is_certain = pc.or_(is_computed, pc.equal(reprinted, literals))
    if count_true(is_certain) == len(literals):
        return True
    uncertain = literals.filter(pc.invert(is_certain)).to_pylist()
    return all(len(literal) <= _SAFE_LENGTH or _is_exact_as_float(literal) for literal in uncertain)


def _is_exact_as_float(literal: str) -> bool:
    value, decimal_places = float(literal), len(literal.partition(".")[2])
    if Decimal(literal) == Decimal(repr(value)):
        return True
    return decimal_places > 0 and Decimal(literal) == Decimal(f"{value:.{decimal_places}f}")  # as from "%.20f"


def infer_output_types(reader: TableReader, count_decimals: bool) -> dict[int, OutputType]:
    """Return the numeric columns by index. This is a full pass, as a type is fixed before the first row is written."""
    measurements = set(reader.measurement_columns)
    types = {j: OutputType(parser if j in measurements else None) for j, parser in enumerate(reader.parsers)}

    def update_type(cells: pa.Table, j: int) -> None:
        types[j].update(cells.column(j), count_decimals)

    for block in reader.iterate_blocks(keep_cells=True):
        map_columns(partial(update_type, block.cells), list(types), len(block.cells))
    return {j: output_type for j, output_type in types.items() if output_type.is_numeric}
