"""What DMRG returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import tngraph as tg


@dataclass(frozen=True)
class Eigenstate(tg.io.Result):
    energy: float
    """Of the returned state."""
    state: tg.Tree
    truncation_error: float
    """The largest weight discarded at a bond, in the last sweep that truncated."""
    converged: bool
    """Whether the energy is as low as the bond allows, and no lower state was seen."""
    reason: str
    """Why it ended, as `Iterations` gives it."""
    history: list[dict[str, Any]] = field(repr=False)
    error: float = math.inf
    """An estimate of the energy's distance from the exact level, with what the bond costs.
    It is infinite if the run ended before it could tell."""


def lowest_of(sectors: Sequence[list[Eigenstate]], count: int) -> list[Eigenstate]:
    """Of the levels of separate searches. Each is only as sure as the searches that it beat."""
    if len(sectors) == 1:
        return sectors[0]
    levels = sorted(sum(sectors, []), key=lambda level: level.energy)
    floors = sorted(level.energy - level.error for level in levels)
    unfinished = [level.reason for level in levels if not level.converged]
    merged = []
    for level, floor in zip(levels[:count], floors, strict=False):
        level = replace(level, error=max(level.error, level.energy - floor))
        merged.append(
            replace(level, converged=False, reason=unfinished[-1]) if unfinished else level
        )
    return merged
