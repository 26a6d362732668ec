"""Monotonicity and stop reasons of the EM loop."""

from dataclasses import replace

import numpy as np
import pytest
import synthetic

import gaussmix as gm
from gaussmix.fitting.m_step.structured import StructuredMStep
from gaussmix.fitting.m_step.structures import STRUCTURE_NAMES


def make_floored_problem(seed):
    """One feature is so coarsely rounded, and another so nearly collinear, that the variance floor is active."""
    truth = synthetic.make_mixture(seed, 3, 3)
    X = truth.sample(300, seed)
    X[:, 0] = (X[:, 0] / 3).round()
    if seed % 2:
        X[:, 2] = X[:, 1] * 2
    return X, truth


def compute_smallest_gain(seed, name, **options):
    """With tol=0 the loop keeps every step, also one that loses. The first may, since the start lacks the structure."""
    X, truth = make_floored_problem(seed)
    return np.diff(gm.fit(X, start=truth, covariance_type=name, tol=0, max_iter=25, **options).objectives[1:]).min()


@pytest.fixture
def sabotaged_m_step(monkeypatch):
    """Every fifth M-step moves the means too far."""
    update_parameters, calls = StructuredMStep.update_parameters, []

    def update_wrongly(self, *arguments, **options):
        calls.append(parameters := update_parameters(self, *arguments, **options))
        return parameters if len(calls) % 5 else replace(parameters, means=parameters.means + 1)

    monkeypatch.setattr(StructuredMStep, "update_parameters", update_wrongly)
    monkeypatch.setattr(StructuredMStep, "update_rule", None)  # the compiled M-step would take its place


@pytest.mark.parametrize("options", [{}, {"assignment": "hard"}, {"prior": True}], ids=str)
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", STRUCTURE_NAMES)
def test_floored_m_step_is_monotone(name, seed, options):
    assert compute_smallest_gain(seed, name, **options) > -1e-5


@pytest.mark.usefixtures("sabotaged_m_step")
def test_monotonicity_check_detects_a_wrong_m_step():
    assert compute_smallest_gain(0, "VVV") < -1


@pytest.mark.usefixtures("sabotaged_m_step")
def test_decrease_is_not_reported_as_convergence():
    X = synthetic.make_mixture(0, 3, 2, spread=1).sample(500, 0)
    result = gm.fit(X, start=[[0, 0], [0.1, 0], [0, 0.1]], assignment="hard")
    assert (result.stop_reason, result.converged) == ("objective_decreased", False)
    assert result.diagnostics[-1].kind == "objective_decreased"
    assert np.diff(result.objectives[1:]).min() >= 0
