"""One state's way down from its start, in three phases.

grow    The bond doubles whenever sweeps at it have stopped paying, since small bonds are cheap.
probe   A sweep with wider bonds, and one back that cuts them again. The state can escape through
        the new directions, and the energy that the cut loses tells what the bond costs.
polish  Sweeps that change no bond, to mend what the cut has done.

The last two take turns until a round gains next to nothing.
"""

import math
import operator
from collections.abc import Iterator
from typing import NamedTuple, Self

import tngraph as tg
from tngraph.algorithms.checkpoints import Progress
from tngraph.algorithms.eigenstates.hamiltonian import Hamiltonian
from tngraph.algorithms.eigenstates.problem import CUTOFF, Problem
from tngraph.algorithms.eigenstates.sweeps import Cut, Outcome, sweep

FIRST_BOND = 16  # up to which two nodes at a time are faster than one
_LARGEST_PAIR = 2**17  # entries; past that, two nodes are too costly to update together
_MOST_STATES = 6  # of a site with charges, up to which two nodes always pay
_MOST_AT_A_BOND = 12  # sweeps, after which the bond grows in any case
_SLOW = 0.3  # of all that a bond has gained: a sweep that gains less is not repeated
_RENEWED, _LEAST_RENEWED = 8, 2  # one direction in so many is new, in a sweep that expands
_PROBE_CUTOFF = 0.01  # of the user's
_NEGLIGIBLE = 0.01  # of what the bond costs
_TIE = 0.1  # of the accuracy
_IDLE_ROUNDS = 4  # of regrouping
_SLOWEST_RATE = 0.95  # of one round's gain to the last, as far as it is extrapolated


class Snapshot(NamedTuple):
    state: tg.Tree
    energy: float
    discarded: float
    is_padded: bool
    """Its bonds may have directions of no weight, or be wider than the result's."""


class _Round(NamedTuple):
    """One that has had its probe."""

    before: float
    """The best energy before that."""
    wide: Outcome
    narrow: Outcome
    polished: float
    """The energy after its last sweep."""
    gain: float
    """What that sweep gained; after the probe, the most that a sweep could win back."""


class Descent:
    """Its generators give the name of each phase when a sweep of that is done.

    They keep their place in its fields, so that new ones go on where others were dropped.
    """

    _FIGURES = (
        "is_settled", "bond_cost", "_bonds", "_gains", "_rounds", "_wide_discarded", "_discarded",
        "_rank",
    )  # fmt: skip

    def __init__(self, problem: Problem, start: tg.Tree) -> None:
        self.problem, self.hamiltonian = problem, Hamiltonian(problem, start)
        self.best = Snapshot(start.copy(), math.inf, 0.0, is_padded=True)
        self.is_settled = False
        self.bond_cost = 0.0
        """The energy that unlimited bonds would gain."""
        self._bonds = list(problem.schedule or self._doublings())  # that it is yet to grow to
        self._gains: list[float] = []
        self._rounds = 0
        self._round: _Round | None = None
        self._wide_discarded = 0.0  # by the last probe
        self._discarded, self._rank = 0.0, 0  # of the last sweep that truncated

    def progress(self) -> Progress:
        tree = self.hamiltonian.tree
        is_best = all(map(operator.is_, tree.tensors, self.best.state.tensors))
        return {
            "tree": None if is_best else tree,
            "best": self.best,
            "round": self._round,
            "figures": {name: getattr(self, name) for name in self._FIGURES},
        }

    @classmethod
    def restored(cls, problem: Problem, saved: Progress, backend: tg.Backend) -> Self:
        best = Snapshot(*saved["best"])
        descent = cls(problem, (saved["tree"] or best.state).to(backend).copy())
        descent.best = best._replace(state=best.state.to(backend))
        vars(descent).update({name: saved["figures"][name] for name in cls._FIGURES})
        if saved["round"]:
            before, wide, narrow, polished, gain = saved["round"]
            descent._round = _Round(before, Outcome(*wide), Outcome(*narrow), polished, gain)
        return descent

    @property
    def negligible(self) -> float:
        """An energy that is not worth another sweep."""
        return max(self.problem.accuracy, _NEGLIGIBLE * self.bond_cost)

    @property
    def error(self) -> float:
        return (
            max(self.bond_cost, self._least_bond_cost())
            + self._gain_to_come()
            + self.problem.accuracy
        )

    def grow(self) -> Iterator[str]:
        while self._bonds:
            bond = self._bonds.pop(0)
            if self.problem.schedule:
                self._growth_sweep(self._nodes(bond), Cut(bond, bond, self.problem.cutoff))
                yield "grow"
                continue
            yield from self._grow_at(bond)
            if self._rank < bond - bond // _RENEWED:
                self._bonds = []  # the cutoff, and not the bond, is its limit

    def settle(self, most_rounds: float = math.inf) -> Iterator[str]:
        if self.best.state.max_bond > self.problem.max_bond:
            self.best = self.best._replace(energy=math.inf)
        while self._round or (not self.is_settled and self._rounds < most_rounds):
            if not self._round:
                self._rounds += 1
                self._round = self._probe()
                yield "probe"
            yield from self._finish(self._round)
            self._round = None

    def _finish(self, probed: _Round) -> Iterator[str]:
        before, wide, narrow = probed.before, probed.wide, probed.narrow
        # With charges a sweep of single nodes is weak: it cannot change a bond's sectors.
        is_lossless = narrow.discarded * self.problem.spread <= self.problem.accuracy
        if is_lossless and not self.best.state.is_charged:
            # The cut has lost nothing, so each of the two sweeps shows the rate of progress.
            self._gains += self._gain(before, wide.energy), self._gain(wide.energy, narrow.energy)
        else:
            yield from self._polish(probed)
            self.bond_cost = self._extrapolated(wide, narrow)
            self._gains.append(self._gain(before, self.best.energy))
        # Groupings that tie can take turns for ever, so moves count only while they have paid.
        has_paid = max(self._gains[-_IDLE_ROUNDS:]) > self.negligible or self._rounds < _IDLE_ROUNDS
        is_moving = (wide.regrouped or narrow.regrouped) and has_paid
        self.is_settled = self._gain_to_come() <= self.negligible and not is_moving

    def _sweep(self, nodes: int, cut: Cut | None, thorough: bool) -> Outcome:
        outcome = sweep(self.hamiltonian, nodes, cut, thorough=thorough)
        if cut is not None:
            self._discarded, self._rank = outcome.discarded, outcome.rank
        return outcome

    # Growing

    def _doublings(self) -> list[int]:
        bonds = [self.problem.max_bond]
        while bonds[0] > max(FIRST_BOND, self.best.state.max_bond):
            bonds.insert(0, math.ceil(bonds[0] / 2))
        return bonds

    def _grow_at(self, bond: int) -> Iterator[str]:
        is_last, before = bond == self.problem.max_bond, self.best.energy
        outcome = self._growth_sweep(self._nodes(bond), Cut(bond, bond, self.problem.cutoff))
        yield "grow"
        if bond > FIRST_BOND and self._has_cheap_pairs:
            # Pairs that the bond has cut had more than enough directions to choose from.
            if outcome.discarded <= self.problem.cutoff:
                self._growth_sweep(1, None)
                yield "grow"
            if is_last:
                self._growth_sweep(2, Cut(bond, bond, self.problem.cutoff))
                yield "grow"
            return
        if is_last and bond > FIRST_BOND:
            return  # a probe does as much as a further sweep
        first = before if before < math.inf else outcome.energy
        for age in range(1, _MOST_AT_A_BOND):
            before, nodes = outcome.energy, self._nodes(bond)
            if age % 2 and bond > FIRST_BOND and nodes == 2 and not self._fixed_nodes:
                outcome = self._growth_sweep(1, None)  # pairs have chosen the directions
            else:
                kept = bond if is_last else bond - bond // _RENEWED
                outcome = self._growth_sweep(nodes, Cut(kept, bond, self.problem.cutoff))
            yield "grow"
            slow = max(self.problem.accuracy, _SLOW * (first - outcome.energy))
            if before - outcome.energy <= slow and not outcome.regrouped:
                return

    def _growth_sweep(self, nodes: int, cut: Cut | None) -> Outcome:
        outcome = self._sweep(nodes, cut, thorough=False)
        state = self.hamiltonian.tree.copy()
        self.best = Snapshot(state, outcome.energy, self._discarded, is_padded=True)
        return outcome

    @property
    def _fixed_nodes(self) -> int | None:
        return 2 if self.problem.regroup else self.problem.nodes

    @property
    def _has_cheap_pairs(self) -> bool:
        """As on a chain with charges, whose sites have few states."""
        state = self.hamiltonian.tree
        if not state.is_charged or self._fixed_nodes:
            return False
        bonds = [sum(leg in state.below for leg in tensor.indices) for tensor in state.tensors]
        return max(bonds) <= 2 and max(state.dims.values()) <= _MOST_STATES

    def _nodes(self, bond: int) -> int:
        """Two nodes choose the best directions at once, so take two if they cost little more."""
        if self._fixed_nodes:
            return self._fixed_nodes
        if self._has_cheap_pairs:
            return 2
        state = self.hamiltonian.tree
        sizes = [math.prod(tensor.shape) for tensor in state.tensors]
        pairs = [
            sizes[node] * sizes[state.above[leg]] // state.size(leg) ** 2
            for leg, node in state.below.items()
        ]
        most = _LARGEST_PAIR if bond <= FIRST_BOND else 2 * max(sizes)
        return 2 if max(pairs, default=0) <= most else 1

    # Settling

    @property
    def _widening(self) -> int:
        return max(self.problem.max_bond // _RENEWED, _LEAST_RENEWED)

    def _probe(self) -> _Round:
        before, bond, cutoff = self.best.energy, self.problem.max_bond, self.problem.cutoff
        finer = max(_PROBE_CUTOFF * cutoff, min(cutoff, CUTOFF))
        widened = Cut(bond + self._widening // 2, bond + self._widening, finer)
        wide = sweep(self.hamiltonian, self._nodes(bond), widened, thorough=True)
        if self.best.state.is_charged and wide.rank < bond:
            # A basis state that is missing may need new sectors on both sides of a block at once.
            wide = sweep(self.hamiltonian, self._nodes(bond), widened, thorough=True)
        self._wide_discarded = wide.discarded
        narrowed = Cut(kept=bond, expanded=1, cutoff=cutoff)
        narrow = self._sweep_and_keep(self._fixed_nodes or 1, narrowed)
        self.bond_cost = self._extrapolated(wide, narrow)
        return _Round(before, wide, narrow, narrow.energy, narrow.energy - wide.energy)

    def _polish(self, last: _Round) -> Iterator[str]:
        while last.gain > self.negligible:
            energy = self._sweep_and_keep(1, None).energy
            self._round = last = last._replace(polished=energy, gain=last.polished - energy)
            yield "polish"

    def _sweep_and_keep(self, nodes: int, cut: Cut | None) -> Outcome:
        outcome = self._sweep(nodes, cut, thorough=True)
        # In a tie the later state wins, since it has the leaner bonds.
        tie = self.negligible if self.best.is_padded else _TIE * self.problem.accuracy
        if outcome.energy <= self.best.energy + tie:
            state = self.hamiltonian.tree.copy()
            self.best = Snapshot(state, outcome.energy, self._discarded, is_padded=False)
        return outcome

    def _extrapolated(self, wide: Outcome, narrow: Outcome) -> float:
        """From what a probe's directions gave, as if the error fell only as 1 / sqrt(bond)."""
        loss, is_capped = self.best.energy - wide.energy, narrow.rank == self.problem.max_bond
        widenings = self.problem.max_bond / self._widening if is_capped else 1
        return 2 * max(widenings, 1) * max(loss, 0.0)

    def _least_bond_cost(self) -> float:
        """With charges, a probe's few new directions may gain less than polishing has. But it
        discards a weight, whose states cost about the energy of a site's terms."""
        state = self.best.state
        return state.is_charged * self._wide_discarded * self.problem.spread / len(state.sites)

    def _gain(self, before: float, after: float) -> float:
        return before - after if before - after > self.problem.rounding else 0.0

    def _gain_to_come(self) -> float:
        """The rest of a geometric series, but at least as much as the last round gained."""
        if not self._gains:
            return math.inf
        last, before = self._gains[-1], self._gains[-2] if self._gains[1:] else math.inf
        rate = min(last / before, _SLOWEST_RATE) if before else _SLOWEST_RATE
        return last * max(rate / (1 - rate), 1)
