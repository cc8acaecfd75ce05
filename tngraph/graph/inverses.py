"""Low-rank pseudo-inverses, as methods of moments need them."""

import math
from dataclasses import dataclass

import numpy as np

from tngraph.backends import Array, backend_of
from tngraph.graph.factoring import Factoriser, Split, factor
from tngraph.graph.tensor import Index, Indices, Tensor, require_dense, trusted
from tngraph.linalg import Factors, check_limits, leading_svd, require_untracked, scaling, truncate


@dataclass(frozen=True)
class RandomisedSVD(Factoriser):
    """As `Truncation`, but far under the full rank it works in a sketch of the range.

    That is exact if the tensor has no higher rank, and otherwise close. A split's `values` are
    only the leading ones. Its error counts all that was left out, to the root of the precision.
    """

    max_bond: int | None = None
    tol: float = 0.0

    def __post_init__(self) -> None:
        check_limits(self.max_bond, self.tol)

    def split(self, tensor: Tensor, left: Indices, bond: Index = None) -> Split:
        require_dense("RandomisedSVD", tensor)
        return factor(tensor, left, self._of_matrix, bond)

    def _of_matrix(self, matrix: Array) -> Factors:
        u, values, vh = leading_svd(matrix, self.max_bond or min(matrix.shape))
        rank, error = truncate(values, self.max_bond, self.tol)
        if len(values) < min(matrix.shape) and values[0]:
            kept = scaling.norm(values[:rank]) / scaling.norm(matrix)
            error = max(error, math.sqrt(max(1 - kept**2, 0)))
        right = backend_of(vh).from_host(values[:rank, None]) * vh[:rank]
        return Factors(u[:, :rank], right, error, values)


def inverse_factors(split: Split) -> tuple[Tensor, Tensor]:
    """From a split U (S V') by singular values, U' / S and V, on the legs of its two tensors.

    Their product is its pseudo-inverse, and with the split tensor between them they give the
    identity on the bond. A singular value of zero gives zeros.
    """
    require_dense("inverse_factors()", split.left, split.right)
    require_untracked("inverse_factors()", split.left.data, split.right.data)
    if split.values is None or not split.isometric:
        raise ValueError("only a split by singular values, as a Truncation makes, can be inverted")
    left, right, values = split.left.conj(), split.right.conj(), split.values[: split.rank]
    values = np.where(values > 0, values, np.inf).astype(np.finfo(left.dtype).dtype)
    divisors = left.backend.from_host(values)
    on_first_axis = divisors.reshape(-1, *[1] * (len(right.indices) - 1))
    return (
        trusted(left.data / divisors, left.indices),
        trusted(right.data / on_first_axis, right.indices),
    )
