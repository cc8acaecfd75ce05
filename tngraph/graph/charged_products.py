"""`contract` and `bind` for tensors with charges."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tngraph.backends import Array, common_backend
from tngraph.compiler.grouped import Form, Grouped, Schedule, schedule
from tngraph.graph.charged import ChargedTensor, charged, lifted
from tngraph.graph.tensor import ChargeError, Index, Indices, Tensor, as_indices
from tngraph.planner.problem import Problem
from tngraph.planner.search import first_order
from tngraph.runtime.cache import cached
from tngraph.sectors import dummies
from tngraph.sectors.dummies import Labels
from tngraph.sectors.space import Space


class _Job(NamedTuple):
    program: Grouped
    buffers: list[Array]
    """In one dtype."""
    output: tuple[Index, ...]
    labels: Labels
    is_negated: bool


def contract(
    tensors: Sequence[Tensor], output: Indices | None = None, split: int | None = None
) -> ChargedTensor:
    """With so many of the output's legs on the rows of its blocks, if that matters."""
    job = _job(tensors, output, split)
    buffer = job.program.run(job.buffers)
    return charged(
        job.program.layout, -buffer if job.is_negated else buffer, job.output, job.labels
    )


def bind(tensors: Sequence[Tensor], output: Indices | None) -> Callable[[Array], Array]:
    """As a function of the first tensor's `vector`. The result is stored as that is, if it can be."""
    variable = tensors[0]
    if not isinstance(variable, ChargedTensor):
        raise ChargeError("the variable of bind() has no charges, unlike the fixed tensors")
    is_alike = output is not None and len(as_indices(output)) == len(variable.indices)
    split = variable.layout.split if is_alike else None
    job = _job(tensors, output, split)
    apply, dtype = job.program.bound(job.buffers[1:]), variable.backend.dtype(job.buffers[0])

    def bound(array: Array) -> Array:
        given = variable.with_vector(array)
        if np.result_type(given.dtype, dtype) != dtype:
            return contract([given, *tensors[1:]], output, split).buffer
        image = apply(given.backend.cast(given.buffer, dtype))
        return -image if job.is_negated else image

    return bound


def effective_size(space: Space) -> int:
    """For the planner: a product of matrices costs the cube of this, about as its blocks do."""
    return round(space.size / len(space.sectors) ** 0.5)


def _job(given: Sequence[Tensor], output: Indices | None, split: int | None) -> _Job:
    symmetry = next(t.layout.symmetry for t in given if isinstance(t, ChargedTensor))
    tensors = [t if isinstance(t, ChargedTensor) else lifted(t, symmetry) for t in given]
    numbers: dict[Index, int] = {}
    spaces: list[Space] = []
    forms = []
    for tensor in tensors:
        term = []
        for index, space in zip(tensor.indices, tensor.layout.spaces, strict=True):
            term.append(number := numbers.setdefault(index, len(numbers)))
            if number == len(spaces):
                spaces.append(space)
            elif space is not spaces[number].dual:
                _require_plain_graph(tensors, output)
                raise ChargeError(_mismatch(index, spaces[number], space))
        if tensor.layout.symmetry is not symmetry:
            raise ChargeError(
                f"one tensor has the charges {symmetry}, and another {tensor.layout.symmetry}"
            )
        forms.append(Form(tuple(term[: tensor.layout.split]), tuple(term[tensor.layout.split :])))
    kept = None if output is None else tuple(map(numbers.get, as_indices(output)))
    # Sizes within a factor of two share an order. Two tensors have only one.
    classes = [effective_size(space).bit_length() for space in spaces] if forms[2:] else None
    key = Grouped, tuple(forms), kept, split, classes and tuple(classes)

    def lowered() -> tuple[Schedule, tuple[int, ...]]:
        _require_plain_graph(tensors, output)
        return _lowered(forms, kept, split, classes or [1] * len(spaces))

    order, numbered = cached(key, len(forms), lowered)
    names = list(numbers)
    labels, is_negated = _labels(order, [tensor.labels for tensor in tensors])
    program = Grouped(order, [tensor.layout for tensor in tensors])
    return _Job(program, _buffers(tensors), tuple([names[i] for i in numbered]), labels, is_negated)


def _lowered(
    forms: list[Form], kept: tuple[int | None, ...] | None, split: int | None, classes: list[int]
) -> tuple[Schedule, tuple[int, ...]]:
    inputs = tuple([form.rows + form.columns for form in forms])
    once = [index for index, count in Counter(chain(*inputs)).items() if count == 1]
    output = tuple([index for index in (once if kept is None else kept) if index is not None])
    problem = Problem(inputs, output, tuple([max(3 << bits >> 2, 2) for bits in classes]))
    pairs = first_order(problem, "flops", None, 1)[0].pairs
    return schedule(forms, pairs, output, split), output


def _labels(order: Schedule, labels: list[Labels]) -> tuple[Labels, bool]:
    if not any(labels):
        return (), False
    is_negated = False
    for left, right in order.steps:
        own, is_minus = dummies.joined([labels[left.value], labels[right.value]])
        labels.append(own)
        is_negated ^= is_minus
    return labels[-1], is_negated


def _buffers(tensors: Sequence[ChargedTensor]) -> list[Array]:
    buffers = [tensor.buffer for tensor in tensors]
    backend = common_backend(buffers, lambda at: f"tensor {at}")
    if len(dtypes := set(map(backend.dtype, buffers))) == 1:
        return buffers
    return [backend.cast(buffer, np.result_type(*dtypes)) for buffer in buffers]


def _require_plain_graph(tensors: Sequence[ChargedTensor], output: Indices | None) -> None:
    counts = Counter(index for tensor in tensors for index in tensor.indices)
    kept = (
        [i for i, count in counts.items() if count == 1] if output is None else as_indices(output)
    )
    for index in kept:
        if index not in counts:
            raise ValueError(f"output index {index!r} is not held by any tensor")
    for index, count in (counts + Counter(kept)).items():
        if count != 2:
            raise ChargeError(
                f"index {index!r} is a hyperedge, or is summed alone, which a charged leg cannot be"
            )


def _mismatch(index: Index, first: Space, second: Space) -> str:
    if first is second:
        return f"index {index!r} has the same space on both tensors: one must have its dual"
    return f"index {index!r} has a {first} on one tensor, and not its dual, but a {second}"
