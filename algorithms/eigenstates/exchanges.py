"""Moves charge between distant sites, which no local update in a fixed sector can do.

Where particles are localised, a descent can leave one on a site that is dearer than an empty one
far away. So one is added where it costs least, and then one is taken from where that gains most.
"""

from dataclasses import replace
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates.hamiltonian import Hamiltonian
from tngraph.algorithms.eigenstates.preconditioner import preconditioner
from tngraph.algorithms.eigenstates.problem import Problem

_LEVEL, _SECTOR = tg.Bond(), tg.Bond()
_LEAST_SITES = 20  # on fewer, the expansions reach from end to end
_END_SITES = 5  # which they reach across a weak link too; an open end dimerises its neighbours
_WEAK_LINK = 0.1  # of a bond's weight: with less beside its likeliest charge, none may flow there
_MOST_STEPS = 4
_BOND, _CUTOFF = 24, 1e-10
_CARRIED, _SOLVER_STEPS = 3, 5  # levels, which take in the runners-up


class Step(NamedTuple):
    """A change of the whole charge: that from one state of a kind of site to another."""

    space: tg.Space
    old: int
    new: int

    def reversed(self) -> "Step":
        return Step(self.space, self.new, self.old)

    @property
    def code(self) -> int:
        codes = self.space.codes
        return int(self.space.symmetry.add(codes[self.new], self.space.dual.codes[self.old]))


def has_weak_link(state: tg.Tree) -> bool:
    """Whether a long tree has a bond, away from its ends, across which a charge hardly varies."""
    if not state.is_charged or len(state.sites) < _LEAST_SITES:
        return False
    small = state.compress(_BOND)[0].to("numpy").normalised()
    has_fermions = any(space.is_fermionic for space in state.spaces.values())
    spans, most = small.topology.sides().spans, len(state.sites) - _END_SITES
    inner = {bond for bond, span in spans.items() if _END_SITES < len(span) < most}
    for block in tg.sweep(small, 1):
        if block.ahead in inner:
            weights = (abs(block.tensor.matrix([block.ahead])) ** 2).sum(1)
            space = small.space(block.ahead)
            charges = [*space.charges.values(), *[space.odd] * has_fermions]
            if any(_surest(values, weights) > 1 - _WEAK_LINK for values in charges):
                return True
    return False


def _surest(values: np.ndarray, weights: np.ndarray) -> float:
    """The weight of the likeliest value."""
    return float(np.bincount(np.unique(values, return_inverse=True)[1], weights).max())


def steps_of(state: tg.Tree) -> list[Step]:
    """The smallest ones, each in one direction."""
    found: dict[int, Step] = {}
    spaces = dict.fromkeys(state.spaces.values())
    steps = [Step(space, *pair) for space in spaces for pair in permutations(range(space.size), 2)]
    for step in sorted(steps, key=_size):
        if step.code and step.reversed().code not in found:
            found.setdefault(step.code, step)
    return list(found.values())[:_MOST_STEPS]


def _size(step: Step) -> float:
    return sum(abs(values[step.new] - values[step.old]) for values in step.space.charges.values())


def exchanged(problem: Problem, state: tg.Tree, step: Step) -> list[tg.Tree]:
    """The lowest few states after the step and its reverse, in the order of their energies."""
    there = _shifted(problem, state, step)
    return _shifted(problem, there[0], step.reversed()) if there else []


def lowest_state(problem: Problem, start: tg.Tree, negligible: float) -> tg.Tree | None:
    """After one exchange upon another, for as long as they gain; None if none does."""
    state, steps, failures = start, steps_of(start), 0
    energy = state.compress(_BOND)[0].expectation(problem.H).real
    while failures < len(steps):
        found = exchanged(problem, state, steps[0])[:1]
        is_new = found and not _are_alike(found[0], state)
        if is_new and (own := found[0].expectation(problem.H).real) < energy - negligible:
            state, energy, failures = found[0], own, 0
        else:
            steps, failures = steps[1:] + steps[:1], failures + 1
    return None if state is start else state


def excitations(problem: Problem, state: tg.Tree, count: int) -> list[tg.Tree]:
    """The lowest few other states that an exchange gives, whose two places may be far apart."""
    steps = [own for step in steps_of(state) for own in (step, step.reversed())]
    found = [tree for step in steps for tree in exchanged(problem, state, step)]
    chosen = [state]
    for tree in sorted(found, key=lambda tree: tree.expectation(problem.H).real):
        if len(chosen) <= count and not any(_are_alike(tree, other) for other in chosen):
            chosen.append(tree)
    return chosen[1:]


def _are_alike(first: tg.Tree, second: tg.Tree) -> bool:
    return bool(abs(first.inner(second)) ** 2 > 0.5)


def _shifted(problem: Problem, state: tg.Tree, step: Step) -> list[tg.Tree]:
    """The lowest few states of the sector beside this state's. They share its basis, so that
    each site can be tried as the place of the change."""
    basis = state.compress(_BOND, _CUTOFF**0.5)[0].normalised()
    hamiltonian, levels = Hamiltonian(replace(problem, lower=()), basis), None
    for _ in range(2):
        for block in tg.sweep(basis, 1):
            levels = _solved(hamiltonian, block, levels, step)
            joint = block.tensor if levels is None else _side_by_side(block.tensor, levels, step)
            left = (
                hamiltonian.factoriser(block, _BOND, 2 * _BOND, _CUTOFF)
                .split(joint, block.behind)
                .left
            )
            if levels is not None:
                levels = tg.contract(left.conj(), levels, basis[basis.below[block.ahead]])
            block.commit(tg.Split(left, tg.contract(left.conj(), block.tensor), 0.0, None))
    if levels is None:
        return []
    trees = []
    for level in range(levels.size(_LEVEL)):
        tensors = {**basis, basis.centre: levels.select({_LEVEL: level})}
        tree = tg.Tree(tensors.values(), basis.sites, basis.centre)
        trees.append(tree.compress(_BOND, _CUTOFF**0.5)[0].normalised())
    return trees


def _solved(
    hamiltonian: Hamiltonian, block: tg.Block, levels: tg.Tensor | None, step: Step
) -> tg.Tensor | None:
    """From the levels so far, and from the change made on this node."""
    tensors = [] if levels is None else [levels.select({_LEVEL: 0})]
    kicked = [_kicked(block, site, step) for site in block.legs if site not in block.tree.below]
    fresh = [tensor for tensor in kicked if tensor is not None]
    if not tensors + fresh:
        return None
    like = (tensors + fresh)[0].arranged_as(block.tensor)
    stack = block.tree.backend.xp.stack
    carried = [] if levels is None else list(tg.unstacked(levels, _LEVEL, like))
    guesses = stack(carried + [tensor.buffer for tensor in fresh])
    block, random = block.holding(like), hamiltonian.problem.random
    inverse = preconditioner(hamiltonian, block, guesses, hamiltonian.problem.accuracy)
    count = min(len(guesses), like.entries)
    _, arrays = tg.linalg.davidson(
        hamiltonian.on_many(block), guesses, count, _SOLVER_STEPS, inverse, random
    )
    return tg.stacked(like, arrays[:_CARRIED], _LEVEL)


def _kicked(block: tg.Block, site: Any, step: Step) -> tg.Tensor | None:
    """The block's tensor after the step on this site, unless that leaves nothing."""
    space = block.tree.space(site)
    changes = space.symmetry.add(space.codes[:, None], space.dual.codes) == step.code
    if not changes.any():
        return None
    operator = tg.ChargedTensor(changes, {tg.primed(site): space, site: space.dual})
    found = tg.contract(operator.to(block.tree.backend, block.tree.dtype), block.tensor)
    found = found.rename({tg.primed(site): site}).arranged_as(block.tensor)
    return found / found.norm() if found.entries and found.norm() else None


def _side_by_side(tensor: tg.Tensor, levels: tg.Tensor, step: Step) -> tg.Tensor:
    """As one tensor, in which a further leg makes up the difference of their charges."""
    charges, odd = step.space.charges, step.space.odd
    lost = {name: [values[step.old] - values[step.new]] for name, values in charges.items()}
    space = tg.Space(lost, step.space.moduli, [odd[step.old] != odd[step.new]])
    ends = tg.ChargedTensor([1.0], {_SECTOR: space}), tg.Tensor([1.0], [_LEVEL])
    balance, single = (end.to(tensor.backend, tensor.dtype) for end in ends)
    moved = tg.contract(levels, balance).fuse({_LEVEL: [_LEVEL, _SECTOR]})
    return tg.contract(tensor, single).direct_sum(moved, [_LEVEL])
