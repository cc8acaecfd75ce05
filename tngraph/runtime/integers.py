"""Contracts whole numbers exactly, or proves that the result does not fit in 64 bits.

Floats are far faster, and exact while the sum of the terms' magnitudes is under 2**53. Past that,
integers give the result modulo 2**64. If that sum is past 2**63 too, residues modulo enough primes
tell whether terms have cancelled or the integers have wrapped.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType, Modular, as_array, move, ranges
from tngraph.compiler import bounds, flow
from tngraph.runtime.base_plan import BasePlan, flow_of
from tngraph.runtime.inputs import all_converted, in_dtype
from tngraph.runtime.magnitude import Attempt, Goal, evaluate
from tngraph.runtime.running import Where, run

_DOUBLE, _BOOL = np.dtype(float), np.dtype(bool)
_EXACT_BITS = 53
_ROUNDING_BITS = 1e-6  # that a sum of magnitudes may be off by, at the very most
_BLOCK = 2**14  # elements that are cast at a time


def contract(
    plan: BasePlan,
    arrays: Sequence[Array],
    backend: Backend,
    dtype: DType,
    where: Where,
    describe: Callable[[int], str],
) -> Array:
    """`dtype` is the result's: int64, uint64, or bool for whether any term is not zero."""
    forward = flow_of(plan, flow.forward)
    result_bytes = dtype.itemsize * forward.elements(forward.outputs)
    in_place = backend is HOST and dtype != _BOOL
    goal = Goal(flow.forward, _DOUBLE, describe, reserved=0 if in_place else result_bytes)
    unsaved = where._replace(checkpoint=None)

    def in_floats(where: Where, absolute: bool = False) -> tuple[Array, float]:
        """And the log2 of the largest magnitude."""
        ((array, shift),) = evaluate(plan, arrays, backend, where, goal._replace(absolute=absolute))
        return array, shift + bounds.log2(ranges.extremes(array, backend)[1])

    if dtype == _BOOL:
        return as_array(in_floats(where)[0] != 0)
    signed = ranges.any_negative(arrays, backend)
    if signed:
        bits = _most_bits(plan, arrays, backend)
        bits = bits if bits < _EXACT_BITS - _ROUNDING_BITS else in_floats(unsaved, True)[1]
        floats = in_floats(where)[0] if bits < _EXACT_BITS else None
    else:
        resuming = where.checkpoint and where.checkpoint.attempt == Attempt.INTEGERS
        floats, bits = in_floats(unsaved if resuming else where)
    if bits < _EXACT_BITS:
        return _cast_in_place(floats, dtype) if in_place else backend.cast(floats, dtype)
    del floats

    room = 8 * dtype.itemsize - (dtype.kind == "i")
    overflow = OverflowError(
        f"the result is out of the range of {dtype}. contract_scaled() gives it in floating point"
    )
    if not signed and bits > room + _ROUNDING_BITS:
        raise overflow
    if where.checkpoint:
        where.checkpoint.attempt = Attempt.INTEGERS
    with backend.active():
        (wrapped,) = run(plan, forward, in_dtype(forward, arrays, backend, dtype), where).arrays
    if bits < room - _ROUNDING_BITS:
        return wrapped
    # The true result differs from it by a multiple of 2**64, which is under 2**(bits + 2).
    unproved, primes = bits + 2 - 64, _primes()
    while unproved > 0:
        modular = Modular(next(primes))
        residues_of = partial(_residues, modular)
        inputs = all_converted(forward, arrays, modular, _DOUBLE, residues_of)
        (residues,) = run(plan, forward, inputs, unsaved, reserved=3 * result_bytes).arrays
        if not np.array_equal(residues, residues_of(wrapped)):
            raise overflow
        unproved -= math.log2(modular.prime)
    return wrapped


def _most_bits(plan: BasePlan, arrays: Sequence[Array], backend: Backend) -> float:
    """A bound on the log2 of the sum of the terms' magnitudes, which takes no contraction."""
    sizes, output = plan.problem.sizes, set(plan.problem.output)
    terms = sum(math.log2(size) for index, size in enumerate(sizes) if index not in output)
    return terms + sum(bounds.log2(most) for _, most in ranges.all_extremes(arrays, backend))


def _residues(modular: Modular, array: Array) -> Array:
    return modular.residues(move(array, HOST))


def _primes() -> Iterator[int]:
    for number in range(2**20 - 1, 2, -2):
        if all(number % divisor for divisor in range(3, math.isqrt(number) + 1, 2)):
            yield number
    raise OverflowError("the terms are too large to tell whether they cancel")


def _cast_in_place(floats: Array, dtype: DType) -> Array:
    flat = floats.ravel("K")  # a view, since a result has no gaps
    for start in range(0, len(flat), _BLOCK):
        block = flat[start : start + _BLOCK]
        block.view(dtype)[...] = block.astype(dtype)
    return floats.view(dtype)
