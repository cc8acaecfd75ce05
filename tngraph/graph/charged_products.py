"""`contract` and `bind` for tensors with charges."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tngraph.backends import HOST, Array, Backend, backend_of, common_backend, move
from tngraph.compiler import grouped
from tngraph.compiler.grouped import Form, Grouped, Operand, Schedule
from tngraph.graph.charged import ChargedTensor, charged, lifted
from tngraph.graph.charged_checks import check_legs
from tngraph.graph.tensor import ChargeError, Index, Indices, Tensor, as_indices
from tngraph.planner.problem import Pairs, Problem
from tngraph.planner.search import first_order
from tngraph.runtime.cache import cached
from tngraph.runtime.memory import SURELY_FREE, TooLargeError, limit_for
from tngraph.sectors import dense, dummies
from tngraph.sectors.arithmetic import multiplied, product_layout, products_of
from tngraph.sectors.dummies import Labels
from tngraph.sectors.layout import layout_of
from tngraph.sectors.space import Space
from tngraph.support.units import bytes_text

_FEW_TENSORS = 8
_FEW_ENTRIES = SURELY_FREE // 16
_DEVICE_COPIES = 3  # its moves keep tables of indices, and its products join their pieces


class Job(NamedTuple):
    program: Grouped
    buffers: list[Array]
    """In one dtype: the tensors', and then those of any caps."""
    output: tuple[Index, ...]
    labels: Labels
    is_negated: bool


def contract(
    tensors: Sequence[Tensor], output: Indices | None = None, split: int | None = None
) -> ChargedTensor:
    """With so many of the output's legs on the rows of its blocks, if that matters."""
    output = None if output is None else as_indices(output)
    if len(tensors) == 2 and (result := _of_two(tensors, output, split)) is not None:
        return result
    program, buffers, kept, labels, is_negated = job_for(tensors, output, split)
    buffer = program.run(buffers)
    return charged(program.layout, -buffer if is_negated else buffer, kept, labels)


class _Pair(NamedTuple):
    """How two tensors are contracted. Legs are numbered through both, one after the other."""

    left: Operand
    right: Operand
    result: Operand
    joined: tuple[tuple[int, int], ...]
    output: tuple[int, ...]


def _of_two(
    tensors: Sequence[Tensor], output: tuple[Index, ...] | None, split: int | None
) -> ChargedTensor | None:
    """The commonest job, without the cost of a `Job`. None leaves anything unusual to that."""
    first, second = tensors
    if type(first) is not ChargedTensor or type(second) is not ChargedTensor:
        return None
    a, b, ours, theirs = first.buffer, second.buffer, first.layout, second.layout
    is_plain = type(a) is type(b) is np.ndarray and a.dtype == b.dtype
    if not is_plain or ours.symmetry is not theirs.symmetry or (first.labels and second.labels):
        return None
    names, spaces = first.indices + second.indices, ours.spaces + theirs.spaces
    try:
        kept = None if output is None else tuple(map(names.index, output))
    except ValueError:
        return None
    legs = tuple(map(names.index, names))
    if (pair := _pair(legs, len(ours.spaces), (ours.split, theirs.split), kept, split)) is None:
        return None
    left, right, result, joined, kept = pair
    for one, other in joined:
        if spaces[one].dual is not spaces[other]:
            return None
    if ours.size + theirs.size > _FEW_ENTRIES:
        return None
    values = (ours, a), (theirs, b)
    try:
        rows, a = grouped.moved(*values[left.value], left)
        columns, b = grouped.moved(*values[right.value], right)
        if (layout := product_layout(rows, columns)).size > _FEW_ENTRIES:
            return None
        buffer = multiplied(products_of(rows, columns, layout), a, b, layout.size)
        layout, buffer = grouped.moved(layout, buffer, result)
    except MemoryError:
        return None
    indices = tuple([names[leg] for leg in kept])
    return charged(layout, buffer, indices, first.labels + second.labels)


@lru_cache(1024)
def _pair(
    legs: grouped.Term,
    count: int,
    splits: tuple[int, int],
    output: grouped.Term | None,
    split: int | None,
) -> _Pair | None:
    """Each leg has the number of the first of its name, and the first tensor has `count` legs."""
    joined = tuple([(first, leg) for leg, first in enumerate(legs) if first != leg])
    once = tuple([leg for leg in legs if legs.count(leg) == 1])
    output, terms = once if output is None else output, (legs[:count], legs[count:])
    if sorted(output) != list(once) or any(len(set(term)) < len(term) for term in terms):
        return None
    forms = [Form(term[:rows], term[rows:]) for term, rows in zip(terms, splits, strict=True)]
    ((left, right),), result = grouped.schedule(forms, [(0, 1)], output, split)
    return _Pair(left, right, result, joined, output)


def bind(tensors: Sequence[Tensor], output: Indices | None) -> Callable[[Array], Array]:
    """As a function of the first tensor's `vector`. The result is stored alike, if it can be."""
    variable = tensors[0]
    if not isinstance(variable, ChargedTensor):
        raise ChargeError("the variable of bind() has no charges, unlike the fixed tensors")
    output = None if output is None else as_indices(output)
    is_alike = output is not None and len(output) == len(variable.indices)
    split = variable.layout.split if is_alike else None
    job, backend = job_for(tensors, output, split), variable.backend
    apply, dtype = job.program.bound(job.buffers[1:]), backend.dtype(job.buffers[0])
    host_shape = (variable.layout.size,) if backend is HOST else None

    def bound(array: Array) -> Array:
        is_alike = type(array) is np.ndarray and array.shape == host_shape and array.dtype == dtype
        if not (is_alike and array.flags.c_contiguous):
            given = variable.with_vector(array)
            if given.backend is not backend or np.result_type(given.dtype, dtype) != dtype:
                return contract([given, *tensors[1:]], output, split).buffer
            array = backend.cast(given.buffer, dtype)
        return -apply(array) if job.is_negated else apply(array)

    return bound


def effective_size(space: Space) -> int:
    """For the planner: a product of matrices costs the cube of this, about as its blocks do."""
    size: int = round(space.size / len(space.sectors) ** 0.5)
    return size


class _Lowered(NamedTuple):
    """What a structure of indices runs by, whatever the spaces."""

    order: Schedule
    output: tuple[int, ...]
    caps: tuple[grouped.Cap, ...]
    is_regular: bool
    """Whether each index is on two tensors, or on one and the output."""


def job_for(
    given: Sequence[Tensor],
    output: Indices | None = None,
    split: int | None = None,
    pairs: Pairs | None = None,
) -> Job:
    """In this order of contraction, or else in one that is quickly found."""
    for tensor in given:
        if isinstance(tensor, ChargedTensor):
            symmetry = tensor.layout.symmetry
            break
    output = None if output is None else as_indices(output)
    tensors = [t if isinstance(t, ChargedTensor) else lifted(t, symmetry) for t in given]
    numbers: dict[Index, int] = {}
    spaces: list[Space] = []
    forms, layouts, fits = [], [], True
    for tensor in tensors:
        term, layout = [], tensor.layout
        for index, space in zip(tensor.indices, layout.spaces):  # noqa: B905  (it is slow)
            term.append(number := numbers.setdefault(index, len(spaces)))
            if number == len(spaces):
                spaces.append(space)
            elif space is not spaces[number].dual:
                fits = False
        if layout.symmetry is not symmetry:
            fits = False
        forms.append((tuple(term), layout.split))
        layouts.append(layout)
    kept = None if output is None else tuple(map(numbers.get, output))
    # Sizes within a factor of two share an order. Two tensors have only one.
    is_searched = pairs is None and len(forms) > 2
    classes = tuple([effective_size(space).bit_length() for space in spaces]) if is_searched else ()

    def lower() -> _Lowered:
        check_legs(dict(enumerate(tensors)), output)
        return _lowered(forms, kept, split, classes or [1] * len(spaces), pairs)

    key = Grouped, tuple(forms), kept, split, classes, None if pairs is None else tuple(pairs)
    order, numbered, caps, is_regular = cached(key, len(forms), lower)
    if not (fits and is_regular):
        check_legs(dict(enumerate(tensors)), output)
        tensors += [_cap(cap, tensors[cap.value]) for cap in caps]
        layouts = [tensor.layout for tensor in tensors]
    if pairs is not None or len(forms) > _FEW_TENSORS:  # the tables alone may be too large
        require_room(grouped.table_bytes(order, layouts), HOST)
    try:
        program = Grouped(order, layouts)
    except MemoryError as error:
        raise TooLargeError(f"the contraction is too large: {error}") from error
    buffers, names = _buffers(tensors), list(numbers)
    if program.largest > _FEW_ENTRIES:
        require_entries(program.peak_entries(), buffers[0])
    labels, is_negated = _labels(order, [tensor.labels for tensor in tensors])
    return Job(program, buffers, tuple([names[i] for i in numbered]), labels, is_negated)


def require_entries(entries: float, like: Array) -> None:
    backend = backend_of(like)
    copies = 1 if backend is HOST else _DEVICE_COPIES
    require_room(entries * copies * backend.dtype(like).itemsize, backend)


def require_room(needed: float, backend: Backend) -> None:
    if needed > (limit := limit_for(needed, None, backend)):
        raise TooLargeError(
            f"the contraction needs {bytes_text(min(needed, 1e300))}, and {bytes_text(limit)} are "
            "free. One of tensors with charges cannot be sliced"
        )


def _lowered(
    terms: list[tuple[grouped.Term, int]],
    kept: tuple[int | None, ...] | None,
    split: int | None,
    classes: Sequence[int],
    pairs: Pairs | None,
) -> _Lowered:
    inputs = tuple([term for term, _ in terms])
    ends = grouped.count_ends(inputs)
    once = [index for index, count in ends.items() if count == 1]
    output = tuple([index for index in (once if kept is None else kept) if index is not None])
    if pairs is None:
        problem = Problem(inputs, output, tuple([max(3 << bits >> 2, 2) for bits in classes]))
        pairs = first_order(problem, "flops", None, 1)[0].pairs
    forms = [Form(term[:rows], term[rows:]) for term, rows in terms]
    forms, pairs, caps = grouped.capped(forms, pairs, output)
    ends.update(output)
    is_regular = not caps and all(count == 2 for count in ends.values())
    return _Lowered(grouped.schedule(forms, pairs, output, split), output, caps, is_regular)


def _cap(cap: grouped.Cap, tensor: ChargedTensor) -> ChargedTensor:
    """A vector of ones, or an identity, on the duals of some of the tensor's legs."""
    spaces = tuple([tensor.layout.spaces[axis].dual for axis in cap.axes])
    # With its bra before its ket, the identity has -1 for each odd state.
    values = np.where(spaces[0].odd & spaces[0].is_dual, -1, 1)
    layout = layout_of(tensor.layout.symmetry, spaces, 1, 0)
    states = np.arange(len(values))[:, None].repeat(len(spaces), 1)
    buffer = dense.from_entries(layout, states, values.astype(tensor.dtype))
    return charged(layout, move(buffer, tensor.backend), cap.axes)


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
    first = buffers[0].dtype
    for buffer in buffers:
        if type(buffer) is not np.ndarray or buffer.dtype != first:
            break
    else:
        return buffers
    backend = common_backend(buffers, lambda at: f"tensor {at}")
    dtype = np.result_type(*set(map(backend.dtype, buffers)))
    return [backend.cast(buffer, dtype) for buffer in buffers]
