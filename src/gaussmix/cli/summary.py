"""A fit's summary, in the command line's wording and as JSON."""

import math
from collections.abc import Sequence

import numpy as np

from gaussmix.cli.terminal import format_message
from gaussmix.fitting.m_step.structures import LOW_RANK
from gaussmix.fitting.result import FitResult
from gaussmix.inference.estimates import ParameterArrays
from gaussmix.inference.summary import Summary, summarize_result
from gaussmix.io.fit_messages import describe_diagnostic
lazy from gaussmix.inference.bootstrap import BootstrapResult

_MAX_EXPANDED_VALUES = 1 << 20  # of low-rank covariances as full matrices
_CONFIDENCE_LEVEL = 0.95


def create_summary(result: FitResult, bootstrap: BootstrapResult | None = None) -> Summary:
    return summarize_result(result, bootstrap, lambda diagnostic: format_message(describe_diagnostic(diagnostic)))


def make_json_summary(summary: Summary, notes: Sequence[str]) -> dict[str, object]:
    result, mixture = summary.result, summary.result.mixture
    diagnostics = zip(result.diagnostics, summary.notes, strict=True)
    fields = {
        "rows": result.n_rows,
        "columns": summary.feature_names,
        "missing_cells": result.missing_cells,
        "weight_type": result.weight_type,
        "effective_size": result.effective_size,
        "n_components": len(mixture),
        "covariance_type": result.covariance_type,
        "family": "t" if result.options.is_student else "gaussian",
        **summary.fit_indices,
        "log_prior": result.log_prior,
        "converged": result.converged,
        "stop_reason": result.stop_reason,
        "n_iter": result.n_iter,
        **_list_parameters(result),
        "sizes": result.assignments.counts[: len(mixture)],
        "mean_posteriors": result.assignments.mean_probabilities[: len(mixture)],
        "clusters": np.arange(len(mixture)) if summary.clusters is None else summary.clusters,
        **({"thresholds": summary.thresholds} if mixture.n_features == 1 else {}),
        **(_list_errors(summary.bootstrap) if summary.bootstrap else {}),
        "selection": [candidate._asdict() for candidate in result.selection],
        "repairs": result.repairs,
        "diagnostics": [{"kind": diagnostic.kind, "message": message} for diagnostic, message in diagnostics],
        "notes": list(map(format_message, notes)),
    }
    return {name: _convert_to_json(value) for name, value in fields.items()}


def _list_parameters(result: FitResult) -> dict[str, object]:
    mixture, is_low_rank = result.mixture, result.covariance_type == LOW_RANK
    is_expandable = not is_low_rank or mixture.means.size * mixture.n_features <= _MAX_EXPANDED_VALUES
    fields: dict[str, object] = {
        "weights": mixture.weights,
        "noise_weight": mixture.noise_weight,
        "means": mixture.means,
        "covariances": mixture.covariances if is_expandable else None,
    }
    if is_low_rank:
        loadings = mixture.loadings
        fields |= {"rank": loadings.shape[2], "loadings": loadings, "noise_variances": mixture.noise_variances}
    if mixture.parameters.dofs is not None:
        fields["dofs"] = mixture.parameters.dofs
    return fields


def _list_errors(bootstrap: BootstrapResult) -> dict[str, object]:
    low, high = bootstrap.confidence_interval(_CONFIDENCE_LEVEL)
    return {
        "n_resamples": bootstrap.n_resamples,
        "standard_errors": bootstrap.standard_errors,
        "confidence_interval": {"level": _CONFIDENCE_LEVEL, "low": low, "high": high},
    }


def _convert_to_json(value: object) -> object:
    """JSON has no infinity or NaN, so they become null."""
    match value:
        case np.ndarray():
            return value.tolist() if np.isfinite(value).all() else _convert_to_json(value.tolist())
        case np.generic():
            return _convert_to_json(value.item())
        case float():
            return value if math.isfinite(value) else None
        case ParameterArrays():
            return {name: _convert_to_json(array) for name, array in vars(value).items() if array is not None}
        case dict():
            return {name: _convert_to_json(item) for name, item in value.items()}
        case list() | tuple():
            return list(map(_convert_to_json, value))
    return value
