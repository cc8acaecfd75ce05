"""Ground and excited states by the density-matrix renormalisation group, on any tree."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

import tngraph as tg

_FIRST_BOND = 16
_DISCARD = 1e-7  # singular values under this share change an energy by less than its rounding
_TIE = 1e-8  # of entropy, within which a grouping is kept
_LARGEST_PAIR = 2**20  # entries; past that, two nodes are too costly to update together


@dataclass(frozen=True)
class Eigenstate:
    energy: float
    """Of the returned state."""
    state: tg.Tree
    truncation_error: float
    """The largest weight discarded at a bond, in the last sweep that truncated."""
    converged: bool
    reason: str
    """Why it ended, as `Iterations` gives it."""
    history: list[dict[str, Any]] = field(repr=False)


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
        tol: it has converged when a sweep changes the energy by this share of H's size.
    """
    H.require_hermitian()
    tg.linalg.check_limits(max_bond, tol)
    if regroup and (nodes == 1 or orthogonal_to):
        raise ValueError("regroup needs two-node updates, and no orthogonal_to")
    state = _first_state(H, max_bond, topology, seed, start, orthogonal_to, regroup, backend)
    solver = _Solver(H, state, orthogonal_to, regroup)
    goal = max(tol, 30 * float(np.finfo(state.dtype).eps)) * solver.scale
    bond, change, energy = min(max(state.max_bond, _FIRST_BOND), max_bond), solver.scale, math.inf
    with tg.Iterations("dmrg", max_sweeps, callback) as run:
        for number in run:
            pair = regroup or nodes == 2 or (nodes is None and _pairs_pay(state, bond))
            noise = min(1e-3, (change / solver.scale) ** 1.5) if change > 30 * goal else 0.0
            found = solver.sweep(2 if pair else 1, bond, noise, change)
            change, energy = min(abs(energy - found), solver.scale), found
            settled = change <= goal and not noise and not solver.moves
            full = bond == max_bond or state.max_bond < bond
            run.record(
                settled and full and number > 0,
                energy=energy,
                bond=state.max_bond,
                truncation_error=solver.discarded,
            )
            if not solver.moves or number >= 12:
                bond = min(2 * bond, max_bond)
    state = (state.compress(max_bond)[0] if state.max_bond > max_bond else state).normalised()
    return Eigenstate(
        float(state.expectation(H).real),
        state,
        solver.discarded,
        run.converged,
        run.reason,
        run.history,
    )


def excited_states(H: tg.OpSum, count: int, max_bond: int = 64, **options: Any) -> list[Eigenstate]:
    """The lowest `count` states, the ground state first. The options are those of `dmrg`."""
    found: list[Eigenstate] = []
    while len(found) < count:
        lower = [result.state for result in found]
        found.append(dmrg(H, max_bond, orthogonal_to=lower, **options))
        if found[-1].reason in ("callback", "interrupted"):
            break
        options = {**options, "topology": None, "start": None, "regroup": False}
    return found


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


def _pairs_pay(state: tg.Tree, bond: int) -> bool:
    """Two nodes grow bonds fastest, but one is several times cheaper once they have grown."""
    if bond <= 2 * _FIRST_BOND or state.max_bond < bond:
        return (
            max(math.prod(tensor.shape) for tensor in state.tensors) ** 2
            <= _LARGEST_PAIR * state.max_bond**2
        )
    return False


class _Solver:
    def __init__(
        self, H: tg.OpSum, state: tg.Tree, lower: Sequence[tg.Tree], regroup: bool
    ) -> None:
        self.H, self.state, self.regroup = H, state, regroup
        self.environments = tg.Environments(state, H)
        self.lower = [tg.Overlaps(state, tree.to(state.backend).normalised()) for tree in lower]
        self.scale = H.spread() / 2 or 1.0
        self.discarded, self.moves = 0.0, 0

    def sweep(self, nodes: int, bond: int, noise: float, change: float) -> float:
        """Returns the last block's energy."""
        cut = partial(tg.linalg.truncated_svd, max_bond=bond, tol=_DISCARD)
        errors, self.moves = [], 0
        tol = TOL * math.sqrt(change * self.scale) / len(self.state.sites)
        for block in tg.sweep(self.state, nodes):
            guess = block.tensor.transpose(block.legs).data
            energy, array = tg.linalg.lanczos(self._operator(block), guess, STEPS, 0.0, RED)
            tensor = tg.Tensor(array, block.legs)
            behind = self._least_entangled(block, tensor) if self.regroup else block.behind
            if noise and block.splits:
                more = self.environments.half_applied(tensor, behind)
                expand = partial(tg.linalg.expanded, more.matrix(behind), noise)
                errors.append(block.commit(tensor, partial(expand, cut), behind).error)
            elif nodes == 2:
                errors.append(block.commit(tensor, cut, behind).error)
            else:
                block.commit(tensor)
        self.discarded = max(errors) ** 2 if errors else self.discarded
        return energy

    def _operator(self, block: tg.Block) -> Callable[[tg.Array], tg.Array]:
        """H on the block, with the lower states raised above all of its spectrum."""
        apply, xp = self.environments.effective(block), self.state.backend.xp
        if not self.lower:
            return apply
        lower = xp.stack([overlaps.projection(block).data.reshape(-1) for overlaps in self.lower])
        raised = 5 * self.scale * lower.conj()
        return lambda array: (
            apply(array) + ((raised @ array.reshape(-1)) @ lower).reshape(array.shape)
        )

    def _least_entangled(self, block: tg.Block, tensor: tg.Tensor) -> tuple[Any, ...]:
        groupings = block.groupings()
        entropies = [tg.entropy(tg.linalg.svd(tensor.matrix(legs))[1] ** 2) for legs in groupings]
        best = int(np.argmin(entropies)) if min(entropies) < entropies[0] - _TIE else 0
        self.moves += best > 0
        return groupings[best]


TOL, STEPS, RED = 0, 6, 0.1
