"""Lends the planner to opt_einsum, and so to quimb and cotengra."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from opt_einsum.paths import PathOptimizer

from tngraph.planner.cost import Objective
from tngraph.planner.problem import node_legs, volume
from tngraph.runtime.plan import Plan, plan


class Optimizer(PathOptimizer):  # type: ignore[misc]
    """Pass as `optimize=`. The arguments are those of `tngraph.plan`."""

    def __init__(
        self, minimize: Objective = "time", seconds: float | None = None, seed: int = 0
    ) -> None:
        self.minimize, self.seconds, self.seed = minimize, seconds, seed

    def __call__(
        self,
        inputs: Iterable[Iterable[Hashable]],
        output: Iterable[Hashable],
        size_dict: Mapping[Any, int],
        memory_limit: int | None = None,
    ) -> list[tuple[int, ...]]:
        # opt_einsum passes sets, whose order changes from one process to the next.
        places = {label: at for at, label in enumerate(sorted(size_dict, key=repr))}
        *terms, kept = [sorted(term, key=places.__getitem__) for term in (*inputs, output)]
        found = plan(terms, kept, size_dict, self.minimize, math.inf, self.seconds, seed=self.seed)
        if memory_limit is None or not 0 < memory_limit < found.largest:
            return found.path
        found = plan(terms, kept, size_dict, "size", math.inf, self.seconds, seed=self.seed)
        return _path_within(found, memory_limit)


def _path_within(found: Plan, most_elements: int) -> list[tuple[int, ...]]:
    """A path cannot slice. So, as in opt_einsum, what would not fit is left to one last step."""
    problem, pairs = found.problem, found.order.pairs
    legs, count = node_legs(problem, pairs), len(problem.inputs)
    alive, path = list(range(count)), list[tuple[int, ...]]()
    for node, pair in enumerate(pairs, count):
        if volume(legs[node], problem.sizes) <= most_elements and set(pair) <= set(alive):
            path.append(tuple(sorted(map(alive.index, pair))))
            alive = [*(other for other in alive if other not in pair), node]
    return path if len(alive) == 1 else [*path, tuple(range(len(alive)))]
