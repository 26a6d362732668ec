"""The bootstrap likelihood ratio test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import get_shared_path

import gaussmix as gm
from gaussmix.inference import likelihood_ratio


@pytest.fixture(scope="module")
def X():
    return gm.Mixture([0.6, 0.4], [0, 5], [1, 1]).sample(150, random_state=0)


def test_faithful_matches_mclust():
    table = gm.read_table(get_shared_path("data/tables/faithful.csv"))
    test = gm.likelihood_ratio_test(table, 1, 9, 0)
    assert_allclose(test.statistic, 319.07, atol=0.01)
    assert test.pvalue == 0.1 and test.null.mixture.columns == table.columns


def test_rejects_too_few_components_and_accepts_enough(X):
    too_few, enough = (gm.likelihood_ratio_test(X, k, 19, 0) for k in (1, 2))
    assert too_few.pvalue == 0.05 < enough.pvalue
    assert enough.pvalue == (1 + (enough.null_distribution >= enough.statistic).sum()) / 20


def test_frequency_weights_equal_repeated_samples(X):
    counts = np.arange(len(X)) % 3
    weighted = gm.likelihood_ratio_test(X, 1, 3, 0, sample_weight=counts)
    repeated = gm.likelihood_ratio_test(X.repeat(counts, axis=0), 1, 3, 0)
    assert_array_equal(
        [weighted.statistic, *weighted.null_distribution], [repeated.statistic, *repeated.null_distribution]
    )


def test_sampling_weights_have_no_scale(X):
    weights = np.random.default_rng(0).uniform(1, 2, len(X))
    small, large = (gm.likelihood_ratio_test(X, 1, 2, 0, sample_weight=weights * scale) for scale in (1, 100))
    assert_allclose(small.statistic, large.statistic)


def test_simulated_datasets_keep_the_missing_values(monkeypatch, X):
    incomplete, masks = np.column_stack([X, np.where(np.arange(150) % 4, np.sin(np.arange(150)), np.nan)]), []

    def record_and_fit(datasets, *arguments, **options):
        masks.extend(map(np.isnan, datasets))
        return gm.fit_many(datasets, *arguments, **options)

    monkeypatch.setattr(likelihood_ratio, "fit_many", record_and_fit)
    gm.likelihood_ratio_test(incomplete, 1, 2, 0)
    assert_array_equal(masks, [np.isnan(incomplete)] * 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": "auto"}, "n_components"),
        ({"n_resamples": 0}, "n_resamples"),
        ({"covariance_type": "auto"}, "nested"),
        ({"covariance_type": "low_rank"}, "rank"),
        ({"start": [[0.0]]}, "start"),
        ({"sample_weight": np.full(150, 1e9)}, "limit"),
    ],
)
def test_invalid_arguments_are_refused(X, options, message):
    with pytest.raises(ValueError, match=message):
        gm.likelihood_ratio_test(X, **{"n_components": 1} | options)
