"""Improves orders by annealing: many short runs, then fewer and longer ones from the best."""

import math
import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from tngraph.planner import greedy, seeds
from tngraph.planner.annealer import Landscape, Walker
from tngraph.planner.cost import ELEMENT_PRICE, Objective, Order, measure, narrowed
from tngraph.planner.problem import Pairs, Problem
from tngraph.planner.slicing import OrderSlicer, under_cap
from tngraph.support import threads

_SMALL = 1024  # tensors of up to this many elements may be absorbed before the search
_LEAST_SWEEPS = 600  # a shorter run says little about where a longer one would end
_STARTS = (0.6, 4.0, 1.5, 2.5)  # from forgetting the seed to keeping its outline
_END = 14.0
_TRIAL_SWEEPS, _SWAPS = 15_000, 16  # of a fresh start at slicing
_SEEDING = 0.15  # of the time, after which no further seed is made


class Tournament:
    """The search of one problem. Given `seconds`, it goes by the clock; else it counts work."""

    def __init__(
        self, problem: Problem, objective: Objective, seed: int, seconds: float | None
    ) -> None:
        began, timed = time.perf_counter(), seconds is not None
        self.problem, self.objective, self.timed = problem, objective, timed
        self.random = np.random.default_rng(seed)
        self.price = ELEMENT_PRICE[objective]
        # Counted work must not depend on the machine, so it always assumes two cores.
        self.cores = threads.count() if timed else 2
        self.absorbed = greedy.absorb_small(problem, _SMALL)
        if len(self.absorbed.alive) < 8:
            self.absorbed = greedy.Frontier(problem)
        terms = tuple(tuple(self.absorbed.legs[node]) for node in self.absorbed.alive)
        self.core = Problem(terms, problem.output, problem.sizes)
        self.landscape = Landscape(self.core, self.price)
        self.seeds: list[Pairs] = []
        for method in (greedy.OTHERS[0], greedy.by_pairs, *greedy.OTHERS[1:]):
            if found := method(self.core):
                self.seeds.append(found.pairs)
            if seconds and self.seeds and time.perf_counter() - began > _SEEDING * seconds:
                break
        self.asked_peers = False
        self.leader: Pairs | None = None

    def run(self, seconds: float) -> Order:
        """The best order without slices after `seconds` more of search."""
        deadline = time.perf_counter() + seconds
        if not self.asked_peers and seconds > 1.5 + 2e-3 * len(self.core.inputs):
            self.asked_peers = True
            self.seeds += seeds.from_peers(self.core, self._seed())

        def left(share: float) -> float:
            return max(deadline - time.perf_counter(), 0.0) if self.timed else share * seconds

        runs = seconds / (_LEAST_SWEEPS * self.landscape.sweep_seconds)
        rounds = int(np.clip(math.log2(max(runs, 1)) / 2 + 1, 1, 4))
        self.seeds.sort(key=self.landscape.cost)
        field = [
            self.seeds[at // 4 % len(self.seeds) if at % 4 else at // 8 % len(self.seeds)]
            for at in range(self.cores << (rounds - 1))
        ]
        if self.leader is not None:
            field[-1] = self.leader
        for remaining in range(rounds, 0, -1):
            each = 0.94 * left(remaining / rounds) / remaining * self.cores / len(field)
            starts = [_STARTS[(at + remaining - rounds) % len(_STARTS)] for at in range(len(field))]
            field = self._race(self.landscape, field, starts, each)
            field = field[: max(len(field) // 2, 1)]
        self.leader = field[0]
        # Absorbing is nearly always free, and a cool pass over the whole tree undoes it where not.
        whole = [self._expanded(self.leader)] * self.cores
        starts = list(np.linspace(3, 12, self.cores))
        return measure(
            self.problem,
            self._race(Landscape(self.problem, self.price), whole, starts, 0.8 * left(0.06))[0],
        )

    def run_sliced(self, cap: float, seconds: float) -> Order:
        """Anneal the leader's order together with slices that keep tensors to `cap` elements."""
        assert self.leader is not None
        began, best = time.perf_counter(), self._sliced(self.leader, {}, cap, None)
        # The best order without slices is often among the worst to slice, so many others are tried.
        trial = _TRIAL_SWEEPS * self.landscape.sweep_seconds + 2e-4 * len(self.core.inputs)
        spent = 0.0
        rounds = int(np.clip(seconds / (4000 * self.landscape.sweep_seconds), 1, 8))
        while rounds:
            fresh = spent + trial <= 0.7 * seconds
            each = trial if fresh else max(seconds - spent, 0) / rounds
            step = self._afresh if fresh else partial(self._reslice, best)
            found = threads.ordered_map(
                partial(step, cap, each), [self._seed() for _ in range(self.cores)]
            )
            best = min([best, *found], key=lambda order: order.cost.rank(self.objective))
            spent = time.perf_counter() - began if self.timed else spent + each
            rounds -= not fresh
        return measure(self.problem, self._expanded(best.pairs), best.widths)

    def _afresh(self, cap: float, seconds: float, seed: int) -> Order:
        """Anneal one of the seeds briefly, and then under the cap while its slices are swapped."""
        random, widths = np.random.default_rng(seed), dict[int, int]()
        walker = Walker(self.landscape, self.seeds[random.integers(len(self.seeds))], [seed])
        walker.cool(random.choice(_STARTS), _END, 0.25 * seconds, self.timed)
        for stage in range(_SWAPS):
            if widths:
                del widths[int(random.choice(sorted(widths)))]
            widths = dict(self._sliced(pairs := walker.pairs(), widths, cap, random).widths)
            walker = Walker(self._narrowed(widths, cap), pairs, [seed, stage])
            walker.cool(2 + 4 * stage / _SWAPS, _END, 0.5 * seconds / _SWAPS, self.timed)
        return self._sliced(walker.pairs(), widths, cap, random)

    def _narrowed(self, widths: dict[int, int], cap: float) -> Landscape:
        sizes = tuple(narrowed(self.core.sizes, widths))
        return Landscape(self.core._replace(sizes=sizes), self.price, cap)

    def _reslice(self, start: Order, cap: float, seconds: float, seed: int) -> Order:
        """Alternate between freeing a slice, annealing under the cap, and slicing to fit again."""
        random = np.random.default_rng(seed)
        pause = max(150 * self.landscape.sweep_seconds, 4e-5 * len(self.core.inputs))
        stages = max(2, int(seconds / (2 * pause)))
        first, began = random.choice(_STARTS[1:]), time.perf_counter()
        best = current = start
        for stage in range(10 * stages if self.timed else stages):
            done = (
                (time.perf_counter() - began) / max(seconds, 1e-9) if self.timed else stage / stages
            )
            if done >= 1:
                break
            widths = dict(current.widths)
            if widths and random.random() < 0.7:
                del widths[int(random.choice(sorted(widths)))]
                widths = dict(
                    under_cap(
                        OrderSlicer(self.core, current.pairs, self.objective, widths),
                        cap * random.choice([1, 2]),
                        random,
                    )
                )
            walker = Walker(self._narrowed(widths, cap), current.pairs, [seed, stage])
            walker.cool(first * (_END / first) ** done, 2 * _END, pause, timed=False)
            found = self._sliced(walker.pairs(), widths, cap, random)
            ranks = [order.cost.rank(self.objective)[0] for order in (found, current)]
            if math.log2(ranks[0] + 1e-9) - math.log2(ranks[1] + 1e-9) < (
                0.15 * (1 - done) * random.exponential()
            ):
                current = found
            best = min(best, found, key=lambda order: order.cost.rank(self.objective))
        return best

    def _sliced(
        self, pairs: Pairs, widths: dict[int, int], cap: float, random: "np.random.Generator | None"
    ) -> Order:
        slicer = OrderSlicer(self.core, pairs, self.objective, widths)
        return measure(self.core, pairs, under_cap(slicer, cap, random), slicer.legs)

    def _race(
        self, landscape: Landscape, field: Sequence[Pairs], starts: Sequence[float], seconds: float
    ) -> list[Pairs]:
        """Anneal each order from its own inverse temperature. Returns them, best first."""
        walkers = [Walker(landscape, pairs, [self._seed()]) for pairs in field]
        for _ in threads.ordered_map(
            lambda job: job[0].cool(job[1], _END, seconds, self.timed),
            zip(walkers, starts, strict=True),
        ):
            pass
        return [walker.pairs() for walker in sorted(walkers, key=lambda walker: walker.least)]

    def _expanded(self, pairs: Pairs) -> Pairs:
        """An order of the core as an order of the whole problem."""
        first = len(self.absorbed.legs)
        nodes = [*self.absorbed.alive, *range(first, first + len(pairs))]
        return [*self.absorbed.pairs, *((nodes[a], nodes[b]) for a, b in pairs)]

    def _seed(self) -> int:
        return int(self.random.integers(2**31))
