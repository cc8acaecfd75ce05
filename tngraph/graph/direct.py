"""Contracts a few tensors directly, with no network around them."""

from collections.abc import Callable, Hashable, Sequence
from itertools import count
from typing import Any

from tngraph.backends import Array, backend_of
from tngraph.graph.graph import Graph
from tngraph.graph.tensor import Index, Indices, Tensor, as_indices, trusted
from tngraph.runtime.automatic import AutomaticProgram, automatic
from tngraph.runtime.history import current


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
    program, kept = _program((variable, *fixed), output)
    backend = variable.backend
    arrays = [backend.cast(tensor.data, program.dtype) for tensor in fixed]

    def bound(array: Array) -> Array:
        if current().history is program.history:
            return program(array, *arrays)
        return contract(trusted(array, variable.indices), *fixed, output=kept).data

    return bound


def _program(
    tensors: Sequence[Tensor], output: Indices | None
) -> tuple[AutomaticProgram, tuple[Index, ...]]:
    if not tensors:
        raise ValueError("there is nothing to contract: no input was given")
    names: list[Index] = []
    key: list[Hashable] = [contract, backend_of(tensors[0].data), output is None]
    for tensor in tensors:
        names += tensor.indices
        key += tensor.data.shape, tensor.data.dtype
    kept = None if output is None else as_indices(output)
    place = dict(zip(names, count())).get  # the last of each name, which stands for it
    history, whole = current().history, (*key, *map(place, names), *map(place, kept or ()))
    found: tuple[AutomaticProgram, list[Any]] | None = history.entries.get(whole)
    if found is None:
        graph = Graph(tensors, kept)
        program = automatic(graph.numbered[0], graph.dtype, graph.backend)
        places: list[Any] = list(map(place, graph.output))
        found = history.add(whole, len(tensors), (program, places))
    program, places = found
    return program, kept or tuple(map(names.__getitem__, places))
