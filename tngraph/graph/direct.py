"""Contracts and factors a few tensors directly, with no network around them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tngraph.backends import Array, backend_of
from tngraph.compiler.recurring import MOST_TENSORS, Recurring, recurring
from tngraph.graph.network import Network
from tngraph.graph.tensor import Bond, Index, Indices, Tensor, as_indices, trusted
from tngraph.linalg import Factors, truncated_svd
from tngraph.support.cache import Cache

Factoriser = Callable[[Array], Factors]
_known: Cache[Recurring] = Cache(MOST_TENSORS)


def contract(*tensors: Tensor, output: Indices | None = None) -> Tensor:
    """The product of the tensors, summed over all indices but the output's.

    This is `einsum` by names: plain arithmetic, with programs cached by shape and not by name.
    The default output is the indices that occur once.
    """
    program, kept = _program(tensors, output)
    return trusted(program(*[tensor.data for tensor in tensors]), kept)


def bind(
    variable: Tensor, *fixed: Tensor, output: Indices | None = None
) -> Callable[[Array], Array]:
    """The same contraction as a function of a bare array like `variable`, for a solver's loop."""
    program, _ = _program((variable, *fixed), output)
    backend = variable.backend
    arrays = [backend.cast(tensor.data, program.plan.dtype) for tensor in fixed]
    return lambda array: program(array, *arrays)


def _program(
    tensors: Sequence[Tensor], output: Indices | None
) -> tuple[Recurring, tuple[Index, ...]]:
    if not tensors:
        raise ValueError("there is nothing to contract: no input was given")
    names = [index for tensor in tensors for index in tensor.indices]
    if output is None:
        output = [index for index, count in Counter(names).items() if count == 1]
    kept, numbers = as_indices(output), dict[Index, int]()
    key = (
        backend_of(tensors[0].data),
        *[numbers.setdefault(index, len(numbers)) for index in (*names, *kept)],
        *[(tensor.data.shape, tensor.data.dtype) for tensor in tensors],
    )
    if (program := _known.get(key)) is None:
        network = Network(tensors, kept)
        program = recurring(network.numbered[0], network.dtype, network.backend, calls=0)
        _known.put(key, program, len(tensors) + 10)
    return program, kept


class Split(NamedTuple):
    """A tensor as two, joined by the last index of `left`, which is the first of `right`."""

    left: Tensor
    right: Tensor
    error: float
    values: np.ndarray | None
    isometric: bool = True


def factor(
    tensor: Tensor, left: Indices, factoriser: Factoriser = truncated_svd, bond: Index = None
) -> Split:
    """Factor a tensor as a matrix whose rows are the indices `left`, over a new or given bond."""
    rows = as_indices(left)
    for index in rows:
        if index not in tensor.indices:
            raise ValueError(f"index {index!r} is not one of {tensor.indices}")
    columns = tuple([index for index in tensor.indices if index not in rows])
    if 0 in (sizes := tensor.sizes).values():
        raise ValueError(f"cannot factor {tensor!r}, which is empty")
    above, below = map(sizes.get, rows), map(sizes.get, columns)
    found = factoriser(tensor.matrix(rows))
    bond = Bond() if bond is None else bond
    return Split(
        trusted(found.left.reshape(*above, -1), (*rows, bond)),
        trusted(found.right.reshape(-1, *below), (bond, *columns)),
        found.error,
        found.values,
        found.isometric,
    )
