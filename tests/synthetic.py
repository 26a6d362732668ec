"""Synthetic samples, and slow reference implementations built on SciPy."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import gaussmix as gm


def make_covariance(rng, n_features):
    root = rng.standard_normal((n_features, n_features + 2))
    return root @ root.T / (n_features + 2) + 0.1 * np.eye(n_features)


def make_mixture(seed, size=3, n_features=2, spread=3.0, columns=None):
    rng = np.random.default_rng(seed)
    means = spread * rng.standard_normal((size, n_features))
    return gm.Mixture(
        rng.dirichlet(np.full(size, 8)), means, [make_covariance(rng, n_features) for _ in means], columns
    )


def make_clusters(seed, sizes, means, deviations=1.0):
    """Return shuffled samples and their labels."""
    rng = np.random.default_rng(seed)
    means = np.reshape(means, (len(sizes), -1)).astype(float)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    noise = rng.standard_normal((len(labels), means.shape[1]))
    return means[labels] + np.broadcast_to(deviations, means.shape)[labels] * noise, labels


def compute_log_joint(model, X):
    parts = zip(model.weights, model.means, model.covariances, strict=True)
    return np.column_stack([np.log(weight) + multivariate_normal(mean, cov).logpdf(X) for weight, mean, cov in parts])


def compute_log_density(model, X):
    return logsumexp(compute_log_joint(model, X), axis=1)


def compute_agreement(truth, labels):
    table = np.zeros((truth.max() + 1, labels.max() + 1))
    np.add.at(table, (truth, labels), 1)
    return table[linear_sum_assignment(-table)].sum() / len(truth)


def assert_same_mixture(first, second, tolerance=1e-6):
    """`tolerance` is in units of the standard deviations of `second`."""
    deviations = np.sqrt(second.covariances.diagonal(axis1=1, axis2=2))
    assert len(first) == len(second)
    assert np.abs(first.weights - second.weights).max() < tolerance
    assert np.abs((first.means - second.means) / deviations).max() < tolerance
    assert (
        np.abs((first.covariances - second.covariances) / deviations[:, None] / deviations[..., None]).max() < tolerance
    )
