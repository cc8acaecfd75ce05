"""What the names of tensors and indices say: their text, their kind and their coordinates."""

import math
from numbers import Real
from typing import Any

from tngraph.graph.tensor import PRIME, Bond, Index

_LONGEST = 18


def is_tagged(name: Any, tag: str) -> bool:
    """Whether it is (tag, x), like ("bra", x) and ("site", x)."""
    return (
        isinstance(name, tuple) and len(name) == 2 and isinstance(name[0], str) and name[0] == tag
    )


def is_primed(index: Index) -> bool:
    return is_tagged(index, PRIME)


def is_upper(index: Index) -> bool:
    """Whether it is an operator's second leg on a site."""
    return is_tagged(index, "input") or is_primed(index)


def site_of(index: Any) -> Any:
    return index[1] if is_upper(index) or is_tagged(index, "site") else index


def split_kind(name: Any) -> tuple[str, Any]:
    """The words that lead a name and the rest: ("isometry", 0, 3) is the isometry (0, 3)."""
    words = []
    while isinstance(name, tuple) and len(name) > 1 and isinstance(name[0], str):
        words.append(name[0])
        name = name[1] if len(name) == 2 else name[1:]
    return " ".join(words), name


def coordinates(name: Any) -> tuple[float, ...] | None:
    """Of a name like (2, 5), ("site", (2, 5)) or ("A", 2, 5, 1)."""
    rest = split_kind(site_of(name))[1]
    if not isinstance(rest, tuple) or len(rest) not in (2, 3):
        return None
    if all(isinstance(part, Real) and abs(part) < math.inf for part in rest):  # type: ignore[operator]
        return tuple(map(float, rest))
    return None


def text(name: Any) -> str:
    whole = " ".join(_spelled(name).split())
    if len(whole) <= _LONGEST:
        return whole
    return whole[: _LONGEST - 7] + "\N{HORIZONTAL ELLIPSIS}" + whole[-6:]  # its end may be a number


def leg_text(index: Index) -> str:
    if isinstance(index, Bond):
        return ""
    if is_tagged(index, "input"):
        return f"in {text(site_of(index))}"
    return text(site_of(index)) + "\N{PRIME}" * is_primed(index)


def _spelled(name: Any) -> str:
    if not isinstance(name, tuple):
        return str(name)
    kind, rest = split_kind(name)
    return f"{kind} {_spelled(rest)}" if kind else ",".join(map(_spelled, name))
