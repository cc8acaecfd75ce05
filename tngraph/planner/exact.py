"""The best order of a few tensors, by dynamic programming over their subsets."""

from tngraph.planner.cost import ELEMENT_PRICE, Objective
from tngraph.planner.problem import Pairs, Problem, volume

MOST_TENSORS = 13


def effort(tensors: int) -> float:
    """About how many seconds `exact` takes."""
    return 1.5e-7 * 3.0**tensors


def exact(problem: Problem, objective: Objective) -> Pairs:
    leaves, sizes = problem.leaves(), problem.sizes
    count = len(leaves)
    everything = (1 << count) - 1
    inside: list[frozenset[int]] = [frozenset()]
    for leaf in leaves:
        inside += [held | leaf for held in inside]
    legs = [
        held & inside[everything ^ subset].union(problem.output)
        for subset, held in enumerate(inside)
    ]
    elements = [volume(held, sizes) for held in legs]
    price = int(ELEMENT_PRICE[objective])

    def solve(ceiling: int | None, by_size: bool) -> tuple[list[int | None], list[int]]:
        """Each subset's least cost (None if over the ceiling), and one part of its best split."""
        best: list[int | None] = [0] * (everything + 1)
        parts = [0] * (everything + 1)
        for subset in range(3, everything + 1):
            rest = part = subset & (subset - 1)  # the lowest tensor stays in the other part
            if not rest:
                continue
            least = None
            while part and (ceiling is None or elements[subset] <= ceiling):
                left, right = best[part], best[subset ^ part]
                if left is not None and right is not None:
                    cost = max(left, right, elements[subset]) if by_size else left + right
                    if not by_size and (least is None or cost < least):
                        cost += elements[part] * volume(legs[subset ^ part] - legs[part], sizes)
                    if least is None or cost < least:
                        least, parts[subset] = cost, part
                part = (part - 1) & rest
            charge = price * elements[subset] if objective == "time" else 0
            best[subset] = None if least is None else least + charge
        return best, parts

    # For size: find the least ceiling on intermediates, then the fewest flops under it.
    ceiling = solve(None, by_size=True)[0][everything] if objective == "size" else None
    parts = solve(ceiling, by_size=False)[1]
    pairs: list[tuple[int, int]] = []

    def build(subset: int) -> int:
        if not parts[subset]:
            return subset.bit_length() - 1
        pairs.append((build(subset ^ parts[subset]), build(parts[subset])))
        return count + len(pairs) - 1

    build(everything)
    return pairs
