"""The programs behind `contract`, `bind` and `einsum`, for which a new shape costs little.

A shape first uses what its class of sizes shares: a loop, and then a template. It gets a program
of its own once its work or its calls repay that.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from tngraph.backends import HOST, Array, Backend, DType, common_backend
from tngraph.compiler import eager, flow
from tngraph.compiler.template import Template, size_class
from tngraph.planner import search
from tngraph.planner.problem import Problem, volume
from tngraph.runtime import tiers
from tngraph.runtime.automatic import AutomaticProgram
from tngraph.runtime.cache import cached
from tngraph.runtime.history import History, current
from tngraph.runtime.launch import load_resized
from tngraph.runtime.loop import Loop, can_loop, turns
from tngraph.support.blas_threads import serial_blas

_Launch = Callable[[Sequence[Array]], list[Array]]


class DirectProgram:
    """For one shape, in the present history. `mixed` says that some inputs have other dtypes."""

    def __init__(self, problem: Problem, dtype: DType, backend: Backend, mixed: bool) -> None:
        self.problem, self.dtype, self.backend, self.mixed = problem, dtype, backend, mixed
        self.history = current().history
        self._launch: _Launch
        self._tier: tiers.Tier = "eager"
        self._calls_left = 0.0  # for the launch
        self._own_is_next = False  # once they are used up
        self._own: AutomaticProgram | None = None

    def __call__(self, *arrays: Array) -> Array:
        return self.run(arrays)

    def run(self, arrays: Sequence[Array]) -> Array:
        """The caller has checked the arrays' types, shapes and dtypes."""
        if self._calls_left <= 0:
            if not self._own_is_next:
                self._share()
            if self._calls_left <= 0:
                return (self._own or self.own())(*arrays)
        self._calls_left -= 1
        if (context := current()).watchers:
            context.record(self._tier)
        return self._launch(arrays)[0]

    def own(self) -> AutomaticProgram:
        """It checks and converts whatever it is given."""
        if self._own is None:
            may_loop = self.history.forced == "loop"  # any other looping is over
            self._own = AutomaticProgram(
                self.problem, self.dtype, self.backend, None, self.history, may_loop
            )
        return self._own

    def _share(self) -> None:
        """Take a launch from the shape's class, if it has one that suits."""
        problem, history = self.problem, self.history
        if len(problem.inputs) <= tiers.FEW_TENSORS and history.forced != "fused":
            shared = _shared(problem, self.dtype, self.backend, history)
            if shared.loop is not None and (calls := shared.take_loops(problem, history.forced)):
                self._launch, self._tier, self._calls_left = shared.loop.run, "loop", calls
                return
            if 0 not in problem.sizes and (template := shared.template or shared.lowered()):
                self._resize(template)
        self._own_is_next = True

    def _resize(self, template: Template) -> None:
        problem, dtype, backend = self.problem, self.dtype, self.backend
        volumes = template.volumes(problem.sizes)
        elements, products = template.elements(volumes), template.multiplications(volumes)
        if not tiers.suits_template(max(elements)):
            return
        product_seconds = eager.multiply_seconds(backend, dtype) * sum(products)
        calls = tiers.calls_until_specialised(len(problem.inputs), product_seconds, sum(elements))
        stalls = tiers.blas_threads_stall(max(products)) and not serial_blas.held
        kernels = backend.kernels(dtype)
        if stalls or (kernels and kernels.always_faster):  # only its own program sees to those
            calls = min(calls, 1)
        launch: _Launch = load_resized(template.instructions, template.shapes(volumes), backend)
        if self.mixed or backend is not HOST:
            launch = partial(_run_converted, launch, backend, dtype)
        self._launch, self._tier, self._calls_left = launch, "eager", calls


def _run_converted(
    launch: _Launch, backend: Backend, dtype: DType, arrays: Sequence[Array]
) -> list[Array]:
    common_backend(arrays, "input {}".format)  # an array's type does not tell its device
    return launch([backend.cast(array, dtype) for array in arrays])


class _SizeClass:
    """What shapes of one structure and of like sizes share. `least` is the smallest of them."""

    def __init__(
        self, least: Problem, dtype: DType, backend: Backend, forced: tiers.Tier | None
    ) -> None:
        self.least, self.dtype, self.backend = least, dtype, backend
        self.loop = Loop(least, dtype) if can_loop(least, dtype, backend, forced) else None
        self.loops = 0
        self.template: Template | None = None

    def take_loops(self, problem: Problem, forced: tiers.Tier | None) -> float:
        """How many calls a shape may loop before it asks again: none, one or all."""
        length = turns(problem, self.dtype)
        if len(problem.inputs) == 2:
            length += tiers.LOOP_CALL_TURNS
        allowed = tiers.calls_until_planned(length, forced)
        if allowed == math.inf:
            return allowed
        if self.template is not None or self.loops >= allowed:
            return 0
        self.loops += 1
        return 1

    def lowered(self) -> Template | None:
        """Its template, unless even the least inputs are too large for one."""
        least, key = self.least, (Template, self.least, self.dtype, self.backend)
        if tiers.suits_template(max([volume(term, least.sizes) for term in least.inputs])):
            self.template = cached(key, len(least.inputs), self._new_template)
        return self.template

    def _new_template(self) -> Template:
        order, _ = search.first_order(self.least, "time", seconds=None, runs=1)
        return Template(flow.forward(self.least, order.pairs), self.backend, self.dtype)


def _shared(problem: Problem, dtype: DType, backend: Backend, history: History) -> _SizeClass:
    inputs, output, sizes = problem
    least = size_class(sizes, len(inputs))
    key = _SizeClass, inputs, output, least, dtype, backend
    found: _SizeClass | None = history.entries.get(key)
    if found is None:
        found = _SizeClass(Problem(inputs, output, least), dtype, backend, history.forced)
        history.add(key, len(inputs), found)
    return found
