"""What an evolution returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import tngraph as tg


@dataclass(frozen=True)
class Evolution(tg.io.Result):
    state: tg.Tree
    """Of norm 1, with its phase."""
    time: float
    """That it has reached, which is the one asked for unless the run was stopped."""
    error: float
    """An estimate of the state's distance from the exact one, for steps and cuts together."""
    log_norm: float
    """The logarithm of the norm that was taken out, that of the start included."""
    log_norm_error: float
    converged: bool
    """Whether it has reached the end, with an error within `tol` there and at each of `times`."""
    reason: str
    """Why it ended: "converged", "max_bond", "precision", "callback" or "interrupted"."""
    method: str
    """Either "gates" or "tdvp"."""
    times: np.ndarray = field(repr=False)
    """At which the observables were measured. The next three have an entry for each."""
    observables: dict[str, Any] = field(repr=False)
    errors: np.ndarray = field(repr=False)
    log_norms: np.ndarray = field(repr=False)
    history: list[dict[str, Any]] = field(repr=False)
