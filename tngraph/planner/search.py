"""Finds an order, with as much effort as the job is worth."""

import time
from collections.abc import Callable

from tngraph.planner import annealer, exact, greedy
from tngraph.planner.cost import STEP_SECONDS, Objective, Order, measure
from tngraph.planner.problem import Problem
from tngraph.planner.slicing import OrderSlicer, under_cap
from tngraph.planner.tournament import Tournament
from tngraph.support.compiled import jit_disabled
from tngraph.support.units import YEAR

_SHARE = 0.2  # of the predicted run, spent on search
_MOST_SECONDS = 30.0
_SEEDING_SECONDS, _MANY = 2e-3, 200  # with less time for each of so many tensors, time is tight
_HOPELESS_SECONDS = 3.0  # for a job that would take years whatever is found
_MOST_BITS = 2**31  # in the annealer's bit sets; larger problems keep their greedy order


def with_slices(problem: Problem, order: Order, objective: Objective, cap: float) -> Order:
    if order.cost.largest <= cap:
        return order
    slicer = OrderSlicer(problem, order.pairs, objective, order.widths)
    return measure(problem, order.pairs, under_cap(slicer, cap), slicer.legs)


def first_order(
    problem: Problem, objective: Objective, seconds: float | None, runs: float
) -> tuple[Order, bool]:
    """An order without slices, found in plain Python, and whether it is the best there is."""
    count = len(problem.inputs)
    if count <= 2:
        return measure(problem, [(0, 1)][: count - 1]), True
    if count > (4 if objective == "time" and seconds is None else 10):
        if seconds and seconds < _SEEDING_SECONDS * count and count > _MANY:
            # The annealer needs the time, and it makes its own seeds from a smaller problem.
            state = greedy.by_elimination(problem) or greedy.in_turn(problem)
            return measure(problem, state.pairs, legs=state.legs), 0 in problem.sizes
        state = greedy.by_pairs(problem)
        best = measure(problem, state.pairs, legs=state.legs)
        worth = _avoidable(best) * runs if seconds is None else seconds
        if count > exact.MOST_TENSORS or exact.effort(count) > worth:
            for tried, method in enumerate(greedy.OTHERS):
                worth = _avoidable(best) * runs if seconds is None else seconds / 20
                if worth > 2e-5 * count * (1 + tried) and (other := method(problem)):
                    best = _better(best, measure(problem, other.pairs, legs=other.legs), objective)
            return best, 0 in problem.sizes
    return measure(problem, exact.exact(problem, objective)), True


def improve(
    problem: Problem,
    best: Order,
    settled: bool,
    objective: Objective,
    cap: float,
    seconds: float | None,
    seed: int,
    runs: float,
    worth_annealing: Callable[[float], bool],
) -> Order:
    """An order whose intermediates hold at most `cap` elements, to be run `runs` times.

    Without `seconds`, the effort is counted rather than timed, so the result is repeatable.
    `worth_annealing` is then asked, with the most seconds that a better order could save.
    """
    count, began = len(problem.inputs), time.perf_counter()
    if settled and best.cost.largest <= cap:
        return best
    sliced = with_slices(problem, best, objective, cap)
    if count <= 3 or 2 * count * len(problem.sizes) > _MOST_BITS or seconds == 0:
        return sliced
    if seconds is None and objective == "time" and not worth_annealing(_avoidable(sliced) * runs):
        return sliced
    if jit_disabled():
        return sliced

    paused = time.perf_counter()
    annealer.ANNEAL.load()  # which does not count as search
    began += time.perf_counter() - paused
    tournament = Tournament(problem, objective, seed, seconds)
    if seconds is None:
        spent = 0.0
        while (budget := _next_budget(best, runs, spent, count)) > 0:
            best = _better(best, tournament.run(budget), objective)
            spent += budget
    else:
        # Look first at whether slices will be needed, since they want most of the time.
        for share in (1.0,) if best.cost.largest <= cap else (0.25, 1.0):
            found = tournament.run(share * max(began + seconds - time.perf_counter(), 0))
            best = _better(best, found, objective)
            if best.cost.largest > cap:
                break
        spent = began + seconds - time.perf_counter()
    if best.cost.largest <= cap:
        return best
    best = _better(sliced, with_slices(problem, best, objective, cap), objective)
    if seconds is None:
        spent = min(_SHARE * best.cost.seconds * runs, _ceiling(best))
    found = with_slices(problem, tournament.run_sliced(cap, spent), objective, cap)
    return _better(best, found, objective)


def _better(first: Order, second: Order, objective: Objective) -> Order:
    return min(first, second, key=lambda order: order.cost.rank(objective))


def _avoidable(order: Order) -> float:
    """The seconds that another order might save: every order has as many steps."""
    return order.cost.seconds - STEP_SECONDS * len(order.pairs)


def _ceiling(best: Order) -> float:
    return _HOPELESS_SECONDS if best.cost.seconds > 100 * YEAR else _MOST_SECONDS


def _next_budget(best: Order, runs: float, spent: float, count: int) -> float:
    """The effort grows in steps, since each better order lowers what more search could save."""
    least = 0.01 + 4e-5 * count
    if not spent:
        return least
    budget = min(4 * spent, min(_SHARE * best.cost.seconds * runs, _ceiling(best)) - spent)
    return budget if budget >= spent else 0.0
