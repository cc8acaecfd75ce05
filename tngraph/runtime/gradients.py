"""What goes into a reverse pass and comes out of it, beside the flow."""

from collections.abc import Sequence

import numpy as np

from tngraph.backends import Array, Backend, DType
from tngraph.compiler.flow import Flow
from tngraph.planner.problem import Problem, volume


def checked_cotangent(cotangent: Array, problem: Problem, backend: Backend, dtype: DType) -> Array:
    shape = tuple(problem.sizes[index] for index in problem.output)
    if cotangent is None:
        return backend.ones(shape, dtype)
    if not backend.owns(cotangent):
        cotangent = backend.from_host(np.asarray(cotangent))
    if tuple(cotangent.shape) != shape:
        raise ValueError(
            f"the cotangent has shape {tuple(cotangent.shape)}, but the result {shape}"
        )
    if not np.can_cast(backend.dtype(cotangent), dtype, "same_kind"):
        raise TypeError(f"the cotangent is {backend.dtype(cotangent)}, but the result {dtype}")
    return cotangent


def spread_elements(flow: Flow, terms: Sequence[Sequence[int]]) -> int:
    """Those that `spread` allocates for the gradients of inputs with these indices."""
    pairs = zip(flow.outputs, terms, strict=True)
    return sum([volume(term, flow.sizes) for (_, axes), term in pairs if len(axes) < len(term)])


def spread(
    shared: Array, axes: Sequence[int], term: Sequence[int], sizes: Sequence[int], backend: Backend
) -> Array:
    """A gradient over an input's shared indices, spread over its own and onto its diagonals."""
    if len(axes) == len(term):
        return shared
    distinct = list(dict.fromkeys(term))
    full = backend.zeros_beside(shared, [sizes[index] for index in term])
    shared = shared.reshape([sizes[index] if index in axes else 1 for index in distinct])
    if len(distinct) == len(term):
        full[...] = shared
    else:
        grids = np.ix_(*(range(sizes[index]) for index in distinct))
        full[tuple(backend.from_host(grids[distinct.index(index)]) for index in term)] = shared
    return full
