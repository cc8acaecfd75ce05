"""The generalised minimal residual method, for operators that need not be Hermitian or definite."""

import math

import numpy as np

from tngraph.backends import Array, backend_of
from tngraph.linalg.krylov import Operator, as_complex, orthogonalised
from tngraph.linalg.scaling import floating, norm
from tngraph.linalg.tracking import require_untracked

_ROUNDING = 8  # units of precision of the largest product, under which a direction is noise


def gmres(
    apply: Operator, target: Array, steps: int = 40, reduction: float = 0.0
) -> tuple[Array, float]:
    """Solve apply(x) = target, starting from zero. It gives x and its relative residual.

    It stops after `steps` products, or once the residual has fallen by the factor `reduction`.
    It keeps a vector for each step.
    """
    require_untracked("gmres()", target)
    target = floating(target)
    backend, shape, size = backend_of(target), target.shape, norm(target)
    if not size < math.inf:
        raise ValueError("the target holds NaN or infinity")
    if not size:
        return target * 0, 0.0
    dtype, steps = backend.dtype(target), min(steps, math.prod(shape))
    problem = _LeastSquares(steps, _ROUNDING * float(np.finfo(dtype).eps))
    basis = backend.zeros((steps, math.prod(shape)), dtype)
    vector, length = target.reshape(-1), size
    for step in range(steps):
        basis[step] = vector / length
        vector = apply(basis[step].reshape(shape))
        if dtype.kind != "c" and backend.dtype(vector).kind == "c":
            basis = backend.cast(basis, dtype := as_complex(dtype))
        vector = backend.cast(vector, dtype).reshape(-1)
        vector, length, overlaps = orthogonalised(vector, basis[: step + 1])
        if not problem.add(overlaps, length) or problem.residual <= reduction:
            break
    weights = problem.solution()
    weights = (weights if dtype.kind == "c" else weights.real).astype(dtype)
    found = backend.from_host(weights) @ basis[: len(weights)]
    return (found * size).reshape(shape), problem.residual


class _LeastSquares:
    """The Hessenberg system of the Krylov space, which rotations keep triangular."""

    def __init__(self, steps: int, rounding: float) -> None:
        self.triangle = np.zeros((steps, steps), complex)
        self.rotation = np.eye(steps + 1, dtype=complex)  # the product of all so far
        self.rounding, self.columns, self.largest = rounding, 0, 0.0

    @property
    def residual(self) -> float:
        return float(abs(self.rotation[self.columns, 0]))

    def add(self, overlaps: np.ndarray, length: float) -> bool:
        """Take in a column, unless it depends on the others. Says whether the space can grow."""
        last = self.columns
        column = self.rotation[: last + 1, : last + 1] @ overlaps
        self.largest = max(self.largest, math.hypot(norm(column), length))
        pivot, noise = math.hypot(abs(column[last]), length), self.rounding * self.largest
        if not pivot < math.inf:
            raise np.linalg.LinAlgError("the operator gave NaN or infinity")
        if pivot <= noise:
            return False
        cosine, sine = column[last] / pivot, length / pivot
        rows = self.rotation[last : last + 2, : last + 2]
        rows[:] = np.array([[cosine.conjugate(), sine], [-sine, cosine]]) @ rows
        column[last] = pivot
        self.triangle[: last + 1, last] = column
        self.columns += 1
        return length > noise

    def solution(self) -> np.ndarray:
        count = self.columns
        return np.linalg.solve(self.triangle[:count, :count], self.rotation[:count, 0])
