import json
from pathlib import Path

import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose

import gaussmix as gm
from gaussmix.compute.covariance import FullCovariance
from gaussmix.compute.statistics import SufficientStatistics
from gaussmix.fitting.m_step.floor import VarianceFloor
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.m_step.structures import STRUCTURE_NAMES, get_structure

MCLUST = json.loads(Path(__file__).with_name("mclust_m_step.json").read_text())["sets"]


def run_m_step(table, name, with_prior=False):
    reference = MCLUST[table]
    expected = reference["prior" if with_prior else "no_prior"][name]
    occupancy, means, covariances = (np.array(reference[key]) for key in ("occupancy", "means", "covariances"))
    structure, zeros = get_structure(name), np.zeros(means.shape[1])
    prior = gm.NormalInverseWishart(**expected["prior_parameters"]) if with_prior else None
    m_step = StructuredMStep(structure=structure, floor=VarianceFloor(zeros + 1e-12, zeros > 0), prior=prior)
    statistics = SufficientStatistics(occupancy, means, FullCovariance(covariances)).convert_form(structure.form)
    return gm.Mixture.from_parameters(m_step.update_parameters(statistics)), m_step, expected


@pytest.mark.parametrize("table", ["iris", "wine"])
@pytest.mark.parametrize("name", STRUCTURE_NAMES)
def test_step_equals_mclust(table, name):
    actual, m_step, expected = run_m_step(table, name)
    covariances = expected["covariances"]
    synthetic.assert_same_mixture(actual, gm.Mixture(expected["weights"], expected["means"], covariances), 1e-5)
    assert m_step.count_parameters(3) == expected["n_parameters"]


@pytest.mark.parametrize("table", ["iris", "wine"])
@pytest.mark.parametrize("name", ["VII", "VVI", "EEE", "VVV"])
def test_map_step_equals_mclust(table, name):
    actual, _, expected = run_m_step(table, name, with_prior=True)
    synthetic.assert_same_mixture(
        actual, gm.Mixture(expected["weights"], expected["means"], expected["covariances"]), 1e-9
    )


@pytest.mark.parametrize("options", [{}, {"assignment": "hard"}, {"prior": True}, {"equal_weights": True}], ids=str)
@pytest.mark.parametrize("name", STRUCTURE_NAMES)
def test_fit_has_the_structure_and_is_monotone(name, options):
    X = synthetic.make_mixture(5, 3, 3).sample(300, 0)
    result = gm.fit(X, 3, name.lower(), keep_history=True, sample_weight=np.arange(300) % 3, **options)
    covariances = result.mixture.covariances
    volumes = np.linalg.det(covariances) ** (1 / 3)
    shapes = np.linalg.eigvalsh(covariances) / volumes[:, None]
    assert np.allclose(volumes, volumes[0]) == (name[0] == "E")
    assert np.allclose(shapes, shapes[0]) == (name[1] != "V")
    assert np.allclose(shapes, 1) == (name[1] == "I")
    assert np.allclose(covariances[0] @ covariances[1], covariances[1] @ covariances[0]) == (name[2] != "V")
    assert np.allclose(covariances, covariances * np.eye(3)) == (name[2] == "I")
    assert np.allclose(result.mixture.weights, 1 / 3) == ("equal_weights" in options)
    for before, step in zip(result.history, result.history[1:], strict=False):
        assert step.event != "step" or step.objective >= before.objective - 1e-9


@pytest.mark.parametrize("name", STRUCTURE_NAMES)
def test_each_structure_survives_several_faults_at_once(name):
    X, labels = synthetic.make_clusters(0, [150, 100], [[0, 0, 0], [12, 12, 12]])
    X = np.column_stack([X[:, :2], X[:, :2].sum(axis=1), X[:, 2].round(), np.full(250, 7.0)])
    X[::7, 3] = np.nan
    result = gm.fit(X, 2, name)
    assert synthetic.compute_agreement(labels, result.mixture.predict(X)) == 1
    assert_allclose(result.mixture.logpdf(X).sum(), result.log_likelihood, rtol=1e-6)
