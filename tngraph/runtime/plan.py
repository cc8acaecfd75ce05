"""The plan of a contraction, and the function that makes one."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType, backend_of, get_backend
from tngraph.compiler import flow
from tngraph.planner import foreign, paths, search
from tngraph.planner.cost import Objective, Order, measure, slice_count
from tngraph.planner.problem import Pairs, Problem, number_indices, volume
from tngraph.runtime import report
from tngraph.runtime.program import Program
from tngraph.runtime.routine import TRIFLE, Routine, free_memory
from tngraph.support.units import parse_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import DTypeLike

_EXPECTED_RUNS = 500  # of a program that someone compiles by hand
_TENSORS_IN_MEMORY = 2  # the largest, and what it is made from or into


class Plan:
    """The order, slices, cost and peak memory of a contraction, from its shapes alone. Immutable.

    Make one with `tngraph.plan` or `Network.plan`, and print it for a report.
    """

    problem: Problem
    labels: tuple[Hashable, ...]
    order: Order
    memory: float | None
    """The limit in bytes that its programs keep to; None for what is free."""
    dtype: DType
    """The dtype that `peak_bytes` assumes."""
    _routines: dict[Hashable, Routine]

    def __init__(
        self,
        problem: Problem,
        labels: tuple[Hashable, ...],
        order: Order,
        memory: float | None,
        dtype: DType,
    ) -> None:
        vars(self).update(
            problem=problem, labels=labels, order=order, memory=memory, dtype=dtype, _routines={}
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Plan is immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.problem, self.labels, self.order, self.memory, self.dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> Hashable:
        return self.problem, self.labels, tuple(self.path), frozenset(self.order.widths.items())

    def __repr__(self) -> str:
        return report.text(self)

    def _repr_html_(self) -> str:
        return report.html(self)

    @property
    def shapes(self) -> tuple[list[list[Hashable]], list[Hashable], dict[Hashable, int]]:
        """The inputs, output and sizes that it was made for."""
        terms = (*self.problem.inputs, self.problem.output)
        *inputs, output = ([self.labels[index] for index in term] for term in terms)
        return inputs, output, dict(zip(self.labels, self.problem.sizes, strict=True))

    @property
    def path(self) -> list[tuple[int, ...]]:
        """Pairs of positions, in opt_einsum's convention."""
        return paths.to_path(self.order.pairs) or [(0,)]

    @property
    def flops(self) -> int:
        """The multiplications, over all slices."""
        return self.order.cost.flops

    @property
    def largest(self) -> int:
        """The elements in the largest intermediate of a slice."""
        return self.order.cost.largest

    @property
    def seconds(self) -> float:
        """The predicted time, in float64 on two recent CPU cores."""
        return self.order.cost.seconds

    @property
    def sliced(self) -> dict[Hashable, int]:
        """The sliced indices, each with the length of the blocks that it is cut into."""
        return {self.labels[index]: width for index, width in sorted(self.order.widths.items())}

    @property
    def slices(self) -> int:
        return slice_count(self.problem.sizes, self.order.widths)

    @cached_property
    def peak_bytes(self) -> int:
        """The most memory in use at once on the CPU, beyond the inputs and with the result."""
        if 0 in self.problem.sizes:
            return self.dtype.itemsize * volume(self.problem.output, self.problem.sizes)
        routine = self.routine(flow.forward)
        return routine.build(HOST, self.dtype, {}, 0, 1, cold=True, fit=False)[0].peak_bytes

    def compile(
        self,
        dtype: "DTypeLike | None" = None,
        backend: str | Backend | None = None,
        constants: Mapping[int, Array] | None = None,
    ) -> Program:
        """A function of the input arrays. `constants` maps positions to arrays that never change:
        their part is computed now, and the function takes only the others."""
        if backend is None:
            backend = backend_of(next(iter(constants.values()))) if constants else HOST
        return Program(
            self,
            self.dtype if dtype is None else np.dtype(dtype),
            get_backend(backend),
            constants or {},
            _EXPECTED_RUNS,
        )

    def draw(self) -> "Figure":
        """A figure of the contraction tree, and of each step's cost and memory."""
        from tngraph.drawing.plans import draw_plan

        return draw_plan(self)

    def routine(self, build: Callable[[Problem, Pairs], flow.Flow], factors: int = 0) -> Routine:
        """The routine of one of this plan's flows, rescaling after so many factors if not 0."""
        if (build, factors) not in self._routines:
            steps = build(self.problem, self.order.pairs)
            steps = flow.with_rescaling(steps, factors) if factors else steps
            self._routines[build, factors] = Routine(self.problem, self.order, steps, self.memory)
        return self._routines[build, factors]

    def check_shape(self, at: int, shape: Sequence[int], name: str) -> None:
        term, sizes = self.problem.inputs[at], self.problem.sizes
        if len(shape) != len(term):
            raise ValueError(
                f"the plan does not fit: {name} has {len(shape)} axes, but the plan "
                f"has the indices {[self.labels[index] for index in term]} for it"
            )
        for index, size in zip(term, shape, strict=True):
            if size != sizes[index]:
                raise ValueError(
                    f"the plan does not fit: index {self.labels[index]!r} has size "
                    f"{size} on {name}, but {sizes[index]} in the plan"
                )


def plan(
    inputs: Iterable[Iterable[Hashable]],
    output: Iterable[Hashable],
    sizes: Mapping[Any, int],
    minimize: Objective = "time",
    memory: float | str | None = None,
    seconds: float | None = None,
    path: Any = None,
    seed: int = 0,
    *,
    dtype: "DTypeLike" = "float64",
    largest: float = math.inf,
    runs: float = 1,
) -> Plan:
    """Plan a contraction from its shapes.

    Args:
        inputs: each tensor's index labels, which may be any hashable values.
        output: the result's.
        sizes: the size of each label.
        minimize: "time", "flops", or "size" for the largest intermediate.
        memory: a bound on peak bytes, as a number or like "2GB", which the plan slices to meet.
            None is what is free, and `math.inf` no bound.
        seconds: how long to search. Without it the effort suits the job, and the plan repeats.
        path: an order to use instead of searching: a path in opt_einsum's convention, an
            opt_einsum or cotengra optimiser or its name, or a cotengra tree.
        seed: of the search.
        dtype: what the memory is counted in.
        largest: a bound on the elements of any intermediate, which the plan slices to meet.
        runs: how often it will run, which makes more search worth its time.
    """
    problem, labels = number_indices(inputs, output, sizes)
    return make_plan(
        problem, labels, np.dtype(dtype), HOST, minimize, memory, seconds, path, seed, largest, runs
    )


def make_plan(
    problem: Problem,
    labels: tuple[Hashable, ...],
    dtype: DType,
    backend: Backend,
    minimize: Objective = "time",
    memory: float | str | None = None,
    seconds: float | None = None,
    path: Any = None,
    seed: int = 0,
    largest: float = math.inf,
    runs: float = 1,
) -> Plan:
    if minimize != "time" and minimize not in get_args(Objective):
        raise ValueError(f"minimize must be 'time', 'flops' or 'size', not {minimize!r}")
    if seconds is not None and not 0 <= seconds < math.inf:
        raise ValueError(f"seconds must be a finite number >= 0, not {seconds!r}")
    if not largest >= 1:
        raise ValueError(f"largest must be a number of elements >= 1, not {largest!r}")
    limit, began = None if memory is None else parse_bytes(memory), time.perf_counter()
    runs *= (3 if dtype.kind == "c" else 1) / backend.speedup  # the cost model is of real numbers
    if path is None:
        order, settled = search.first_order(problem, minimize, seconds, runs)
    else:
        order, settled = measure(problem, *foreign.read_order(path, problem, labels)), True
    trifling = order.cost.largest * dtype.itemsize * len(problem.inputs) <= TRIFLE
    room = limit or (math.inf if trifling else free_memory(backend))
    if room < math.inf:
        results = dtype.itemsize * volume(problem.output, problem.sizes)
        if results > room:  # no search can help
            return fitted(Plan(problem, labels, order, limit, dtype), backend)
        if order.cost.largest * dtype.itemsize > results or results > room / 2:
            largest = min(largest, max((room - results) / dtype.itemsize / _TENSORS_IN_MEMORY, 1))
    if path is None:
        left = None if seconds is None else seconds - (time.perf_counter() - began)
        order = search.improve(problem, order, settled, minimize, largest, left, seed, runs)
    else:
        order = search.with_slices(problem, order, minimize, largest)
    made = Plan(problem, labels, order, limit, dtype)
    # Far from the limit, nothing need be lowered to know that it fits.
    spacious = (
        limit is None and order.cost.largest * dtype.itemsize * len(problem.inputs) < room / 4
    )
    return made if spacious or room == math.inf else fitted(made, backend)


def fitted(plan: Plan, backend: Backend) -> Plan:
    """The plan, with any further slices that its exact peak needs."""
    if 0 in plan.problem.sizes:
        return plan
    schedule, _ = plan.routine(flow.forward).build(backend, plan.dtype, {}, 0, 1, cold=True)
    if schedule.job.chunked or schedule.widths == plan.order.widths:
        return plan
    order = measure(plan.problem, plan.order.pairs, schedule.widths)
    return Plan(plan.problem, plan.labels, order, plan.memory, plan.dtype)
