"""A property test of `fit` over structures and over mutations of the data. `run_case` also serves longer runs."""

import numpy as np
import pytest
import synthetic

import gaussmix as gm
from gaussmix.fitting.data.dataset import open_dataset
from gaussmix.fitting.em.loop import StoppingRule, run_em
from gaussmix.fitting.m_step.structures import STRUCTURE_NAMES

MUTATIONS = {
    "constant": lambda column, X, rng: np.full(len(X), rng.normal()),
    "duplicate": lambda column, X, rng: X[:, 0] * 2,
    "integer": lambda column, X, rng: (column * rng.choice([0.3, 1, 5])).round(),
    "binary": lambda column, X, rng: column > np.quantile(column, rng.uniform(0.1, 0.99)),
    "zero_inflated": lambda column, X, rng: np.exp(column / 3) * (rng.random(len(X)) < 0.3),
    "heavy_tailed": lambda column, X, rng: column + rng.standard_cauchy(len(X)),
    "rescaled": lambda column, X, rng: column * 10.0 ** rng.integers(-9, 9),
}


def make_case(seed):
    rng = np.random.default_rng(seed)
    n_samples, n_features = int(rng.choice([4, 12, 40, 150, 400])), int(rng.choice([1, 2, 3, 6]))
    X = synthetic.make_mixture(seed, int(rng.integers(1, 4)), n_features).sample(n_samples, rng)
    for j in np.flatnonzero(rng.random(n_features) < 0.5):
        X[:, j] = MUTATIONS[rng.choice(list(MUTATIONS))](X[:, j], X, rng)
    if rng.random() < 0.25:
        X[rng.random(X.shape) < 0.1] = np.nan
    options = {
        "n_components": [1, 2, 3, 5, "auto"][rng.integers(5)],
        "covariance_type": str(rng.choice([*STRUCTURE_NAMES, "auto"])),
        "sample_weight": [None, None, rng.integers(0, 4, n_samples), rng.lognormal(size=n_samples)][rng.integers(4)],
    }
    extras = [{}] * 6 + [
        {"assignment": "hard"},
        {"prior": True},
        {"noise": True},
        {"family": "t"},
        {"equal_weights": True},
    ]
    return X, options | extras[rng.integers(len(extras))]


def run_case(seed):
    X, options = make_case(seed)
    try:
        result = gm.fit(X, **options)
    except ValueError as error:
        assert any(cause in str(error) for cause in ("distinct samples", "is missing", "nothing to fit")), error
        return
    assert np.isfinite(result.bic)
    assert np.isfinite(result.mixture.logpdf(X)).all()
    if result.converged:
        dataset = open_dataset(X, options["sample_weight"])
        continued = run_em(dataset.accumulate_statistics, result.m_step, result.mixture.parameters, StoppingRule(0, 30))
        tolerance = 1e-3 if result.repairs else 1e-4  # at the floor, some structures have only an approximate M-step
        assert continued.objective - continued.objectives[0] < tolerance * result.effective_size


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(120))
def test_fit_succeeds_or_names_the_cause_and_converged_is_true(seed):
    run_case(seed)
