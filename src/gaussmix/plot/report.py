"""Writes a fit's report as one self-contained HTML file."""

import os
from collections.abc import Sequence
from importlib.resources import files

lazy from numpy.typing import ArrayLike

from gaussmix.distributions.number_formats import format_count, format_percent
from gaussmix.extras import require
from gaussmix.inference.tables import TableRows, transpose_rows
from gaussmix.io.atomic import write_atomically
from gaussmix.io.fit_messages import describe_diagnostic
from gaussmix.io.messages import Option, render_message
from gaussmix.plot import report_figures, report_tables
from gaussmix.plot.plot_data import PlotData
from gaussmix.plot.style import get_hex_color
lazy from gaussmix.fitting.diagnostics import Diagnostic
lazy from gaussmix.fitting.m_step.structures import describe_structure
lazy from gaussmix.fitting.result import FitResult
lazy from gaussmix.inference.bootstrap import BootstrapResult
lazy from gaussmix.inference.summary import summarize_result

_MAX_TABLE_FEATURES = 100
_OPTION_NAMES = {"n_components": "the number of components"}


def write_report(
    path: str | os.PathLike[str],
    result: FitResult,
    X: ArrayLike,
    *,
    source: str | os.PathLike[str] | None = None,
    notes: Sequence[str] = (),
    bootstrap: BootstrapResult | None = None,
) -> None:
    """Write the components, the input, the models compared, the least likely samples and any repairs.

    Parameters
    ----------
    path : str or path-like
        The HTML file, which is written atomically.
    result : FitResult
    X : array-like of shape (n_samples, n_features)
        The samples that were fitted, or a subsample. A table from `read_table` adds its notes and identifiers.
    source : str or path-like, optional
        The name of the data. Only the last part of a path is shown.
    notes : sequence of str
        Sentences on what was left out of the data.
    bootstrap : BootstrapResult, optional
        Adds standard errors.

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Gaussian([0], [[1]]).sample(50, random_state=0)
    >>> write_report("report.html", gm.fit(X, 1), X, source="example")
    """
    jinja2 = require("jinja2", extra="plot")
    data = PlotData.from_model(result, X)
    is_subsample = len(data.X) < result.n_rows
    summary = summarize_result(result, bootstrap, _describe_diagnostic)
    scores = [getattr(candidate, result.criterion) for candidate in result.selection]
    mean_errors = bootstrap.standard_errors.means if bootstrap else None
    error_table = _orient_table(summary.build_error_rows(_MAX_TABLE_FEATURES, format_percent)) if bootstrap else None
    original = getattr(X, "original", None)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"group_digits": "{:,}".format, "color": get_hex_color}
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    page = template.render(
        format_count=format_count,
        source=None if source is None else os.path.basename(source),  # a shared report must not reveal the directory
        result=result,
        summary=summary,
        feature_names=data.feature_names,
        notes=list(dict.fromkeys([*notes, *_get_table_notes(X)])),
        subsample_size=len(data.X) if is_subsample else None,
        structure=describe_structure(result.covariance_type),
        criterion=result.criterion.upper(),
        has_rejected_best=min(scores) < scores[0],
        component_table=_orient_table(summary.build_component_rows(_MAX_TABLE_FEATURES, format_percent)),
        cluster_table=_orient_table(summary.build_cluster_rows(_MAX_TABLE_FEATURES, format_percent))
        if summary.has_several_clusters
        else None,
        max_table_features=_MAX_TABLE_FEATURES,
        error_table=error_table,
        outlier_table=report_tables.build_outlier_table(data, original, include_row_numbers=not is_subsample),
        has_missing_values=data.missing_mask.any(),
        has_outlier_components=not data.inlier_mask.all(),
        figures=list(report_figures.render_component_figures(data, result, X, mean_errors)),
        selection_figure=report_figures.render_selection_figure(result) if len(scores) > 1 else None,
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")


def _orient_table(rows: TableRows) -> TableRows:
    """Give each feature a row, if there are too many for a column each and fewer components."""
    return transpose_rows(rows) if len(rows[0]) > max(len(rows) + 3, 7) else rows


def _describe_diagnostic(diagnostic: Diagnostic) -> str:
    """A report's reader may use any interface, so options are named in words."""

    def name_option(option: Option) -> str:
        return _OPTION_NAMES.get(option.name, f"the {option.name.replace('_', ' ')} option")

    return render_message(describe_diagnostic(diagnostic), name_option)


def _get_table_notes(X: ArrayLike) -> tuple[str, ...]:
    notes = getattr(X, "notes", ())
    return notes if isinstance(notes, tuple) else ()  # a data frame may have a column called "notes"
