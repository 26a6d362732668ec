"""A mixture as a table, in text and in HTML."""

import math
from html import escape
from typing import NamedTuple

from gaussmix.compute.covariance import LowRankCovariance
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.distributions.number_formats import format_count
from gaussmix.distributions.validation import FeatureNames

_MAX_COMPONENTS, _MAX_FEATURES, _MAX_NAME_LENGTH, _LINE_WIDTH = 20, 12, 30, 100
_ELLIPSIS = "..."


class _Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the first is the header


def _format_estimate(mean: float, deviation: float) -> str:
    """Both to three significant digits of `deviation`."""
    exponent = math.floor(math.log10(deviation))
    if -5 < exponent < 7 and abs(mean) < 1e12:
        decimals = max(2 - exponent, 0)
        return f"{mean:z.{decimals}f} ({deviation:.{decimals}f})"
    digits = 3 + math.floor(math.log10(max(abs(mean), deviation))) - exponent
    return f"{mean:z.{min(digits, 17)}g} ({deviation:.3g})"


def _format_name(columns: FeatureNames, feature: int) -> str:
    if columns is None:
        return f"x{feature}"
    name = columns[feature] if columns[feature].isprintable() else repr(columns[feature])
    return name if len(name) <= _MAX_NAME_LENGTH else name[: _MAX_NAME_LENGTH - len(_ELLIPSIS)] + _ELLIPSIS


def _create_title(parameters: MixtureParameters) -> str:
    name, spread = ("Mixture", "standard deviation") if parameters.dofs is None else ("StudentMixture", "scale")
    components = format_count(len(parameters), "component")
    if isinstance(parameters.covariances, LowRankCovariance):
        components += f" of rank {parameters.covariances.rank}"
    if parameters.noise:
        components += " and noise"
    return f"{name} of {components} in {format_count(parameters.n_features, 'feature')}: mean ({spread})"


def _create_table(parameters: MixtureParameters, columns: FeatureNames, n_features: int) -> _Table:
    """The first `n_features` features of the first components."""
    features = range(n_features)
    dofs = parameters.dofs
    deviations = parameters.covariances.variances**0.5
    rows = [["", "weight", *([] if dofs is None else ["dof"]), *(_format_name(columns, j) for j in features)]]
    for k in range(min(len(parameters), _MAX_COMPONENTS)):
        estimates = (_format_estimate(parameters.means[k, j], deviations[k, j]) for j in features)
        rows.append(
            [str(k), _format_weight(parameters.weights[k]), *([] if dofs is None else [f"{dofs[k]:.3g}"]), *estimates]
        )
    if n_features < parameters.n_features:
        rows = [[*row, _ELLIPSIS] for row in rows]
    if len(parameters) > _MAX_COMPONENTS:
        rows.append([_ELLIPSIS])
    if parameters.noise:
        rows.append(["noise", _format_weight(parameters.noise.weight)])
    return _Table(_create_title(parameters), [row + [""] * (len(rows[0]) - len(row)) for row in rows])


def _format_weight(weight: float) -> str:
    return f"{weight:.1e}" if 0 < weight < 0.001 else f"{weight:.3f}"


def format_text(parameters: MixtureParameters, columns: FeatureNames) -> str:
    """With as many features as fit in a line."""
    for n_features in range(min(parameters.n_features, _MAX_FEATURES), 0, -1):
        title, rows = _create_table(parameters, columns, n_features)
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths, strict=True)).rstrip() for row in rows]
        if len(lines[0]) <= _LINE_WIDTH:
            break
    return "\n".join([title, *lines])


def format_html(parameters: MixtureParameters, columns: FeatureNames) -> str:
    title, (header, *rows) = _create_table(parameters, columns, min(parameters.n_features, _MAX_FEATURES))

    def format_row(cells: list[str], tag: str) -> str:
        # The class keeps Jupyter's MathJax from reading the text between two dollar signs as a formula.
        return "<tr>" + "".join(f'<{tag} class="tex2jax_ignore">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"

    body = "".join(format_row(row, "td") for row in rows)
    return f"<table><caption>{title}</caption><thead>{format_row(header, 'th')}</thead><tbody>{body}</tbody></table>"
