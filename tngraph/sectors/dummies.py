"""The dummy legs that make an odd tensor even, so that the order of tensors cannot matter.

Each is odd, of size 1, and known by a label. They stand before a tensor's own legs, by ascending
label. An adjoint's have the opposite labels.
"""

from collections.abc import Iterable

from tngraph.support import forks

Labels = tuple[int, ...]
OPERATOR, STATE = 1, 2
"""The labels that trees use. A tensor's own is higher, and higher than any made before it."""
_lock = forks.lock()
_highest = STATE


def new_label() -> int:
    global _highest
    with _lock:
        _highest += 1
        return _highest


def reserve(labels: Labels) -> None:
    """Tensors that are made from now on get higher labels than these, which came from elsewhere."""
    global _highest
    with _lock:
        _highest = max([_highest, *map(abs, labels)])


def joined(factors: Iterable[Labels]) -> tuple[Labels, bool]:
    """Of a product of tensors, in this order: its labels, and whether it gets a minus."""
    labels: list[int] = []
    exchanges = 0
    for own in factors:
        exchanges += len(labels) * len(own)  # the earlier tensors are as odd as their labels
        exchanges += sum(earlier > label for label in own for earlier in labels)
        labels += own
    if len(set(labels)) < len(labels):
        raise ValueError(
            "two odd tensors have the same label, so the sign of their product is not defined: "
            "give each its own, by labelled()"
        )
    return tuple(sorted(labels)), exchanges % 2 == 1


def of_adjoint(labels: Labels) -> tuple[Labels, bool]:
    """Its labels, and whether it gets a minus when they are brought back to the front."""
    return tuple([-label for label in reversed(labels)]), len(labels) % 2 == 1
