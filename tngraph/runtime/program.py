"""A compiled plan: a function of bare arrays."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tngraph.backends import Array, Backend, DType, as_array, backend_of
from tngraph.backends.base import Arrays, Reverse
from tngraph.compiler import flow
from tngraph.compiler.flow import Flow
from tngraph.runtime.base_plan import BasePlan, flow_of, is_bounded
from tngraph.runtime.gradients import checked_cotangent, spread, spread_elements
from tngraph.runtime.history import current
from tngraph.runtime.inputs import in_dtype
from tngraph.runtime.running import execute
from tngraph.runtime.usage import Usage, use


class Program:
    """Call it with one array for each input that is not constant. Threads may share it.

    It does plain arithmetic in its dtype, as `numpy.einsum` does: nothing is rescaled.
    """

    def __init__(
        self,
        plan: BasePlan,
        dtype: DType,
        backend: Backend,
        constants: Mapping[int, Array],
        runs: int,
    ) -> None:
        self.plan, self.dtype, self.backend = plan, dtype, backend
        self._runs, self._signature = 0, backend.signature
        self._count = len(plan.problem.inputs)
        for at in constants:
            if at not in range(self._count):
                raise ValueError(
                    f"constant {at!r} is not the position of one of {self._count} inputs"
                )
        self._variables = [at for at in range(self._count) if at not in constants]
        self._constants = {
            at: backend.copy(self._checked(at, array), dtype) for at, array in constants.items()
        }
        self._forward = flow_of(plan, flow.forward)
        self._folded: tuple[Array, ...] = ()  # the forward flow's inputs after the variables
        self._reverse: dict[tuple[int, ...], Flow] = {}
        # In the history this stands for the program, whose constants must not be kept alive.
        self._token = object()
        if constants and 0 not in plan.problem.sizes:
            self._fold()
        self._runs = runs  # only now, since the folding runs once

    def __call__(self, *arrays: Array) -> Array:
        try:
            usage = current().shortcuts[self._token, *map(self._signature, arrays)]
        except (KeyError, AttributeError):  # arrays of a kind that has not been checked
            return self._checked_call(arrays)
        return self._run_again(usage, arrays + self._folded)[0]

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
        try:
            wanted = tuple(self._variables if of is None else [self._variables[at] for at in of])
        except IndexError:
            raise ValueError(f"of={of!r} must hold positions among {len(arrays)} arrays") from None
        try:
            key: Hashable = self._token, wanted, *map(self._signature, (*arrays, cotangent))
        except AttributeError:  # not all are arrays yet
            key = None
        if usage := current().shortcuts.get(key):
            return self._run_again(usage, (*arrays, cotangent))
        given = dict(zip(self._variables, self._all_checked(arrays), strict=True)) | self._constants
        if 0 in problem.sizes or not wanted:
            return [backend.zeros(given[at].shape, self.dtype) for at in wanted]
        distinct = tuple(dict.fromkeys(wanted))
        if distinct not in self._reverse:
            self._reverse[distinct] = flow.gradients(problem, self.plan.order.pairs, distinct)
        reverse, terms = self._reverse[distinct], [problem.inputs[at] for at in distinct]
        repeats = sum(math.prod(given[at].shape) for at in wanted) * (distinct != wanted)
        more = spread_elements(reverse, terms) + repeats
        inputs = *map(given.get, range(self._count)), cotangent
        shortcut = not more and not self._constants and all(map(backend.owns, arrays))
        shared = self._run(reverse, inputs, key if shortcut else None, more * self.dtype.itemsize)
        found = {
            at: spread(array, axes, term, problem.sizes, backend)
            for at, array, (_, axes), term in zip(
                distinct, shared, reverse.outputs, terms, strict=True
            )
        }
        return [found[at] if distinct == wanted else backend.copy(found[at]) for at in wanted]

    def _checked_call(self, given: Arrays) -> Array:
        arrays, problem = self._all_checked(given), self.plan.problem
        if 0 in problem.sizes:
            return self.backend.zeros(
                [problem.sizes[index] for index in problem.output], self.dtype
            )
        owned = all(map(self.backend.owns, given))
        key = (self._token, *map(self._signature, given)) if owned else None
        reverse = None if self._constants else partial(self._reverse_pass, arrays)
        return self._run(self._forward, (*arrays, *self._folded), key, 0, reverse)[0]

    def _reverse_pass(self, arrays: Arrays, cotangent: Array) -> Arrays:
        return self.gradients(*arrays, cotangent=cotangent)

    def _run(
        self,
        steps: Flow,
        arrays: Arrays,
        shortcut: Hashable = None,
        reserved: int = 0,
        reverse: Reverse | None = None,
    ) -> Arrays:
        """Run checked arrays. With `shortcut`, their like need no check from now on."""
        backend, bounded = self.backend, is_bounded(self.plan)

        def compute(arrays: Arrays) -> Arrays:
            inputs = in_dtype(steps, arrays, backend, self.dtype)
            usage = use(self.plan, steps, inputs.target(steps), reserved, self._runs)
            if shortcut is not None and not bounded:
                usage.history.add(shortcut, len(arrays), usage)
            return usage.launch(arrays) if usage.launch else execute(usage, inputs).arrays

        if not (bounded and any(map(backend.tracks_gradient, arrays))):
            return compute(arrays)
        # Autograd would keep the intermediates of every slice.
        return backend.attached(
            compute(list(map(backend.detached, arrays))), arrays, compute, reverse
        )

    def _run_again(self, usage: Usage, arrays: Arrays) -> list[Array]:
        usage.calls += 1
        if usage.calls >= usage.next_review:
            usage.review()
        if (launch := usage.launch) is not None:
            return launch(arrays)
        return execute(usage, in_dtype(usage.flow, arrays, self.backend, self.dtype)).arrays

    def _fold(self) -> None:
        """Compute the part that only constants enter, except what slicing must repeat."""
        backend, widths, held = self.backend, self.plan.order.widths, dict(self._constants)
        sliced = [at for at, axes in self._forward.inputs if not widths.keys().isdisjoint(axes)]
        early, late = flow.split(self._forward, {*self._variables, *sliced})
        if early.steps:
            results = self._run(early, [held[value] for value, _ in early.inputs])
            for (value, _), array in zip(early.outputs, results, strict=True):
                held[value] = array if backend.is_contiguous(array) else backend.copy(array)
        ports = sorted(late.inputs, key=lambda port: port[0] in held)
        self._folded = tuple([held[value] for value, _ in ports if value in held])
        self._forward = replace(late, inputs=ports)

    def _all_checked(self, arrays: Arrays) -> list[Array]:
        if len(arrays) != len(self._variables):
            raise ValueError(f"the program takes {len(self._variables)} arrays, not {len(arrays)}")
        return list(map(self._checked, self._variables, arrays))

    def _checked(self, at: int, array: Array) -> Array:
        if not self.backend.owns(array):
            array = as_array(array)
            if not self.backend.owns(array):
                raise ValueError(
                    f"mixed devices: input {at} is on {backend_of(array)}, but the program "
                    f"is compiled for {self.backend}"
                )
        problem = self.plan.problem
        if array.shape != tuple(map(problem.sizes.__getitem__, problem.inputs[at])):
            self.plan.check_shape(at, array.shape, f"input {at}")
        dtype = self.backend.dtype(array)
        if dtype != self.dtype and not np.can_cast(dtype, self.dtype, "same_kind"):
            raise TypeError(
                f"input {at} is {dtype}, which a program for {self.dtype} would not keep"
            )
        return array
