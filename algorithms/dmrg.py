"""Ground and excited states by the density-matrix renormalisation group, on any tree."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.starts import require_trees

_FIRST_BOND = 16  # up to which two nodes at a time are faster than one
_DISCARD = 2e-7  # singular values under this share change an energy by less than its rounding
_STRAIN = 1e-3  # of discarded weight
_TIE = 1e-8  # of entropy, within which a grouping is kept
_MOST_AT_A_BOND = 12  # sweeps, after which the bond grows in any case
_LARGEST_PAIR = 2**17  # entries; past that, two nodes are too costly to update together


@dataclass(frozen=True)
class Eigenstate(tg.io.Result):
    energy: float
    """Of the returned state."""
    state: tg.Tree
    truncation_error: float
    """The largest weight discarded at a bond, in the last sweep that truncated."""
    converged: bool
    reason: str
    """Why it ended, as `Iterations` gives it."""
    history: list[dict[str, Any]] = field(repr=False)


@tg.Iterations.interruptible()
@tg.repeatable()
def dmrg(
    H: tg.OpSum,
    max_bond: int = 64,
    topology: Any = None,
    seed: int | None = 0,
    *,
    start: tg.Tree | None = None,
    orthogonal_to: Sequence[tg.Tree] = (),
    nodes: int | None = None,
    regroup: bool = False,
    tol: float = 1e-10,
    max_sweeps: int = 60,
    backend: str | tg.Backend | None = None,
    callback: tg.Callback | None = None,
) -> Eigenstate:
    """The lowest state of a Hermitian operator.

    Args:
        topology: as `Tree` takes it. By default, a chain in an order that keeps terms short.
        start: a state to begin from, which also gives the topology.
        orthogonal_to: lower states, for an excited one.
        nodes: 2 to update two nodes at a time, or 1 for one with subspace expansion.
            By default each sweep takes what suits it.
        regroup: also search for the tree of least entanglement (Hikihara and others, 2023).
        tol: it has converged when a sweep changes the energy by this share of H's size, or by
            far less than truncation does.
    """
    if not isinstance(H, tg.OpSum):
        raise TypeError(f"H must be an OpSum, not a {type(H).__name__}")
    if isinstance(orthogonal_to, Mapping):  # as a tree is
        raise TypeError("orthogonal_to must be a list of trees")
    if start is not None:
        require_trees("start", start)
    require_trees("each of orthogonal_to", *orthogonal_to)
    refuse_gradients("dmrg", start, *orthogonal_to)
    H.require_hermitian()
    tg.linalg.check_limits(max_bond, tol)
    if nodes not in (None, 1, 2):
        raise ValueError(f"nodes must be 1, 2 or None, not {nodes!r}")
    if regroup and (nodes == 1 or orthogonal_to):
        raise ValueError("regroup needs two-node updates, and no orthogonal_to")
    state = _first_state(H, max_bond, topology, seed, start, orthogonal_to, regroup, backend)
    solver, schedule = _Solver(H, state, orthogonal_to, regroup, seed), _Schedule(state, max_bond)
    tol = max(tol, 30 * float(np.finfo(state.dtype).eps))
    with tg.Iterations("dmrg", max_sweeps, callback) as run:
        run.result = partial(_eigenstate, solver, max_bond, run)
        for _ in run:
            updated, kept = schedule.next(state, 2 if regroup else nodes)
            energy = solver.sweep(updated, schedule.bond, kept)
            # No sweep can win back much of what truncation costs.
            goal = solver.scale * max(tol, solver.discarded / 3)
            if kept and schedule.later:
                schedule.strained = solver.discarded > _STRAIN
            done = schedule.advance(energy, goal, solver.rank, solver.moves, not kept)
            run.record(done, energy=energy, bond=state.max_bond, truncation_error=solver.discarded)
        return _eigenstate(solver, max_bond, run)


def excited_states(H: tg.OpSum, count: int, max_bond: int = 64, **options: Any) -> list[Eigenstate]:
    """The lowest `count` states, the ground state first. The options are those of `dmrg`."""
    found: list[Eigenstate] = []

    def so_far(unfinished: Eigenstate | None) -> list[Eigenstate] | None:
        return [*found, unfinished] if unfinished else found or None

    with tg.Iterations.interruptible(so_far):
        while len(found) < count:
            lower = [result.state for result in found]
            found.append(dmrg(H, max_bond, orthogonal_to=lower, **options))
            if found[-1].reason == "callback":
                break
            options = {**options, "topology": None, "start": None, "regroup": False}
        return found


def _eigenstate(solver: "_Solver", max_bond: int, run: tg.Iterations) -> Eigenstate:
    state, discarded = solver.state, solver.discarded
    if run.history:  # a sweep that was cut short has not seen every bond
        discarded = max(discarded, run.history[-1]["truncation_error"])
    if state.max_bond > max_bond or 2 * solver.rank < state.max_bond:
        # It has directions that were never used.
        state = state.compress(max_bond, _DISCARD * math.sqrt(len(state.below)))[0]
        energy = state.expectation(solver.H).real
    else:
        energy = solver.environments.expectation().item().real / state.norm() ** 2
    return Eigenstate(
        float(energy), state.normalised(), discarded, run.converged, run.reason, run.history
    )


def _first_state(
    H: tg.OpSum,
    max_bond: int,
    topology: Any,
    seed: int | None,
    start: tg.Tree | None,
    lower: Sequence[tg.Tree],
    regroup: bool,
    backend: str | tg.Backend | None,
) -> tg.Tree:
    if len(lower) >= math.prod(H.dims.values()):
        raise ValueError(f"the operator has only {math.prod(H.dims.values())} states")
    if start is not None and topology is not None:
        raise ValueError("give start or topology, not both: a start has its own topology")
    if start is None:
        dims = lower[0].dims if lower else {site: H.dims[site] for site in H.sites}
        default = lower[0].topology if lower else H.chain_order()
        shape = tg.topologies.resolve(default if topology is None else topology, list(dims), seed)
        # Each excited state needs its own start, or a degenerate one would be missed.
        random = np.random.default_rng(None if seed is None else [seed, len(lower)])
        shape = shape.binary() if regroup else shape
        start = tg.Tree.random(dims, min(_FIRST_BOND // 2, max_bond), shape, H.dtype, random)
        backend = backend or (lower[0].backend if lower else None)
    dtypes = [start.dtype, *(tree.dtype for tree in lower), "F" if H.dtype.kind == "c" else "f"]
    return start.to(backend, np.result_type(*dtypes)).normalised()


class _Schedule:
    """The bond doubles whenever sweeps at it have stopped paying, since small bonds are cheap."""

    def __init__(self, state: tg.Tree, max_bond: int) -> None:
        self.bond, self.later = max_bond, list[int]()
        while self.bond > max(_FIRST_BOND, state.max_bond):
            self.later.append(self.bond)
            self.bond = -(-self.bond // 2)
        self.energies: list[float] = []
        self.age = 0  # sweeps at this bond
        self.strained = False  # much is discarded, so new directions must be tried again and again
        self.saturated = False  # making room for new directions has cost more than they gave

    def next(self, state: tg.Tree, nodes: int | None) -> tuple[int, int]:
        """The nodes of a block, and how many directions of each bond stay; the rest are drawn anew.

        With 0 of those, no bond changes.
        """
        sizes = [math.prod(tensor.shape) for tensor in state.tensors]
        pairs = (
            sizes[n] * sizes[state.above[b]] // state.size(b) ** 2 for b, n in state.below.items()
        )
        pair, full = max(pairs, default=0), not self.later and state.max_bond == self.bond
        if self.bond <= _FIRST_BOND:
            nodes = nodes or (2 if pair <= _LARGEST_PAIR else 1)
        elif (
            not nodes and pair <= 2 * max(sizes) and (not self.age or (full and not self.strained))
        ):
            # Two nodes cost little more than one, and choose the best directions at once.
            return (1, 0) if self.age % 2 else (2, self.bond)
        if full and self.age >= 2 and (self.age % 4 != 1 or self.saturated):
            return nodes or 1, 0
        return nodes or 1, self.bond - self.bond // 8 if self.age else self.bond

    def advance(self, energy: float, goal: float, rank: int, moves: int, fixed: bool) -> bool:
        """Take in a sweep, and say whether the run has converged."""
        self.energies.append(energy)
        self.age += 1
        change = abs(energy - self.energies[-2]) if self.energies[1:] else math.inf
        gain = abs(energy - self.energies[-self.age - 1 :][0])
        self.saturated |= not self.later and self.age > 2 and energy > self.energies[-2] + goal
        if fixed or rank < self.bond - self.bond // 8:  # no bond is to grow
            return change <= goal and not moves and self.age > 1
        slow = change <= max(goal, 0.3 * gain) and not moves
        if self.later and (slow or self.age >= _MOST_AT_A_BOND):
            self.bond, self.age = self.later.pop(), 0
        return False


class _Solver:
    def __init__(
        self, H: tg.OpSum, state: tg.Tree, lower: Sequence[tg.Tree], regroup: bool, seed: int | None
    ) -> None:
        self.H, self.state, self.regroup = H, state, regroup
        self.environments = tg.Environments(state, H)
        self.lower = [tg.Overlaps(state, tree.to(state.backend).normalised()) for tree in lower]
        self.scale = H.spread() / 2 or 1.0
        self.discarded, self.moves, self.rank = 0.0, 0, 0
        self.random = np.random.default_rng(seed)

    def sweep(self, nodes: int, bond: int, kept: int) -> float:
        """Returns the last block's energy."""
        self.moves, cutting = 0, kept or nodes == 2
        truncation = tg.Truncation(kept or bond, _DISCARD)
        expansion = tg.Expansion(self.environments, bond, truncation, self.random)
        steps = 8 if bond <= 2 * _FIRST_BOND else 5 - nodes  # more gain less than a further sweep
        for block in tg.sweep(self.state, nodes):
            guess = block.tensor.data
            rough = None if self.lower else self.environments.rough(block)
            energy, array = tg.linalg.lanczos(self._operator(block), guess, steps, 0.0, 0.1, rough)
            tensor = tg.Tensor(array, block.legs)
            behind = self._least_entangled(block, tensor) if self.regroup else block.behind
            block.commit(tensor, expansion if cutting else tg.linalg.qr, behind)
            if cutting:
                self.discarded, self.rank = expansion.error**2, expansion.rank
        return energy

    def _operator(self, block: tg.Block) -> Callable[[tg.Array], tg.Array]:
        """H on the block, with the lower states raised above all of its spectrum."""
        apply = self.environments.effective(block)
        if not self.lower:
            return apply
        vectors = [overlaps.projection(block).data for overlaps in self.lower]
        lower = tg.Tensor(self.state.backend.xp.stack(vectors), (tg.SAMPLE, *block.legs))
        weights = tg.bind(block.tensor, 5 * self.scale * lower.conj(), output=[tg.SAMPLE])
        mixture = tg.bind(tg.Tensor(weights(block.tensor.data), [tg.SAMPLE]), lower)
        return lambda array: apply(array) + mixture(weights(array))

    def _least_entangled(self, block: tg.Block, tensor: tg.Tensor) -> tuple[Any, ...]:
        groupings = block.groupings()
        entropies = [tg.entropy(tg.linalg.svd(tensor.matrix(legs))[1] ** 2) for legs in groupings]
        best = int(np.argmin(entropies)) if min(entropies) < entropies[0] - _TIE else 0
        self.moves += best > 0
        return groupings[best]
