"""The report's table of the least likely rows. Its other tables are the summary's."""

import datetime
import math

import numpy as np
lazy import pyarrow as pa

from gaussmix.inference.explanation import compute_conditional_z_scores
from gaussmix.inference.tables import TableCell, TableRows
from gaussmix.plot.plot_data import PlotData

MAX_IDENTIFIER_COLUMNS = 2
_MAX_OUTLIERS = 10
_MAX_IDENTIFIER_LENGTH = 60


def build_outlier_table(data: PlotData, original: pa.Table | None, include_row_numbers: bool) -> TableRows:
    """Return the samples of lowest density, each with its largest conditional z-score in bold.

    If `original` is the Arrow table that the samples came from, two of its unfitted columns identify them.
    """
    log_density = _compute_inlier_log_density(data)
    lowest = np.argpartition(log_density, min(_MAX_OUTLIERS, len(log_density) - 1))[:_MAX_OUTLIERS]
    indices = sorted(lowest[log_density[lowest] < np.inf].tolist(), key=lambda index: (log_density[index], index))
    identifiers = _select_identifier_columns(data, original)
    z_scores = compute_conditional_z_scores(data.inlier_mixture, data.X[indices])
    rows = [list(map(TableCell, ("row", *identifiers, "component", "log density", *data.feature_names)))]
    for index, extreme_feature in zip(indices, np.nanargmax(np.abs(z_scores), axis=1).tolist(), strict=True):
        sample, label = data.X[index], int(data.labels[index])
        rows.append(
            [
                TableCell(f"{index + 1:,}"),
                *(TableCell(_format_identifier(column[index])) for column in identifiers.values()),
                TableCell("noise" if label < 0 else str(label), component=label),
                TableCell(f"{log_density[index]:,.2f}"),
                *(TableCell(_format_value(value), is_bold=j == extreme_feature) for j, value in enumerate(sample)),
            ]
        )
    return rows if include_row_numbers else [row[1:] for row in rows]


def _compute_inlier_log_density(data: PlotData) -> np.ndarray:
    """Return each sample's log density under the inlier components; infinity where all its values are missing."""
    # Densities over different features have different units, so incomplete samples are compared after imputation.
    return np.where(data.missing_mask.all(axis=1), np.inf, data.inlier_mixture.logpdf(data.imputed_X))


def _select_identifier_columns(data: PlotData, original: pa.Table | None) -> dict[str, pa.ChunkedArray]:
    if original is None or not isinstance(original, pa.Table) or len(original) != len(data.X):
        return {}
    columns = zip(original.column_names, original.columns, strict=True)
    unfitted = [(name, column) for name, column in columns if name not in data.feature_names]
    return dict(unfitted[:MAX_IDENTIFIER_COLUMNS])


def _format_identifier(scalar: pa.Scalar) -> str:
    """Return a cell as it was typed: a workbook stores whole numbers as floats, and dates as midnights."""
    if not scalar.is_valid:
        return ""
    if pa.types.is_temporal(scalar.type) and getattr(scalar.type, "unit", "") == "ns":  # beyond `datetime`
        return str(scalar.cast(pa.string())).removesuffix(".000000000").removesuffix(" 00:00:00")
    value = scalar.as_py()
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)[:_MAX_IDENTIFIER_LENGTH]


def _format_value(value: float) -> str:
    """Format a typed value exactly, and a computed one (over 13 significant digits) to at least 7."""
    if math.isnan(value):
        return "–"
    text = f"{value:.13g}"
    if float(text) == value:
        return text
    n_integer_digits = len(str(int(abs(value))))
    return f"{value:.{max(7, min(n_integer_digits + 2, 16))}g}"
