"""EM passes and whole fits on one CUDA GPU, beside scikit-learn, pomegranate and gmmx. Needs all three and CuPy."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn takes GPU arrays only if this is set before SciPy loads
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would otherwise take most of the memory

import argparse
import time
import warnings
from functools import partial

import cupy
import jax
import numpy as np
import sklearn
import torch
import triton
from common import header, random_mixture, row
from gmmx import EMFitter, GaussianMixtureModelJax
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel
from sklearn.mixture import GaussianMixture

import gaussmix as gm

PASS_SHAPES = {
    "full": [(16_000_000, 3, 8), (10_000_000, 8, 12), (4_000_000, 16, 16), (2_000_000, 40, 16), (1_000_000, 100, 8)],
    "diag": [(16_000_000, 3, 8), (10_000_000, 8, 12), (4_000_000, 40, 16), (1_000_000, 128, 64)],
}
FIT_SHAPES = [(10_000_000, 8, 12), (2_000_000, 30, 10)]
REG_COVAR = 1e-10


def measure_seconds(function, n_repeats=1):
    """The shortest time of `n_repeats` calls, and the last result."""
    times = []
    for _ in range(n_repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = function()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times), result


def release_memory():
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()


def create_identities(means, covariance_type):
    n_components, n_features = means.shape
    identities = (
        np.ones(means.shape) if covariance_type == "diag" else np.tile(np.eye(n_features), (n_components, 1, 1))
    )
    return identities.astype(means.dtype)


# Each runner takes plain EM steps from equal weights, `means` and identity covariances, and returns the new means.
def run_gaussmix(X, means, covariance_type, n_steps):
    start = gm.Mixture(np.full(len(means), 1 / len(means)), means, create_identities(means, "full"))
    options = {"tol": 0, "max_iter": n_steps, "reg_covar": REG_COVAR, "dtype": means.dtype.name}
    return gm.fit(X, covariance_type=covariance_type, start=start, **options).mixture.means


def run_scikit_learn(X, means, covariance_type, n_steps):
    to_device = partial(torch.as_tensor, dtype=X.dtype, device=X.device)
    model = GaussianMixture(
        len(means), covariance_type=covariance_type, tol=0, max_iter=n_steps, reg_covar=REG_COVAR,
        means_init=to_device(means), weights_init=to_device(np.full(len(means), 1 / len(means))),
        precisions_init=to_device(create_identities(means, covariance_type)), init_params="random_from_data",
    )  # fmt: skip
    with sklearn.config_context(array_api_dispatch=True):
        return model.fit(X).means_.cpu().numpy()


def run_pomegranate(X, means, covariance_type, n_steps):
    pairs = zip(torch.tensor(means), torch.tensor(create_identities(means, covariance_type)), strict=True)
    components = [Normal(*pair, covariance_type=covariance_type, check_data=False) for pair in pairs]
    model = GeneralMixtureModel(components, check_data=False).to(X.device, X.dtype)
    for _ in range(n_steps):
        model.summarize(X)
        model.from_summaries()
    return torch.stack([component.means for component in model.distributions]).cpu().numpy()


def run_gmmx(X, means, covariance_type, n_steps):
    """With JAX's default float32 products, which round their operands to 11 bits."""
    with jax.enable_x64(X.dtype == torch.float64):
        weights = np.full(len(means), 1 / len(means), means.dtype)
        covariances = create_identities(means, covariance_type)
        start = GaussianMixtureModelJax.from_squeezed(means, covariances, weights, covariance_type=covariance_type)
        result = EMFitter(max_iter=n_steps, tol=0.0, reg_covar=REG_COVAR).fit(x=jax.numpy.from_dlpack(X), gmm=start)
        return np.asarray(result.gmm.means_numpy)


RUNNERS = {"gaussmix": run_gaussmix, "scikit-learn": run_scikit_learn, "pomegranate": run_pomegranate, "gmmx": run_gmmx}


def measure_pass(runner, extra_steps):
    """The difference between a long run and a short one leaves out what is done once. Also return the short result."""
    short_seconds, means = measure_seconds(partial(runner, 2), 3)
    long_seconds, _ = measure_seconds(partial(runner, 2 + extra_steps), 3)
    release_memory()
    return (long_seconds - short_seconds) / extra_steps, means


def measure_limits(dtype):
    """Bytes per second of a large copy, and operations per second of a large matrix product.

    A float32 product is either one on the ordinary units or three in TF32, whichever is faster.
    """
    matrix = torch.randn(8192, 8192, dtype=getattr(torch, dtype), device="cuda")
    vector = torch.randn(1 << 29, device="cuda")
    bandwidth = 2 * vector.nbytes / measure_seconds(vector.clone, 5)[0]
    seconds = measure_seconds(lambda: matrix @ matrix, 5)[0]
    torch.set_float32_matmul_precision("high")
    seconds = min(seconds, 3 * measure_seconds(lambda: matrix @ matrix, 5)[0])
    torch.set_float32_matmul_precision("highest")
    return bandwidth, 2 * 8192**3 / seconds


def benchmark_passes(libraries, dtype):
    bandwidth, operation_rate = measure_limits(dtype)
    print(f"\n{dtype}: a copy moves {bandwidth / 1e12:.2f} TB/s; a product runs at {operation_rate / 1e12:.1f} TFLOP/s")
    header("ms per pass", *libraries, "× fastest peer", "% of limit", "limit", "largest difference in means")
    for covariance_type, shapes in PASS_SHAPES.items():
        for n_samples, n_features, n_components in shapes:
            rng = np.random.default_rng(n_features)
            truth = random_mixture(n_features, n_components, rng, separation=2.5)
            X = torch.as_tensor(truth.sample(n_samples, rng), device="cuda").to(getattr(torch, dtype))
            means = (truth.means + 0.1 * rng.standard_normal(truth.means.shape)).astype(dtype)
            seconds, results = {}, []
            for name in libraries:
                runner = partial(RUNNERS[name], X, means, covariance_type)
                seconds[name], new_means = measure_pass(runner, 40 if name == "gaussmix" else 4)
                results.append(new_means)
            terms_per_feature = n_features + 3 if covariance_type == "full" else 4
            operation_count = 2 * n_samples * n_components * n_features * terms_per_feature
            limit_seconds, limit = max((X.nbytes / bandwidth, "memory"), (operation_count / operation_rate, "matrix"))
            own_seconds = seconds.get("gaussmix", np.inf)
            peer_seconds = min((seconds[name] for name in libraries if name != "gaussmix"), default=0.0)
            row(
                f"{n_samples:,} × {n_features}, {n_components} {covariance_type}",
                *(1e3 * value for value in seconds.values()),
                peer_seconds / own_seconds,
                100 * limit_seconds / own_seconds,
                limit,
                float(np.ptp(results, axis=0).max()),
            )


def fit_scikit_learn(X, n_components, seed):
    """Its k-means initialization does not run on a GPU."""
    model = GaussianMixture(n_components, init_params="random_from_data", random_state=seed)
    with sklearn.config_context(array_api_dispatch=True):
        return measure_seconds(partial(model.fit, X))[0], float(model.score(X))


def benchmark_fits(dtype):
    names = "gaussmix, PyTorch", "gaussmix, CuPy", "gaussmix, NumPy", "scikit-learn, PyTorch"
    header(f"ms per fit of {dtype} samples", *names, "× scikit-learn", "gain per sample over its best seed")
    for n_samples, n_features, n_components in FIT_SHAPES:
        rng = np.random.default_rng([n_samples, n_features])
        host_X = random_mixture(n_features, n_components, rng, 4).sample(n_samples, rng).astype(dtype)
        X = torch.as_tensor(host_X, device="cuda")
        fits = [measure_seconds(partial(gm.fit, array, n_components), 3) for array in (X, cupy.asarray(host_X), host_X)]
        peer_seconds, peer_scores = zip(*(fit_scikit_learn(X, n_components, seed) for seed in range(3)), strict=True)
        (own_seconds, result), median_seconds = fits[0], float(np.median(peer_seconds))
        assert not any("backend" in diagnostic.kind for diagnostic in result.diagnostics)
        row(
            f"{n_samples:,} × {n_features}, {n_components}",
            *(1e3 * seconds for seconds, _ in fits),
            1e3 * median_seconds,
            median_seconds / own_seconds,
            f"{result.log_likelihood / n_samples - max(peer_scores):.4f}",
        )
        release_memory()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["passes", "fits"], default=["passes", "fits"])
    parser.add_argument("--libraries", nargs="+", choices=RUNNERS, default=list(RUNNERS), help="of the passes")
    parser.add_argument("--dtypes", nargs="+", choices=["float32", "float64"], default=["float32", "float64"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sklearn.exceptions.ConvergenceWarning)
    versions = (f"{module.__name__} {module.__version__}" for module in (torch, triton, cupy, jax, sklearn))
    print(torch.cuda.get_device_name(), *versions, sep=", ")
    for dtype in arguments.dtypes:
        if "passes" in arguments.parts:
            benchmark_passes(arguments.libraries, dtype)
        if "fits" in arguments.parts:
            benchmark_fits(dtype)


if __name__ == "__main__":
    main()
