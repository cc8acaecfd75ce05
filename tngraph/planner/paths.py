"""Orders to and from opt_einsum's convention: positions in a list that shrinks at each step."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from numbers import Integral

from tngraph.planner.problem import Pairs


def to_path(pairs: Pairs) -> list[tuple[int, ...]]:
    count = len(pairs) + 1
    alive = list(range(count))
    path: list[tuple[int, ...]] = []
    for node, pair in enumerate(pairs, count):
        first, second = sorted(bisect_left(alive, member) for member in pair)
        del alive[second], alive[first]
        alive.append(node)
        path.append((first, second))
    return path


def from_path(path: Iterable[Sequence[int]], count: int) -> Pairs:
    """Read a path over `count` inputs. A step of many operands is taken from left to right."""
    alive = list(range(count))
    pairs: list[tuple[int, int]] = []
    for number, step in enumerate(path):
        positions = list(step) if isinstance(step, Iterable) else []
        valid = all(isinstance(at, Integral) and 0 <= at < len(alive) for at in positions)
        if not (positions and valid and len(set(positions)) == len(positions)):
            raise ValueError(
                f"step {number} of the path, {step!r}, does not fit: it must name "
                f"different positions among the {len(alive)} tensors then left"
            )
        node, *others = [alive[at] for at in positions]
        for at in sorted(positions, reverse=True):
            del alive[at]
        for other in others:
            pairs.append((node, other))
            node = count + len(pairs) - 1
        alive.append(node)
    if len(alive) > 1:
        raise ValueError(f"the path does not fit: it leaves {len(alive)} of {count} tensors")
    return pairs
