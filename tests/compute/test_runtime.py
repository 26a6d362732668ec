"""The kernel cache, BLAS thread limits, and the factorization of wide matrices."""

import importlib.util
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import config
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

from gaussmix.compute.covariance import FullCovariance
from gaussmix.compute.threads import limit_blas_threads

KERNEL_SOURCE = """
from gaussmix.compute.jit import compile_kernel

@compile_kernel
def add_one(x):
    return x + 1
"""


def count_cache_hits(path):
    """Import the module at `path` anew, and call its kernel."""
    specification = importlib.util.spec_from_file_location("conftest", path)  # the cache needs an importable name
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    assert module.add_one(1) == 2
    return sum(module.add_one.stats.cache_hits.values())


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", ["empty", "truncated", "garbage", "unwritable"])
def test_damaged_cache_file_is_compiled_again(damage, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    source_path = tmp_path / "kernel.py"
    source_path.write_text(KERNEL_SOURCE)
    assert count_cache_hits(source_path) == 0
    (cache_path,) = tmp_path.rglob(f"*.{suffix}")
    if damage == "unwritable":  # permissions would not stop root
        cache_path.unlink()
        cache_path.mkdir()
    else:
        cache_path.write_bytes({"empty": b"", "truncated": cache_path.read_bytes()[:50], "garbage": b"text"}[damage])
    assert count_cache_hits(source_path) == 0
    assert count_cache_hits(source_path) == (damage != "unwritable")


def test_other_threads_can_set_limits_after_a_fit():
    def get_blas_thread_counts():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    def set_limit():
        with threadpool_limits(3, "blas"):
            return get_blas_thread_counts()

    with limit_blas_threads:
        assert get_blas_thread_counts() == {1}
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(set_limit).result() == {3}


@pytest.mark.parametrize("n_features", [96, 97, 256, 257, 530])
def test_wide_factorization_equals_numpy(n_features):
    roots = np.random.default_rng(0).normal(size=(2, n_features, n_features + 50))
    matrices = roots @ roots.mT
    factorized = FullCovariance(matrices).factorize()
    assert_allclose(factorized.precision_factors, np.linalg.inv(np.linalg.cholesky(matrices)), atol=1e-12)
    assert_allclose(factorized.log_determinants, np.linalg.slogdet(matrices)[1])
    floors = np.linalg.eigvalsh(matrices)[:, :1] * np.ones(n_features)
    assert FullCovariance(matrices).factorize(floors * 0.99) is not None
    assert FullCovariance(matrices).factorize(floors * [[0.99], [1.01]]) is None
    assert FullCovariance(matrices[[0, 0]]).factorize(floors[[0, 0]] * [[0.99], [1.01]]) is None
    repeated = FullCovariance(matrices[[0, 0, 1]]).factorize()
    assert_allclose(repeated.precision_factors, factorized.precision_factors[[0, 0, 1]])
    for invalid in -1.0, np.nan, np.inf:
        matrices[1, -1, -1] = invalid
        assert FullCovariance(matrices).factorize() is None


def test_another_process_compiles_into_the_cache(tmp_path):
    script = """
from gaussmix.compute import jit
from gaussmix.compute.scan import accumulate_buckets as kernel
jit.get_thread_count = lambda: 2
kernel.compile_in_background()
kernel.get_address()
print(kernel._compiler is not None, sum(kernel._dispatcher.stats.cache_hits.values()))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    outputs = [subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) for _ in range(2)]
    assert outputs == ["True 1\n", "False 1\n"]
