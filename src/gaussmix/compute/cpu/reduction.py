"""Turns the kernel's sums per job into sufficient statistics."""

import numpy as np

from gaussmix.compute.cpu import layout
from gaussmix.compute.cpu.layout import HEADER_SIZE, OCCUPANCY, SCALED_OCCUPANCY
from gaussmix.compute.jit import IndexMatrix, Matrix, OutMatrix, OutStack, Stack, compile_entry_point
from gaussmix.compute.linalg import add_scaled_vector, clear_vector
from gaussmix.compute.parameters import MixtureParameters
from gaussmix.compute.simd import get_pointer
from gaussmix.compute.statistics import TINY, SufficientStatistics, TailStatistics


def allocate_outputs(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those of `reduce_sums`, for covariances of this shape."""
    return np.empty((HEADER_SIZE, shape[0])), np.empty((shape[0], shape[2])), np.empty(shape)


def create_statistics(
    parameters: MixtureParameters, headers: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> SufficientStatistics:
    """From the outputs of `reduce_sums`."""
    occupancy, tails = headers[OCCUPANCY], None
    if parameters.dofs is not None:
        scales = (headers[SCALED_OCCUPANCY] + TINY) / (occupancy + TINY)
        tails = TailStatistics(parameters.dofs, scales, headers[layout.DOF_GRADIENT] / (occupancy + TINY))
    log_likelihood, classification, noise_occupancy = headers[:OCCUPANCY, 0].tolist()
    moments = parameters.explicit_covariances.with_values(covariances)
    return SufficientStatistics(
        occupancy,
        means,
        moments,
        log_likelihood,
        classification,
        noise_occupancy,
        tails,
        headers[layout.LOG_LIKELIHOOD],
    )


@compile_entry_point
def reduce_sums(
    sums: Stack, jobs: IndexMatrix, origins: Matrix, headers: OutMatrix, means: OutMatrix, covariances: OutStack
) -> None:
    """Add up the jobs' sums about `origins` in their fixed order, and centre them on the new means.

    `headers` is (HEADER_SIZE, n_components).
    """
    (n_components, n_rows, n_features), group_size = covariances.shape, sums.shape[1]
    padded_features, fields = (n_features + 3) & -4, get_pointer(headers)
    clear_vector(fields, headers.size)
    clear_vector(get_pointer(means), means.size)
    clear_vector(get_pointer(covariances), covariances.size)
    for job in range(len(jobs)):
        for member in range(group_size):
            k = get_pointer(jobs)[3 * job + 2] + member
            job_sums = get_pointer(sums) + (job * group_size + member) * sums.shape[2]
            mean, covariance = get_pointer(means) + k * n_features, get_pointer(covariances) + k * n_rows * n_features
            for field in range(HEADER_SIZE):
                fields[field * n_components + k] += job_sums[field]
            add_scaled_vector(mean, 1.0, job_sums + HEADER_SIZE, n_features)
            for i in range(n_rows):
                row = job_sums + (HEADER_SIZE + (i + 1) * padded_features)
                add_scaled_vector(covariance + i * n_features, 1.0, row, n_features if n_rows == 1 else i + 1)
    for k in range(n_components):
        mean, covariance = get_pointer(means) + k * n_features, get_pointer(covariances) + k * n_rows * n_features
        occupancy, scaled = fields[OCCUPANCY * n_components + k], fields[SCALED_OCCUPANCY * n_components + k]
        reciprocal = 1.0 / (occupancy if occupancy > TINY else TINY)
        latent_scale = scaled * reciprocal if scaled > 0.0 else 1.0
        for j in range(n_features):
            mean[j] *= reciprocal / latent_scale
            if n_rows == 1:
                covariance[j] = covariance[j] * reciprocal - mean[j] * mean[j] * latent_scale
            for i in range(0 if n_rows == 1 else j + 1):
                value = covariance[j * n_features + i] * reciprocal - mean[i] * mean[j] * latent_scale
                covariance[j * n_features + i] = covariance[i * n_features + j] = value
        for j in range(n_features):
            mean[j] += get_pointer(origins)[k * n_features + j]
