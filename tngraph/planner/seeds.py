"""Starting orders from opt_einsum and cotengra."""

import math
from collections.abc import Iterator

from tngraph.planner.paths import from_path
from tngraph.planner.problem import Pairs, Problem

_MOST_TENSORS, _MOST_NEIGHBOURS = 1000, 20_000  # past these, their searches take seconds


def from_peers(problem: Problem, seed: int) -> Iterator[Pairs]:
    neighbours = sum(held**2 for held in problem.holders())
    if len(problem.inputs) > _MOST_TENSORS or neighbours > _MOST_NEIGHBOURS:
        return
    from cotengra.pathfinders.path_basic import get_optimize_random_greedy_track_flops
    from opt_einsum.paths import greedy

    terms, count = problem.leaves(), len(problem.inputs)
    output = frozenset(problem.output) & frozenset().union(*terms)
    sizes = dict(enumerate(problem.sizes))
    yield from_path(greedy(terms, output, sizes), count)
    search = get_optimize_random_greedy_track_flops(accel=False)
    path, _ = search(
        [sorted(term) for term in terms],
        sorted(output),
        sizes,
        seed=seed,
        ntrials=math.ceil(2000 / max(neighbours, 200)),
    )
    yield from_path(path, count)
