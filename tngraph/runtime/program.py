"""A compiled plan: a function of bare arrays."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tngraph.backends import Array, Backend, DType, as_array, backend_of
from tngraph.compiler import flow
from tngraph.compiler.schedule import Schedule, addressable
from tngraph.planner.problem import Problem
from tngraph.runtime.routine import Routine
from tngraph.runtime.running import BRIEF, run
from tngraph.support.cache import Cache

if TYPE_CHECKING:
    from tngraph.runtime.plan import Plan


class _Shortcut:
    """How to run arrays of a kind that has been checked, and for how many more calls."""

    __slots__ = ("calls", "patience", "run")

    def __init__(self, run: Callable[[Sequence[Array]], list[Array]], patience: float) -> None:
        self.run, self.patience, self.calls = run, patience, 0


class Program:
    """Call it with one array for each input that is not constant. Threads may share it.

    It does plain arithmetic in its dtype, as `numpy.einsum` does: nothing is rescaled.
    """

    def __init__(
        self,
        plan: "Plan",
        dtype: DType,
        backend: Backend,
        constants: Mapping[int, Array],
        runs: int,
    ) -> None:
        self.plan, self.dtype, self.backend = plan, dtype, backend
        self._runs, self._signature = runs, backend.signature
        self._routine = plan.routine(flow.forward)
        self._shortcuts: Cache[_Shortcut] = Cache(16)
        self._reverse: Cache[Routine] = Cache(4)
        self._count = len(plan.problem.inputs)
        self._variables = [at for at in range(self._count) if at not in constants]
        self._constants = {
            at: backend.copy(self._checked(at, array), dtype) for at, array in constants.items()
        }
        self._fixed: list[Array] = []
        if constants and 0 not in plan.problem.sizes:
            self._fold()

    def __call__(self, *arrays: Array) -> Array:
        try:
            shortcut = self._shortcuts[tuple(map(self._signature, arrays))]
        except (KeyError, AttributeError):
            shortcut = None
        if shortcut is None or shortcut.calls > shortcut.patience:
            return self._first_call(arrays, shortcut.calls if shortcut else 0)
        shortcut.calls += 1
        return shortcut.run(arrays)[0]

    def __reduce__(self) -> tuple[object, ...]:
        return Program, (self.plan, self.dtype, self.backend, self._constants, self._runs)

    def gradients(
        self, *arrays: Array, cotangent: Array = None, of: Sequence[int] | None = None
    ) -> list[Array]:
        """The derivative of sum(cotangent * result) by each array, from one reverse pass.

        The cotangent is all ones unless given. Nothing is conjugated. `of` picks among the
        arrays by position, which saves the work for the others.
        """
        problem, backend = self.plan.problem, self.backend
        cotangent = checked_cotangent(cotangent, problem, backend, self.dtype)
        wanted = tuple(self._variables if of is None else [self._variables[at] for at in of])
        try:
            shortcut = self._shortcuts[wanted, *map(self._signature, (*arrays, cotangent))]
        except (KeyError, AttributeError):
            shortcut = None
        if shortcut is not None and shortcut.calls <= shortcut.patience:
            shortcut.calls += 1
            return shortcut.run((*arrays, cotangent))
        given = dict(zip(self._variables, self._all_checked(arrays), strict=True)) | self._constants
        if 0 in problem.sizes:
            return [backend.zeros(given[at].shape, self.dtype) for at in wanted]
        if wanted not in self._reverse:
            steps = flow.gradients(problem, self.plan.order.pairs, wanted)
            self._reverse.put(wanted, Routine(problem, self.plan.order, steps, self.plan.memory))
        routine = self._reverse[wanted]
        inputs, copied = addressable(
            [*map(given.get, range(self._count)), cotangent], backend, self.dtype
        )
        runs = self._runs + (shortcut.calls if shortcut else 0)
        schedule, patience = routine.schedule(inputs, backend, self.dtype, copied, runs)
        shapes = [
            (port[1], problem.inputs[at])
            for port, at in zip(routine.flow.outputs, wanted, strict=True)
        ]
        whole = all(len(axes) == len(term) for axes, term in shapes) and not self._constants
        if whole and _simple(routine, schedule, copied) and all(map(backend.owns, arrays)):
            key = wanted, *map(self._signature, (*arrays, cotangent))
            self._shortcuts.put(key, _Shortcut(schedule.whole, patience))
        return [
            full_gradient(shared, *shape, problem.sizes, backend)
            for shared, shape in zip(run(routine, schedule, inputs).arrays, shapes, strict=True)
        ]

    def _first_call(self, given: Sequence[Array], calls_since: int) -> Array:
        """Check arrays of a kind not seen before, and remember how to run their like."""
        arrays, backend, dtype = self._all_checked(given), self.backend, self.dtype
        problem, routine, fixed = self.plan.problem, self._routine, self._fixed
        if 0 in problem.sizes:
            return backend.zeros([problem.sizes[index] for index in problem.output], dtype)
        ready, copied = addressable([*arrays, *fixed], backend, dtype)
        schedule, patience = routine.schedule(
            ready, backend, dtype, copied, self._runs + calls_since
        )

        def in_full(arrays: Sequence[Array]) -> list[Array]:
            ready, _ = addressable([*arrays, *fixed], backend, dtype)
            return run(routine, schedule, ready).arrays

        simple = not fixed and _simple(routine, schedule, copied)
        if all(map(backend.owns, given)):
            self._shortcuts.put(
                tuple(map(self._signature, given)),
                _Shortcut(schedule.whole if simple else in_full, patience),
            )
        return (schedule.whole(ready) if simple else run(routine, schedule, ready).arrays)[0]

    def _fold(self) -> None:
        """Compute the part that only constants enter, except what slicing must repeat."""
        whole, backend = self._routine, self.backend
        sliced = [
            at for at, axes in whole.flow.inputs if not whole.order.widths.keys().isdisjoint(axes)
        ]
        early, late = flow.split(whole.flow, {*self._variables, *sliced})
        read = {value for _, a, b in early.steps for value in (a, b)}
        early = early._replace(inputs=[port for port in early.inputs if port[0] in read])
        held = dict(self._constants)
        if early.steps:
            once = Routine(whole.problem, whole.order, early, whole.memory)
            arrays = [held[value] for value, _ in early.inputs]
            results = run(once, once.schedule(arrays, backend, self.dtype)[0], arrays).arrays
            held.update(
                (value, backend.copy(array))
                for (value, _), array in zip(early.outputs, results, strict=True)
            )
        ports = sorted(late.inputs, key=lambda port: port[0] in held)
        self._fixed = [held[value] for value, _ in ports if value in held]
        self._routine = Routine(
            whole.problem, whole.order, late._replace(inputs=ports), whole.memory
        )

    def _all_checked(self, arrays: Sequence[Array]) -> list[Array]:
        if len(arrays) != len(self._variables):
            raise ValueError(f"the program takes {len(self._variables)} arrays, not {len(arrays)}")
        return list(map(self._checked, self._variables, arrays))

    def _checked(self, at: int, array: Array) -> Array:
        if at not in range(self._count):
            raise ValueError(f"constant {at!r} is not the position of one of {self._count} inputs")
        if not self.backend.owns(array) and not self.backend.owns(array := as_array(array)):
            raise ValueError(
                f"mixed devices: input {at} is on {backend_of(array)}, but the program "
                f"is compiled for {self.backend}"
            )
        self.plan.check_shape(at, array.shape, f"input {at}")
        if (dtype := self.backend.dtype(array)) != self.dtype and not np.can_cast(
            dtype, self.dtype, "same_kind"
        ):
            raise TypeError(
                f"input {at} is {dtype}, which a program for {self.dtype} would not keep"
            )
        return array


def _simple(routine: Routine, schedule: Schedule, copied: int) -> bool:
    """Whether a call needs nothing but the schedule's one stage."""
    bounded = routine.memory not in (None, math.inf)
    return not (copied or schedule.widths or routine.seconds > BRIEF or bounded)


def checked_cotangent(cotangent: Array, problem: Problem, backend: Backend, dtype: DType) -> Array:
    shape = tuple(problem.sizes[index] for index in problem.output)
    if cotangent is None:
        return backend.from_host(np.ones(shape, dtype))
    if not backend.owns(cotangent):
        cotangent = backend.from_host(np.asarray(cotangent))
    if tuple(cotangent.shape) != shape:
        raise ValueError(
            f"the cotangent has shape {tuple(cotangent.shape)}, but the result {shape}"
        )
    if not np.can_cast(backend.dtype(cotangent), dtype, "same_kind"):
        raise TypeError(f"the cotangent is {backend.dtype(cotangent)}, but the result {dtype}")
    return cotangent


def full_gradient(
    shared: Array, axes: Sequence[int], term: Sequence[int], sizes: Sequence[int], backend: Backend
) -> Array:
    """Spread a gradient over an input's own indices, and onto its diagonals."""
    if len(axes) == len(term):
        return shared
    distinct = list(dict.fromkeys(term))
    full = backend.zeros([sizes[index] for index in term], backend.dtype(shared))
    grids = np.ix_(*(range(sizes[index]) for index in distinct))
    full[tuple(backend.from_host(grids[distinct.index(index)]) for index in term)] = shared.reshape(
        [sizes[index] if index in axes else 1 for index in distinct]
    )
    return full
