"""The arguments of the fused E-step, and the layout of its buffers."""

from typing import NamedTuple

import numpy as np

from gaussmix.compute.cpu.tiles import PITCH
from gaussmix.compute.jit import (
    Indices,
    Matrix,
    Matrix32,
    OutFlags,
    OutIndices,
    OutMatrix,
    OutVector,
    Stack,
    Stack32,
    Strided32,
    Strided64,
    Vector,
    Vector32,
)
from gaussmix.compute.patterns import MissingPatterns
from gaussmix.compute.simd import STRIP, Pointer

# Offsets in the sums of one job and one component. The first three are used only in the job's first component. After
# the header come the sums of x - mean and then the rows of its products, each padded to a multiple of 4.
LOG_LIKELIHOOD, CLASSIFICATION_LOG_LIKELIHOOD, NOISE_OCCUPANCY, OCCUPANCY, SCALED_OCCUPANCY, DOF_GRADIENT = range(6)
HEADER_SIZE = 8
# Indices in the counters that the threads of one call share.
NEXT_JOB, HAS_NONFINITE_SCORE = range(2)
# Offsets in a candidate list: the samples before END_SAMPLE that no earlier list covers are scored under N_CANDIDATES
# components, whose indices start at FIRST_CANDIDATE. The next list follows them.
END_SAMPLE, N_CANDIDATES, FIRST_CANDIDATE = range(3)


class KernelSamples(NamedTuple):
    """One of `X64` and `X32` is empty. Empty `weights` are ones, and empty `interval_variances` are zeros.

    A pass that only sums, without extensions or intervals, may read the samples in another `order`.
    """

    X64: Strided64
    X32: Strided32
    weights: Vector
    interval_variances: Strided64
    order: Indices = np.empty(0, np.int64)
    no_values: Strided32 = np.empty((0, 0), np.float32)


class KernelParameters(NamedTuple):
    """`precision_diagonals` is needed only with interval variances.

    Row 0 of `origins` is subtracted from the samples, and has been from `means`; row 1 is zeros, for the interval
    variances. Likewise `score_origin` has been subtracted from `log_normalizers`, and is added to the results. If
    `whitening` is not empty, the samples are then multiplied by that lower triangular matrix, as `means` have been.
    """

    means: Matrix
    precision_factors: Stack
    precision_diagonals: Matrix
    log_normalizers: Vector
    is_diagonal: bool
    origins: Matrix
    score_origin: float
    whitening: Matrix = np.empty((0, 0))


class KernelParameters32(NamedTuple):
    """The same for the float32 kernels."""

    means: Matrix32
    precision_factors: Stack32
    precision_diagonals: Matrix32
    log_normalizers: Vector32
    is_diagonal: bool
    origins: Matrix
    score_origin: float
    whitening: Matrix32 = np.empty((0, 0), np.float32)


class Extensions(NamedTuple):
    """What only some fits need, so that the others run a kernel compiled without it. An empty array is not in use.

    `student_offsets` and `dof_offsets` have a row per component, and a column per count of observed features. The
    derivative of a log density by the dof is (dof_offset - log(1 + distance^2 / dof) - latent scale) / 2.
    """

    patterns: MissingPatterns
    precisions: Stack
    known_labels: Vector
    dofs: Vector
    student_offsets: Matrix
    dof_offsets: Matrix
    noise_log_weight: float
    noise_log_widths: Vector


class Stages(NamedTuple):
    """What follows a tile's scoring. A component more than -`cutoff` below a sample's best score may be skipped."""

    cutoff: float
    find_labels: bool = False
    harden: bool = False
    normalize: bool = False
    sum_occupancy: bool = False
    sum_moments: bool = False
    impute: bool = False


class KernelOutputs(NamedTuple):
    """Results per sample. An empty array is not written.

    `table` receives the imputed samples or, after the other stages, each component's score or responsibility.
    `neighbours[i, k]` is set if component k has `min_responsibility` for a sample whose label is i.
    """

    labels: OutIndices
    log_densities: OutVector
    probabilities: OutVector
    table: OutMatrix
    neighbours: OutFlags
    min_responsibility: float = 0.0


class Buffers(NamedTuple):
    """One thread's workspace. Each field has PITCH values per feature, per component, or in all."""

    tile: Pointer
    centred: Pointer
    weighted: Pointer
    intervals: Pointer
    scores: Pointer  # per candidate, and then noise: log joint densities, and later weighted responsibilities
    latent_scales: Pointer  # per Student-t component
    log_bases: Pointer  # likewise: log(1 + distance^2 / dof)
    best_score: Pointer
    weight: Pointer
    label: Pointer
    log_density: Pointer
    offsets: Pointer
    missing_offsets: Pointer
    n_observed: Pointer
    known_label: Pointer
    imputation: Pointer


def compute_padded_size(n_features: int) -> int:
    return (n_features + 3) & -4


def compute_sum_size(n_features: int, n_rows: int) -> int:
    """For covariances whose `values` have `n_rows` rows."""
    padded_features = compute_padded_size(n_features)
    return HEADER_SIZE + padded_features * (2 if n_rows == 1 < n_features else 1 + padded_features)


def compute_workspace_size(n_features: int, n_components: int) -> int:
    """The doubles that one thread's `Buffers` need, with room for alignment. In float32 they take the same bytes."""
    return (4 * compute_padded_size(n_features) + n_components + 9) * PITCH + 8


def compute_extension_size(n_features: int, n_student_components: int, imputes_correlated: bool) -> int:
    """The further doubles that they need with extensions."""
    return 2 * n_student_components * PITCH + imputes_correlated * n_features * (STRIP + n_features)
