"""Vector and matrix operations for compiled code. Matrices are contiguous and in row-major order."""

from numba import types

from gaussmix.compute.calls import get_reference
from gaussmix.compute.jit import compile_subroutine
from gaussmix.compute.simd import STRIP, Pointer, load, splat, store, sum_lanes

# Numba's runtime binds these to SciPy's BLAS and LAPACK on their first call.
_CHAR, _SIZE, _VALUES = types.char, types.intp, types.CPointer(types.float64)
_gemm = types.ExternalFunction(
    "numba_xxgemm", types.intc(*[_CHAR] * 3, *[_SIZE] * 3, _VALUES, *[_VALUES, _SIZE] * 2, _VALUES, _VALUES, _SIZE)
)
_syevd = types.ExternalFunction("numba_ez_xxxevd", types.intc(*[_CHAR] * 3, _SIZE, _VALUES, _SIZE, _VALUES))
_DOUBLE, _WITH_VECTORS, _LOWER = map(ord, "dVL")
AS_IS, TRANSPOSED = map(ord, "nt")


@compile_subroutine
def scale_vector(target: Pointer, factor: float, source: Pointer, count: int) -> None:
    """target = factor * source, which may be the same vector."""
    for i in range(0, count - STRIP + 1, STRIP):
        store(target + i, load(source + i) * factor)
    for i in range(count & -STRIP, count):
        target[i] = factor * source[i]


@compile_subroutine
def add_scaled_vector(target: Pointer, factor: float, source: Pointer, count: int) -> None:
    for i in range(0, count - STRIP + 1, STRIP):
        store(target + i, load(source + i) * factor + load(target + i))
    for i in range(count & -STRIP, count):
        target[i] += factor * source[i]


@compile_subroutine
def clear_vector(target: Pointer, count: int) -> None:
    for i in range(count):
        target[i] = 0.0


@compile_subroutine
def compute_dot_product(x: Pointer, y: Pointer, count: int) -> float:
    sums = splat(0.0)
    for i in range(0, count - STRIP + 1, STRIP):
        sums += load(x + i) * load(y + i)
    total = sum_lanes(sums)
    for i in range(count & -STRIP, count):
        total += x[i] * y[i]
    return total


@compile_subroutine
def multiply_matrices(
    target: Pointer, left: Pointer, left_mode: int, right: Pointer, right_mode: int, shape: tuple[int, int, int]
) -> None:
    """target = left @ right, each taken AS_IS or TRANSPOSED. `shape` counts the rows, the columns and the terms."""
    n_rows, n_columns, n_terms = shape
    left_pitch, right_pitch = n_terms if left_mode == AS_IS else n_rows, n_columns if right_mode == AS_IS else n_terms
    _gemm(
        _DOUBLE, right_mode, left_mode, n_columns, n_rows, n_terms, get_reference(1.0), right, right_pitch, left,
        left_pitch, get_reference(0.0), target, n_columns,
    )  # fmt: skip


@compile_subroutine
def transform_symmetric(matrix: Pointer, rows: Pointer, size: int, scratch: Pointer) -> None:
    """matrix = rows @ matrix @ rows.T. `scratch` holds one matrix."""
    multiply_matrices(scratch, rows, AS_IS, matrix, AS_IS, (size, size, size))
    multiply_matrices(matrix, scratch, AS_IS, rows, TRANSPOSED, (size, size, size))


@compile_subroutine
def decompose_symmetric(matrix: Pointer, eigenvalues: Pointer, size: int) -> None:
    """Replace the rows of `matrix` with its eigenvectors, in ascending order of the eigenvalues."""
    _syevd(_DOUBLE, _WITH_VECTORS, _LOWER, size, matrix, size, eigenvalues)


@compile_subroutine
def compose_symmetric(target: Pointer, axes: Pointer, eigenvalues: Pointer, size: int, scratch: Pointer) -> None:
    """The inverse of `decompose_symmetric`, exactly symmetric. `scratch` holds one matrix."""
    for i in range(size):
        scale_vector(scratch + i * size, eigenvalues[i], axes + i * size, size)
    multiply_matrices(target, axes, TRANSPOSED, scratch, AS_IS, (size, size, size))
    for i in range(size):
        for j in range(i):
            target[j * size + i] = target[i * size + j]
