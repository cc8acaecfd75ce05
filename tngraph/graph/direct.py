"""Contracts a few tensors directly, with no network around them."""

from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import NamedTuple

from tngraph.backends import Array, Backend, DType, backend_of
from tngraph.compiler.template import Picker, picker
from tngraph.graph import charged_products
from tngraph.graph.charged import ChargedTensor
from tngraph.graph.graph import Graph
from tngraph.graph.tensor import ChargeError, Index, Indices, Tensor, as_indices, trusted
from tngraph.planner.problem import Problem
from tngraph.runtime.cache import cached
from tngraph.runtime.direct import DirectProgram
from tngraph.runtime.history import current


def contract(*tensors: Tensor, output: Indices | None = None) -> Tensor:
    """The product of the tensors, summed over all indices but the output's.

    This is `einsum` by names: plain arithmetic, with programs cached by structure, so that new
    names and new sizes cost little. The default output is the indices that occur once.
    """
    if tensors and type(tensors[0]) is ChargedTensor:
        return charged_products.contract(tensors, output)
    try:
        program, arrays, kept = _program(tensors, output)
    except ChargeError:  # a later one has charges
        program = None
    if program is None:
        return charged_products.contract(tensors, output)
    return trusted(program.run(arrays), kept)


def bind(
    variable: Tensor, *fixed: Tensor, output: Indices | None = None
) -> Callable[[Array], Array]:
    """The same contraction as a function of a bare array like `variable`, for a solver's loop.

    With charges, that array and the result are tensors' `vector`s."""
    if any(getattr(tensor, "is_charged", False) for tensor in (variable, *fixed)):
        return charged_products.bind((variable, *fixed), output)
    program, (like, *given), kept = _program((variable, *fixed), output)
    arrays = [program.backend.cast(array, program.dtype) for array in given]
    kind, shape, dtype = type(like), like.shape, like.dtype

    def bound(array: Array) -> Array:
        if current().history is not program.history:
            return contract(trusted(array, variable.indices), *fixed, output=kept).data
        if type(array) is kind and array.shape == shape and array.dtype == dtype:
            return program.run((array, *arrays))
        if program.dtype.kind != "c" and Tensor(array, variable.indices).dtype.kind == "c":
            return contract(Tensor(array, variable.indices), *fixed, output=kept).data
        return program.own()(array, *arrays)

    return bound


class _Structure(NamedTuple):
    """A contraction without its names and sizes."""

    problem: Problem  # whose sizes, those of the first shape that came, are never read
    dtype: DType
    backend: Backend
    mixed: bool  # in their dtypes
    sizes_of: Picker  # from the lengths of all the tensors' axes, the size of each index
    lengths_of: Picker  # and back
    output_of: Picker  # from the names of the indices


def _program(
    tensors: Sequence[Tensor], output: Indices | None
) -> tuple[DirectProgram, list[Array], tuple[Index, ...]]:
    """The program, its inputs, and the indices of its result."""
    if not tensors:
        raise ValueError("there is nothing to contract: no input was given")
    numbers: dict[Index, int] = {}
    pattern: list[object] = []
    arrays: list[Array] = []
    lengths: list[int] = []
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"give Tensors, each as an argument of its own, not a {type(tensor).__name__}: "
                "einsum takes bare arrays"
            )
        for name in tensor.indices:
            pattern.append(numbers.setdefault(name, len(numbers)))
        array = tensor.data
        arrays.append(array)
        pattern += type(array), array.dtype
        lengths += array.shape
    pattern.append(backend_of(arrays[0]))
    kept = None
    if output is not None:
        kept = as_indices(output)
        pattern.append(contract)  # so that an empty output is not taken for the default
        for name in kept:
            pattern.append(numbers.get(name))
    history, key = current().history, (tuple(pattern), tuple(lengths))
    found: tuple[DirectProgram, Picker] | None = history.entries.get(key)
    if found is None:
        found = history.add(key, len(tensors), _new_shape(tensors, kept, *key))
    program, output_of = found
    return program, arrays, kept or output_of(tuple(numbers))


def _new_shape(
    tensors: Sequence[Tensor],
    kept: tuple[Index, ...] | None,
    pattern: Hashable,
    lengths: tuple[int, ...],
) -> tuple[DirectProgram, Picker]:
    known = cached(pattern, len(tensors), lambda: _structure(Graph(tensors, kept)))
    sizes = known.sizes_of(lengths)
    if known.lengths_of(sizes) != lengths:
        Graph(tensors, kept)  # which raises, and names the index that has two sizes
    problem = Problem(known.problem.inputs, known.problem.output, sizes)
    return DirectProgram(problem, known.dtype, known.backend, known.mixed), known.output_of


def _structure(graph: Graph) -> _Structure:
    problem, dtype, backend = graph.numbered[0], graph.dtype, graph.backend
    axes = list(chain(*problem.inputs))
    place = {index: at for at, index in enumerate(axes)}
    return _Structure(
        problem,
        dtype,
        backend,
        mixed=any(backend.dtype(array) != dtype for array in graph.arrays),
        sizes_of=picker(list(place.values())),
        lengths_of=picker(axes),
        output_of=picker(problem.output),
    )
