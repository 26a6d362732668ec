"""Every pair of options in docs/options.md fits, or raises a ValueError that names both, as its table says."""

import re
from itertools import combinations
from pathlib import Path

import dask.array
import numpy as np
import pytest
from synthetic import compute_agreement, make_clusters

import gaussmix as gm

PAGE = Path(__file__).resolve().parents[1] / "docs" / "options.md"
MEANS = [[0, 0, 0], [9, 9, 9]]
X, CLUSTERS = make_clusters(0, [40, 40], MEANS)
START = gm.Mixture([0.5, 0.5], MEANS, [1.0, 1.0])
ARGUMENTS = {
    'n_components="auto"': {"n_components": "auto", "max_components": 3},
    'covariance_type="auto"': {"covariance_type": "auto"},
    'covariance_type="low_rank"': {"covariance_type": "low_rank"},
    'criterion="icl"': {"criterion": "icl"},
    'assignment="hard"': {"assignment": "hard"},
    'family="t"': {"family": "t"},
    "noise": {"noise": True},
    "prior": {"prior": True},
    "weight_prior": {"weight_prior": 2.0},
    "equal_weights": {"equal_weights": True},
    "reg_covar": {"reg_covar": 1e-3},
    "sample_weight": {"sample_weight": np.linspace(0.5, 1.5, len(X))},
    "start": {"start": START},
    "fixed weights": {"start": START, "fixed": {"weights": True}},
    "fixed means": {"start": START, "fixed": {"means": True}},
    "fixed covariances": {"start": START, "fixed": {"covariances": True}},
    "labels": {"labels": np.where(np.arange(len(X)) < 10, CLUSTERS, -1)},
    'dtype="float32"': {"dtype": "float32"},
    "NaN": {},
    "chunks": {},
    "Dask": {},
}
ALTERNATIVES = [('covariance_type="auto"', 'covariance_type="low_rank"'), ("chunks", "Dask")]  # values of one parameter


def read_table_rows(table_index):
    """Return the code spans of each cell in each row of one table on the page."""
    table = re.findall(r"(?:^\|.*\n)+", PAGE.read_text(encoding="utf-8"), re.MULTILINE)[table_index]
    return [[re.findall("`(.*?)`", cell) for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


CONFLICTS = {option[0]: conflicts for option, _, conflicts in read_table_rows(0)}


def fit_with_options(*options):
    arguments = {"n_components": 2, "covariance_type": "full", "tol": 1e-3}
    for option in options:
        fixed = arguments.get("fixed", {}) | ARGUMENTS[option].get("fixed", {})
        arguments |= ARGUMENTS[option] | {"fixed": fixed}
    samples = X.copy()
    if "NaN" in options:
        samples[::7, 1] = np.nan
    if "chunks" in options:
        samples = np.split(samples, 2)
    if "Dask" in options:
        samples = dask.array.from_array(samples, chunks=(len(X) // 2, -1))
    return gm.fit(samples, **arguments)


def test_table_lists_every_option_and_is_symmetric():
    assert list(CONFLICTS) == list(ARGUMENTS)
    assert all(option in CONFLICTS[other] for option, others in CONFLICTS.items() for other in others)


@pytest.mark.parametrize(("first", "second"), [pair for pair in combinations(ARGUMENTS, 2) if pair not in ALTERNATIVES])
def test_pair_fits_or_names_both_options(first, second):
    if second in CONFLICTS[first]:
        with pytest.raises(ValueError) as error:
            fit_with_options(first, second)
        assert all(re.match(r"\w+", option)[0] in str(error.value) for option in (first, second))
        return
    result = fit_with_options(first, second)
    labels = result.mixture.predict(X)
    assert np.isfinite(result.log_likelihood)
    assert len(result.mixture) == 2
    is_assigned = labels >= 0  # noise is -1
    assert all(is_assigned[cluster == CLUSTERS].mean() > 0.75 for cluster in (0, 1))
    assert compute_agreement(CLUSTERS[is_assigned], labels[is_assigned]) == 1
    for name, values in ("weights", START.weights), ("means", START.means), ("covariances", START.covariances):
        if f"fixed {name}" in (first, second):
            np.testing.assert_allclose(getattr(result.mixture.drop_noise(), name), values, atol=1e-12)


@pytest.mark.parametrize(("option", "required"), [(row[0][0], row[1][0]) for row in read_table_rows(1)])
def test_option_names_the_one_it_needs(option, required):
    value = {"fixed": {"means": True}, "rank": 1, "dof": 4}[option]
    with pytest.raises(ValueError, match=f"{option} needs {required}"):
        gm.fit(X, 2, **{option: value})
