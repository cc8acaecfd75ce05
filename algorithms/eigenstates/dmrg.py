"""Ground and excited states: what users call."""

import inspect
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import tngraph as tg
from tngraph.algorithms.checkpoints import Checkpoint, File
from tngraph.algorithms.convergence import warn_unless_converged
from tngraph.algorithms.eigenstates.arguments import Attempt, prepared
from tngraph.algorithms.eigenstates.journal import Journal
from tngraph.algorithms.eigenstates.ladder import Ladder
from tngraph.algorithms.eigenstates.problem import CUTOFF
from tngraph.algorithms.eigenstates.result import Eigenstate, lowest_of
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
    checkpoint: File | None = None,
    callback: tg.Callback | None = None,
) -> Eigenstate:
    """The lowest state of a Hermitian operator, with an estimate of its energy's error.

    Args:
        max_bond: the result's largest bond; or a list, with a bond for each of the first sweeps,
            whose last holds from then on.
        topology: as `Tree` takes it. By default, a chain in an order that keeps terms short.
        sector: the charges that the state must have, such as `{"N": 8, "Sz": 0}`. Its tensors then
            hold only the blocks that those allow. It is the lowest over all other charges.
        start: a state to begin from, which also gives the topology, and any sector.
        orthogonal_to: lower states, for an excited one.
        nodes: 2 to update two nodes at a time, or 1 for one with subspace expansion.
            By default each sweep takes what suits it.
        regroup: also search for the tree of least entanglement (Hikihara and others, 2023).
        cutoff: the weight, a sum of squared Schmidt values, that a bond may discard.
        tol: the energy is wanted to this share of H's size, or as far as the bond allows.
        checkpoint: a file in which it keeps its progress. The same call goes on from there.
    """
    attempts, journal = _begin("dmrg", locals())
    found: list[Eigenstate] = []
    with tg.Iterations.interruptible(lambda last: _least(found, last)):
        for (problem, state), _ in _with_states(attempts, 1):
            found.append(journal.run(Search(problem, state, surveyed=1)))
            if found[-1].reason == "callback":
                break
    (result,) = lowest_of([[level] for level in found], 1)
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
    attempts, journal = _begin(f"excited_states for {count} states", given.arguments)
    ladders, shares = list[Ladder](), _with_states(attempts, int(count))

    def so_far(unfinished: Eigenstate | None) -> list[Eigenstate] | None:
        lists = [own.so_far(unfinished if own is ladders[-1] else None) for own in ladders]
        return lowest_of(lists, count) or None

    with tg.Iterations.interruptible(so_far):
        for (problem, state), share in shares:
            ladders.append(Ladder(problem, share, journal))
            if any(level.reason == "callback" for level in ladders[-1].climb(state)):
                break
    found = so_far(None) or []
    if unfinished := [at for at, level in enumerate(found) if level.reason == "limit"]:
        max_sweeps = given.arguments["max_sweeps"]
        advice = f"{max_sweeps} sweeps were too few for the states {unfinished}; raise max_sweeps"
        warn_unless_converged("excited_states", "limit", advice)
    return found


def _begin(algorithm: str, arguments: Mapping[str, Any]) -> tuple[list[Attempt], Journal]:
    """From all the arguments of `dmrg`. Those that are taken out here may change between runs."""
    job = dict(arguments)
    path, max_sweeps, callback = job.pop("checkpoint"), job.pop("max_sweeps"), job.pop("callback")
    backend = job.pop("backend")
    attempts = prepared(**job, backend=backend)
    if job["topology"] is not None:  # it may be a graph, which no file holds
        job["topology"] = attempts[0].start.topology
    return attempts, Journal(Checkpoint(path, algorithm, **job), max_sweeps, callback)


def _with_states(attempts: list[Attempt], count: int) -> list[tuple[Attempt, int]]:
    """Those whose sectors have any, each with how many of the wanted states it can hold."""
    if count == 1 and not any(problem.lower for problem, _ in attempts):
        return [(attempt, 1) for attempt in attempts]
    attempts = [Attempt(problem, problem.as_asked(start)) for problem, start in attempts]
    shares = [max(problem.states_left(start, count), 0) for problem, start in attempts]
    if sum(shares) < count:
        states = sum(shares) + sum(len(problem.lower) for problem, _ in attempts)
        where = " in this sector" if attempts[0].start.is_charged and not attempts[1:] else ""
        raise ValueError(f"the operator has only {states} states{where}")
    return [pair for pair in zip(attempts, shares, strict=True) if pair[1]]


def _least(found: list[Eigenstate], unfinished: Eigenstate | None) -> Eigenstate | None:
    levels = lowest_of([[level] for level in (*found, unfinished) if level], 1)
    return levels[0] if levels else None
