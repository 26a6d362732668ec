import array_api_strict
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import synthetic
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import gaussmix as gm

X, LABELS = synthetic.make_mixture(0, 4, 3).sample_with_labels(30_000, 0)
X = X[np.argsort(LABELS)] + 1e6
GAPPY = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
WEIGHTS = np.arange(len(X)) % 3 * 1.0
SIZES = (9000, 0, 1, 20_999)
CASES = {
    "plain": (X, {"n_components": 4}),
    "auto": (X, {}),
    "everything": (GAPPY, {"n_components": 4, "sample_weight": WEIGHTS, "prior": True, "covariance_type": "diag"}),
}


def split_into_chunks(rows):
    return np.split(rows, np.cumsum(SIZES)[:-1])


def assert_as_in_memory(source, case, tolerance=1e-6):
    rows, options = CASES[case]
    actual, expected = gm.fit(source(rows), **options), gm.fit(rows, **options)
    synthetic.assert_same_mixture(actual.mixture, expected.mixture, tolerance)
    assert_allclose(actual.log_likelihood, expected.log_likelihood, rtol=1e-6)
    assert (actual.n_rows, actual.missing_cells) == (expected.n_rows, expected.missing_cells)


@pytest.mark.parametrize("case", CASES)
def test_chunks(case):
    assert_as_in_memory(split_into_chunks, case)


def test_chunks_with_their_own_weights_and_a_path(tmp_path):
    pairs = list(zip(split_into_chunks(X), split_into_chunks(WEIGHTS), strict=True))
    synthetic.assert_same_mixture(gm.fit(pairs, 4).mixture, gm.fit(X, 4, sample_weight=WEIGHTS).mixture)
    np.save(tmp_path / "rows.npy", X)
    assert_allclose(gm.fit(tmp_path / "rows.npy", 4).mixture.means, gm.fit(X, 4).mixture.means)


@pytest.mark.parametrize(
    "source", [split_into_chunks, lambda rows: da.from_array(rows, (SIZES, 3)), array_api_strict.asarray]
)
def test_invalid_sample_is_indexed_in_the_whole_dataset(source):
    rows = X.copy()
    rows[25_000, 2] = -np.inf
    with pytest.raises(ValueError, match="row 25000, column 2"):
        gm.fit(source(rows), 2)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("case", CASES)
def test_dask_cluster(client, case):
    assert_as_in_memory(lambda rows: da.from_array(rows, (SIZES, 2)) + 0, case)


def test_dask_frames_and_lazy_scores(client):
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abc")), npartitions=3)
    model = gm.GaussianMixture(4).fit(frame, sample_weight=da.from_array(WEIGHTS, 7000))
    labels = model.predict(frame)
    assert isinstance(labels, da.Array)
    assert model.mixture_.columns == ("a", "b", "c")
    assert_array_equal(labels.compute(), gm.fit(X, 4, sample_weight=WEIGHTS).mixture.predict(X))
    assert_allclose(model.score(frame), model.mixture_.logpdf(X).mean())


def test_samples_stay_on_their_workers(client):
    parts, workers = np.split(np.tile(X, (4, 1)), 2), list(client.nthreads())
    held = [client.scatter(part, workers=[worker], hash=False) for part, worker in zip(parts, workers, strict=True)]
    rows = da.concatenate([da.from_delayed(future, parts[0].shape, float) for future in held])

    def bytes_sent():
        return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())

    before = bytes_sent()
    gm.fit(rows, start=X[::8000], tol=0, max_iter=60)
    assert bytes_sent() - before < parts[0].nbytes


def test_a_worker_may_die_during_a_fit(client):
    victims = [next(iter(client.cluster.workers.values()))]

    def kill_one(progress):
        if progress.stage == "polish" and victims:
            psutil.Process(victims.pop().pid).kill()

    actual = gm.fit(da.from_array(X, (5000, 3)) + 0, 4, progress=kill_one)
    assert not victims
    synthetic.assert_same_mixture(actual.mixture, gm.fit(X, 4).mixture)
