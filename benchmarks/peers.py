"""Plain EM steps in each library, from equal weights, given means and identity covariances.

Each runner takes (X, means, covariance_type, n_steps), and returns its seconds and the final mean log-likelihood.
"""

import os
import subprocess
import tempfile
import time
import warnings
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import gaussmix as gm

warnings.simplefilter("ignore")
THREAD_COUNT = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count())


def _create_identities(means, covariance_type):
    n_components, n_features = means.shape
    return np.ones(means.shape) if covariance_type == "diag" else np.tile(np.eye(n_features), (n_components, 1, 1))


def _create_equal_weights(means):
    return np.full(len(means), 1 / len(means))


def _time_call(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def run_gaussmix(X, means, covariance_type, n_steps, **options):
    start = gm.Mixture(_create_equal_weights(means), means, _create_identities(means, "full"))
    options |= {"start": start, "tol": 0, "max_iter": n_steps, "reg_covar": 1e-10}
    seconds, result = _time_call(lambda: gm.fit(X, len(means), covariance_type, **options))
    return seconds, result.log_likelihood / len(X)


def run_sklearn(X, means, covariance_type, n_steps, blas_threads=None):
    model = GaussianMixture(
        len(means), covariance_type=covariance_type, tol=0, max_iter=n_steps, reg_covar=1e-10, means_init=means,
        weights_init=_create_equal_weights(means), precisions_init=_create_identities(means, covariance_type),
        init_params="random_from_data",
    )  # fmt: skip
    with threadpool_limits(blas_threads, "blas"):
        return _time_call(lambda: model.fit(X))[0], model.score(X)


@cache
def _build_armadillo_program():
    directory = tempfile.TemporaryDirectory()
    source, program = Path(__file__).with_name("armadillo.cpp"), f"{directory.name}/armadillo"
    subprocess.run(["g++", "-O3", "-march=native", "-fopenmp", source, "-o", program, "-larmadillo"], check=True)
    return directory, program


def run_armadillo(X, means, covariance_type, n_steps):
    directory, program = _build_armadillo_program()
    X.tofile(f"{directory.name}/samples")
    means.tofile(f"{directory.name}/means")
    command = [program, directory.name, covariance_type, str(n_steps), str(X.shape[1])]
    output = subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    return tuple(map(float, output.split()))


def run_pomegranate(X, means, covariance_type, n_steps):
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    pairs = zip(torch.tensor(means), torch.tensor(_create_identities(means, covariance_type)), strict=True)
    components = [Normal(*pair, covariance_type=covariance_type) for pair in pairs]
    model, samples = GeneralMixtureModel(components, check_data=False).double(), torch.as_tensor(X)

    def run_steps():
        for _ in range(n_steps):
            model.summarize(samples)
            model.from_summaries()

    return _time_call(run_steps)[0], float(model.log_probability(samples).mean())


def run_gmmx(X, means, covariance_type, n_steps):
    """In float32, its default and its fastest."""
    import jax
    from gmmx import EMFitter, GaussianMixtureModelJax

    samples, covariances = jax.numpy.asarray(X), _create_identities(means, covariance_type)
    start = GaussianMixtureModelJax.from_squeezed(
        means, covariances, _create_equal_weights(means), covariance_type=covariance_type
    )
    fitter = EMFitter(max_iter=n_steps, tol=0.0, reg_covar=1e-10)
    seconds, fitted = _time_call(lambda: jax.block_until_ready(fitter.fit(x=samples, gmm=start)))
    return seconds, float(fitted.gmm.score(samples))


def find_peers():
    """Each installed peer's runners, one for each setting to try."""
    peers = {"scikit-learn": [partial(run_sklearn, blas_threads=count) for count in {1, THREAD_COUNT}]}
    if Path("/usr/include/armadillo").exists():
        peers["Armadillo"] = [run_armadillo]
    optional = {"pomegranate": run_pomegranate, "gmmx": run_gmmx}
    return peers | {name: [runner] for name, runner in optional.items() if find_spec(name)}
