"""What DMRG returns."""

import math
from dataclasses import dataclass, field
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
