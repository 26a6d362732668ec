"""The one summary of a fit, which Python, the command line, the report and the window all show."""

import shutil
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Literal, NamedTuple, get_args

import numpy as np
lazy import pandas as pd

from gaussmix.distributions.number_formats import format_at_scale, format_count, format_weight
from gaussmix.distributions.validation import as_choice
from gaussmix.fitting.diagnostics import Diagnostic
from gaussmix.fitting.m_step.structures import LOW_RANK, STRUCTURE_NAMES, describe_structure
from gaussmix.inference.clusters import (
    ClusterTotals,
    find_clusters,
    format_thresholds,
    is_cluster_boundary,
    pool_components,
)
from gaussmix.inference.tables import (
    TableCell,
    TableRows,
    escape_control_characters,
    format_html_table,
    format_text_table,
    transpose_rows,
)
lazy from gaussmix.fitting.result import FitResult
lazy from gaussmix.inference.bootstrap import BootstrapResult

_MAX_FEATURES, _MAX_COMPONENTS, _MAX_CANDIDATES = 30, 100, 5

type TableName = Literal["components", "clusters", "fit", "models"]


class Section(NamedTuple):
    title: str
    rows: TableRows
    can_transpose: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A fit's components, fit indices and competing models. It prints as text and displays as HTML.

    The text and the HTML show up to 100 components, and the 30 features that best separate them; `to_pandas` has all.

    Attributes
    ----------
    result : FitResult
    bootstrap : BootstrapResult or None
        The source of the standard errors.
    notes : tuple of str
        A sentence for each of the fit's diagnostics.

    Examples
    --------
    >>> import gaussmix as gm
    >>> X = gm.Mixture([0.7, 0.3], [0, 8], [1, 1]).sample(2000, random_state=0)
    >>> summary = gm.fit(X, 2, columns=["x"]).summary()
    >>> summary.to_pandas()[["weight", "x_mean", "x_sd"]].round(1).abs()
               weight  x_mean  x_sd
    component
    0             0.7     0.0   1.0
    1             0.3     8.0   1.0
    """

    result: FitResult
    bootstrap: BootstrapResult | None
    notes: tuple[str, ...]

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The mixture's columns, or x0, x1, ... if it has none."""
        mixture = self.result.mixture
        return mixture.columns or tuple(f"x{index}" for index in range(mixture.n_features))

    @cached_property
    def clusters(self) -> np.ndarray | None:
        """Each component's cluster, or None if every component is a cluster of its own."""
        return find_clusters(self.result.mixture)

    @cached_property
    def _cluster_totals(self) -> ClusterTotals:
        mixture = self.result.mixture
        clusters = np.arange(len(mixture)) if self.clusters is None else self.clusters
        return pool_components(mixture, clusters, self.result.assignments.counts[: len(mixture)])

    @cached_property
    def thresholds(self) -> np.ndarray:
        """With one feature, the cut-off between each pair of neighbouring components, or NaN where there is none."""
        mixture = self.result.mixture
        return mixture.find_thresholds() if mixture.n_features == 1 and len(mixture) > 1 else np.empty(0)

    @cached_property
    def fit_indices(self) -> dict[str, float]:
        """`smallest_class` is the fraction of the samples that are assigned to the rarest component."""
        result, counts = self.result, self.result.assignments.counts
        names = "log_likelihood", "n_parameters", "aic", "bic", "sabic", "icl", "entropy"
        smallest_class = float(counts[: len(result.mixture)].min() / counts.sum())
        return {name: getattr(result, name) for name in names} | {"smallest_class": smallest_class}

    @cached_property
    def _deviations(self) -> np.ndarray:
        """Standard deviations, or the scales of Student-t components."""
        return np.sqrt(self.result.mixture.variances)

    @property
    def _weights(self) -> np.ndarray:
        """With any noise component's last."""
        parameters = self.result.mixture.parameters
        return np.append(parameters.weights, [parameters.noise.weight] if parameters.noise else [])

    @property
    def _weight_errors(self) -> np.ndarray:
        assert self.bootstrap
        errors = self.bootstrap.standard_errors
        return np.append(errors.weights, [] if errors.noise_weight is None else errors.noise_weight)

    @property
    def is_unfinished(self) -> bool:
        """Whether EM fell short of convergence. Early stopping is on purpose, and does not count."""
        return self.result.stop_reason not in ("converged", "early_stopping")

    @property
    def moment_names(self) -> str:
        return "location ± scale" if self.result.options.is_student else "mean ± standard deviation"

    def describe_data(self) -> str:
        result = self.result
        missing = format_count(result.missing_cells, "missing cell") if result.missing_cells else "no missing cells"
        parts = [format_count(result.n_rows, "row"), format_count(len(self.feature_names), "column"), missing]
        return ", ".join(filter(None, [*parts, self.describe_weights()]))

    def describe_weights(self) -> str | None:
        result = self.result
        if result.weight_type == "sampling":
            return f"sampling weights with an effective sample size of {result.effective_size:,.1f}"
        return f"frequency weights with a total of {result.weight:,.0f}" if result.weight > result.n_rows else None

    def describe_components(self) -> str:
        """For example "7 components in 2 clusters", or "2 Student-t components and noise"."""
        options = self.result.options
        text = format_count(len(self.result.mixture), "Student-t component" if options.is_student else "component")
        if self.clusters is not None:
            text += f" in {format_count(int(self.clusters.max()) + 1, 'cluster')}"
        return f"{text} and noise" if options.noise else text

    def describe_covariance(self) -> str:
        """Spell out a three-letter structure name. With one component, "equal" and "varying" have no meaning."""
        name, mixture = self.result.covariance_type, self.result.mixture
        if name == LOW_RANK:
            return f"{name} (rank {mixture.loadings.shape[2]})"
        if name not in STRUCTURE_NAMES or len(mixture) == 1:
            return name
        if mixture.n_features == 1:  # only the first letter, the volume, applies
            return f"{name} ({'equal' if name.startswith('E') else 'varying'} variances)"
        return f"{name} ({describe_structure(name)})"

    def describe_thresholds(self) -> str | None:
        if len(self.feature_names) > 1 or len(self.result.mixture) == 1:
            return None
        mixture, clusters = self.result.mixture, self.clusters
        texts = format_thresholds(mixture)
        if not texts:
            return "No threshold separates the components."
        text = f"Threshold{'s' * (len(texts) > 1)} between neighbouring components: {', '.join(texts.values())}"
        boundaries = [texts[x] for x in texts if clusters is not None and is_cluster_boundary(mixture, clusters, x)]
        return f"{text} (between clusters: {', '.join(boundaries)})" if boundaries else text

    def select_features(self, max_count: int | None) -> list[int]:
        """The features with the largest fractions of their variance between components, in their own order."""
        mixture = self.result.mixture
        weights = mixture.weights / mixture.weights.sum()
        between = weights @ (mixture.means - weights @ mixture.means) ** 2
        return sorted(np.argsort(-between / (weights @ self._deviations**2), kind="stable")[:max_count].tolist())

    def build_component_rows(
        self, max_features: int | None = None, format_fraction: Callable[[float], str] = format_weight
    ) -> TableRows:
        """A row per component: its size, weight and mean posterior probability, and its moments in each feature."""
        mixture, assignments = self.result.mixture, self.result.assignments
        columns = [] if self.clusters is None else [_create_column("cluster", list(map(str, self.clusters)))]
        probabilities = zip(assignments.mean_probabilities, assignments.counts, strict=True)
        posteriors = [format_fraction(mean) if count else "" for mean, count in probabilities]
        columns += [
            _create_column("size", _format_sizes(assignments.counts)),
            _create_column("weight", list(map(format_fraction, self._weights))),
            _create_column("mean posterior", posteriors),
        ]
        if mixture.parameters.dofs is not None:
            columns.append(_create_column("dof", [f"{dof:.1f}" for dof in mixture.parameters.dofs]))
        return self._assemble_rows(columns + list(map(self._build_moment_column, self.select_features(max_features))))

    def _build_moment_column(self, feature: int) -> list[TableCell]:
        means = self._format_means(self.result.mixture.means[:, feature], feature)
        if self.result.m_step.floor.is_constant[feature]:
            suffixes = ["constant"] * len(means)
        else:
            deviations = self._deviations[:, feature]
            suffixes = [f"± {text}" for text in format_at_scale(deviations, float(np.median(deviations)))]
        return [TableCell(self.feature_names[feature]), *map(TableCell, means, suffixes, strict=True)]

    def _format_means(self, means: np.ndarray, feature: int) -> list[str]:
        if self.result.m_step.floor.is_constant[feature]:
            return [f"{mean:.12g}" for mean in means]
        return format_at_scale(means, float(np.median(self._deviations[:, feature])))

    @property
    def has_several_clusters(self) -> bool:
        """Whether components are grouped, and into more than one cluster."""
        return self.clusters is not None and bool(self.clusters.any())

    def build_cluster_rows(
        self, max_features: int | None = None, format_fraction: Callable[[float], str] = format_weight
    ) -> TableRows:
        """A row per cluster: its size and weight, and its mean in each feature."""
        totals = self._cluster_totals
        columns = [
            _create_column("cluster", list(map(str, range(len(totals.sizes))))),
            _create_column("size", _format_sizes(totals.sizes)),
            _create_column("weight", list(map(format_fraction, totals.weights))),
        ]
        for feature in self.select_features(max_features):
            texts = self._format_means(totals.means[:, feature], feature)
            columns.append(_create_column(self.feature_names[feature], texts))
        return transpose_rows(columns)

    def build_error_rows(
        self, max_features: int | None = None, format_fraction: Callable[[float], str] = format_weight
    ) -> TableRows:
        """The standard errors of the weights, degrees of freedom and means. This needs `bootstrap`."""
        assert self.bootstrap
        errors = self.bootstrap.standard_errors
        columns = [_create_column("weight", list(map(format_fraction, self._weight_errors)))]
        if errors.dofs is not None:
            # A dof that is given, or at its upper limit in every resample, has no error to report.
            columns.append(_create_column("dof", [f"{error:.2f}" if error else "" for error in errors.dofs]))
        for feature in self.select_features(max_features):
            mean_errors = errors.means[:, feature]
            scale = float(np.median(mean_errors) or np.median(self._deviations[:, feature]))
            columns.append(_create_column(self.feature_names[feature], format_at_scale(mean_errors, scale, 2)))
        return self._assemble_rows(columns)

    def _assemble_rows(self, columns: list[list[TableCell]]) -> TableRows:
        """Label the rows. A column that lacks the noise component's cell is blank there."""
        labels = [TableCell("component"), *(TableCell(str(k), component=k) for k in range(len(self.result.mixture)))]
        if self.result.options.noise:
            labels.append(TableCell("noise", component=-1))
        return [
            [label, *(column[index] if index < len(column) else TableCell("") for column in columns)]
            for index, label in enumerate(labels)
        ]

    def build_index_rows(self) -> TableRows:
        indices = self.fit_indices
        texts = {"log-likelihood": f"{indices['log_likelihood']:,.2f}", "parameters": f"{indices['n_parameters']:,}"}
        if self.result.log_prior:
            texts["log prior"] = f"{self.result.log_prior:,.2f}"
        texts |= {name.upper(): f"{indices[name]:,.2f}" for name in ("aic", "bic", "sabic", "icl")}
        texts |= {"entropy": f"{indices['entropy']:.3f}", "smallest class": f"{indices['smallest_class']:.1%}"}
        return [list(map(TableCell, texts)), list(map(TableCell, texts.values()))]

    def build_model_rows(self) -> TableRows:
        """The chosen model and the next best."""
        selection, criterion = self.result.selection, self.result.criterion
        header = "covariance", "components", "log-likelihood", "parameters", criterion.upper(), "difference"
        rows = [list(map(TableCell, header))]
        for rank, model in enumerate(selection[:_MAX_CANDIDATES]):
            score = getattr(model, criterion)
            difference = f"{score - getattr(selection[0], criterion):,.2f}" if rank else "chosen"
            numbers = model.n_components, f"{model.log_likelihood:,.2f}", f"{model.n_parameters:,}", f"{score:,.2f}"
            texts = model.covariance_type, *numbers, difference
            rows.append([TableCell(str(text), is_bold=rank == 0) for text in texts])
        return rows

    def _iterate_blocks(self) -> Iterator[Section | list[str]]:
        """Tables and paragraphs, in order."""
        result, n_features = self.result, len(self.feature_names)
        yield [self.describe_data(), f"{self.describe_components()}, covariance {self.describe_covariance()}"]
        shown = [f"the first {_MAX_COMPONENTS} components"] if len(result.mixture) > _MAX_COMPONENTS else []
        if n_features > _MAX_FEATURES:
            shown.append(f"the {_MAX_FEATURES} of {n_features:,} columns that differ most")
        title = f"Components ({'; '.join([self.moment_names, *shown])})"
        yield Section(title, _abridge_rows(self.build_component_rows(_MAX_FEATURES)), can_transpose=True)
        if self.has_several_clusters:
            rows = self.build_cluster_rows(_MAX_FEATURES)[: 1 + _MAX_COMPONENTS]
            yield Section("Clusters (the pooled means of their components)", rows, can_transpose=True)
        if self.bootstrap:
            title = f"Standard errors of the weights and means ({self.bootstrap.n_resamples:,} bootstrap resamples)"
            yield Section(title, _abridge_rows(self.build_error_rows(_MAX_FEATURES)), can_transpose=True)
        if thresholds := self.describe_thresholds():
            yield [thresholds]
        yield Section("Fit indices", self.build_index_rows(), can_transpose=True)
        if len(result.selection) > 1:
            title = f"Best of {len(result.selection):,} models by {result.criterion.upper()} (lower is better)"
            yield Section(title, self.build_model_rows())
        notes = list(self.notes)
        if self.is_unfinished:
            notes.append(f"The fit had not converged after {format_count(result.n_iter, 'iteration')}.")
        if notes:
            yield ["Notes", *(f"- {note}" for note in notes)]

    def to_text(self, width: int | None = None, encoding: str | None = None) -> str:
        """Format the summary as aligned text.

        Parameters
        ----------
        width : int, optional
            The most characters in a line of a table; by default the terminal's.
        encoding : str, optional
            That of the stream which will show the text. If it lacks "±", the text has "+/-".

        Returns
        -------
        str
        """
        width = width or shutil.get_terminal_size((120, 24)).columns
        plus_minus = "±" if "±".encode(encoding or "utf-8", errors="ignore") else "+/-"
        paragraphs = []
        for block in self._iterate_blocks():
            if isinstance(block, Section):
                lines = textwrap.wrap(block.title.replace("±", plus_minus), width)
                lines += format_text_table(block.rows, width, plus_minus, block.can_transpose)
            else:
                lines = list(map(escape_control_characters, block))
            paragraphs.append("\n".join(lines))
        return "\n\n".join(paragraphs)

    def to_html(self) -> str:
        """Return the summary as an HTML fragment, with all text escaped."""
        elements = [
            format_html_table(block.rows, block.title)
            if isinstance(block, Section)
            else f"<p>{'<br>'.join(map(escape, block))}</p>"
            for block in self._iterate_blocks()
        ]
        # These classes keep Jupyter's MathJax from typesetting the text between two dollar signs.
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *elements, "</div>"])

    def to_pandas(self, table: TableName = "components") -> pd.DataFrame:
        """One of the tables as a data frame, unrounded and unabridged.

        Parameters
        ----------
        table : {"components", "clusters", "fit", "models"}, default "components"
            "components" has a row per component (-1 is noise), with `size`, `weight`, `mean_posterior`, and
            `NAME_mean` and `NAME_sd` for each feature (`NAME_scale` for Student-t components). Standard errors add
            columns that end in `_se`. "clusters" has a row per cluster of `Mixture.group_components`, with its
            `components`, `size`, `weight` and `NAME_mean`. "fit" has one row of fit indices, and "models" a row per
            model compared.

        Returns
        -------
        pandas.DataFrame
        """
        result = self.result
        match as_choice(table, "table", get_args(TableName.__value__)):
            case "clusters":
                totals = self._cluster_totals
                fields = {"components": totals.components, "size": totals.sizes, "weight": totals.weights}
                means = dict(zip((f"{name}_mean" for name in self.feature_names), totals.means.T, strict=True))
                return pd.DataFrame(fields | means).rename_axis("cluster")
            case "fit":
                model = {"n_components": len(result.mixture), "covariance_type": result.covariance_type}
                return pd.DataFrame([model | self.fit_indices])
            case "models":
                return pd.DataFrame(result.selection)
        index = pd.Index([*range(len(result.mixture)), *[-1] * result.options.noise], name="component")
        columns = {name: pd.Series(values, index[: len(values)]) for name, values in self._iterate_columns()}
        return pd.DataFrame(columns, index)

    def _iterate_columns(self) -> Iterator[tuple[str, np.ndarray]]:
        parameters, assignments = self.result.mixture.parameters, self.result.assignments
        errors = self.bootstrap.standard_errors if self.bootstrap else None
        if self.clusters is not None:
            yield "cluster", self.clusters
        yield "size", assignments.counts
        yield "weight", self._weights
        if errors:
            yield "weight_se", self._weight_errors
        yield "mean_posterior", np.where(assignments.counts > 0, assignments.mean_probabilities, np.nan)
        if parameters.dofs is not None:
            yield "dof", parameters.dofs
        if errors and errors.dofs is not None:
            yield "dof_se", errors.dofs
        spread_name = "sd" if parameters.dofs is None else "scale"
        for feature, name in enumerate(self.feature_names):
            yield f"{name}_mean", parameters.means[:, feature]
            if errors:
                yield f"{name}_mean_se", errors.means[:, feature]
            yield f"{name}_{spread_name}", self._deviations[:, feature]
            if errors:
                yield f"{name}_{spread_name}_se", errors.standard_deviations[:, feature]

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def _create_column(name: str, texts: list[str]) -> list[TableCell]:
    return list(map(TableCell, [name, *texts]))


def _format_sizes(sizes: np.ndarray) -> list[str]:
    """Sizes that are not integers are estimates, or effective sizes."""
    prefix = "" if np.allclose(sizes, sizes.round(), rtol=0, atol=1e-6) else "~"
    return [f"{prefix}{size:,.0f}" for size in sizes]


def _abridge_rows(rows: TableRows) -> TableRows:
    return [row for row in rows if (row[0].component or 0) < _MAX_COMPONENTS]


def summarize_result(
    result: FitResult,
    bootstrap: BootstrapResult | None = None,
    describe_diagnostic: Callable[[Diagnostic], str] = str,
) -> Summary:
    """`describe_diagnostic` words the fit's diagnostics for the interface that shows the summary."""
    return Summary(result, bootstrap, tuple(map(describe_diagnostic, result.diagnostics)))
