"""Ground and excited states: what users call."""

import inspect
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import tngraph as tg
from tngraph.algorithms.convergence import warn_unless_converged
from tngraph.algorithms.eigenstates.arguments import prepared
from tngraph.algorithms.eigenstates.ladder import Ladder
from tngraph.algorithms.eigenstates.problem import CUTOFF
from tngraph.algorithms.eigenstates.result import Eigenstate
from tngraph.algorithms.eigenstates.search import Search


@tg.Iterations.interruptible()
@tg.repeatable()
def dmrg(
    H: tg.OpSum,
    max_bond: int | Sequence[int] = 64,
    topology: Any = None,
    seed: int | None = 0,
    *,
    sector: Mapping[str, float] | None = None,
    start: tg.Tree | None = None,
    orthogonal_to: Sequence[tg.Tree] = (),
    nodes: int | None = None,
    regroup: bool = False,
    cutoff: float = CUTOFF,
    tol: float = 1e-10,
    max_sweeps: int = 100,
    backend: str | tg.Backend | None = None,
    callback: tg.Callback | None = None,
) -> Eigenstate:
    """The lowest state of a Hermitian operator, with an estimate of its energy's error.

    Args:
        max_bond: the result's largest bond; or a list, with a bond for each of the first sweeps,
            whose last holds from then on.
        topology: as `Tree` takes it. By default, a chain in an order that keeps terms short.
        start: a state to begin from, which also gives the topology.
        orthogonal_to: lower states, for an excited one.
        nodes: 2 to update two nodes at a time, or 1 for one with subspace expansion.
            By default each sweep takes what suits it.
        regroup: also search for the tree of least entanglement (Hikihara and others, 2023).
        cutoff: the weight, a sum of squared Schmidt values, that a bond may discard.
        tol: the energy is wanted to this share of H's size, or as far as the bond allows.
    """
    problem, state = prepared(
        H,
        max_bond,
        topology,
        seed,
        start,
        orthogonal_to,
        nodes,
        regroup,
        cutoff,
        tol,
        backend,
        sector,
    )
    result = Search(problem, state, surveyed=1).run(max_sweeps, callback)
    advice = f"{max_sweeps} sweeps were too few; raise max_sweeps, or go on with start=result.state"
    warn_unless_converged("dmrg", result.reason, advice)
    return result


@tg.Iterations.interruptible()
@tg.repeatable()
def excited_states(
    H: tg.OpSum, count: int, max_bond: int | Sequence[int] = 64, **options: Any
) -> list[Eigenstate]:
    """The lowest `count` states, in the order of their energies, with each of a degenerate level.

    The options are those of `dmrg`. `start` is for the ground state, and `max_sweeps` for each.
    """
    if not isinstance(count, Integral) or count < 0:
        raise ValueError(f"count must be an integer >= 0, not {count!r}")
    given = inspect.signature(dmrg).bind(H, max_bond, **options)
    given.apply_defaults()
    max_sweeps, callback = given.arguments.pop("max_sweeps"), given.arguments.pop("callback")
    problem, state = prepared(**given.arguments)
    ladder = Ladder(problem, int(count), max_sweeps, callback)
    with tg.Iterations.interruptible(ladder.so_far):
        found = ladder.climb(state)
    if unfinished := [at for at, level in enumerate(found) if level.reason == "limit"]:
        advice = f"{max_sweeps} sweeps were too few for the states {unfinished}; raise max_sweeps"
        warn_unless_converged("excited_states", "limit", advice)
    return found
