"""Model files written by commit 2c596e7 load, and give the results that they gave then."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gaussmix as gm

FIXTURE_DIRECTORY = Path(__file__).parent / "release_0_1_0"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())
SAMPLES = np.array(EXPECTED["samples"])


def load_fixture(name):
    return gm.load(FIXTURE_DIRECTORY / f"{name}.json")


def compute_log_density(model):
    return model.logpdf(SAMPLES) if hasattr(model, "logpdf") else model.score_samples(SAMPLES)


@pytest.mark.parametrize("name", EXPECTED["log_density"])
def test_log_densities_are_unchanged_after_loading_and_saving_again(name, tmp_path):
    model = load_fixture(name)
    assert_allclose(compute_log_density(model), EXPECTED["log_density"][name], rtol=1e-11)
    gm.save(model, tmp_path / "model.json")
    assert_allclose(compute_log_density(gm.load(tmp_path / "model.json")), EXPECTED["log_density"][name], rtol=1e-11)


@pytest.mark.parametrize("name", EXPECTED["labels"])
def test_labels_are_unchanged(name):
    assert load_fixture(name).predict(SAMPLES).tolist() == EXPECTED["labels"][name]


@pytest.mark.parametrize("name", EXPECTED["after_partial_fit"])
def test_partial_fit_resumes_from_the_stored_state(name):
    model = load_fixture(name).partial_fit(np.array(EXPECTED["batch"]))
    assert_allclose(model.score_samples(SAMPLES), EXPECTED["after_partial_fit"][name], rtol=1e-9)


def test_feature_names_and_the_selection_table_are_kept():
    assert load_fixture("mixture_full").columns == ("width", "height")
    estimator = load_fixture("estimator_auto")
    assert estimator.selection_[0].n_components == estimator.n_components_ == 3
    assert estimator.selection_[0].covariance_type == estimator.covariance_type_


@pytest.mark.parametrize("name", ["estimator_auto", "estimator_prior", "bayesian_process"])
def test_loaded_estimators_can_be_refitted(name):
    X = load_fixture("mixture_diagonal").sample(300, random_state=0)
    assert len(set(load_fixture(name).fit_predict(X))) == 3
