"""Factorization of wide matrices by LAPACK, in blocks of rows so that Ctrl-C is handled between short calls."""

import numpy as np
lazy from scipy.linalg.blas import dtrsm
lazy from scipy.linalg.lapack import dpotrf, dtrtri

from gaussmix.compute.covariance.kernels import MIN_RELATIVE_VARIANCE

_BLOCK_SIZE = 256


def _compute_cholesky_factor(matrix: np.ndarray, factor: np.ndarray) -> bool:
    """Write the lower factor into `factor`, which may be `matrix`. Return whether every pivot is positive."""
    for start in range(0, len(matrix), _BLOCK_SIZE):
        end = start + _BLOCK_SIZE
        panel = matrix[start:, start:end]
        if start:
            panel = panel - factor[start:, :start] @ factor[start:end, :start].T
        corner, status = dpotrf(panel[:_BLOCK_SIZE], lower=True)
        if status or not np.isfinite(corner.diagonal()).all():
            return False
        factor[start:end, start:end] = corner
        if end < len(matrix):
            factor[end:, start:end] = dtrsm(1.0, corner, panel[_BLOCK_SIZE:].T, lower=True).T
            factor[start:end, end:] = 0.0
    return True


def _invert_lower_triangle(factor: np.ndarray) -> None:
    """In place."""
    for start in range(0, len(factor), _BLOCK_SIZE):
        rows = factor[start : start + _BLOCK_SIZE]
        corner = dtrtri(rows[:, start : start + _BLOCK_SIZE], lower=True)[0]
        for column in range(0, start, _BLOCK_SIZE):
            columns = slice(column, column + _BLOCK_SIZE)
            rows[:, columns] = -corner @ (rows[:, column:start] @ factor[column:start, columns])
        rows[:, start : start + _BLOCK_SIZE] = corner


@np.errstate(invalid="ignore", over="ignore")
def factorize_wide_matrices(
    matrices: np.ndarray, floors: np.ndarray, factors: np.ndarray, log_determinants: np.ndarray
) -> bool:
    """`factorize_matrices` for full matrices."""
    for k, (matrix, factor) in enumerate(zip(matrices, factors, strict=True)):
        is_repeated = k > 0 and matrix[0, 0] == matrices[k - 1, 0, 0] and np.array_equal(matrix, matrices[k - 1])
        if is_repeated:  # as tied covariances are
            factor[:], log_determinants[k] = factors[k - 1], log_determinants[k - 1]
        elif _compute_cholesky_factor(matrix, factor):
            log_determinants[k] = 2 * np.log(factor.diagonal()).sum()
            _invert_lower_triangle(factor)
        else:
            return False
        if len(floors) > 1 or (len(floors) and not is_repeated):
            floor = np.maximum(floors[k % len(floors)], MIN_RELATIVE_VARIANCE * matrix.diagonal())
            # A trace of floor x precision of at most 1 proves that the matrix is above the floor.
            if np.einsum("ij,ij->j", factor, factor) @ floor > 1:
                excess = matrix.copy()
                np.fill_diagonal(excess, matrix.diagonal() - floor)
                if not _compute_cholesky_factor(excess, excess):
                    return False
    return True
