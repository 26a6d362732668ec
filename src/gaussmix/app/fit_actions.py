"""The actions on a mixture: fit it, label the rows by it, and save it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PySide6.QtCore import QObject, Signal

from gaussmix.app.fit_options import FitRequest
from gaussmix.app.messages import format_message
from gaussmix.app.sheet import REJECTED_MARK, FitRecord, Sheet
from gaussmix.app.table_model import TableModel
from gaussmix.app.worker import ProgressCallback, Worker
from gaussmix.distributions.number_formats import format_count
from gaussmix.fitting.api import fit
from gaussmix.inference.bootstrap import bootstrap
from gaussmix.inference.summary import summarize_result
from gaussmix.io.fit_messages import describe_diagnostic, describe_weight_type, mark_options_in_errors
from gaussmix.io.known_labels import encode_known_labels
from gaussmix.io.labels import make_component_labeller
from gaussmix.io.models import save
from gaussmix.plot.report import write_report
from gaussmix.plot.report_tables import MAX_IDENTIFIER_COLUMNS
lazy from gaussmix.fitting.result import Progress

_LABEL_COLUMNS = "component", "cluster", "class"


class FitActions(QObject):
    """Each action works in the background on a copy of the numbers, and emits a status message when it ends."""

    message_posted = Signal(str)
    fitted = Signal()
    labels_added = Signal()

    def __init__(self, model: TableModel, worker: Worker) -> None:
        super().__init__(model)
        self._model, self._worker = model, worker

    def fit_columns(self, columns: list[int], request: FitRequest) -> None:
        sheet, keywords = self._model.sheet, dict(request.keywords)
        # The table reader's notes describe its own choice of columns, which a selection overrides.
        reader_notes = sheet.document.notes if columns == sheet.find_measurement_columns() else ()
        columns = [column for column in columns if sheet.names[column] not in (request.weights, request.known_labels)]
        unfitted_columns = [column for column in range(len(sheet.names)) if column not in columns]
        identifiers = sheet.to_arrow(columns=unfitted_columns[:MAX_IDENTIFIER_COLUMNS])
        samples = replace(sheet.extract_samples(columns), original=identifiers)
        unfitted_names = ", ".join(sheet.names[column] for column in unfitted_columns)
        warnings = _describe_flagged_cells(sheet, columns)
        if unfitted_names:
            warnings.insert(0, f"Not fitted: {unfitted_names}.")
        sample_weight = _extract_weights(sheet, request.weights) if request.weights else None
        labels, classes = None, tuple[str, ...]()
        if request.known_labels:
            cells = sheet.to_arrow(columns=[sheet.names.index(request.known_labels)]).column(0)
            n_components = None if keywords["n_components"] == "auto" else keywords["n_components"]
            known = encode_known_labels(request.known_labels, cells, n_components)
            labels, classes, keywords["n_components"] = known.labels, known.classes, known.n_components
            warnings.append(known.describe())

        def run_fit(report_progress: ProgressCallback) -> FitRecord:
            def report_iteration(progress: Progress) -> None:
                components = format_count(progress.n_components, "component")
                report_progress(f"Fitting ({progress.stage}): {components}, iteration {progress.iteration}")

            def report_fraction(fraction: float) -> None:
                report_progress(f"Resampling: {fraction:.0%}")

            errors = None
            with mark_options_in_errors():
                result = fit(
                    samples,
                    sample_weight=sample_weight,
                    labels=labels,
                    keep_history=True,
                    progress=report_iteration,
                    **keywords,
                )
                if count := request.n_resamples:
                    errors = bootstrap(
                        result, samples, count, 0, sample_weight=sample_weight, labels=labels, progress=report_fraction
                    )
            if request.weights and keywords["weight_type"] == "auto":
                warnings.append(format_message(describe_weight_type(result, request.weights)))
            summary = summarize_result(result, errors, lambda record: format_message(describe_diagnostic(record)))
            summary.describe_components()  # finds the clusters here, off the GUI thread
            return FitRecord(summary, samples, (*map(format_message, reader_notes), *warnings), classes)

        def store_fit(record: FitRecord) -> None:
            sheet.document.fit = record
            self.fitted.emit()
            fitted = ", ".join(samples.columns) if len(columns) <= 8 else f"{len(columns):,} columns"
            self.message_posted.emit(" ".join([f"Fitted {fitted}.", *warnings]))

        self._worker.start("Fitting", run_fit, store_fit)

    def add_labels(self) -> None:
        """Add each row's component, and any cluster or class, from its current cells. An empty row gets none."""
        sheet, record = self._model.sheet, self.get_fit()
        for name in record.samples.columns:
            if name not in sheet.names:
                raise ValueError(f"The fitted column {name!r} is no longer in the table. Fit again.")
        samples = sheet.extract_samples([sheet.names.index(name) for name in record.samples.columns])
        predictions = make_component_labeller(record.result.mixture, record.classes)(samples.values)
        is_empty, labelled_sheet = np.isnan(samples.values).all(axis=1), sheet
        for name in filter(predictions.__contains__, _LABEL_COLUMNS):
            values = predictions[name]
            blank = np.array(None if values.dtype == object else np.nan)
            labelled_sheet = labelled_sheet.append_result_column(name, np.where(is_empty, blank, values))
        self._model.replace_sheet(labelled_sheet, "Add labels")
        self.labels_added.emit()
        added_names = labelled_sheet.names[len(sheet.names) :]
        self.message_posted.emit(f"Added the column{'s' * (len(added_names) > 1)} {', '.join(map(repr, added_names))}.")

    def save_model(self, path: Path) -> None:
        result = self.get_fit().result
        self._worker.save_file(
            path, lambda temporary_path: save(result, temporary_path), lambda: self._report_saved(path)
        )

    def save_report(self, path: Path) -> None:
        summary, samples, notes, _ = self.get_fit()
        title = self._model.sheet.document.title

        def write_file(output_path: Path) -> None:
            write_report(output_path, summary.result, samples, source=title, notes=notes, bootstrap=summary.bootstrap)

        self._worker.save_file(path, write_file, lambda: self._report_saved(path))

    def is_outdated(self) -> bool:
        """Return whether the fitted columns have been edited since the fit."""
        sheet = self._model.sheet
        record = sheet.document.fit
        if record is None:
            return False
        if not set(record.samples.columns) <= set(sheet.names):
            return True
        columns = [sheet.names.index(name) for name in record.samples.columns]
        return not np.array_equal(sheet.cells.numbers[:, columns], record.samples.values, equal_nan=True)

    def get_fit(self) -> FitRecord:
        record = self._model.sheet.document.fit
        if record is None:
            raise ValueError("Fit a mixture first.")
        return record

    def _report_saved(self, path: Path) -> None:
        self.message_posted.emit(f"Saved {path}.")


def _extract_weights(sheet: Sheet, name: str) -> np.ndarray:
    weights = sheet.cells.numbers[:, sheet.names.index(name)].copy()
    is_blank_row = np.isnan(sheet.cells.numbers).all(axis=1)
    weights[is_blank_row] = 0.0
    if (is_invalid := ~(weights >= 0)).any():
        raise ValueError(f"Row {is_invalid.argmax() + 1} of column {name!r} needs a weight of 0 or more.")
    return weights


def _describe_flagged_cells(sheet: Sheet, columns: list[int]) -> list[str]:
    cells = sheet.cells
    texts = [cells.texts[row, column] for row, column, _ in cells.list_flagged_cells() if column in columns]
    n_rejected = texts.count(REJECTED_MARK)
    counts = {"Unread cells taken as missing": n_rejected, "Unchecked cells taken as read": len(texts) - n_rejected}
    return [f"{description}: {count}." for description, count in counts.items() if count]
